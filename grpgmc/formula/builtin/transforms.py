"""Functions such as ``poly`` and ``scale``, which learn constants from the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.formula.builtin import splines
from grpgmc.formula.builtin.functions import Option
from grpgmc.formula.builtin.splines import whole_number
from grpgmc.formula.builtin.summaries import SPREAD, Learner, Query, together, triangular
from grpgmc.inputs.state import State

_MAX_DEGREE = 25  # Beyond it, the powers cannot be made orthogonal in float64.


@dataclass(frozen=True)
class Transform:
    """``learn(*options)`` finds the constants with which ``apply(*columns, **constants)`` works."""

    learn: Callable[..., Learner[State]]
    apply: Callable[..., np.ndarray]
    inputs: int | None = 1  # How many leading arguments are data; None for all.
    takes_matrix: bool = False


def _learn_poly(degree: Option = 1, *, raw: bool = False, simple: bool = False) -> Learner[State]:
    degree = whole_number(degree, "degree", 1, _MAX_DEGREE)
    if raw:
        return {"centre": 0.0, "spread": 1.0, "coefficients": np.eye(degree + 1)[:, 1:].tolist()}
    few = Query(lambda x: np.unique(x)[: degree + 1], lambda a, b: np.union1d(a, b)[: degree + 1])
    moments, distinct = yield together([SPREAD, few])
    if len(distinct) <= degree:
        raise ValueError(
            f"degree {degree} needs {degree + 1} different values, but there are only "
            f"{len(distinct)}; lower the degree"
        )
    centre = float(moments.mean)
    spread = float(np.sqrt(moments.squares / moments.count))
    triangle = yield Query(lambda x: triangular(_powers(x, centre, spread, degree)), triangular)
    # The powers are QR, so the powers times R⁻¹ are orthonormal polynomials.
    coefficients = np.linalg.inv(triangle) * np.sign(np.diag(triangle))
    return {"centre": centre, "spread": spread, "coefficients": coefficients[:, 1:].tolist()}


def _powers(x: Vector, centre: float, spread: float, degree: int) -> Matrix:
    return np.vander((x - centre) / spread, degree + 1, increasing=True)


def _poly(x: Vector, centre: float, spread: float, coefficients: list[list[float]]) -> Matrix:
    return _powers(x, centre, spread, len(coefficients) - 1) @ np.array(coefficients)


def _learn_scale(center: Option = True, scale: Option = True, *, ddof: int = 1) -> Learner[State]:
    """As in R, each option is a switch or the number to use."""
    moments = yield SPREAD
    centre = moments.mean if _is_on(center) else np.asarray(center, dtype=float)
    if _is_on(scale):
        squares = moments.squares + moments.count * (moments.mean - centre) ** 2
        scale = np.sqrt(squares / max(moments.count - ddof, 1))
    spread = np.where(np.asarray(scale, dtype=float) == 0, 1.0, scale)
    return {"centre": np.asarray(centre).tolist(), "spread": spread.tolist()}


def _is_on(option: Option) -> bool:
    return option is True or option is np.True_


def _learn_standardize(center: bool = True, rescale: bool = True, ddof: int = 0) -> Learner[State]:
    """Unlike R's ``scale``, patsy's measures spread about the mean even if it does not centre."""
    constants = yield from _learn_scale(True, bool(rescale), ddof=ddof)
    return constants if center else constants | {"centre": 0.0}


def _scale(x: np.ndarray, centre: Option, spread: Option) -> np.ndarray:
    return (x - np.asarray(centre)) / np.asarray(spread)


def _never_learnt() -> Learner[State]:
    raise ValueError("write s(x), as a term of its own")


CURVE = "_s"  # In the code of format 2, the curve of s(x).
TRANSFORMS = {
    CURVE: Transform(_never_learnt, splines.saved_curve),
    "poly": Transform(_learn_poly, _poly),
    "scale": Transform(_learn_scale, _scale, takes_matrix=True),
    "standardize": Transform(_learn_standardize, _scale, takes_matrix=True),
    "center": Transform(lambda: _learn_scale(True, False), _scale, takes_matrix=True),
    "bs": Transform(splines.learn_bs, splines.bs),
    "ns": Transform(splines.learn_ns, splines.ns),
    "cr": Transform(partial(splines.learn_cubic, False), partial(splines.cubic, False)),
    "cc": Transform(partial(splines.learn_cubic, True), partial(splines.cubic, True)),
    "te": Transform(splines.learn_te, splines.te, inputs=None, takes_matrix=True),
}
