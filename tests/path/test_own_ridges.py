"""Groups with a ridge of their own, through the solvers, the certificate and df."""

import numpy as np
import oracles
import pytest
from cases import divergence, problem, setup_of, working
from scipy.special import expit

from grpgmc.path.grouped import GroupPenalty
from grpgmc.path.solutions import Control
from grpgmc.progress import Progress

OWN = np.array([3.0, np.nan, 0.0, np.nan, 0.1, 8.0, np.nan])
RIDGE = 0.5  # The fit's.
EACH = np.repeat(np.nan_to_num(OWN, nan=RIDGE), [3, 1, 2, 4, 1, 2, 3])


def solved(y, X, groups, theta, lam, solver="auto", family="gaussian"):
    """Return the coefficients, the linear predictor and df."""
    setup = setup_of(y, X, groups, family, OWN)
    penalty = GroupPenalty({"theta": theta, "ridge": RIDGE})
    control = Control(solver, 1e-11, 50_000, Progress(False))
    found = penalty.solve(setup.problem, np.array([lam]), control)
    assert found.kkt[0] <= 1e-11
    fits = setup.in_users_units(setup.coefficients(setup.problem, found.coordinates, found.z[:, 0]))
    coef = np.zeros(X.shape[1])
    coef[fits.columns] = fits.values[0, 0]
    df = penalty.degrees_of_freedom(setup.problem, found)[0] + setup.problem.projected_df
    return coef, fits.intercept[0, 0] + X @ coef, df


@pytest.mark.parametrize("solver", ["auto", "pdhg"])
@pytest.mark.parametrize("theta", [0, 0.8])
@pytest.mark.parametrize("lam", [0.3, 0.03])
def test_against_cvxpy(solver, theta, lam):
    y, X, groups, _ = problem()
    own = working(y, X, groups)
    ridge = np.diag(lam * EACH / y.std())
    expected, _ = oracles.cone_programme(own.G + ridge, theta * own.G, own.c, own.norm, lam)
    coef, _, _ = solved(y, X, groups, theta, lam, solver)
    np.testing.assert_allclose(own.beta(coef), expected, atol=1e-4)


def test_a_likelihood_meets_the_conditions_of_its_own_ridges():
    y, X, groups, _ = problem(family="binomial")
    own = working(y, X, groups)
    coef, eta, _ = solved(y, X, groups, 0, 0.01, family="binomial")
    beta = own.beta(coef)
    descent = own.Q.T @ (y - expit(eta)) / len(y) - 0.01 * EACH * beta
    none = np.zeros((16, 16))
    assert np.count_nonzero(beta) > 10
    assert (
        oracles.certificate(np.stack([beta, 0 * beta]), none, none, descent, own.norm, 0.01) < 1e-9
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_df_is_the_divergence(family):
    y, X, groups, _ = problem(family=family, n=25)
    y += 0.5
    mean = np.exp if family == "poisson" else np.asarray
    expected = divergence(lambda y: mean(solved(y, X, groups, 0.8, 0.05, family=family)[1]), y)
    assert solved(y, X, groups, 0.8, 0.05, family=family)[2] == pytest.approx(expected, abs=1e-4)
