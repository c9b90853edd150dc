"""Agreement with other programs on the birth-weight data."""

import numpy as np
import pandas as pd
import pytest
from cases import FORMULA, REFERENCE, birth_design, working
from oracles import norm_value

import grpgmc
from grpgmc.api import MODELS

ROWS = [row for _, row in pd.read_csv(REFERENCE / "birthwt_coefficients.csv").iterrows()]
CONVEX = [row for row in ROWS if row.family == "gaussian" and row.penalty in ("gmc", "lasso")]


def name(row):
    return f"{row.penalty}-{row.family}-{row.parameter}-{row.lam}"


def fitted(row, **options):
    own = {"gmc": {"theta": row.parameter}, "lasso": {}}.get(row.penalty, {"gamma": row.parameter})
    data = birth_design("bwt" if row.family == "gaussian" else "low")
    return MODELS[row.penalty](*data, family=row.family, **own).fit(row.lam, **options)


@pytest.mark.parametrize("row", ROWS, ids=name)
def test_coefficients(row):
    expected = row.iloc[5:].to_numpy(float)
    params = fitted(row).params.to_numpy()
    assert np.array_equal(params == 0, expected == 0)
    if (row.penalty, row.family, row.lam) != ("lasso", "binomial", 0.005):
        np.testing.assert_allclose(params, expected, rtol=0, atol=1e-4)
        return
    # This row of grpreg's is 2e-4 from the minimiser, at any tolerance that grpreg is given.
    y, X, groups = birth_design("low")
    w, design = working(y, X, groups), np.c_[np.ones(len(y)), X]

    def objective(b):
        eta = design @ b
        return np.mean(np.logaddexp(0, eta) - y * eta) + row.lam * norm_value(w.norm, w.beta(b[1:]))

    assert objective(params) < objective(expected)
    np.testing.assert_allclose(w.beta(params[1:]), w.beta(expected[1:]), rtol=0, atol=1e-4)


@pytest.mark.parametrize("row", CONVEX, ids=name)
def test_pdhg(row):
    params = fitted(row, solver="pdhg").params
    np.testing.assert_allclose(params, row.iloc[5:].to_numpy(float), rtol=0, atol=1e-4)


def test_the_formula_fits_the_same_model():
    fit = grpgmc.fit(FORMULA, grpgmc.datasets.birthwt(), lam=0.07)
    arrays = grpgmc.GroupGMC(*birth_design()).fit(0.07)
    np.testing.assert_allclose(fit.fittedvalues, arrays.fittedvalues, atol=1e-8)
    assert fit.lambda_max == pytest.approx(0.2064955, abs=1e-7)
    assert set(fit.groups) - set(fit.selected) == {"C(ftv)"}
    assert fit.criteria["df"].item() == pytest.approx(17.12632, abs=1e-5)


def test_binomial_lambda_max():
    fit = grpgmc.GroupGMC(*birth_design("low"), family="binomial").fit(0.05)
    assert fit.lambda_max == pytest.approx(0.0960554, abs=1e-7)


@pytest.mark.parametrize("theta", [0.5, 0.9, 1])
def test_diagonal_b_is_mcp(theta):
    data = birth_design()
    least = np.linalg.eigvalsh(working(*data).G)[0]
    assert least == pytest.approx(0.4144848, abs=1e-7)
    gmc = grpgmc.GroupGMC(*data, theta=theta, B="diagonal").fit(select=None, tol=1e-9)
    mcp = grpgmc.GroupMCP(*data, gamma=1 / (theta * least)).fit(select=None, tol=1e-9)
    np.testing.assert_allclose(gmc.path, mcp.path, atol=1e-6)
