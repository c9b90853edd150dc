import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import grpgmc

DATA = grpgmc.datasets.birthwt().assign(low=lambda data: (data["bwt"] < 2.5).astype(int))


@pytest.mark.parametrize(("response", "family"), [("bwt", "gaussian"), ("low", "binomial")])
def test_aliased_columns_are_left_out(response, family):
    data = DATA.assign(both=DATA["smoke"] + DATA["ui"] + 3)
    groups = {"all": ["smoke", "ui", "both", "lwt"]}
    formula = f"{response} ~ smoke + ui + both + lwt"
    fit = grpgmc.fit(formula, data, groups=groups, family=family, lam=0.001)
    with pytest.warns(grpgmc.DataWarning, match="earlier ones: 'both'"):
        refit = fit.refit()
    model = (smf.ols if family == "gaussian" else smf.logit)(f"{response} ~ smoke + ui + lwt", data)
    assert_allclose([refit.params, refit.bse], [model.fit().params, model.fit().bse], rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*rank-deficient")
def test_the_estimates_follow_the_units():
    data = DATA.assign(lwt=DATA["lwt"] * 1e9, smoke=DATA["smoke"] * 1e-9)
    refit = grpgmc.fit("bwt ~ lwt + smoke", data, lam=0.001).refit()
    expected = smf.ols("bwt ~ lwt + smoke", DATA).fit()
    assert_allclose(refit.params * [1, 1e9, 1e-9], expected.params)
    assert_allclose(refit.pvalues, expected.pvalues)


def test_a_saturated_selection_is_refused():
    X = np.random.default_rng(0).normal(size=(10, 15))
    with pytest.raises(ValueError, match="reproduce all 10 rows"):
        grpgmc.GroupLasso(X[:, 0], X, [0] * 15).fit(lam=0.01).refit()
