"""The compiled product agrees with numpy's."""

import numpy as np
import pytest

from grpgmc.matrix.thin import times_few


@pytest.mark.parametrize("rows", [1, 6, 7])
@pytest.mark.parametrize("count", [1, 3, 4, 9])
def test_times_few(rows, count):
    rng = np.random.default_rng(0)
    X, vectors = rng.standard_normal((rows, 21)), rng.standard_normal((count, 21))
    np.testing.assert_allclose(times_few(X, vectors), X @ vectors.T, atol=1e-13)
