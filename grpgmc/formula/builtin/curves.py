"""The curve of ``s(x)``: natural cubic splines beyond the line, ordered by their roughness."""

from functools import partial

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.formula.builtin.summaries import (
    Histogram,
    Learner,
    Query,
    histogram,
    numbers_of,
    quantiles,
    triangular,
)
from grpgmc.inputs.state import State

_KNOTS = 8  # More would add only columns so rough that the penalty keeps them at zero.
_TIED = 1e-10  # Knots closer than this share of the range differ by rounding alone.
_FAINT = 1e-7  # A curve with this share of the smoothest's spread is lost in rounding.


def learn_curve() -> Learner[State]:
    """Find curves with mean 0 and variance 1, uncorrelated with x and with each other.

    Their roughness ∫f″² is diagonal too. Each is kept as its values at the knots.
    """
    try:
        knots = yield from _place_knots()
    except ValueError:  # The variable has no values.
        knots = np.empty(0)
    if len(knots) < 3:
        return {"knots": [], "values": [], "roughness": []}
    # The splines that are 1 at one inner knot span, with the line, all the natural splines.
    places = _unit(knots, knots)
    basis = np.column_stack([np.ones_like(places), places, np.eye(len(knots))[:, 1:-1]])
    triangle = yield Query(partial(_triangle, knots, basis), triangular, weighted=True)
    triangle = triangle / abs(triangle[0, 0])
    # In coordinates where roughness is the squared length, singular values are spreads.
    whitening = np.linalg.inv(_roughness_root(places))
    _, spreads, directions = np.linalg.svd(triangle[2:, 2:] @ whitening, full_matrices=False)
    kept = spreads > _FAINT * spreads[0]
    inner = whitening @ directions[kept].T / spreads[kept]
    line = np.linalg.solve(triangle[:2, :2], triangle[:2, 2:] @ inner)
    values = basis @ np.vstack([-line, inner])
    values *= np.where(values[-1] < 0, -1, 1)
    roughness = (spreads[0] / spreads[kept]) ** 2
    return {"knots": knots.tolist(), "values": values.tolist(), "roughness": roughness.tolist()}


def curve(x: Vector, knots: Vector, values: Matrix) -> Matrix:
    """Evaluate the natural splines with these values. Beyond the outer knots they stay level."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(_unit(knots, knots), values, bc_type="natural")
    return spline(np.clip(_unit(x, knots), 0.0, 1.0))


def _unit(x: Vector, knots: Vector) -> Vector:
    return (np.asarray(x) - knots[0]) / (knots[-1] - knots[0])


def _place_knots() -> Learner[Vector]:
    """Take quantiles of the values, or of the distinct values where those tie or are few."""
    counted: Histogram = yield histogram(-np.inf, np.inf)
    if len(counted.cells) <= _KNOTS and not counted.dropped_bits:
        return _untied(numbers_of(counted.cells))
    shares = np.linspace(0, 1, _KNOTS)
    knots = yield from quantiles(shares, -np.inf, np.inf, counted)
    if len(_untied(knots)) == _KNOTS:
        return knots
    if not counted.dropped_bits:
        return _untied(np.quantile(numbers_of(counted.cells), shares))
    # The partitions have too many values to list, so only the heaviest cells count as ties.
    counts = np.minimum(counted.counts, np.quantile(counted.counts, 0.99, method="lower"))
    capped = Histogram(counted.cells, counts, counted.dropped_bits)
    inner = [capped.locate(int(share * counts.sum()))[0] for share in shares[1:-1]]
    return _untied(np.clip([knots[0], *inner, knots[-1]], knots[0], knots[-1]))


def _untied(knots: Vector) -> Vector:
    return knots[np.diff(knots, prepend=-np.inf) > _TIED * (knots[-1] - knots[0])]


def _triangle(knots: Vector, basis: Matrix, x: Vector, weights: Vector) -> Matrix:
    return triangular(curve(x, knots, basis) * np.sqrt(weights)[:, None])


def _roughness_root(knots: Vector) -> Matrix:
    """Return F with ∫f″² = ‖Fv‖², for the natural spline that is v inside and 0 at both ends.

    The roughness is vᵀQR⁻¹Qᵀv (Green and Silverman, 1994, section 2.1).
    """
    steps = np.diff(knots)
    differences = np.diff(np.diff(np.eye(len(knots)), axis=0) / steps[:, None], axis=0)
    band = np.diag((steps[:-1] + steps[1:]) / 3) + np.diag(steps[1:-1] / 6, -1)
    return np.linalg.solve(np.linalg.cholesky(band), differences[:, 1:-1])
