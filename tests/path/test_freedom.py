"""The three ways to find df agree, and a λ has one df however it is asked for."""

from itertools import product

import numpy as np
import pytest
from cases import problem, setup_of

from grpgmc.norms.concave import Concavity
from grpgmc.path import freedom
from grpgmc.path.grouped import GroupPenalty
from grpgmc.path.solutions import Control
from grpgmc.progress import Progress

PENALTIES = {
    "gmc": GroupPenalty({"theta": 0.8}),
    "ridge": GroupPenalty({"theta": 1.0, "ridge": 0.7}),
    "lasso": GroupPenalty(),
    "mcp": GroupPenalty({}, Concavity.mcp(3)),
}


def path(penalty, y, X, groups, **options):
    own = setup_of(y, X, groups, **options).problem
    lambdas = penalty.lambda_max(own) * np.geomspace(1, 0.01, 25)
    return own, penalty.solve(own, lambdas, Control("auto", 1e-10, 50_000, Progress(False)))


def responses(kind, count):
    y, X, groups, _ = problem(kind)
    rng = np.random.default_rng(1)
    return y[:, None] * rng.normal(size=count) + rng.normal(size=(len(y), count)), X, groups


CASES = [
    *product(PENALTIES, ["correlated", "deficient", "wide"], [{}, {"unpenalized": [2]}]),
    *product(["gmc", "ridge", "lasso"], ["correlated", "deficient", "wide"], [{"within": 0.4}]),
    *product(["gmc", "ridge"], ["correlated"], [{"B": "diagonal"}]),
]


@pytest.mark.parametrize(("name", "kind", "options"), CASES)
def test_responses_that_share_g_have_the_df_of_the_whole_system(name, kind, options, monkeypatch):
    own, found = path(PENALTIES[name], *responses(kind, 3), **options)
    shared = PENALTIES[name].degrees_of_freedom(own, found)
    monkeypatch.setattr(freedom, "_shared_trace", freedom._exact_trace)
    assert shared.max() > 10
    np.testing.assert_allclose(shared, PENALTIES[name].degrees_of_freedom(own, found), atol=1e-5)


def test_many_responses_need_no_large_matrix(monkeypatch):
    own, found = path(PENALTIES["gmc"], *responses("correlated", 100))
    monkeypatch.setattr(freedom, "_exact_trace", None)
    monkeypatch.setattr(freedom, "_estimated_trace", None)
    assert 1_000 < PENALTIES["gmc"].degrees_of_freedom(own, found)[-1] < 1_700


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("is_estimated", [False, True])
def test_a_lambda_has_the_same_df_alone_as_on_its_path(family, is_estimated, monkeypatch):
    if is_estimated:
        monkeypatch.setattr(freedom, "CHEAP", 0)
        monkeypatch.setattr(freedom, "ESTIMATE_COST", 0)
    own, found = path(PENALTIES["ridge"], *problem(family=family)[:3], family=family)
    together = PENALTIES["ridge"].degrees_of_freedom(own, found)
    alone = [PENALTIES["ridge"].degrees_of_freedom(own, found[k : k + 1])[0] for k in range(25)]
    np.testing.assert_allclose(alone, together, rtol=1e-12)
