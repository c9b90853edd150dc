"""The exponential and logarithm that vectorise, against the C library's."""

import numba
import numpy as np

from grpgmc.compiling import OPTIONS
from grpgmc.families.kernels import exp, log1p_of_share


@numba.njit(**OPTIONS)
def both(x, shares):
    return np.array([exp(value) for value in x]), np.array([log1p_of_share(s) for s in shares])


def test_they_are_accurate_to_rounding():
    x = np.r_[np.linspace(-700, 300, 20_001), np.linspace(-2, 2, 20_001)]
    shares = np.r_[0, np.geomspace(1e-300, 1, 2_000), np.linspace(0, 1, 20_001)]
    exps, logs = both(x, shares)
    assert np.all(np.abs(exps / np.exp(x) - 1) <= 1e-16 * (6 + np.abs(x)))
    np.testing.assert_allclose(logs, np.log1p(shares), rtol=1e-15)
    ends = both(np.array([-np.inf, -800, 0, 800, np.inf, np.nan]), shares)[0]
    np.testing.assert_allclose(ends, [0, 0, 1, np.exp(300), np.exp(300), np.nan], rtol=1e-13)
