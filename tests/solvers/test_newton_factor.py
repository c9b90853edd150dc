"""The Newton factor, updated as blocks enter and leave, against the matrix that it stands for."""

import numba
import numpy as np
import pytest

from grpgmc.compiling import OPTIONS
from grpgmc.solvers.newton import factor, state, triangle

SIZES, THETA, LAM = [2, 1, 3, 1, 4, 2] * 4, 0.8, 0.3
BOUNDS, SIZE = np.cumsum([0, *SIZES, *SIZES]), sum(SIZES)


@numba.njit(**OPTIONS)
def update_and_solve(scalars, blocks, vectors, arrays, x):
    iterate, held = state.State(scalars[0], blocks, vectors), state.Factorisation(*arrays)
    iterate.s.work = 0.0
    if not (factor.synchronise(iterate, held) and factor.complete(iterate, held, np.inf)):
        return False
    triangle.solve(held.packed, vectors[state.PIVOT_SIGNS], x[: iterate.s.n_rows], False)
    return True


def newton_matrix(at_beta, at_v, z):
    matrix = np.block([[(1 - THETA) * at_beta, THETA * at_v], [-THETA * at_beta, THETA * at_v]])
    for own in map(slice, BOUNDS, BOUNDS[1:], strict=False):
        if radius := np.linalg.norm(z[own]):
            across = np.eye(len(z[own])) - np.outer(z[own], z[own]) / radius**2
            matrix[own, own] += LAM / radius * across
    return matrix * np.repeat([1, -1], SIZE)[:, None]


@pytest.mark.parametrize("is_symmetric", [True, False])
@pytest.mark.parametrize("by_column", [False, True])
def test_updates_equal_a_fresh_solve(is_symmetric, by_column):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, SIZE))
    at_beta, at_v = (X.T * rng.uniform(0.2, 1, 100) @ X / 100 for _ in range(2))
    at_v = at_beta if is_symmetric else at_v
    scalars, blocks = np.zeros(1, state.SCALARS), np.zeros(2 * len(SIZES), state.BLOCK)
    s, vectors = scalars[0], np.zeros((state.N_VECTORS, 2 * SIZE))
    s["lam"], s["theta"], s["share"], s["by_column"] = LAM, THETA, 1 - THETA, by_column
    s["n_beta"], s["factored"], s["sides"], s["width"] = SIZE, SIZE, 2, 1
    blocks["start"], blocks["stop"], blocks["position"] = BOUNDS[:-1], BOUNDS[1:], -1
    blocks["weight"] = blocks["step"] = 1.0
    rows = np.empty((4, 4 * SIZE), np.int64)
    arrays = at_beta, at_beta, at_v, np.empty((2 - is_symmetric, 6000)), rows
    values, is_in = rng.standard_normal(2 * SIZE), np.ones(len(blocks), dtype=bool)
    free, work = np.ones(2 * SIZE, dtype=bool), []
    for _ in range(60):
        is_in[rng.integers(len(blocks), size=rng.integers(3))] ^= True
        free[rng.integers(2 * SIZE)] ^= by_column
        vectors[state.Z] = vectors[state.U] = z = values * free * np.repeat(is_in, np.diff(BOUNDS))
        radius = np.sqrt(np.add.reduceat(z * z, BOUNDS[:-1]))
        blocks["radius"] = np.where(radius > 0, radius, state.OUT)
        right = rng.standard_normal(2 * SIZE)
        x = right.copy()
        assert update_and_solve(scalars, blocks, vectors, arrays, x)
        used = rows[state.COORDINATE, : s["n_rows"]]
        assert sorted(used) == z.nonzero()[0].tolist()
        matrix = newton_matrix(at_beta, at_v, z)[np.ix_(used, used)]
        np.testing.assert_allclose(matrix @ x[: len(used)], right[: len(used)], atol=1e-9)
        work.append(s["work"])
    assert np.mean(work[1:]) < work[0] / 3  # What stays valid is not worked out again.
