"""The group penalties for a Gaussian response, against cvxpy and their own definitions."""

import numpy as np
import oracles
import pytest
import statsmodels.api as sm
from cases import KINDS, divergence, problem, working
from hypothesis import given, settings
from hypothesis import strategies as st

import grpgmc
from grpgmc import GroupGMC, GroupLasso, GroupMCP, GroupSCAD

quick = settings(max_examples=15, deadline=None, derandomize=True)
seeds = st.integers(0, 10_000)


@pytest.mark.parametrize("theta", [0, 0.5, 0.8, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_cvxpy(kind, theta):
    y, X, groups, weights = problem(kind)
    w, model = working(y, X, groups, weights), GroupGMC(y, X, groups, theta=theta, weights=weights)
    lam = 0.2 * model.fit(1.0).lambda_max
    expected, least = oracles.cone_programme(w.G, theta * w.G, w.c, w.norm, lam)
    for solver in ("auto", "pdhg"):
        beta = w.beta(model.fit(lam, solver=solver).params.to_numpy()[1:])
        value = oracles.objective(beta, w.G, theta * w.G, w.c, w.norm, lam)
        assert value == pytest.approx(least, abs=2e-6)
        if theta < 1:
            np.testing.assert_allclose(w.Q @ beta, w.Q @ expected, atol=1e-3)


@quick
@given(seeds, st.sampled_from(KINDS), st.floats(0, 1))
def test_zero_from_lambda_max_and_not_below(seed, kind, theta):
    y, X, groups, weights = problem(kind, seed)
    model = GroupGMC(y, X, groups, theta=theta, weights=weights)
    top = model.fit(1.0).lambda_max
    fit = model.fit([2 * top, top, 0.999 * top], select=None)
    assert fit.diagnostics["n_groups"].clip(upper=1).tolist() == [0, 0, 1]
    assert fit.path.iloc[0, 0] == pytest.approx(np.average(y, weights=weights))


@pytest.mark.parametrize("model", [GroupGMC, GroupLasso, GroupMCP, GroupSCAD])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_path_ends_at_least_squares(model, intercept):
    y, X, groups, weights = problem("weighted")
    offset = np.sin(np.arange(len(y)))
    options = {"weights": weights, "offset": offset, "intercept": intercept, "unpenalized": [2]}
    fit = model(y, X, groups, **options).fit(select=None)
    expected = sm.WLS(y - offset, sm.add_constant(X) if intercept else X, weights).fit()
    assert len(fit.lambdas) == 100 and fit.lambdas[-1] == 0
    np.testing.assert_allclose(fit.at(0).params, expected.params, atol=1e-9)
    np.testing.assert_allclose(fit.at(0).resid, expected.resid, atol=1e-9)


def test_the_path_is_continuous():
    model = GroupGMC(*problem()[:3])
    top = model.fit(1.0).lambda_max
    jumps = [
        model.fit(np.linspace(top, 0, count), select=None).path.diff().abs().max().max()
        for count in (500, 5000)
    ]
    assert jumps[1] < jumps[0] / 5


@quick
@given(seeds, st.sampled_from(["correlated", "wide", "weighted"]))
def test_order_and_coding_do_not_matter(seed, kind):
    y, X, groups, weights = problem(kind, seed)
    rng = np.random.default_rng(seed)
    mixing = rng.standard_normal((16, 16)) * (groups[:, None] == groups) + 3 * np.eye(16)
    rows, columns = rng.permutation(len(y)), rng.permutation(16)
    moved = (X @ mixing + 5)[rows][:, columns]
    a = GroupGMC(y, X, groups, weights=weights).fit(0.1, tol=1e-9)
    weights = None if weights is None else weights[rows]
    b = GroupGMC(y[rows], moved, groups[columns], weights=weights).fit(0.1, tol=1e-9)
    np.testing.assert_allclose(a.fittedvalues.to_numpy()[rows], b.fittedvalues, atol=1e-6)
    assert set(a.selected) == set(b.selected)


@pytest.mark.parametrize("kind", ["correlated", "wide"])
def test_whole_weights_are_repeated_rows(kind):
    y, X, groups, _ = problem(kind)
    counts = np.arange(len(y)) % 4
    a = GroupGMC(y, X, groups, weights=counts).fit(0.1, tol=1e-9)
    b = GroupGMC(y.repeat(counts), X.repeat(counts, axis=0), groups).fit(0.1, tol=1e-9)
    np.testing.assert_allclose(a.params, b.params, atol=1e-6)
    assert a.nobs == np.count_nonzero(counts)


@pytest.mark.parametrize("kind", ["correlated", "wide"])
def test_unpenalised_excluded_and_weighted_groups(kind):
    y, X, groups, _ = problem(kind)
    options = {"unpenalized": [2], "group_weights": {0: 0.5, 6: np.inf}}
    fit = GroupGMC(y, X, groups, **options).fit(0.08, tol=1e-9)
    rest, free = ~np.isin(groups, [2, 6]), sm.add_constant(X[:, groups == 2])
    w = working(y, X[:, rest], groups[rest])
    w.norm.weights[0] = 0.5
    Q = w.Q - free @ np.linalg.lstsq(free, w.Q)[0]
    G = Q.T @ Q / len(y)
    beta = oracles.cone_programme(G, 0.8 * G, Q.T @ y / len(y), w.norm, 0.08)[0]
    expected = Q @ beta + free @ np.linalg.lstsq(free, y)[0]
    np.testing.assert_allclose(fit.fittedvalues, expected, atol=1e-3)
    np.testing.assert_allclose(fit.predict(X), fit.fittedvalues, atol=1e-10)
    assert 2 in fit.selected and not fit.params.to_numpy()[1:][groups == 6].any()


def test_without_standardising_the_coefficients_are_penalised_as_given():
    y, X, groups, _ = problem()
    fit = GroupGMC(y, X, groups, standardize=False).fit(0.2)
    G, c = np.cov(X.T, bias=True), (X - X.mean(axis=0)).T @ y / len(y)
    expected = oracles.cone_programme(G, 0.8 * G, c, working(y, X, groups).norm, 0.2)[0]
    np.testing.assert_allclose(fit.params.to_numpy()[1:], expected, atol=2e-4)


def test_own_matrix_for_b():
    y, X, groups, _ = problem()
    B, w = np.random.default_rng(1).standard_normal((5, 16)), working(y, X, groups)
    fit = GroupGMC(y, X, groups, B=B, theta=0.9).fit(0.1)
    root = B @ np.linalg.inv(np.column_stack([w.beta(e) for e in np.eye(16)]))
    M = 0.9 * root.T @ root / np.linalg.eigvalsh(root @ np.linalg.solve(w.G, root.T))[-1]
    expected = oracles.cone_programme(w.G, M, w.c, w.norm, 0.1)[0]
    np.testing.assert_allclose(w.beta(fit.params.to_numpy()[1:]), expected, atol=2e-4)


@pytest.mark.parametrize("kind", ["correlated", "wide"])
def test_the_centred_design_as_b_is_gram(kind):
    y, X, groups, _ = problem(kind)
    own = GroupGMC(y, X, groups, B=7 * (X - X.mean(axis=0)), unpenalized=[1]).fit(0.1, tol=1e-9)
    gram = GroupGMC(y, X, groups, unpenalized=[1]).fit(0.1, tol=1e-9)
    np.testing.assert_allclose(own.params, gram.params, atol=1e-6)


def test_singular_folds_keep_the_part_of_b_that_they_have_room_for():
    y, X, groups, _ = problem("wide")
    own = GroupGMC(y, X, groups, B=X, intercept=False).fit([0.5, 0.2], folds=3, tol=1e-9)
    gram = GroupGMC(y, X, groups, intercept=False).fit([0.5, 0.2], folds=3, tol=1e-9)
    np.testing.assert_allclose(own.cv, gram.cv, rtol=1e-6)


@pytest.mark.parametrize("B", ["diagonal", np.eye(16), np.zeros((2, 16))])
@pytest.mark.parametrize("kind", ["wide", "deficient"])
def test_b_without_spare_convexity_is_refused(kind, B):
    with pytest.raises(ValueError, match="No theta > 0"):
        GroupGMC(*problem(kind)[:3], B=B).fit(0.1)


@pytest.mark.parametrize(
    ("model", "kind", "options"),
    [
        (GroupGMC, "weighted", {"unpenalized": [4]}),
        (GroupGMC, "wide", {}),
        (GroupGMC, "deficient", {}),
        (GroupGMC, "correlated", {"B": "diagonal"}),
        (GroupLasso, "correlated", {}),
        (GroupMCP, "correlated", {}),
        (GroupSCAD, "correlated", {}),
    ],
)
def test_df_is_the_divergence(model, kind, options):
    y, X, groups, weights = problem(kind, n=12 if kind == "wide" else 30)

    def fit(y):
        return model(y, X, groups, weights=weights, **options).fit(0.17, tol=1e-11)

    expected = divergence(lambda y: fit(y).fittedvalues, y)
    assert fit(y).criteria["df"].item() == pytest.approx(expected, abs=1e-4)


@quick
@given(seeds, st.sampled_from(KINDS), st.booleans())
def test_mcp_and_scad_are_local_minima(seed, kind, scad):
    y, X, groups, weights = problem(kind, seed)
    w, lam = working(y, X, groups, weights), 0.12
    fit = (GroupSCAD if scad else GroupMCP)(y, X, groups, weights=weights).fit(lam, tol=1e-9)

    def objective(beta):
        r, level = np.sqrt(np.add.reduceat(beta**2, w.norm.bounds[:-1])), lam * w.norm.weights
        r = np.minimum(r, (4 if scad else 3) * level)
        penalty = level * r - np.maximum(r - scad * level, 0) ** 2 / 6
        return beta @ w.G @ beta / 2 - w.c @ beta + penalty.sum()

    beta = w.beta(fit.params.to_numpy()[1:])
    moves = 1e-4 * np.random.default_rng(seed).standard_normal((60, len(beta)))
    moves[:40] *= np.abs(beta) > 1e-12
    assert min(objective(beta + move) for move in moves) >= objective(beta) - 1e-12


@pytest.mark.parametrize("model", [GroupMCP, GroupSCAD])
def test_a_flat_penalty_on_collinear_groups_converges(model):
    for seed in range(5):
        data = grpgmc.datasets.anova(rho=0.9, seed=seed)
        assert model(data.y, data.X, data.groups).fit(folds=5).diagnostics["converged"].all()


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
@pytest.mark.parametrize("kind", ["correlated", "wide"])
def test_units(kind, scale, shift):
    y, X, groups, _ = problem(kind)
    plain = GroupGMC(y, X, groups).fit(folds=4)
    X[:, [0, 3]] = X[:, [0, 3]] * scale + shift
    moved = GroupGMC(y * scale + shift, X, groups).fit(folds=4)
    assert moved.lam / scale == pytest.approx(plain.lam, rel=1e-5)
    np.testing.assert_allclose((moved.fittedvalues - shift) / scale, plain.fittedvalues, atol=1e-4)


def test_raw_powers_of_a_year_fit_like_an_orthogonal_polynomial():
    rng = np.random.default_rng(0)
    data = {"year": rng.integers(2000, 2021, 200) * 1.0, "z": rng.standard_normal(200)}
    data["y"] = np.sin((data["year"] - 2010) / 4) + 0.2 * rng.standard_normal(200)
    X = np.column_stack([data["year"] ** k for k in (1, 2, 3)] + [data["z"]])
    raw, poly = (
        GroupGMC(data["y"], X, [0, 0, 0, 1]).fit(),
        grpgmc.fit("y ~ poly(year, 3) + z", data),
    )
    np.testing.assert_allclose(raw.predict(X), poly.fittedvalues, atol=1e-6)
    np.testing.assert_allclose(raw.cv["error"], poly.cv["error"], rtol=1e-6)
