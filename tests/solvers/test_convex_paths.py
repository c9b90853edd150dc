"""PDHG and the OSCAR solver, against cvxpy, sortedl1 and the coefficients of R packages."""

from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
import sortedl1
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag

from grpgmc import datasets
from grpgmc.norms.group import GroupNorm
from grpgmc.norms.sorted_l1 import SortedNorm, cluster_labels, oscar_weights
from grpgmc.solvers.base import Quadratic, Stopping
from grpgmc.solvers.oscar import oscar_path
from grpgmc.solvers.pdhg import pdhg_path

REFERENCE = Path(__file__).parent.parent / "reference"
GROUPS = GroupNorm.plain(np.array([0, 3, 4, 8, 10, 12]), np.array([1.7, 1, 2, 0.5, 3]))
SORTED = SortedNorm(oscar_weights(12, 0.8))
CASES = {
    "groups": (pdhg_path, GROUPS),
    "sorted": (pdhg_path, SORTED),
    "patterns": (oscar_path, SORTED),
}
every_case = pytest.mark.parametrize(("solver", "norm"), CASES.values(), ids=CASES)


def solve(solver, G, c, norm, lambdas, theta, *, shape=None, start=None, tol=1e-6, max_iter=2000):
    problem = Quadratic(G, G if shape is None else shape, float(theta), c)
    start = np.zeros((2, len(c))) if start is None else start
    return solver(problem, norm, np.array(lambdas), start, Stopping(tol, 0.0, max_iter))


def worst_certificate(path, G, M, c, norm, lambdas):
    points = zip(path, lambdas, strict=True)
    return max(oracles.certificate(z, G, M, c, norm, lam) / lam for z, lam in points)


@every_case
@pytest.mark.parametrize("theta", [0, 0.5, 0.8, 1])
@pytest.mark.parametrize("design", oracles.DESIGNS)
def test_a_path_is_certified_and_as_good_as_cvxpy(solver, norm, theta, design):
    G, c = oracles.random_moments(design)
    lambdas = norm.lambda_max(c) * np.geomspace(1, 1e-3, 13)
    path, _ = solve(solver, G, c, norm, lambdas, theta)
    assert worst_certificate(path, G, theta * G, c, norm, lambdas) <= 1e-6
    assert not path[0].any() and path[1, 0].any()
    assert path[:, 1].any() == (theta > 0)
    best = oracles.cone_programme(G, theta * G, c, norm, lambdas[5])[1]
    found = oracles.objective(path[5, 0], G, theta * G, c, norm, lambdas[5])
    assert found == pytest.approx(best, rel=1e-6)


@every_case
def test_a_shape_other_than_the_gram_matrix(solver, norm):
    G, c = oracles.random_moments("correlated")
    shape, lam = np.linalg.eigvalsh(G)[0] * np.eye(12), 0.03 * norm.lambda_max(c)
    path, _ = solve(solver, G, c, norm, [lam], 0.9, shape=shape, tol=1e-9)
    assert_allclose(path[0, 0], oracles.cone_programme(G, 0.9 * shape, c, norm, lam)[0], atol=1e-4)


@pytest.mark.parametrize("theta", [0, 0.8, 1])
@pytest.mark.parametrize("design", oracles.DESIGNS)
def test_a_ridge_is_a_larger_gram_matrix_with_the_same_shape(theta, design):
    G, c = oracles.random_moments(design)
    lambdas, start = GROUPS.lambda_max(c) * np.array([0.5, 0.05]), np.zeros((2, 12))
    norm = GROUPS._replace(ridges=np.array([0.7, 0.2, 3, 1, 0.7]))
    ridges = np.diag(np.repeat(norm.ridges, norm.sizes()))
    path, _ = pdhg_path(
        Quadratic(G, G, float(theta), c), norm, lambdas, start, Stopping(1e-9, 0.0, 2000)
    )
    for z, lam in zip(path, lambdas, strict=True):
        expected = oracles.cone_programme(G + lam * ridges, theta * G, c, GROUPS, lam)
        assert_allclose(z[0], expected[0], atol=1e-4)


@every_case
@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    design=st.sampled_from(oracles.DESIGNS),
    seed=st.integers(0, 1000),
    theta=st.sampled_from([0, 0.3, 0.95, 1]),
    unit=st.sampled_from([1e-9, 1, 1e9]),
)
def test_any_start_and_any_unit_converge(solver, norm, design, seed, theta, unit):
    G, c = oracles.random_moments(design, seed)
    c, start = unit * c, unit * np.random.default_rng(seed).standard_normal((2, 12))
    lambdas, given_start = norm.lambda_max(c) * np.array([0.3, 0.3, 0.01]), start.copy()
    path, _ = solve(solver, G, c, norm, lambdas, theta, start=start)
    assert worst_certificate(path, G, theta * G, c, norm, lambdas) <= 1e-6
    assert_array_equal(start, given_start)


@pytest.mark.parametrize("name", ["groups", "patterns"])
def test_columns_a_million_times_apart(name):
    (solver, norm), (G, c) = CASES[name], oracles.random_moments("correlated")
    scales = np.random.default_rng(0).permutation(np.geomspace(1e-3, 1e3, 12))
    G, c = G * scales * scales[:, None], c * scales
    lambdas = norm.lambda_max(c) * np.geomspace(1, 1e-4, 10)
    path, _ = solve(solver, G, c, norm, lambdas, 0.8)
    assert worst_certificate(path, G, 0.8 * G, c, norm, lambdas) <= 1e-6


@every_case
@pytest.mark.parametrize("max_iter", [1, 2, 70])
def test_max_iter_bounds_the_steps(solver, norm, max_iter):
    G, c = oracles.random_moments("correlated")
    path, iterations = solve(solver, G, c, norm, [0.5, 0.1], 0.8, tol=1e-30, max_iter=max_iter)
    assert_array_equal(iterations, max_iter)
    assert np.isfinite(path).all() and path.any()


@every_case
def test_no_columns_or_no_signal_give_zero(solver, norm):
    empty = norm.restrict(np.arange(0))
    assert solve(solver, np.zeros((0, 0)), np.zeros(0), empty, [1.0], 0.5)[0].shape == (1, 2, 0)
    assert not solve(solver, np.zeros((12, 12)), np.zeros(12), norm, [1.0], 0.5)[0].any()


def test_pdhg_reproduces_r_on_birth_weight():
    design = pd.read_csv(REFERENCE / "birthwt_design.csv")
    table = pd.read_csv(REFERENCE / "birthwt_coefficients.csv")
    table = table.query("family == 'gaussian' and penalty in ['gmc', 'lasso']")
    X = (design - design.mean()).iloc[:, 2:].to_numpy()
    sizes = np.array([3, 3, 2, 1, 2, 1, 1, 3])
    norm = GroupNorm.plain(np.append(0, np.cumsum(sizes)), np.sqrt(sizes))
    blocks = np.split(X, norm.bounds[1:-1], axis=1)
    back = block_diag(*[np.linalg.inv(np.linalg.qr(b, mode="r")) for b in blocks]) * len(X) ** 0.5
    Q = X @ back
    G, c = Q.T @ Q / len(X), Q.T @ design["bwt"].to_numpy() / len(X)
    assert len(table) == 18
    for theta, rows in table.fillna(0).groupby("parameter"):
        rows = rows.sort_values("lam", ascending=False)
        path, _ = solve(pdhg_path, G, c, norm, rows["lam"], theta)
        assert_allclose(path[:, 0] @ back.T, rows[design.columns[2:]], atol=1e-4)


@pytest.mark.parametrize("solver", [pdhg_path, oscar_path])
@pytest.mark.parametrize(("n", "p"), [(100, 30), (30, 60)])
def test_oscar_agrees_with_sortedl1(solver, n, p):
    data, norm = datasets.correlated(n, p, rho=0.9, n_active=2), SortedNorm(oscar_weights(p, 0.8))
    G, c = data.X.T @ data.X / n, data.X.T @ data.y / n
    lambdas = norm.lambda_max(c) * np.array([0.5, 0.2, 0.05])
    path, _ = solve(solver, G, c, norm, lambdas, 0, tol=1e-9)
    for z, lam in zip(path, lambdas, strict=True):
        peer = sortedl1.Slope(norm.weights, alpha=lam, fit_intercept=False, tol=1e-12)
        expected = peer.fit(data.X, data.y).coef_.ravel()
        assert_allclose(z[0], expected, atol=1e-6)
        assert_array_equal(cluster_labels(z[0]), cluster_labels(expected.round(9)))


@pytest.mark.parametrize("solver", [pdhg_path, oscar_path])
def test_equal_weights_are_group_gmc_on_single_columns(solver):
    G, c = oracles.random_moments("correlated")
    singles, lambdas = GroupNorm.plain(np.arange(13), np.ones(12)), [2, 0.5, 0.1]
    expected, _ = solve(pdhg_path, G, c, singles, lambdas, 0.8, tol=1e-10)
    found, _ = solve(solver, G, c, SortedNorm(np.ones(12)), lambdas, 0.8, tol=1e-10)
    assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(("solver", "theta", "steps"), [(pdhg_path, 0.8, 40), (oscar_path, 0, 12)])
def test_a_long_path_resumes_and_takes_few_steps(solver, theta, steps):
    data, norm = datasets.correlated(400, 250, rho=0.8), SortedNorm(oscar_weights(250, 0.5))
    G, c = data.X.T @ data.X / 400, data.X.T @ data.y / 400
    lambdas = norm.lambda_max(c) * np.geomspace(1, 1e-3, 100)
    path, iterations = solve(solver, G, c, norm, lambdas, theta)
    assert worst_certificate(path, G, theta * G, c, norm, lambdas) <= 1e-6
    assert iterations.mean() < steps


def test_a_path_towards_interpolation_takes_few_pattern_solves(monkeypatch):
    monkeypatch.setattr("grpgmc.solvers.oscar.turns.pdhg_path", None)
    data, norm = datasets.correlated(40, 100, rho=0.5), SortedNorm(oscar_weights(100, 0.8))
    G, c = data.X.T @ data.X / 40, data.X.T @ data.y / 40
    lambdas = norm.lambda_max(c) * np.geomspace(1, 1e-3, 150)
    path, iterations = solve(oscar_path, G, c, norm, lambdas, 0)
    assert worst_certificate(path, G, 0 * G, c, norm, lambdas) <= 1e-6
    assert iterations.mean() < 12
    earlier, stopping = (lambdas[:100], path[:100]), Stopping(1e-6, 0.0, 2000)
    rest = oscar_path(Quadratic(G, G, 0.0, c), norm, lambdas[100:], path[99], stopping, earlier)
    assert_array_equal(rest[1], iterations[100:])


@pytest.mark.parametrize("theta", [0, 1])
def test_a_distant_start_on_wide_data_goes_straight_to_pdhg(theta):
    data, norm = datasets.correlated(40, 400), SortedNorm(oscar_weights(400, 0.5))
    G, c = data.X.T @ data.X / 40, data.X.T @ data.y / 40
    lambdas = [0.05 * norm.lambda_max(c)]
    path, iterations = solve(oscar_path, G, c, norm, lambdas, theta)
    assert worst_certificate(path, G, theta * G, c, norm, lambdas) <= 1e-6
    assert iterations <= solve(pdhg_path, G, c, norm, lambdas, theta)[1]
