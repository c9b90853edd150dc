"""The models of statsmodels among which `Family.refit` chooses.

statsmodels inverts cross-products, which loses every digit on columns such as the powers of a
year. So each model is fitted to orthonormal columns, and its estimates and their covariance are
then mapped back, into results for the same model on the user's columns.
"""

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import gammaln
from statsmodels.base.model import GenericLikelihoodModelResults, LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.discrete.discrete_model import MultinomialResults
from statsmodels.duration.hazard_regression import PHRegResults
from statsmodels.genmod.generalized_linear_model import GLMResults
from statsmodels.regression.linear_model import OLSResults, RegressionResults

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.families.base import Family, Loss, Refit
from grpgmc.families.cox import CoxLoss
from grpgmc.families.generic_model import LossModel, mixing
from grpgmc.families.survival_times import of_cause

type FitOptions = Mapping[str, Any]  # Whatever the ``fit`` of a statsmodels model takes.
type _Model = Any  # statsmodels has no annotations.

_HC = ("HC0", "HC1", "HC2", "HC3")
_ILL_CONDITIONED = 1e4  # Beyond this condition number, cross-products lose half their digits.
_LAST_STEP = 1e-8  # statsmodels' own tolerance, here in the unit in which the loss is fitted.
_ANOTHER_MODEL = 1e-3  # Two fits of one loss differ by far less, on orthonormal columns.
# With these options a fit need not reach the maximum.
_OF_THE_SOLVER = {"start_params", "method", "maxiter", "tol", "atol", "rtol"}
# What results say of how they were made, in any columns.
_OF_RESULTS = (
    *("cov_type", "cov_kwds", "use_t", "df_resid_inference", "n_groups"),
    *("converged", "method", "mle_retvals", "mle_settings", "fit_history"),
)


@dataclass(frozen=True)
class Statsmodels:
    """The rows and options of a refit, with a method for each model."""

    family: Family
    loss: Loss
    response: Hashable
    outputs: tuple[Hashable, ...]
    y: Matrix
    weights: Vector | None  # Numbers of trials, or with a mean of 1. None if they are all 1.
    trials: bool
    offset: Vector | None
    strata: Indices | None
    X: pd.DataFrame
    working: pd.DataFrame  # Orthonormal columns with the span of X.
    back: Matrix  # From their coefficients to those of X.
    best: (
        Matrix | None
    )  # Their coefficients at the loss's minimum, if that needs steps and is finite.
    options: FitOptions

    def least_squares(self) -> Refit:
        """Fit OLS or WLS to each response."""
        if self.outputs:
            named = zip(self.outputs, self.y.T, strict=True)
            return {k: replace(self, response=k, outputs=(), y=y).least_squares() for k, y in named}
        if self.offset is not None:  # Of statsmodels' models, only the GLM takes one.
            return self._glm(sm.families.Gaussian(), has_dispersion=True)
        is_plain = self.weights is None
        model_on = partial(sm.OLS, self._named(self.y))
        if not is_plain:
            model_on = partial(sm.WLS, self._named(self.y), weights=self.weights)
        found = model_on(self.working).fit(**self.options)
        model = model_on(self.X)
        model.pinv_wexog = self.back @ found.model.pinv_wexog
        model.normalized_cov_params = self._covariance(found.normalized_cov_params)
        singular_values = np.sqrt(len(self.y)) / np.linalg.svd(self.back, compute_uv=False)[::-1]
        model.wexog_singular_values = singular_values
        results = self._restored(found, model, OLSResults if is_plain else RegressionResults)
        if singular_values[0] > _ILL_CONDITIONED * singular_values[-1]:
            # These would be worked out from X when first read, and have no public setter.
            with warnings.catch_warnings(action="ignore"):  # Nobody has asked for them yet.
                later = {f"cov_{it}": self._covariance(getattr(found, f"cov_{it}")) for it in _HC}
                results._cache.update(later, fvalue=found.fvalue, f_pvalue=found.f_pvalue)
        return results

    def logistic(self) -> Refit:
        """Fit a binomial GLM."""
        distribution = _Trials() if self.trials else sm.families.Binomial()
        return self._glm(distribution, self.family.has_dispersion(self.trials))

    def log_linear(self, distribution: str, **parameters: float) -> Refit:
        """Fit a GLM with the log link, for a class in ``statsmodels.api.families``."""
        made = getattr(sm.families, distribution)(sm.families.links.Log(), **parameters)
        return self._glm(made, self.family.has_dispersion(self.trials))

    def multinomial(self) -> Refit:
        """Fit MNLogit, which measures each class against the first, and takes no weights."""
        if self.weights is not None:
            return self.likelihood()
        classes = pd.Categorical.from_codes(self.y.argmax(axis=1), list(map(str, self.outputs)))
        return self._by_newton(partial(sm.MNLogit, self._named(classes)), MultinomialResults)

    def likelihood(self) -> Refit:
        """Fit the family's own loss, as a GenericLikelihoodModel."""
        table = self.y.reshape(len(self.y), -1)  # The model only names it: the loss has its own.
        y = table.argmax(axis=1) if self.family.has_classes and self.outputs else table[:, 0]
        outputs = list(map(str, self.outputs))
        model_on = partial(LossModel, self._named(y), loss=self.loss, outputs=outputs)
        return self._by_newton(model_on, GenericLikelihoodModelResults)

    def proportional_hazards(self, ties: Literal["efron", "breslow"]) -> Refit:
        """Fit PHReg, with a sandwich from our own score residuals, which allow for Efron's ties."""
        if self.outputs:
            return {label: self._of_cause(k, ties) for k, label in enumerate(self.outputs)}
        if self.weights is not None:  # PHReg takes none.
            return self.likelihood()
        options = {"start_params": self._start(), **self.options}
        options.pop("use_t", None)
        kinds = "nonrobust", "HC0", "cluster"
        kind = checks.choice("cov_type", options.pop("cov_type", "nonrobust"), kinds)
        groups = options.pop("cov_kwds", {}).get("groups")
        *entry, stop, event = self.y.T
        # PHReg has a row at risk at its start too, and takes no negative start.
        start = np.maximum(np.nextafter(entry[0], np.inf), 0.0) if entry else None
        rows = {"status": event, "entry": start, "strata": self.strata, "offset": self.offset}
        model_on = partial(sm.PHReg, self._named(stop), ties=ties, **rows)
        found = model_on(self.working).fit(**options)
        if kind != "nonrobust":
            if np.ndim(groups) > 1:
                raise ValueError("A Cox model's refit takes one column of groups.")
            found.model.groups = groups if kind == "cluster" else np.arange(len(stop))
            values = self.working.to_numpy().T
            eta = (found.params @ values)[None]
            scores = pd.DataFrame(self.loss.total * self.loss.scores(eta, values[:, None]).T)
            influence = scores.groupby(found.model.groups).sum().to_numpy() @ found.cov_params()
            found = PHRegResults(found.model, found.params, influence.T @ influence)
        return self._restored(found, model_on(self.X), PHRegResults)

    def _of_cause(self, k: int, ties: Literal["efron", "breslow"]) -> Refit:
        y = of_cause(self.y, k)
        loss = CoxLoss.of(y, self.weights, self.offset, self.strata, ties)
        best = None if self.best is None else self.best[:, [k]]
        return replace(self, outputs=(), y=y, loss=loss, best=best).proportional_hazards(ties)

    def _glm(self, distribution: sm.families.Family, has_dispersion: bool) -> Refit:
        rows = {"offset": self.offset, "var_weights": self.weights}
        model_on = partial(sm.GLM, self._named(self.y), family=distribution, **rows)
        options = {"start_params": self._start(), **self.options}
        if has_dispersion and "scale" not in options:
            options = {"scale": "X2", "use_t": True, **options}
        with warnings.catch_warnings():  # Its sandwich does treat the weights as R's does.
            warnings.filterwarnings("ignore", "cov_type not fully supported with var_weights")
            found = model_on(self.working).fit(**options)
        robust = _glm_sandwich(found) if found.cov_type.upper() in _HC else None
        return self._restored(
            found, model_on(self.X), partial(GLMResults, scale=found.scale), robust
        )

    def _by_newton(self, model_on: Callable[[pd.DataFrame], _Model], results: type) -> Refit:
        start = self._start()
        if start is None:
            start = np.zeros(len(self.back) * self.loss.width)
        options = {"method": "newton", "disp": False, "start_params": start, **self.options}
        if self.family.trusted(self.trials) == "sandwich":
            options.setdefault("tol", _LAST_STEP * self.loss.outputs.max())
            options.setdefault("cov_type", "HC1")
        kind = options.get("cov_type", "nonrobust").upper()
        if kind in ("HC2", "HC3"):
            raise ValueError(
                f"cov_type={kind!r} needs each row's leverage, which this {self.family.name} "
                'refit does not have. Use "HC0" or "HC1".'
            )
        found = model_on(self.working).fit(**options)
        robust = None
        if kind == "HC1":  # statsmodels gives HC0 for it.
            robust = found.cov_params() * len(self.y) / (len(self.y) - len(start))

        def made(model: _Model, params: Matrix, covariance: Matrix) -> Refit:
            plain = LikelihoodModelResults(model, params, covariance)
            plain.mle_retvals = found.mle_retvals
            return results(model, plain)

        return self._restored(found, model_on(self.X), made, robust)

    def _restored(
        self, found: Refit, model: _Model, made: Callable[..., Refit], robust: Matrix | None = None
    ) -> Refit:
        """Return, for a model on the user's columns, what was found on the orthonormal ones."""
        params = np.asarray(found.params)
        self._check(params.ravel(order="F"))
        for name in "df_model", "df_resid", "rank", "scale", "scaletype", "mu", "groups":
            if hasattr(found.model, name):
                setattr(model, name, getattr(found.model, name))
        mapped = self.back @ params.reshape(len(self.back), -1, order="F")
        covariance = self._covariance(found.normalized_cov_params)
        results = made(model, mapped.reshape(params.shape, order="F"), covariance)
        for name in _OF_RESULTS:
            if hasattr(found, name):
                setattr(results, name, getattr(found, name))
        if hasattr(found, "cov_params_default"):
            robust = found.cov_params() if robust is None else robust
            results.cov_params_default = self._covariance(robust)
        return type(found)(results) if isinstance(found, ResultsWrapper) else results

    def _check(self, params: Vector) -> None:
        """Refuse the model of a parent whose subclass has changed the loss."""
        best = self._start()
        if best is None or _OF_THE_SOLVER & self.options.keys():
            return
        if np.abs(params - best).max() > _ANOTHER_MODEL * (1 + np.abs(best).max()):
            raise ValueError(
                f"The refit's model does not minimise the loss of family {self.family.name!r}. "
                "Give that family a method `refit` that returns `models.likelihood()`."
            )

    def _start(self) -> Vector | None:
        """Return the loss's minimum in the order of statsmodels, an output at a time."""
        if self.best is None:
            return None
        return np.linalg.solve(mixing(self.loss), self.best.T).ravel()

    def _covariance(self, working: Matrix) -> Matrix:
        back = np.kron(np.eye(len(working) // len(self.back)), self.back)
        return back @ np.asarray(working) @ back.T

    def _named(self, y: np.ndarray | pd.Categorical) -> pd.Series:
        return pd.Series(y, self.X.index, name=self.response)


class _Trials(sm.families.Binomial):
    """Proportions with their trials as weights, whose likelihood counts the orders of successes."""

    def loglike_obs(
        self, endog: Vector, mu: Vector, var_weights: Vector | float = 1.0, scale: float = 1.0
    ) -> Vector:
        ones = var_weights * endog
        orders = gammaln(var_weights + 1) - gammaln(ones + 1) - gammaln(var_weights - ones + 1)
        one_trial = -gammaln(endog + 1) - gammaln(2 - endog)  # The parent's own count of orders.
        return super().loglike_obs(endog, mu, var_weights, scale) - var_weights * one_trial + orders


def _glm_sandwich(fit: Refit) -> Matrix:
    """Return HC0 to HC3 as R's sandwich package has them. statsmodels gives HC0 for all four."""
    model = fit.model
    weights = model.var_weights * model.family.weights(fit.mu)
    residuals = (model.endog - fit.mu) * model.family.link.deriv(fit.mu)
    pulls = np.linalg.solve((model.exog.T * weights) @ model.exog, model.exog.T * weights)
    unexplained = 1 - np.sum(model.exog.T * pulls, axis=0)
    shrinkage = {"HC0": 1, "HC1": unexplained.mean(), "HC2": unexplained, "HC3": unexplained**2}
    return (pulls * residuals**2 / shrinkage[fit.cov_type.upper()]) @ pulls.T
