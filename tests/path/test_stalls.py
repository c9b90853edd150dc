"""Data on which Newton's method is degenerate, and paths on which it makes no headway."""

import numpy as np
import pandas as pd
import pytest
from cases import setup_of

import grpgmc
from grpgmc.errors import ConvergenceWarning
from grpgmc.path import driver
from grpgmc.path.grouped import GroupPenalty
from grpgmc.path.solutions import Control, joined
from grpgmc.progress import Progress

TERMS = {
    "two units": "s(z) + s(fahrenheit) + b",
    "near copies": "s(z) + s(near) + b",
    "rounded copies": "s(z) + s(rounded) + b",
    "copied factor": "band + band_again + z + b",
    "skewed": "s(z) + s(skewed) + b",
    "polynomials": "poly(z, 3) + poly(fahrenheit, 3) + poly(skewed, 3)",
}
RESPONSES = {
    "gaussian": "y",
    "binomial": "yes",
    "multinomial": "kind",
    "poisson": "count",
    "gamma": "time",
    "cox": "Surv(time, yes)",
}


def table(n, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    band = pd.cut(z, [-9, -0.8, 0, 0.8, 9], labels=list("abcd"))
    columns = {
        "z": z,
        "b": rng.normal(size=n),
        "fahrenheit": 1.8 * z + 32,
        "near": z + 1e-4 * rng.normal(size=n),
        "rounded": np.round(1.8 * z + 32, 1),
        "skewed": np.exp(3 * z),
        "band": band,
        "band_again": band,
        "y": z + rng.normal(size=n),
        "yes": z + rng.logistic(size=n) > 0,
        "kind": np.argmax(np.outer(z, [0, 1, -1]) + rng.gumbel(size=(n, 3)), axis=1),
        "count": rng.poisson(np.exp(z / 2)),
        "time": rng.exponential(np.exp(-z)),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("penalty", ["gmc", "lasso", "mcp", "scad"])
def test_degenerate_columns_converge_in_few_steps(family, penalty):
    for seed, (name, terms) in enumerate(TERMS.items()):
        for n in (30, 120):
            formula = f"{RESPONSES[family]} ~ {terms}"
            fit = grpgmc.fit(formula, table(n, seed), family=family, penalty=penalty, select=None)
            assert fit.diagnostics["converged"].all(), (name, n)
            assert fit.diagnostics["iterations"].mean() < 20, (name, n)


def test_a_copy_of_a_group_leaves_the_lasso_fit_as_it_is():
    data = table(120, 0)
    options = {"family": "multinomial", "penalty": "lasso", "lam": 0.002}
    once = grpgmc.fit("kind ~ s(z) + b", data, **options)
    twice = grpgmc.fit("kind ~ s(z) + s(fahrenheit) + b", data, **options)
    np.testing.assert_allclose(twice.fittedvalues, once.fittedvalues, atol=1e-5)


def noisy_path(monkeypatch, lambdas, max_iter=50_000):
    """Return a path whose gradients have an error below λ₀/10, and the steps that it took."""
    data = table(60, 0)
    problem = setup_of(data["y"], data[["z", "b", "skewed"]], [0, 1, 1]).problem
    penalty = GroupPenalty({"theta": 0.8})
    top = penalty.lambda_max(problem)
    rng = np.random.default_rng(0)
    make = problem.restricted
    steps = []

    def restricted(coordinates, theta, factored):
        loss = make(coordinates, theta, factored)
        exact = loss.gradients
        loss.compiled = type(loss.compiled)()  # So that the solver asks for each gradient.

        def gradients(z):
            steps.append(z)
            smooth, value = exact(z)
            is_late = np.abs(smooth[0] + 0.8 * smooth[1]).max() < top / 10
            return smooth + is_late * 1e-3 * rng.normal(size=smooth.shape), value

        loss.gradients = gradients
        return loss

    monkeypatch.setattr(problem, "restricted", restricted)
    monkeypatch.setattr(problem, "is_least_squares", False)  # Or PDHG would finish it.
    control = Control("auto", 1e-6, max_iter, Progress(False))
    return penalty.solve(problem, top * np.array(lambdas), control), len(steps)


def test_a_path_without_headway_ends_at_a_failed_solution(monkeypatch):
    found, steps = noisy_path(monkeypatch, np.geomspace(1, 1e-3, 100))
    assert found.has_stalled and 20 < len(found) < 50
    assert np.sum(found.kkt > 1e-6) == driver.MOST_STALLS and found.kkt[-1] > 1e-6
    assert steps < 10_000
    assert joined([found[:5], found[5:]]).has_stalled and not found[:-1].has_stalled


def test_a_stall_on_the_way_to_a_distant_lambda_still_reports_it(monkeypatch):
    found, steps = noisy_path(monkeypatch, [1e-3, 9e-4])
    assert found.has_stalled and len(found) == 1 and found.kkt[0] > 1e-6
    assert steps < 12_000


def test_a_small_max_iter_is_no_stall(monkeypatch):
    found, _ = noisy_path(monkeypatch, np.geomspace(1, 1e-3, 40), max_iter=30)
    assert not found.has_stalled and len(found) == 40 and found.kkt[-1] > 1e-6


@pytest.mark.parametrize("options", [{}, {"solver": "pdhg"}, {"penalty": "oscar"}])
def test_a_small_max_iter_gives_the_whole_grid_and_a_warning(options):
    with pytest.warns(ConvergenceWarning):
        fit = grpgmc.fit(
            "y ~ z + rounded + band", table(60, 0), max_iter=1, select=None, n_lambdas=30, **options
        )
    assert len(fit.lambdas) == 30
