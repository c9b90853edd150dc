import numpy as np
import pytest
from sklearn.model_selection import RepeatedKFold

import grpgmc

DATA = grpgmc.datasets.birthwt().assign(low=lambda data: (data["bwt"] < 2.5).astype(int))
TERMS = "age + C(race) + smoke + ui + C(ftv)"


def fit(response="bwt", data=DATA, **options):
    return grpgmc.fit(f"{response} ~ {TERMS}", data, **{"n_lambdas": 12, "folds": 4, **options})


def test_each_row_is_its_fits_own():
    fits = {name: fit(penalty=name) for name in ("scad", "gmc", "lasso")}
    fits["sparser"] = fits["gmc"].at("cv_1se")
    table = grpgmc.compare(fits)
    assert list(table.index) == list(fits)
    assert list(table["penalty"]) == ["scad", "gmc", "lasso", "gmc"]
    for name, one in fits.items():
        row, curve = table.loc[name], one.cv.set_index("lam")
        assert [row["cv_error"], row["cv_se"]] == curve.loc[row["lam"]].tolist()
        assert row["lam"] == one.lam
        used = (one.params.iloc[1:] != 0).groupby(one.groups, sort=False).any()
        assert (row["n_groups"], row["left_out"]) == (used.sum(), list(used.index[~used]))


def test_a_fit_without_cross_validation_has_no_error():
    table = grpgmc.compare({"given": fit(lam=0.15, n_lambdas=None), "cv": fit(metric="mae")})
    assert table["cv_error"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "what"),
    [
        ({"response": "lwt"}, "response"),
        ({"response": "low", "family": "binomial"}, "family"),
        ({"metric": "mae"}, "metric"),
        ({"data": DATA.iloc[1:]}, "rows"),
        ({"data": DATA.assign(bwt=DATA["bwt"] * 1000)}, "values"),
        ({"weights": "lwt"}, "weights"),
    ],
)
def test_errors_on_different_scales_are_refused(options, what, tmp_path):
    other = fit(**options)
    other.save(tmp_path / "fit")
    for each in other, grpgmc.load(tmp_path / "fit"):
        with pytest.raises(ValueError, match=f"'a' and 'b' cannot be compared.*{what}"):
            grpgmc.compare({"a": fit(), "b": each})


def test_the_same_response_compares_however_it_came(tmp_path):
    arrays = grpgmc.GroupGMC(DATA["bwt"].to_numpy(), DATA[["age", "lwt"]]).fit()
    assert len(grpgmc.compare({"formula": fit(), "arrays": arrays})) == 2
    fit(penalty="mcp").save(tmp_path / "fit")
    others = {"free": fit(unpenalized="ui"), "even": fit(weights=np.full(189, 3.0))}
    assert len(grpgmc.compare({"loaded": grpgmc.load(tmp_path / "fit"), **others})) == 3


def test_bad_arguments():
    with pytest.raises(TypeError, match="dict"):
        grpgmc.compare([fit()])
    with pytest.raises(ValueError, match="no fits"):
        grpgmc.compare({})
    with pytest.raises(TypeError, match="'a' must be"):
        grpgmc.compare({"a": 1})
    with pytest.raises(ValueError, match="'a' is a path"):
        grpgmc.compare({"a": fit(select=None)})


def test_printing_shows_the_errors_however_many_groups_are_left_out():
    noise = np.random.default_rng(0).normal(size=(40, 60))
    table = grpgmc.compare({"wide": grpgmc.GroupLasso(noise[:, 0], noise).fit(n_lambdas=5)})
    header, row = repr(table).splitlines()
    assert header.split() == list(table.columns)
    assert row.endswith(f"x1, x2, x3 and {len(table.loc['wide', 'left_out']) - 3} more")


def test_fits_that_dropped_different_rows_are_told_so():
    with pytest.warns(grpgmc.DataWarning):
        gappy = fit(data=DATA.assign(age=DATA["age"].mask(DATA.index < 2)))
    with pytest.raises(ValueError, match="complete for both"):
        grpgmc.compare({"a": fit(), "b": gappy})


def test_the_difference_is_paired_fold_by_fold():
    labels = np.arange(189) % 3
    fits = {name: fit(penalty=name, folds=labels) for name in ("gmc", "lasso")}
    errors = {name: [] for name in fits}
    for k in range(3):
        for name, whole in fits.items():
            part = fit(data=DATA[labels != k], penalty=name, lam=whole.lam, n_lambdas=None)
            errors[name].append(np.mean((DATA["bwt"] - part.predict(DATA))[labels == k] ** 2))
    best, other = sorted(fits, key=lambda name: np.mean(errors[name]))
    gaps, table = np.subtract(errors[other], errors[best]), grpgmc.compare(fits)
    assert table.loc[best, ["cv_diff", "cv_diff_se"]].tolist() == [0, 0]
    expected = [gaps.mean(), gaps.std(ddof=1) / np.sqrt(3)]
    assert table.loc[other, ["cv_diff", "cv_diff_se"]].tolist() == pytest.approx(expected, rel=1e-3)


def test_repeated_folds_do_not_shrink_the_differences_error():
    def se(repeats):
        whole = fit(folds=RepeatedKFold(n_splits=10, n_repeats=repeats, random_state=0))
        return grpgmc.compare({"a": whole, "b": whole.at(whole.lambdas[0])})["cv_diff_se"].max()

    assert se(10) > 0.6 * se(1)


def test_other_folds_or_a_file_give_a_reason_and_no_standard_error(tmp_path):
    fit().save(tmp_path / "fit")
    for other, reason in (fit(seed=1), "same folds"), (grpgmc.load(tmp_path / "fit"), "saved fit"):
        table = grpgmc.compare({"a": fit(), "b": other.at(other.lambdas[0])})
        assert table["cv_diff_se"].isna().tolist() == [False, True] and reason in repr(table)


def test_a_familys_options_and_strata_set_the_scale_too():
    powers = {p: fit(family=grpgmc.families.Tweedie(p)) for p in (1.2, 1.8)}
    with pytest.raises(ValueError, match=r"differ in family.*1\.2.*1\.8"):
        grpgmc.compare(powers)
    strata = {s: grpgmc.fit(f"Surv(lwt, low) ~ age + strata({s})", DATA) for s in ("ui", "smoke")}
    with pytest.raises(ValueError, match="their strata"):
        grpgmc.compare(strata)


def test_lists_stay_whole_however_the_table_is_shown():
    noise = np.random.default_rng(0).normal(size=(40, 60))
    table = grpgmc.compare({"wide": grpgmc.GroupLasso(noise[:, 0], noise).fit(n_lambdas=5)}).round(
        2
    )
    assert "more" in repr(table) and "more" in table._repr_html_()
    assert len(table.loc["wide", "left_out"]) == 60 - table.loc["wide", "n_groups"]
