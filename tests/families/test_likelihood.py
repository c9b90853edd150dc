"""The unpenalised fit against statsmodels, R, linear programs and bounded optimisers."""

import numpy as np
import pytest
import statsmodels.api as sm
from family_cases import FAMILIES, Hidden, case, from_r
from numpy.testing import assert_allclose
from scipy import optimize, stats

from grpgmc import families
from grpgmc.errors import DataWarning
from grpgmc.families.likelihood import maximise
from grpgmc.matrix.dense import DenseColumns

DATA, R = from_r()
R_COLUMNS = DenseColumns(DATA.assign(one=1.0)[["one", *"abcd"]].to_numpy().T)
LOG = sm.families.links.Log()
THEIRS = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.3),
    "negative_binomial": sm.families.NegativeBinomial(alpha=1 / 1.7),
}


def log_likelihood(family, loss, best, dispersion=1.0):
    deviance = np.array([2 * loss.total * best.loss])
    misfit = family.misfit(deviance, len(loss.shares), loss.outputs.shape[1], dispersion)
    return -(misfit[0] + loss.likelihood_constant(dispersion)) / 2


@pytest.mark.parametrize("kind", THEIRS)
@pytest.mark.parametrize("plain", [True, False])
def test_statsmodels_glm(kind, plain):
    data = case(kind, plain=plain)
    loss = data.loss()
    model = sm.GLM(data.y, data.design, THEIRS[kind], data.offset, var_weights=60 * loss.shares)
    theirs, best = model.fit(tol=1e-13, tol_criterion="params"), maximise(loss, data.columns)
    assert_allclose(best.coef[:, 0], theirs.params, atol=1e-9)
    assert 2 * loss.total * best.loss == pytest.approx(theirs.deviance)
    assert loss.pearson(data.columns.times(best.coef.T)) == pytest.approx(theirs.pearson_chi2)
    if kind == "tweedie":  # Before 0.15, statsmodels gives another value.
        pytest.importorskip("statsmodels", minversion="0.15")
    assert log_likelihood(data.family, loss, best, theirs.scale) == pytest.approx(theirs.llf)


def test_statsmodels_least_squares():
    data = case("gaussian")
    theirs = sm.WLS(data.y - data.offset, data.design, data.weights).fit()
    best = maximise(data.loss(), data.columns)
    assert_allclose(best.coef[:, 0], theirs.params)
    assert log_likelihood(data.family, data.loss(), best) == pytest.approx(theirs.llf)


def test_several_responses_are_fitted_one_by_one_with_one_variance():
    data = case("responses", plain=True)
    loss = data.loss()
    best, coef = maximise(loss, data.columns), np.linalg.lstsq(data.design, data.y)[0]
    assert_allclose(best.coef @ loss.outputs, coef)
    assert_allclose(loss.target.std(axis=1), 1)
    assert np.array_equal(loss.take(np.arange(9)).outputs, loss.outputs)
    residuals, scales = data.y - data.design @ coef, data.y.std(axis=0)
    densities = stats.norm.logpdf(residuals, scale=scales * (residuals / scales).std())
    assert log_likelihood(data.family, loss, best) == pytest.approx(densities.sum())


def test_statsmodels_multinomial():
    data = case("multinomial", plain=True)
    loss, theirs = data.loss(), sm.MNLogit(data.y, data.design).fit(disp=0, tol=1e-12)
    best = maximise(loss, data.columns)
    coef = best.coef @ loss.outputs
    assert_allclose(coef[:, 1:] - coef[:, :1], theirs.params, atol=1e-9)
    assert_allclose(coef.sum(axis=1), 0, atol=1e-14)
    assert_allclose(data.family.mean(data.design @ coef), theirs.predict(), atol=1e-9)
    assert log_likelihood(data.family, loss, best) == pytest.approx(theirs.llf)


def test_glm_nb():
    y, weights, offset = (DATA[name].to_numpy(float) for name in ("count", "w", "o"))
    mean = np.exp(R_COLUMNS.times(R["nb coef"]) + offset)
    family = families.NegativeBinomial().settled(y, mean, weights, df=0)
    assert_allclose(family.shape, R["nb shape"], rtol=1e-6)
    loss = family.loss(y, weights, offset)
    best = maximise(loss, R_COLUMNS)
    assert_allclose(best.coef[:, 0], R["nb coef"], atol=1e-7)
    assert_allclose(log_likelihood(family, loss, best), R["nb loglik"])


def test_the_shape_allows_for_the_pilots_overfitting():
    shapes = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = np.c_[np.ones(150), rng.normal(size=(150, 20))]
        y = rng.poisson(np.exp(2 + 0.3 * X[:, 1]) * rng.gamma(3, 1 / 3, 150)).astype(float)
        mean = np.exp(X @ maximise(families.Poisson().loss(y), DenseColumns(X.T)).coef[:, 0])
        shapes.append(
            [families.NegativeBinomial().settled(y, mean, None, k).shape for k in (0, 21)]
        )
    plain, adjusted = np.median(shapes, axis=0)
    assert adjusted == pytest.approx(3, rel=0.1)
    assert plain > 3.4


def test_rs_binomial_with_trials():
    trials = DATA.trials.to_numpy(float)
    loss = families.Binomial().loss(DATA.wins.to_numpy() / trials, trials, trials=True)
    best = maximise(loss, R_COLUMNS)
    assert_allclose(best.coef[:, 0], R["trials coef"], atol=1e-9)
    assert_allclose(log_likelihood(families.Binomial(), loss, best), R["trials loglik"])
    assert_allclose(loss.pearson(R_COLUMNS.times(best.coef.T)) / 115, R["trials dispersion"])


def test_only_whole_counts_keep_a_dispersion_of_one():
    counts, rates = (families.Poisson().loss(np.arange(5.0) / k) for k in (1, 1000))
    assert [counts.working_dispersion(x, 200) for x in (0.5, 1.15, 1.25)] == [1, 1, 1.25]
    assert rates.working_dispersion(0.001, 200) == 0.001


def is_separated(data):
    """Ask a linear program for a direction along which some row gains and none loses."""
    X, y = data.design, data.y
    if data.family.has_hazards:
        start = y[:, 0] if y.shape[1] == 3 else -1
        at_risk = (start < y[:, -2:-1]) & (y[:, -2] >= y[:, -2:-1])
        at_risk &= data.strata == data.strata[:, None]
        causes = np.eye(3)[y[:, -1].astype(int), 1:]
        gains = [np.kron(causes[i], X[i] - X[at_risk[i]]) for i in np.flatnonzero(y[:, -1])]
    elif data.family.has_cutpoints:
        gains = [x - X[y == own - 1] for x, own in zip(X, y, strict=True)]
    elif data.family.name == "multinomial":
        gains = [np.kron(own - np.eye(4), x) for x, own in zip(X, y, strict=True)]
    else:
        gains = [X[y > 0], -X[y < 1] if data.family.name == "binomial" else -X]
    gains = np.vstack(gains)
    found = optimize.linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), bounds=(-1, 1))
    return -found.fun > 1e-6


@pytest.mark.parametrize(
    "kind",
    sorted(
        FAMILIES.keys()
        - {"gaussian", "responses", "gamma", "breslow", "tweedie_1", "huber", "quantile"}
    ),
)
def test_separation_is_found_exactly_when_a_linear_program_finds_it(kind):
    verdicts = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = case(kind, n=int(rng.integers(8, 60)), p=int(rng.integers(3, 6)), seed=seed)
        if seed % 2:  # A rare level.
            data.X[:, 2] = rng.permutation(len(data.X)) < 1 + seed % 3
        verdicts.append(is_separated(data))
        best = maximise(data.loss(), data.columns)
        assert best.is_finite != verdicts[-1], seed
        assert maximise(data.loss(), data.columns, to_limit=False).is_finite == best.is_finite
        again = maximise(data.loss(), Hidden(data.columns.values), start=3 * best.coef)
        assert again.is_finite == best.is_finite, seed
        assert again.loss == pytest.approx(best.loss, abs=1e-9), seed
    assert 0 < sum(verdicts) < len(verdicts)


@pytest.mark.parametrize("kind", ["binomial", "cox"])
@pytest.mark.parametrize("far", [1e3, 1e6])
def test_a_far_row_on_the_right_side_is_not_separation(kind, far):
    data = case(kind, plain=True)
    data.X[0, 0], data.y[0] = far, 1 if kind == "binomial" else (0.5, 1)
    best = maximise(data.loss(), data.columns)
    without = maximise(data.loss(np.r_[1:60]), DenseColumns(data.design[1:].T))
    assert best.is_finite
    assert_allclose(best.coef, without.coef, atol=1e-7)


@pytest.mark.parametrize("kind", FAMILIES)
def test_ill_conditioned_columns_fit_as_well_as_orthogonal_ones(kind):
    data = case(kind, n=100)
    t = np.round(np.clip(data.X[:, 0], -2, 2) * 5)
    fits = []
    for origin in (0, 2010):
        data.X = (t[:, None] + origin) ** [1, 2, 3]
        fits.append(maximise(data.loss(), data.columns))
    assert fits[1].is_finite and fits[1].is_unique
    assert fits[1].loss == pytest.approx(fits[0].loss, rel=1e-7)
    assert_allclose(fits[1].coef[-1], fits[0].coef[-1], rtol=1e-5)


@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.parametrize("held", [DenseColumns, Hidden])
def test_copies_share_a_coefficient_and_zero_columns_get_none(kind, held):
    data = case(kind)
    loss, values = data.loss(), data.columns.values
    plain = maximise(loss, data.columns)
    best = maximise(loss, held(np.r_[values, 1e6 * values[-1:], 0 * values[:1]]))
    assert best.is_finite and not best.is_unique
    half = plain.coef[-1:] / 2
    assert_allclose(best.coef, np.r_[plain.coef[:-1], half, half / 1e6, 0 * half], atol=1e-9)
    empty = maximise(loss, held(values[:0]))
    assert empty.coef.shape == (0, loss.width) and empty.is_finite and empty.is_unique
    assert empty.loss == loss.gradients(np.zeros((1, loss.width, 60)))[1][0]


def test_a_column_that_is_constant_in_each_stratum_is_not_identified():
    data = case("cox")
    best = maximise(data.loss(), DenseColumns(np.r_[data.X.T, [data.strata + 1.0]]))
    assert best.coef[-1] == 0
    assert best.is_finite and not best.is_unique
    assert_allclose(
        best.coef[:, 0], [*maximise(data.loss(), data.columns).coef[:, 0], 0], atol=1e-9
    )


@pytest.mark.parametrize("kind", sorted(FAMILIES.keys() - {"responses", "multinomial", "causes"}))
@pytest.mark.parametrize("copy", [False, True])
def test_signs_meet_the_optimality_conditions(kind, copy):
    for seed in range(5):
        data = case(kind, n=80, p=7, seed=seed)
        data.X[:, 3] = data.X[:, 0] if copy else data.X[:, 0] + 0.1 * data.X[:, 3]
        data.X[:, 4] *= not copy
        loss, columns = data.loss(), data.columns
        signs = np.random.default_rng(seed).integers(-1, 2, columns.count)
        best = maximise(loss, columns, signs=signs)
        gradient = columns.transposed_times(loss.gradients(columns.times(best.coef.T)[None])[0][0])
        coef, slopes = best.coef[:, 0], gradient[0]
        assert best.is_finite and (signs * coef >= 0).all() and (signs * slopes > -1e-9).all()
        assert_allclose(slopes[(coef != 0) | (signs == 0)], 0, atol=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sign_can_prevent_separation(sign):
    data = case("binomial", plain=True)
    data.y = 1.0 * (data.X[:, 0] > 0)
    best = maximise(data.loss(), data.columns, signs=np.array([0, sign, 0, 0]))
    assert best.is_finite == (sign < 0) == (best.coef[1, 0] == 0)


@pytest.mark.parametrize("kind", ["poisson", "gamma", "tweedie", "negative_binomial"])
def test_large_offsets_work_and_a_forgotten_log_is_named(kind):
    data = case(kind)
    plain = maximise(data.loss(), data.columns)
    data.offset += 2000
    assert_allclose(maximise(data.loss(), data.columns).coef, plain.coef - 2000 * np.eye(4, 1))
    data.offset = np.linspace(1, 500, 60)
    with pytest.raises(ValueError, match=r"offset runs from 1 to 500.*log of an exposure"):
        data.loss()
    data.offset = np.linspace(1, 24, 60)
    with pytest.warns(DataWarning, match="log of an exposure"):
        data.loss()


def test_exposures_of_very_different_sizes():
    data = case("poisson", plain=True)
    data.offset = np.linspace(0, 32, 60)
    data.y = 1.0 * np.random.default_rng(0).poisson(np.exp(data.offset + 0.5 * data.X[:, 0]))
    data.X[:, 2] = np.arange(60) < 5
    best = maximise(data.loss(), data.columns)
    assert best.is_finite
    expected = np.exp(data.design @ best.coef[:, 0] + data.offset)
    assert expected[:5].sum() == pytest.approx(data.y[:5].sum(), rel=1e-2)
    assert best.coef[1, 0] == pytest.approx(0.5, abs=1e-6)
