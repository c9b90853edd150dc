import copy
import dataclasses
import io
import json
import os
import pickle
import stat
import subprocess
import sys
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from saved import write_v2

import grpgmc
from grpgmc.api import MODELS
from grpgmc.formula import encoder_to_dict
from grpgmc.storage import archive

V1 = Path(__file__).parent / "saved" / "v1"
V2 = V1.with_name("v2")
DATA = grpgmc.datasets.birthwt()
FORMULA = "bwt ~ poly(age, 3) + bs(lwt, df=4) + ns(age, 2):ui + C(race) * smoke + C(ftv)"
TUNED = {
    "gmc": {"theta": [0.3, 0.8]},
    "mcp": {"gamma": [2, 3]},
    "oscar": {"rho": [0, 1]},
    "lme_oscar": {"rho": 0.5, "tie": [1, 0.5]},
}
UNSAVED = {"fold_errors", "fold_weights", "repeats"}
quick = settings(derandomize=True, deadline=None, max_examples=150)


@cache
def fitted(penalty="gmc"):
    options = TUNED.get(penalty, {})
    return grpgmc.fit(FORMULA, DATA, penalty=penalty, n_lambdas=8, folds=3, **options)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "fit"


def reloaded(fit, file, **options):
    fit.save(file)
    return grpgmc.load(file, **options)


def members(file):
    with zipfile.ZipFile(file) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def rewrite(file, contents):
    with zipfile.ZipFile(file, "w") as opened:
        for name, content in contents.items():
            opened.writestr(name, content)
    return file


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def assert_same_answers(one, other):
    assert_series_equal(one.params, other.params, check_exact=True)
    assert_series_equal(one.predict(DATA), other.predict(DATA), check_exact=True)
    for name in "path", "cv", "criteria", "diagnostics", *["clusters"] * ("rho" in one.tuning):
        assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)
    assert_frame_equal(one.tidy(), other.tidy(), check_exact=True)
    assert_frame_equal(one.glance(), other.glance(), check_exact=True)
    assert str(one.summary()) == str(other.summary())


def assert_same_fields(one, other):
    """Walk the classes, so that a new field which the format lacks is noticed."""
    if hasattr(one, "encode") and hasattr(one, "response"):
        assert encoder_to_dict(one) == encoder_to_dict(other)
    elif dataclasses.is_dataclass(one):
        for name in {field.name for field in dataclasses.fields(one)} - UNSAVED:
            assert_same_fields(getattr(one, name), getattr(other, name))
    elif isinstance(one, tuple):
        for pair in zip(one, other, strict=True):
            assert_same_fields(*pair)
    elif isinstance(one, np.ndarray):
        assert_array_equal(one, other)
    else:
        assert one == other


@pytest.mark.parametrize("penalty", MODELS)
def test_a_loaded_fit_gives_the_same_answers(penalty, file):
    fit = fitted(penalty)
    loaded = reloaded(fit, file)
    assert_same_fields(fit._without_rows()._record, loaded._record)
    assert_same_answers(fit, loaded)
    for point in "cv", "cv_1se", "bic", fit.lambdas[2]:
        assert_same_answers(fit.at(point), loaded.at(point))
    off_grid = fit.at(0.123 * fit.lambda_max)
    assert_same_answers(off_grid, reloaded(off_grid, file))


@pytest.mark.parametrize("penalty", MODELS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda fit: pickle.loads(pickle.dumps(fit))])
def test_results_survive_pickle_and_deepcopy(penalty, duplicate, file):
    fit = fitted(penalty)
    twin = duplicate(fit)
    assert_same_answers(fit, twin)
    assert_allclose(twin.resid, fit.resid, atol=1e-12)
    assert_allclose(twin.at(0.0123).params, fit.at(0.0123).params, atol=1e-10)
    assert_series_equal(duplicate(reloaded(fit, file)).predict(DATA), fit.predict(DATA))


def test_a_new_process_predicts_identically(file):
    fit = fitted().at(fitted().lambdas[-2])
    fit.save(file)
    code = "import grpgmc, sys; data = grpgmc.datasets.birthwt()\n"
    code += "print(grpgmc.load(sys.argv[1]).predict(data).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code, file])
    assert fit.params.all()
    assert json.loads(printed) == fit.predict(DATA).tolist()


def test_what_needs_the_rows_says_so(file):
    loaded = reloaded(grpgmc.fit(FORMULA, DATA, select=None, n_lambdas=5), file)
    with pytest.raises(ValueError, match="no chosen λ"):
        loaded.predict(DATA)
    fit = loaded.at("aic")
    uses = [fit.predict, fit.refit, fit.explain, lambda: fit.resid, lambda: fit.at("cv")]
    for use in *uses, lambda: fit.at(0.0123), lambda: fit.at(theta=0.1):
        with pytest.raises(ValueError, match="needs the training rows"):
            use()


def test_the_file_does_not_grow_with_the_rows(file):
    sizes = []
    for copies in 1, 20:
        data = pd.concat([DATA] * copies)
        grpgmc.fit(FORMULA, data, weights=data["age"], lam=[0.002, 0.001], folds=3).save(file)
        sizes.append(sum(map(len, members(file).values())))
    assert abs(sizes[1] - sizes[0]) < 189


def test_labels_keep_their_types(file):
    rng = np.random.default_rng(0)
    names = [3, "3", 2.5, ("a", 1), pd.Timestamp("2020-01-01")]
    X = pd.DataFrame(rng.normal(size=(60, 5)), columns=pd.Index(names, tupleize_cols=False))
    y = X.to_numpy().sum(axis=1) + rng.normal(size=60) > 0
    fit = grpgmc.GroupGMC(y, X, [7, "7", 7, (1, 2), 0.5], family="binomial").fit(0.01)
    loaded = reloaded(fit, file)
    assert repr(list(loaded.params.index)) == repr(["Intercept", *names])
    assert repr(loaded.selected) == repr([7, "7", (1, 2), 0.5])
    assert_series_equal(loaded.predict(X, kind="class"), fit.predict(X, kind="class"))


def test_the_users_functions_are_passed_in_again(file):
    env = {"halve": lambda x: x / 2}
    fit = grpgmc.fit("bwt ~ halve(lwt) + smoke", DATA, lam=0.01, env=env)
    assert_series_equal(reloaded(fit, file, env=env).predict(DATA), fit.predict(DATA))
    with pytest.raises(ValueError, match=r"halve.*env"):
        grpgmc.load(file).predict(DATA)


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
def test_writing_keeps_the_name_the_permissions_and_links(tmp_path):
    plain, saved, link = tmp_path / "plain", tmp_path / "fit.v2", tmp_path / "link"
    plain.touch()
    fitted().save(str(saved))
    assert saved.stat().st_mode == plain.stat().st_mode
    saved.chmod(0o600)
    link.symlink_to(saved)
    fitted("lasso").save(link)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert grpgmc.load(saved).tuning == {}
    assert set(tmp_path.iterdir()) == {plain, saved, link}


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left")

    (tmp_path / "fit").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fitted().save(tmp_path / "fit")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_wrong_paths(tmp_path):
    with pytest.raises(FileNotFoundError):
        grpgmc.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        fitted().save(tmp_path / "absent" / "fit")
    with pytest.raises(ValueError, match="directory"):
        fitted().save(tmp_path)


def test_a_newer_version_is_refused(file):
    rewrite(file, {"fit.json": '{"format": "grpgmc", "version": 4}'})
    with pytest.raises(ValueError, match=r"version 4.*Upgrade"):
        grpgmc.load(file)


@pytest.mark.parametrize("limit", ["HEADER_LIMIT", "TOTAL_LIMIT"])
def test_the_size_limits_hold_both_ways(limit, file, monkeypatch):
    monkeypatch.setattr(archive, limit, 1000)
    for use in lambda: grpgmc.load(V1 / "gmc-gaussian.grpgmc"), lambda: fitted().save(file):
        with pytest.raises(ValueError, match="limit for a file is 1,000"):
            use()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("point/columns", lambda a: npy(a + 1000), "out of range"),
        ("point/groups", lambda a: npy(a * 0), "repeats"),
        ("point/coef", lambda a: npy(a[:, 1:]), "shape"),
        ("point/coef", lambda a: npy(a * np.nan), "not finite"),
        ("point/coef", lambda a: npy(a.astype(object)), "is not <f8"),
        ("paths/0/lambdas", lambda a: npy(a[::-1]), "decreasing"),
        ("paths/0/lambdas", lambda a: npy(a)[:-8], "declared size"),
        ("group_codes", lambda a: npy(a - 1), "groups"),
    ],
)
def test_arrays_are_checked(name, change, message, file):
    contents = members(V1 / "gmc-gaussian.grpgmc")
    contents[f"{name}.npy"] = change(np.load(io.BytesIO(contents[f"{name}.npy"])))
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        grpgmc.load(rewrite(file, contents))


def load_or_refuse(file):
    try:
        return grpgmc.load(file)
    except ValueError as error:
        assert type(error) is ValueError and str(error).startswith(repr(str(file)))
        return None


@quick
@given(st.randoms(use_true_random=True))
def test_damaged_bytes_are_refused_or_change_nothing(file, random):
    original = V1 / "lasso-poisson.grpgmc"
    content = bytearray(original.read_bytes())
    place = random.randrange(len(content))
    stop = random.choice([place + 1, place + 1, place + 4, len(content)])
    content[place:stop] = random.randbytes(random.choice([0, 1, 1, 4]))
    file.write_bytes(content)
    if loaded := load_or_refuse(file):
        assert_same_fields(loaded._record, grpgmc.load(original)._record)


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


ODD = [None, True, -1, 0, 1, 2, 10**30, 0.5, float("nan"), "", "x", [], [[]], ["x"], {}, {"x": 1}]


def with_damaged_header(original, file, random):
    contents = members(original)
    header = json.loads(contents["fit.json"])
    holder, key = random.choice(list(slots(header)))
    holder[key] = random.choice(ODD)
    if random.random() < 0.2:
        del holder[key]
    return rewrite(file, contents | {"fit.json": json.dumps(header)})


@quick
@given(st.randoms(use_true_random=True))
def test_a_damaged_header_is_refused_or_usable(file, random):
    name = random.choice(["gmc-binomial", "lme_oscar-gaussian"])
    if fit := load_or_refuse(with_damaged_header(V1 / f"{name}.grpgmc", file, random)):
        assert len(fit.tidy()) == fit.path.shape[1] and str(fit.summary())
        with suppress(ValueError):  # Another name or level can be valid, and not fit these rows.
            assert len(fit.predict(DATA)) == len(DATA)


FAMILIES = ("gaussian", "binomial", "poisson")


@pytest.mark.parametrize(
    "name", [f"{p}-{f}" for p in MODELS for f in FAMILIES[: 1 if "oscar" in p else 3]]
)
def test_files_of_version_1_open(name):
    fit, expected = (
        grpgmc.load(V1 / f"{name}.grpgmc"),
        json.loads((V1 / f"{name}.json").read_text()),
    )
    assert_allclose(fit.predict(expected["new"]), expected["predictions"], rtol=1e-10)
    assert_allclose(fit.criteria["bic"], expected["bic"], rtol=1e-12)
    found = {"params": fit.params.to_dict(), "cv_error": fit.cv["error"].tolist()}
    tuning = fit.tuning
    assert tuning.pop("ridge", 0) == 0
    found |= {"selected": fit.selected, "lam": fit.lam, "tuning": tuning}
    assert found.items() <= expected.items()
    assert fit.at("cv_1se").lam == expected["lam_1se"]
    if "binomial" in name:
        assert fit.predict(expected["new"], kind="class").tolist() == expected["classes"]


@pytest.mark.parametrize("name", ["gmc-binomial", "gmc-poisson", "gmc-gaussian", "mcp-binomial"])
def test_a_file_of_version_1_says_which_form_of_gmc_made_it(name, file):
    old = grpgmc.load(V1 / f"{name}.grpgmc")
    again = reloaded(old, file)
    assert ("0.1's form" in str(old.summary())) == (name in ("gmc-binomial", "gmc-poisson"))
    assert_same_answers(old, again)
    with pytest.raises(ValueError, match="version 1"):
        old.at("cv_robust")


@pytest.mark.parametrize("name", write_v2.CASES)
def test_files_of_version_2_open(name):
    found = write_v2.answers(grpgmc.load(V2 / f"{name}.grpgmc"))
    expected = json.loads((V2 / f"{name}.json").read_text())
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        assert_allclose(found[key], values, rtol=1e-10, atol=1e-13, err_msg=key)


@quick
@given(st.randoms(use_true_random=True))
def test_a_damaged_header_of_version_2_is_refused_or_usable(file, random):
    name = random.choice(["cox", "multinomial", "filled", "overlap", "signs", "tweedie"])
    if fit := load_or_refuse(with_damaged_header(V2 / f"{name}.grpgmc", file, random)):
        assert len(fit.tidy()) == fit.path.shape[1] and str(fit.summary())
