"""Effects, explanations and importances, against sums and interpolations done by hand."""

import json
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import sparse

import grpgmc

pytestmark = pytest.mark.filterwarnings("ignore:some new rows lie far")


def table(seed, n=300):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.normal(size=n), "hour": rng.uniform(0, 24, n)})
    data["b"] = np.exp(0.5 * data.a + 0.8 * rng.normal(size=n))
    data["f"] = rng.choice(["p", "q", "r"], n, p=[0.6, 0.3, 0.1])
    data["flag"] = rng.integers(2, size=n)
    signal = data.a**2 + np.tanh(data.a) * np.log(data.b) + (data.f == "q") * data.a
    signal += np.sin(data.hour * np.pi / 12) * (1 + data.flag)
    data["y"] = signal + 0.5 * rng.normal(size=n)
    data["z"] = 100 * (data.a + rng.normal(size=n))
    data["w"] = rng.uniform(0.2, 3, n)
    data["high"] = data.y + rng.logistic(size=n) > 1
    data["kind"] = pd.cut(data.y + rng.normal(size=n), [-99, 0, 2, 99], labels=list("LMH"))
    data["time"] = rng.exponential(np.exp(-signal / 3))
    data["visits"] = rng.poisson(data.w * np.exp(np.tanh(signal)))
    return data


def with_gaps(data):
    gaps = np.random.default_rng(1).random((len(data), 3)) < 0.1
    return data.assign(**data[["a", "b", "f"]].mask(gaps))


DATA = table(0)
NEW = table(1, 80)
MODELS = {
    "curves": ("y ~ s(a) + s(b) + s(hour, period=24) + f + flag", {}),
    "pairs": ("y ~ (s(a) + s(b) + f)^2", {"weights": "w"}),
    "no parents": ("y ~ s(a):s(b) + s(a):f", {}),
    "cyclic": ("y ~ s(hour, period=24) * flag + s(a)", {}),
    "monotone": ("y ~ s(a) + s(b)", {"signs": {"b": 1}}),
    "gaps": ("y ~ (s(a) + s(b) + f)^2", {"missing": "fill"}),
    "binary": ("high ~ s(a) * f", {"family": "binomial"}),
    "classes": ("kind ~ s(a) * f", {"family": "multinomial"}),
    "responses": ("cbind(y, z) ~ s(a) * f", {}),
    "robust": ("y ~ s(a) * f", {"family": "huber"}),
    "ordered": ("kind ~ s(a) * f", {"family": "ordinal"}),
    "causes": ('Surv(time, kind, censored="L") ~ s(a) * f', {}),
    "survival": ("Surv(time, high) ~ s(a) * f", {}),
}


@cache
def fitted(name):
    formula, options = MODELS[name]
    data = with_gaps(DATA) if name == "gaps" else DATA
    return grpgmc.fit(formula, data, lam=0.004, theta=0, **options)


def looked_up(frame, row):
    """Read a table as a spreadsheet would: match levels, and interpolate between numbers."""
    name = frame.columns[0]
    if name == "effect":
        return frame.effect.item()
    rest = frame.drop(columns=name)
    value = row[name]
    if pd.isna(value):
        return looked_up(rest[frame[name].isna()], row)
    if isinstance(value, str):
        return looked_up(rest[frame[name] == value], row)
    knots = frame[name].dropna().unique()
    if name == "hour":
        value = (value - knots[0]) % 24 + knots[0]
    near = knots[max(knots.searchsorted(value) - 1, 0) :][:2]
    return np.interp(value, near, [looked_up(rest[frame[name] == k], row) for k in near])


@pytest.mark.parametrize("name", MODELS)
def test_the_tables_and_the_baseline_are_the_model(name):
    fit = fitted(name)
    new = (with_gaps(NEW) if name == "gaps" else NEW).head(25).copy()
    new.loc[0, ["a", "b"]] = 50.0
    link = pd.DataFrame(fit.predict(new, kind="link"))
    tables = fit.effects()
    assert any(":" in label for label in tables) == (name not in ("curves", "monotone"))
    for output in link:
        total = np.zeros(len(new))
        for frame in tables.values():
            baseline = frame.attrs["baseline"]
            if "output" in frame:
                baseline = baseline[output]
                frame = frame[frame.output == output].drop(columns="output")
            total += [looked_up(frame, row) for _, row in new.iterrows()]
            assert frame.rows.sum() == len(DATA)
        assert_allclose(total + baseline, link[output], atol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_explanations_add_up_and_are_centred_and_give_the_importances(name):
    fit = fitted(name)
    parts = fit.explain(NEW)
    total = parts.sum(axis=1) if parts.columns.nlevels == 1 else parts.T.groupby(level=1).sum().T
    link = fit.predict(NEW, kind="link")
    assert_allclose(total if link.ndim == 1 else total[link.columns], link, atol=1e-9)
    own = fit.explain()
    assert_allclose(own, fit.explain(with_gaps(DATA) if name == "gaps" else DATA), atol=1e-9)
    own = own.drop(columns="baseline", level=0 if link.ndim == 2 else None)
    weights = DATA.w if name == "pairs" else None
    assert_allclose(np.average(own, 0, weights), 0, atol=1e-9)
    assert_allclose(np.average(own**2, 0, weights) ** 0.5, np.ravel(fit.importance()), atol=1e-9)
    assert list(fit.importance().index) == list(fit.effects())
    assert link.ndim == 2 or fit.importance().is_monotonic_decreasing


def test_a_surface_keeps_nothing_that_its_parents_could_have():
    fit = fitted("no parents")
    assert set(fit.effects()) == {"a", "b", "f", "s(a):s(b)", "s(a):f"}
    pair = fit.explain()["s(a):s(b)"]
    for name in "a", "b":
        knots = fit.effects()[name][name]
        hats = [np.interp(DATA[name], knots, unit) for unit in np.eye(len(knots))]
        assert_allclose(np.array(hats) @ pair, 0, atol=1e-7)
    assert np.corrcoef(fit.explain()["a"], DATA.a**2)[0, 1] > 0.9


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_has_the_same_effects_but_no_small_count(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit")
    grpgmc.load(tmp_path / "fit").save(tmp_path / "again")
    loaded = grpgmc.load(tmp_path / "again")
    assert_frame_equal(loaded.explain(NEW), fit.explain(NEW))
    assert loaded.importance().equals(fit.importance())
    assert str(loaded.summary()) == str(fit.summary())
    for label, frame in fit.effects().items():
        expected = frame.assign(rows=frame.rows.where(frame.rows >= 10))
        assert_frame_equal(loaded.effects()[label], expected)
    counts = np.load(tmp_path / "fit")["effects/rows"]
    assert set(counts[counts < 10]) == {-1}


def test_a_file_has_no_value_of_a_plain_variable(tmp_path):
    grpgmc.fit("y ~ a + np.log(b)", DATA, lam=0.0).save(tmp_path / "fit")
    with zipfile.ZipFile(tmp_path / "fit") as file:
        effects = json.loads(file.read("fit.json"))["effects"]
    for nodes in (effect["nodes"][0] for effect in effects):
        values = DATA[nodes["name"]]
        assert not values.isin(nodes["labels"]).any()
        assert values.min() < min(nodes["labels"]) < max(nodes["labels"]) < values.max()


def test_a_file_has_no_text_that_a_term_only_computes_with(tmp_path):
    data = DATA.assign(name=[f"Smith {k}" for k in range(len(DATA))])
    fit = grpgmc.fit("y ~ a * I(name.str.len()) + b:I(f == 'q')", data, lam=0.0)
    fit.save(tmp_path / "fit")
    with zipfile.ZipFile(tmp_path / "fit") as file:
        assert b"Smith" not in file.read("fit.json")
    assert any("f" in frame for frame in fit.effects().values())


def test_what_a_file_cannot_give_is_an_error(tmp_path):
    fit = grpgmc.fit("y ~ s(a) + f", DATA, n_lambdas=5, select="bic")
    fit.save(tmp_path / "fit")
    loaded = grpgmc.load(tmp_path / "fit")
    assert_series_equal(loaded.at(fit.lam).importance(), fit.importance())
    with pytest.raises(ValueError, match="Choose before saving"):
        loaded.at(fit.lambdas[0]).effects()
    assert "Left out" in str(loaded.at(fit.lambdas[0]).summary())
    with pytest.raises(ValueError, match="needs the training rows"):
        loaded.explain()
    with pytest.raises(ValueError, match="none in format 2"):
        grpgmc.load(Path(__file__).parents[1] / "saved/v2/smooth.grpgmc").plot_terms()
    with pytest.raises(ValueError, match="no chosen"):
        grpgmc.fit("y ~ a", DATA, select=None).importance()


def test_other_terms_are_their_centred_parts_and_an_offset_has_a_column():
    formula = "visits ~ poly(a, 2) + np.log(b) + C(flag) * f + a:b:hour + offset(np.log(w))"
    fit = grpgmc.fit(formula, DATA, family="poisson", lam=0.0)
    terms = fit.predict(NEW, kind="terms") - fit.predict(kind="terms").mean()
    parts = fit.explain(NEW)
    assert_allclose(parts[terms.columns], terms, atol=1e-10)
    assert_allclose(parts["offset"], np.log(NEW.w))
    assert_allclose(parts.sum(axis=1), fit.predict(NEW, kind="link"))
    tables = fit.effects()
    for label, names in ("np.log(b)", "b"), ("poly(a, 2)", "a"), ("C(flag):f", "flag f"):
        frame = tables[label]
        assert list(frame) == [*names.split(), "effect", "rows"]
        new = frame[names.split()].assign(**NEW.drop(columns=names.split()).iloc[0])
        assert_allclose(frame.effect, fit.explain(new)[label], atol=1e-10)
    spread = tables["a:b:hour"]
    assert_allclose(spread.effect, fit.explain()["a:b:hour"].quantile(spread["quantile"]))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csc_array])
def test_a_matrix_has_an_effect_for_each_group(kind):
    X = np.column_stack([DATA.a, DATA.f == "q", DATA.f == "r", DATA.b, DATA.b**2])
    fit = grpgmc.GroupGMC(DATA.y, kind(X), groups=["a", "f", "f", "b", "b"]).fit(0.0)
    coef = fit.params.to_numpy()[1:]
    tables = fit.effects()
    assert_allclose(tables["a"].effect, (tables["a"].iloc[:, 0] - DATA.a.mean()) * coef[0])
    assert_allclose(tables["f"].effect - tables["f"].effect[0], [0, *coef[1:3]])
    assert tables["f"].rows.tolist() == DATA.f.value_counts().sort_index().tolist()
    assert_allclose(fit.importance()["b"], np.std(X[:, 3:] @ coef[3:]))
    assert_allclose(fit.explain(kind(X)).sum(axis=1), fit.fittedvalues)


def test_a_matrix_with_gaps_has_a_row_for_them():
    X = with_gaps(DATA)[["a", "b"]]
    fit = grpgmc.GroupGMC(DATA.y, X, missing="fill").fit(0.0)
    last = fit.effects()["a"].iloc[-1]
    assert np.isnan(last.a) and last.rows == X.a.isna().sum()
    assert_allclose(fit.explain(X)["a"][X.a.isna()], last.effect)


def test_gaps_and_unseen_levels_in_new_rows_are_as_in_predict():
    fit = fitted("pairs")
    new = with_gaps(NEW).replace({"f": {"r": "new"}})
    total = fit.explain(new, unseen="mean").sum(axis=1, skipna=False)
    assert_allclose(total, fit.predict(new, unseen="mean"))
    assert total.isna().any()


def test_rare_levels_share_a_row_of_a_surface():
    data = DATA.assign(g=[f"g{k}" for k in np.random.default_rng(0).integers(80, size=len(DATA))])
    fit = grpgmc.fit("y ~ s(a):g", data, lam=0.01, theta=0)
    frame = fit.effects()["s(a):g"]
    rows = data.assign(g=data.g.where(data.g.isin(frame.g), "(other)"))
    rows = rows.sort_values("g").head(60)
    assert 0 < (rows.g == "(other)").mean() < 1
    expected = [looked_up(frame, row) for _, row in rows.iterrows()]
    assert_allclose(fit.explain()["s(a):g"][rows.index], expected, atol=1e-9)


def test_names_that_are_ours_and_an_empty_model():
    data = DATA.rename(columns={"a": "effect", "b": "baseline"})
    fit = grpgmc.fit("y ~ effect + baseline", data, lam=0.0)
    assert list(fit.effects()["effect"]) == ["effect_", "effect", "rows"]
    assert set(fit.explain(data)) == {"effect", "baseline_", "baseline"}
    empty = fit.at(100.0)
    assert empty.effects() == {} and empty.importance().empty
    assert_allclose(empty.explain(data)["baseline"], data.y.mean())


@pytest.mark.parametrize("response", ["y", "cbind(y, z)", "high"])
def test_without_a_penalty_a_band_is_that_of_maximum_likelihood(response):
    import statsmodels.api as sm

    data = DATA.assign(a=DATA.a.clip(-1.5, 1.5).mul(2).round())
    family = "binomial" if response == "high" else "gaussian"
    frame = grpgmc.fit(f"{response} ~ s(a)", data, family=family, lam=0.0).effects()["a"]
    name = "z" if "output" in frame else response
    frame = frame[frame.output == name] if "output" in frame else frame
    dummies = pd.get_dummies(data.a, dtype=float)
    model = sm.Logit if response == "high" else sm.OLS
    covariance = model(data[name].astype(float), dummies).fit().cov_params().to_numpy()
    centred = np.eye(len(frame)) - dummies.mean().to_numpy()
    errors = np.sqrt(np.diag(centred @ covariance @ centred.T))
    assert_allclose(frame.upper - frame.effect, 1.959964 * errors, rtol=1e-4)
