"""What users may pass for each option. The docstrings of `GroupGMC` and its `fit` explain them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAliasType, get_args, runtime_checkable

from numpy.typing import ArrayLike

type PenaltyName = Literal["gmc", "lasso", "mcp", "scad", "oscar", "lme_oscar"]
type Interactions = Literal["orthogonal", "as_coded"]
type NamedShape = Literal["gram", "diagonal"]
type CrossValidationRule = Literal["cv_robust", "cv", "cv_1se", "cv_grouped"]
type Criterion = Literal["aic", "bic", "ebic", "gcv"]
type Rule = CrossValidationRule | Criterion
type Metric = Literal["deviance", "mae", "auc", "error", "brier", "concordance"]
type Solver = Literal["auto", "pdhg"]
type PredictionKind = Literal["response", "link", "class", "terms"]
type PathScale = Literal["standardized", "raw", "norm"]

type Tuned = float | Sequence[float]  # A sequence is tuned together with λ.
type Shape = NamedShape | ArrayLike  # The option B.
type Labels = Hashable | Iterable[Hashable]  # Of groups, terms or columns.
type Groups = Mapping[Hashable, Labels] | Iterable[Hashable]
type Signs = Mapping[Hashable, int] | int
type Names = Mapping[str, object]  # The functions and values that a formula may use.
type Predictors = Any  # An array, a sparse matrix, or a frame of any library.


@runtime_checkable
class Splitter(Protocol):
    """A splitter of scikit-learn's."""

    def get_n_splits(self) -> int:
        """Return the number of splits."""

    def split(self, X: ArrayLike, y: ArrayLike, *groups: ArrayLike) -> Iterable[Split]:
        """Yield the rows to train on and to test on."""


type Split = tuple[ArrayLike, ArrayLike]  # Positions or masks.
type FoldsOption = int | str | ArrayLike | Splitter | Split | Iterable[Split]


def values_of(option: TypeAliasType) -> tuple[Any, ...]:
    """Return the values of one of the `Literal`s above."""
    return get_args(option.__value__)
