"""Group GMC, and the group lasso that it enhances."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Matrix
from grpgmc.models.base import Model
from grpgmc.models.options import GroupOptions, Kind
from grpgmc.old_families import GAUSSIAN
from grpgmc.path.grouped import GroupPenalty


def _gmc(theta: float) -> GroupPenalty:
    """Return the penalty for one θ."""
    theta = checks.number("theta", theta, 0, 1, "[]")
    return GroupPenalty({"theta": theta}, theta)


class GroupGMC(Model):
    """Regression with the group GMC penalty: whole groups, little bias, a convex problem.

    Parameters
    ----------
    y : array
        The response.
    X : array, DataFrame or scipy.sparse matrix
        The predictors, without a column for the intercept.
    groups : sequence or dict, optional
        One label per column, in any order, or ``{"name": [column or term, ...]}``. By default
        each column, or each term of a formula, is a group.
    theta : float or sequence of float
        From 0, the group lasso, to 1, the least biased convex fit. A sequence is tuned.
    B : {"gram", "diagonal"} or matrix
        The shape of the enhancement. A matrix has one column per column of X.
    family : {"gaussian", "binomial", "poisson"}
        The distribution of the response.
    weights, offset : array or str, optional
        A value per row, or a column's name. Weights are relative.
    unpenalized : list, optional
        Labels of the groups that are always in the model.
    group_weights : dict, optional
        ``{label: K}`` in place of the root of the group's rank: 0 is unpenalised, inf excluded.
    intercept : bool
        Whether to fit an intercept, which is never penalised.
    standardize : bool
        Whether to orthonormalise each group. Results are in the data's units either way.
    missing : {"drop", "raise"}
        What to do with incomplete rows.

    Examples
    --------
    >>> import grpgmc
    >>> data = grpgmc.datasets.birthwt()
    >>> model = grpgmc.GroupGMC.from_formula("bwt ~ C(race) + smoke + ui + C(ftv)", data)
    >>> model.fit(lam=0.07).selected
    ['C(race)', 'smoke', 'ui']
    """

    kind = Kind("gmc", _gmc, {"theta": (0.8, 0.8)})

    def __init__(
        self,
        y: Any,
        X: Any,
        groups: Any = None,
        *,
        theta: float | Sequence[float] = 0.8,
        B: Any = "gram",
        **options: Unpack[GroupOptions],
    ) -> None:
        super().__init__(y, X, groups, {"theta": theta}, options)
        B = _checked_shape(B, len(self._design.layout.columns))
        if self._family is not GAUSSIAN and not (isinstance(B, str) and B == "gram"):
            raise ValueError(f'Only B="gram" applies to family={self._family.name!r}.')
        if any(tuning["theta"] > 0 for tuning in self.kind.combinations(self._tuning, tunes=True)):
            self._B = B


class GroupLasso(Model):
    """Regression with the group lasso, which is group GMC with θ = 0.

    It takes the arguments of `GroupGMC`, without ``theta`` and ``B``.

    Examples
    --------
    >>> import grpgmc
    >>> data = grpgmc.datasets.birthwt()
    >>> grpgmc.GroupLasso.from_formula("bwt ~ .", data).fit(lam=0.15).selected
    ['ui']
    """

    kind = Kind("lasso", GroupPenalty, {})

    def __init__(self, y: Any, X: Any, groups: Any = None, **options: Unpack[GroupOptions]) -> None:
        super().__init__(y, X, groups, {}, options)


def _checked_shape(B: Any, p: int) -> str | Matrix:
    if isinstance(B, str):
        return checks.choice("B, if it is not a matrix,", B, ("gram", "diagonal"))
    try:
        matrix = np.array(B.toarray() if hasattr(B, "toarray") else B, dtype=float)
    except (TypeError, ValueError):
        raise TypeError('B must be "gram", "diagonal" or a matrix of numbers.') from None
    if matrix.ndim != 2 or matrix.shape[1] != p:
        raise ValueError(
            f"B must have one column per column of X, {p}; its shape is {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("B has missing or infinite entries.")
    return matrix
