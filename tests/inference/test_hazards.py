import pytest
from numpy.testing import assert_allclose
from scipy import stats

import grpgmc
from grpgmc.families import Cox

PLAIN = "Surv(lwt, normal) ~ age + race + smoke + ht + ui"
LATE = "Surv(entry, lwt, normal) ~ age + race + ht + strata(smoke)"


@pytest.mark.parametrize(
    ("case", "formula", "options"),
    [
        ("cox", PLAIN, {}),
        ("breslow", PLAIN, {"family": Cox("breslow")}),
        ("late entry", LATE, {}),
        ("weights", LATE, {"weights": "w"}),
    ],
)
def test_the_statistics_are_those_of_cox_zph(case, formula, options, births, from_r):
    table = grpgmc.fit(formula, births, lam=0, **options).test_hazards()
    assert_allclose(table.statistic, from_r[f"zph {case}"], rtol=1e-6)
    assert table.df["race"] == 2 and table.df["GLOBAL"] == table.df[:-1].sum()
    assert_allclose(table.p, stats.chi2.sf(table.statistic, table.df))


def test_it_is_of_the_unpenalised_fit_on_the_selected_terms(births):
    fit = grpgmc.fit(PLAIN, births, lam=0.1)
    assert 0 < len(fit.selected) < 5
    alone = grpgmc.fit("Surv(lwt, normal) ~ " + " + ".join(fit.selected), births, lam=0)
    assert_allclose(fit.test_hazards(), alone.test_hazards())


def test_what_has_no_estimate_has_no_test(births):
    table = grpgmc.fit("Surv(bwt, low) ~ age + build", births, lam=1e-3).test_hazards()
    rest = births[births.build != "c"].astype({"build": str})
    alone = grpgmc.fit("Surv(bwt, low) ~ age + build", rest, lam=0).test_hazards()
    assert table.df.tolist() == [1, 1, 2]
    assert_allclose(table.statistic, alone.statistic, rtol=0.02)  # The scale of time differs.
    table = grpgmc.fit("Surv(lwt, normal) ~ age * ui + strata(ui)", births, lam=0).test_hazards()
    assert table.p[["age", "age:ui", "GLOBAL"]].notna().all() and table.df["GLOBAL"] == 2


def test_it_needs_hazards_and_a_term(births):
    with pytest.raises(ValueError, match=r"needs a Cox model.*is gaussian"):
        grpgmc.fit("bwt ~ age", births, lam=0).test_hazards()
    with pytest.raises(ValueError, match="No term is selected"):
        grpgmc.fit(PLAIN, births, lam=10).test_hazards()
