import numpy as np
import pytest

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
