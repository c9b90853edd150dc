"""Group GMC, and the group lasso that it enhances."""

from typing import Unpack

from grpgmc import checks
from grpgmc.catalog import PENALTIES
from grpgmc.families import Family
from grpgmc.inputs.columns import RowValues
from grpgmc.models.base import Model
from grpgmc.models.options import GROUP_OPTIONS, LASSO, GroupOptions, Kind, ridge_or
from grpgmc.options import Groups, Predictors, Shape, Tuned
from grpgmc.path.grouped import GroupPenalty


def _gmc(family: Family, theta: float, ridge: float | None = None) -> GroupPenalty:
    """Return the penalty for one θ. A ridge of θ/4 keeps separated classes finite."""
    theta = checks.number("theta", theta, 0, 1, "[]")
    return GroupPenalty({"theta": theta, "ridge": ridge_or(ridge, family, theta / 4)})


class GroupGMC(Model):
    """Regression with the group GMC penalty: whole groups, little bias, a convex problem.

    Parameters
    ----------
    y : array
        The response: for Cox, columns of times and events; for several responses, a column each.
    X : array, DataFrame or scipy.sparse matrix
        The predictors, without a column for the intercept.
    groups : sequence or dict, optional
        One label per column, in any order, or ``{"name": [column or term, ...]}``. By default
        each column, or each term of a formula, is a group. A dict's groups may overlap.
    theta : float or sequence of float
        From 0, the group lasso, to 1, the least biased convex fit. A sequence is tuned.
    B : {"gram", "diagonal"} or matrix
        The shape of the enhancement. A matrix has one column per column of X.
    within : float
        From 0 to 1: the share of the penalty that falls on single columns.
    ridge : float or sequence of float, optional
        The strength of a ridge part, relative to λ. A sequence is tuned. By default 0 for a
        Gaussian response, and otherwise θ/4.
    signs : dict or int, optional
        ``{term or column: 1 or -1}``, or one sign for every penalised column.
    family : str or Family, optional
        ``"gaussian"`` (the default), ``"binomial"``, ``"poisson"``, ``"multinomial"``, ``"cox"``,
        ``"gamma"``, ``"negative_binomial"``, or an object from `grpgmc.families`.
    row_groups : array or str, optional
        A label per row, or a column's name. Folds, half-samples and standard errors keep the rows
        of one label together.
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
    missing : {"drop", "fill", "raise"}, optional
        What to do with incomplete rows. By default they are dropped, unless that is most of them.

    Examples
    --------
    >>> import grpgmc
    >>> data = grpgmc.datasets.birthwt()
    >>> model = grpgmc.GroupGMC.from_formula("bwt ~ C(race) + smoke + ui + C(ftv)", data)
    >>> model.fit(lam=0.07).selected
    ['C(race)', 'smoke', 'ui']
    """

    kind = Kind(
        PENALTIES["gmc"],
        _gmc,
        {"theta": (0.8, 0.8), "ridge": (None, None)},
        (*GROUP_OPTIONS, "B", "within"),
    )

    def __init__(
        self,
        y: RowValues,
        X: Predictors,
        groups: Groups | None = None,
        *,
        theta: Tuned = 0.8,
        B: Shape = "gram",
        within: float = 0,
        **options: Unpack[GroupOptions],
    ) -> None:
        super().__init__(y, X, groups=groups, theta=theta, B=B, within=within, **options)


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

    kind = LASSO

    def __init__(
        self,
        y: RowValues,
        X: Predictors,
        groups: Groups | None = None,
        *,
        within: float = 0,
        **options: Unpack[GroupOptions],
    ) -> None:
        super().__init__(y, X, groups=groups, within=within, **options)
