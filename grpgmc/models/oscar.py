"""OSCAR and LME-OSCAR, which find groups of correlated columns and give each one magnitude."""

from typing import Unpack

from grpgmc import checks
from grpgmc.catalog import PENALTIES
from grpgmc.families import Family
from grpgmc.inputs.columns import RowValues
from grpgmc.models.base import Model
from grpgmc.models.options import DEFAULT, DataOptions, Kind
from grpgmc.options import Predictors, Tuned
from grpgmc.path.clustered import DiscretePenalty, SortedPenalty
from grpgmc.selection.tracing import Grid

_RHOS = (0, 0.5, 0.8, 1)


def _oscar(family: Family, rho: float, theta: float, tie: float) -> SortedPenalty:
    """Return the penalty for one value of each option."""
    return SortedPenalty(_shares(rho=rho, theta=theta, tie=tie))


def _lme_oscar(family: Family, rho: float, tie: float) -> DiscretePenalty:
    """Return the penalty for one value of each option."""
    return DiscretePenalty(_shares(rho=rho, tie=tie))


class OSCAR(Model):
    """Regression with OSCAR, or with its convex Moreau enhancement.

    Parameters
    ----------
    y : array
        The response, which is Gaussian.
    X : array or DataFrame
        The predictors, without a column for the intercept.
    rho : float or sequence of float
        From 0, the lasso, to 1, the strongest pull between magnitudes. By default
        ``(0, 0.5, 0.8, 1)`` is tuned; 0.5 where nothing is tuned.
    theta : float or sequence of float
        From 0, plain OSCAR, to 1, the least biased convex fit.
    tie : float or sequence of float
        Clusters of columns whose mean absolute correlation reaches this share a magnitude
        from the start. 1 ties nothing.
    weights, offset, unpenalized, intercept, missing, row_groups
        As for `GroupGMC`.
    standardize : bool
        Whether to scale each column to unit variance. Results are in the data's units.

    Examples
    --------
    >>> import grpgmc
    >>> data = grpgmc.datasets.feature_groups(0.1)
    >>> fit = grpgmc.OSCAR(data.y, data.X, rho=1, standardize=False).fit(lam=1.0)
    >>> fit.clusters["cluster"].nunique() < len(fit.clusters)
    True
    """

    kind = Kind(
        PENALTIES["oscar"],
        _oscar,
        {"rho": (_RHOS, 0.5), "theta": (0, 0), "tie": (1, 1)},
        default_rule="cv_grouped",
        is_least_squares=True,
    )

    def __init__(
        self,
        y: RowValues,
        X: Predictors,
        *,
        rho: Tuned = DEFAULT,
        theta: Tuned = 0,
        tie: Tuned = 1,
        **options: Unpack[DataOptions],
    ) -> None:
        super().__init__(y, X, rho=rho, theta=theta, tie=tie, **options)


class LMEOSCAR(Model):
    """Regression with LME-OSCAR, which groups columns without shrinking them.

    The estimate is the fixed point that proximal gradient reaches from zero, and not a
    global minimum. It takes the arguments of `OSCAR`, without ``theta``. By default ``tie``
    is tuned over ``(1, 0.9, 0.7, 0.5, 0.3)``; it is 1 where nothing is tuned.

    Examples
    --------
    >>> import grpgmc
    >>> data = grpgmc.datasets.feature_groups(0.1)
    >>> fit = grpgmc.LMEOSCAR(data.y, data.X, standardize=False, intercept=False).fit()
    >>> fit.clusters.groupby("cluster")["coef"].size().tolist()
    [5, 5, 5]
    """

    kind = Kind(
        PENALTIES["lme_oscar"],
        _lme_oscar,
        {"rho": (_RHOS, 0.5), "tie": ((1, 0.9, 0.7, 0.5, 0.3), 1)},
        default_rule="cv_grouped",
        is_least_squares=True,
        solvers=("auto",),
        grid=Grid(None, 20, (0.01, 0.01)),
        takes_tol=False,
    )

    def __init__(
        self,
        y: RowValues,
        X: Predictors,
        *,
        rho: Tuned = DEFAULT,
        tie: Tuned = DEFAULT,
        **options: Unpack[DataOptions],
    ) -> None:
        super().__init__(y, X, rho=rho, tie=tie, **options)


def _shares(**options: float) -> dict[str, float]:
    return {name: checks.number(name, value, 0, 1, "[]") for name, value in options.items()}
