"""What PDHG and the OSCAR solver share: the saddle problem's gradients, norm and certificate."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner
from grpgmc.norms.group import GroupNorm, group_prox, largest_residual
from grpgmc.norms.pooling import Clusters, sorted_prox
from grpgmc.norms.sorted_l1 import SortedNorm
from grpgmc.solvers.base import Quadratic
from grpgmc.solvers.dense import BAND, add_band

# A kernel cannot be interrupted, so it returns to Python after about this many multiplications.
WORK_PER_CALL = 5e8


class Saddle(NamedTuple):
    """A `Quadratic` and either norm in one type, so that a kernel is compiled once for both.

    The sorted norm has no ``bounds``. ``metric`` is the size of the diagonal of G, as closely as
    the norm's proximal map can follow it: for the sorted norm, its mean.
    """

    gram: Matrix
    shape: Matrix
    shape_is_gram: bool
    theta: float
    c: Vector
    bounds: Indices
    weights: Vector
    metric: Vector
    ridges: Vector  # Of each coordinate of β, relative to λ.


def saddle(problem: Quadratic, norm: GroupNorm | SortedNorm) -> Saddle:
    """Join a loss and a norm on at least one coordinate."""
    gram, shape, theta, c = problem
    diagonal = gram.diagonal()
    typical = diagonal.mean() or 1.0
    if isinstance(norm, SortedNorm):
        bounds = np.empty(0, dtype=np.int64)
        metric = np.full(len(c), typical)
        ridges = np.zeros(len(c))
    else:
        # Rounding leaves an orthonormal group an even metric, whose map has a closed form.
        exponents = np.log2(np.where(diagonal > 1e-30 * typical, diagonal, typical))
        bounds = norm.bounds
        metric = 2 ** np.round(exponents)
        ridges = np.repeat(norm.ridges, norm.sizes())
    return Saddle(gram, shape, shape is gram, float(theta), c, bounds, norm.weights, metric, ridges)


def new_path(problem: Quadratic, lambdas: Vector, start: Matrix) -> tuple[Matrix, Indices]:
    """Return a path that holds only its start, and its counts of iterations."""
    path = np.zeros((len(lambdas), *start.shape))
    lines = 2 if problem.theta > 0 else 1
    path[:1, :lines] = start[:lines]
    return path, np.zeros(len(lambdas), dtype=np.int64)


@inner
def add_product(out: Vector, x: Vector, rows: Matrix) -> None:
    """Add x @ rows to ``out``, reading only the rows where x is not zero."""
    for start in range(0, len(rows), BAND):
        add_band(out, x, rows, start)


@inner
def gradients(problem: Saddle, z: Matrix, with_c: float, out: Matrix) -> None:
    """Write Az − with_c·b to ``out``: Gβ − with_c·c − M(β − v) for β, and −M(β − v) for v."""
    for i in range(z.shape[1]):
        out[0, i] = problem.theta * (z[1, i] - z[0, i])
        out[1, i] = 0.0
    if problem.theta > 0:
        add_product(out[1], out[0], problem.shape)
    for i in range(z.shape[1]):
        out[0, i] = out[1, i] - with_c * problem.c[i]
    add_product(out[0], z[0], problem.gram)


@inner
def prox(problem: Saddle, x: Vector, scale: float, clusters: Clusters, out: Vector) -> None:
    """Write the proximal map of scale·Ω, in the problem's metric, to ``out``."""
    if len(problem.bounds):
        group_prox(x, problem.bounds, problem.weights, scale, problem.metric, out)
    else:
        sorted_prox(x, problem.weights, scale / problem.metric[0], np.bool_(True), clusters, out)


@inner
def residual(
    problem: Saddle, z: Vector, gradient: Vector, lam: float, clusters: Clusters, room: Vector
) -> float:
    """Return one line's certificate, before its division by λ."""
    if len(problem.bounds):
        return largest_residual(z, gradient, problem.bounds, problem.weights, lam, room)
    step = 1 / problem.metric[0]
    for i in range(len(z)):
        room[i] = z[i] - step * gradient[i]
    sorted_prox(room, problem.weights, step * lam, np.bool_(True), clusters, room)
    worst = 0.0
    for i in range(len(z)):
        worst = max(worst, abs(z[i] - room[i]))
    return worst / step


@inner
def extrapolate(path: Matrix, lambdas: Vector, index: int, keep_zeros: np.bool_) -> None:
    """Start ``path[index]`` on the line through the two points before it, or at the one before."""
    if index == 0:
        return
    ratio = 0.0
    if index > 1 and lambdas[index - 2] > lambdas[index - 1]:
        ratio = (lambdas[index - 1] - lambdas[index]) / (lambdas[index - 2] - lambdas[index - 1])
    # A line through two close points says little about a distant third.
    ratio = min(ratio, 2.0)
    for line in range(2):
        for i in range(path.shape[2]):
            last = path[index - 1, line, i]
            before = path[max(index - 2, 0), line, i]
            path[index, line, i] = (
                0.0 if keep_zeros and last == 0 else last + ratio * (last - before)
            )
