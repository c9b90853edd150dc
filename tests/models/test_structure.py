"""Overlapping groups, selection within groups, signs, curves and filled columns."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from family_cases import FAMILIES, case
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import lsq_linear

import grpgmc
from grpgmc import GroupGMC, GroupLasso, GroupMCP
from grpgmc.path import methods

APART = {"a": [0, 1, 2], "b": [3, 4], "c": [5, 6, 7], "d": [8]}
OVERLAPPING = {"a": [0, 1, 2], "b": [2, 3, 4], "c": [4, 5, 6, 7, 0], "d": [8]}
SIGNS = {0: 1, 1: 1, 3: -1, 8: 1}  # The truth has the other sign in columns 1 and 8.


def sample(width=1, n=60):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((n, 9)) + 0.7 * rng.standard_normal((n, 1))) * np.arange(1, 10) + 3
    signal = (X - 3) / np.arange(1, 10) @ [1.5, -1, 0, -1, 0.7, 0, 0, 0, -0.8]
    y = np.outer(signal, [1, 0.5][:width]) + rng.standard_normal((n, width))
    return y / y.std(axis=0), X


def cone_programme(y, X, groups, within, signs, theta, lam):
    """Return the fitted values of the enhanced problem, on a latent copy for each group."""
    centred, blocks, own = X - X.mean(axis=0), [], []
    for columns in groups.values():
        part, sign = centred[:, columns], np.array([signs.get(c, 0) for c in columns])
        scaled = within or sign.any()
        blocks.append(part / part.std(axis=0) if scaled else np.linalg.qr(part)[0] * len(X) ** 0.5)
        own += list(sign)
    Q, own = np.hstack(blocks) / len(X) ** 0.5, np.array(own)[:, None]
    beta, w, whole, single, held = (cp.Variable((Q.shape[1], y.shape[1])) for _ in range(5))
    target, penalty = (y - y.mean(axis=0)) / len(X) ** 0.5, 0
    constraints = [theta * Q.T @ Q @ w == whole + single - cp.multiply(own, held), held >= 0]
    constraints += [cp.multiply(own, beta) >= 0, cp.norm(single, axis=1) <= lam * within]
    for a, b in itertools.pairwise(np.cumsum([0, *map(len, groups.values())])):
        level = lam * (b - a) ** 0.5 * (1 - within)
        penalty += level * cp.norm(beta[a:b], "fro") + lam * within * cp.sum(
            cp.norm(beta[a:b], axis=1)
        )
        constraints.append(cp.norm(whole[a:b], "fro") <= level)
    loss = (1 - theta) * cp.sum_squares(Q @ beta) + theta * cp.sum_squares(Q @ (beta - w))
    objective = loss / 2 - cp.sum(cp.multiply(target, Q @ beta)) + penalty
    cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL)
    return y.mean(axis=0) + Q @ beta.value * len(X) ** 0.5


@pytest.mark.parametrize("theta", [0, 0.8, 1])
@pytest.mark.parametrize("groups", [APART, OVERLAPPING], ids=["apart", "overlapping"])
@pytest.mark.parametrize(("within", "width"), [(0, 1), (0.4, 1), (1, 1), (0.4, 2)])
@pytest.mark.parametrize("signs", [{}, SIGNS], ids=["free", "signed"])
def test_against_cvxpy(theta, groups, within, width, signs):
    y, X = sample(width)
    model = GroupGMC(y.squeeze(), X, groups, theta=theta, within=within, signs=signs or None)
    fit = model.fit(select=None, tol=1e-8)
    assert fit.diagnostics["kkt"].max() <= 1e-8
    assert (
        not fit.at(fit.lambda_max * (1 + 1e-6)).selected and fit.at(0.999 * fit.lambda_max).selected
    )
    for lam in (0.2, 0.04):
        expected, point = cone_programme(y, X, groups, within, signs, theta, lam), fit.at(lam)
        np.testing.assert_allclose(point.fittedvalues, expected.squeeze(), atol=2e-3)
        np.testing.assert_allclose(point.predict(X), point.fittedvalues, atol=1e-9)
        assert all((np.asarray(point.params)[1 + c] * sign >= 0).all() for c, sign in signs.items())


@pytest.mark.parametrize("kind", FAMILIES)
def test_every_family_takes_them_together_dense_sparse_and_unfactored(kind, monkeypatch):
    data = case(kind)
    y = data.y.argmax(axis=1) if kind == "multinomial" else data.y
    options = {"family": data.family, "weights": data.weights, "within": 0.5}
    options["signs"] = None if kind == "multinomial" else {0: -1, 1: 1}
    groups = {"a": [0, 1], "b": [1, 2]}

    def path(X):
        return GroupGMC(y, X, groups, **options).fit(n_lambdas=12, select=None, tol=1e-8).path

    dense = path(data.X)
    np.testing.assert_allclose(path(sparse.csc_array(data.X)), dense, atol=1e-5)
    monkeypatch.setattr(methods, "FACTOR_LIMIT", 0)
    np.testing.assert_allclose(path(data.X), dense, atol=1e-5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 10_000), st.sampled_from([8, 40]), st.sampled_from([0, 0.3, 1]), st.booleans()
)
def test_random_structures_are_certified_and_keep_their_signs(seed, n, within, is_binary):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 12)) + rng.standard_normal((n, 1))
    y = X[:, :4] @ rng.standard_normal(4) + rng.standard_normal(n)
    groups = {k: rng.choice(12, rng.integers(1, 6), replace=False).tolist() for k in "abcde"}
    signs = {int(c): int(rng.choice([-1, 1])) for c in rng.choice(12, 4, replace=False)}
    y, family = (y > np.median(y), "binomial") if is_binary else (y, "gaussian")
    fit = GroupGMC(y, X, groups, family=family, within=within, signs=signs).fit(select=None)
    assert fit.diagnostics["converged"].all()
    assert all((fit.path.iloc[:, 1 + c] * sign >= 0).all() for c, sign in signs.items())


@pytest.mark.parametrize("model", [GroupGMC, GroupMCP])
def test_signs_hold_for_unpenalised_terms_and_at_zero(model):
    y, X = sample()
    fit = model(y[:, 0], X, APART, signs=SIGNS, unpenalized=["a", "d"]).fit()
    low = [0 if SIGNS.get(c) == 1 else -np.inf for c in range(-1, 9)]
    high = [0 if SIGNS.get(c) == -1 else np.inf for c in range(-1, 9)]
    A = sm.add_constant(X)
    np.testing.assert_allclose(
        fit.at(0).params, lsq_linear(A, y[:, 0], (low, high), "bvls").x, atol=1e-8
    )
    free = [0, 1, 2, 3, 9]
    null = lsq_linear(A[:, free], y[:, 0], (np.take(low, free), np.take(high, free)), "bvls").x
    np.testing.assert_allclose(fit.path.iloc[0, free], null, atol=1e-8)
    assert (fit.path[["x0", "x1", "x8"]] >= 0).all(axis=None) and fit.params["x8"] == 0


def test_overlap_selects_unions_of_groups_by_name():
    y, X = sample()
    data = pd.DataFrame(X, columns=list("pqrstuvwx")).assign(y=y[:, 0])
    groups = {"one": ["p", "q"], "two": ["q", "s", "t"], "three": ["t", "u", "v"]}
    fit = grpgmc.fit("y ~ .", data, groups=groups, penalty="lasso", select=None)
    for lam in fit.lambdas[::10]:
        point = fit.at(lam)
        union = {name for group in point.selected for name in groups.get(group, [group])}
        assert set(point.params.index[1:][point.params.iloc[1:] != 0]) == union


def test_a_curve_has_its_roughness_weighted_norm():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 5, 120)})
    data["y"] = np.sin(2 * data.x) + data.x / 3 + 0.3 * rng.standard_normal(120)
    fit = grpgmc.fit("y ~ s(x)", data, penalty="lasso", lam=0.05, tol=1e-9)
    U, d = fit._design.X[:, 1:], np.array(fit._record.layout.curves["s(x)"].roughness)
    line, curve, z = (
        cp.Variable(),
        cp.Variable(len(d)),
        (data.x - data.x.mean()) / data.x.std(ddof=0),
    )
    fitted = data.y.mean() + z.to_numpy() * line + U @ curve
    norm = cp.abs(line) + np.sqrt(np.sum(1 / d)) * cp.norm(cp.multiply(np.sqrt(d), curve))
    cp.Problem(cp.Minimize(cp.sum_squares(data.y.to_numpy() - fitted) / 240 + 0.05 * norm)).solve()
    np.testing.assert_allclose(fit.fittedvalues, fitted.value, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"within": 0.5}, {"signs": 1}])
def test_each_fold_fills_with_its_own_means(options):
    y, X = sample()
    X[::4, 0], labels = np.nan, np.arange(60) % 3
    fit = GroupLasso(y[:, 0], X, [0, 0, 1, 1, 2, 2, 3, 3, 4], missing="fill", **options)
    errors = []
    for test in (labels == k for k in range(3)):
        part = GroupLasso(
            y[~test, 0], X[~test], [0, 0, 1, 1, 2, 2, 3, 3, 4], missing="fill", **options
        )
        errors += list(part.fit(0.05, tol=1e-9).predict(X[test]) - y[test, 0])
    error = fit.fit([0.05], folds=labels, tol=1e-9).cv["error"].item()
    assert error == pytest.approx(np.mean(np.square(errors)), rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signs": {"agee": 1}}, "names 'agee'"),
        ({"signs": {"age": 2}}, "1 or -1"),
        ({"signs": True}, "1 or -1"),
        ({"signs": {"age": 1}}, "as_coded"),
        ({"within": 1.5}, "within must lie"),
        ({"within": 0.5, "penalty": "mcp"}, "within does not apply"),
        ({"signs": 1, "penalty": "oscar"}, "signs does not apply"),
        ({"ridge": -1}, "ridge must lie"),
        ({"within": 0.5, "solver": "pdhg"}, "does not take"),
        ({"groups": {"a": ["age", "nothing"]}}, "names 'nothing'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        grpgmc.fit("bwt ~ age * smoke + s(lwt)", grpgmc.datasets.birthwt(), **options)


def relearnt(formula, data, keep, **options):
    """Return a structure carried over to some rows, and their layout."""
    whole = GroupGMC.from_formula(formula, data, **options)
    layout = GroupGMC.from_formula(formula, data[keep], missing="fill")._design.layout
    return whole._structure.carried(whole._design.layout, layout), layout


def members(structure, layout):
    grouping = structure.grouping
    return {
        label: [layout.columns[i] for i in grouping.columns(j)]
        for j, label in enumerate(grouping.labels)
    }


def levels_table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((90, 3)), columns=["y", "x", "z"])
    return data.assign(f=np.tile(list("abc"), 30), few=np.tile([0.0, 1.0, 2.0], 30))


def test_a_structure_follows_its_columns_to_other_rows():
    data = levels_table()
    options = {
        "groups": {"one": ["f", "x"], "two": ["x", "z"], "only b": ["f[T.b]"]},
        "group_weights": {"two": 3, "only b": 2},
        "unpenalized": ["few"],
        "signs": {"f": -1, "z": 1},
        "within": 0.3,
    }
    structure, layout = relearnt("y ~ f + x + z + s(few)", data, data["f"] != "b", **options)
    assert members(structure, layout) == {"one": ["f[T.c]", "x"], "two": ["x", "z"], "few": ["few"]}
    np.testing.assert_array_equal(structure.grouping.weights, [np.nan, 3, 0])
    assert dict(zip(layout.columns, structure.signs, strict=True)) == {
        "f[T.c]": -1,
        "x": 0,
        "z": 1,
        "few": 0,
    }
    assert structure.shrinkage.within.tolist() == [0.3] * 3


def test_new_columns_join_their_terms_and_b_ignores_them():
    data = levels_table()
    formula = "y ~ f + x + s(few)"
    options = {"groups": {"both": ["f", "x"]}, "signs": {"f": 1}, "B": [[1.0, 2.0, 3.0]]}
    part = GroupGMC.from_formula(formula, data[data["f"] != "b"], **options)
    layout = GroupGMC.from_formula(formula, data)._design.layout
    structure = part._structure.carried(part._design.layout, layout)
    found = members(structure, layout)
    assert list(found) == ["both", "few", "s(few)"] and found["both"] == ["f[T.b]", "f[T.c]", "x"]
    assert structure.signs.tolist() == [1, 1, 0, 0, 0]
    assert structure.B.tolist() == [[0, 1, 2, 3, 0]]
    assert np.isnan(structure.shrinkage.scales).tolist() == [True] * 4 + [False]
