"""The penalties and their proximal maps, as plain functions of a vector.

For the three OSCAR penalties, the i-th largest of p magnitudes has the weight
w_i = lam1 + lam2·(p − i).
"""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.errors import ConvergenceWarning, warn
from grpgmc.norms.group import GroupNorm
from grpgmc.norms.sorted_l1 import SortedNorm, cluster_labels
from grpgmc.solvers.base import Quadratic, Stopping
from grpgmc.solvers.pdhg import pdhg_path

__all__ = ["group_gmc", "lme_oscar", "lme_oscar_prox", "moreau_oscar", "oscar", "oscar_prox"]


def group_gmc(beta: ArrayLike, groups: ArrayLike | None, B: ArrayLike, n: float = 1) -> float:
    """Return the group GMC penalty, Ω(β) − min_v {Ω(v) + ‖B(β − v)‖²/2n}.

    Here Ω(β) = Σ K_j‖β_j‖, and K_j is the square root of group j's size.

    Parameters
    ----------
    beta : array of shape (p,)
        The coefficients.
    groups : array of shape (p,), or None
        Each coefficient's label, in any order. With None, each is a group of its own.
    B : array of shape (rows, p)
        The matrix that sets the concavity. Zero gives the group lasso.
    n : float
        The number of observations.

    Returns
    -------
    float

    Examples
    --------
    With B = I it is the minimax concave penalty, which is flat beyond 1.

    >>> from grpgmc import penalties
    >>> [round(penalties.group_gmc([b], ["a"], [[1]]), 6) for b in (0.5, 1, 4)]
    [0.375, 0.5, 0.5]
    """
    x = _numbers("beta", beta, 1)
    matrix = _numbers("B", B, 2)
    n = checks.number("n", n, 0, ends="()")
    if matrix.shape[1] != len(x):
        raise ValueError(f"B has {matrix.shape[1]} columns, but needs one per entry: {len(x)}.")
    labels = pd.Series(range(len(x)) if groups is None else groups)
    if len(labels) != len(x) or labels.isna().any():
        raise ValueError(f"groups has {labels.count()} labels, but needs one per entry: {len(x)}.")
    codes = pd.factorize(labels)[0]
    order = np.argsort(codes, kind="stable")
    sizes = np.bincount(codes)
    x = x[order]
    matrix = matrix[:, order] / math.sqrt(n)
    norm = GroupNorm.plain(np.append(0, np.cumsum(sizes)), np.sqrt(sizes))
    v = _envelope_point(x, matrix, norm)
    return float(
        norm.weights @ (norm.norms(x) - norm.norms(v)) - np.sum((matrix @ (x - v)) ** 2) / 2
    )


def oscar(x: ArrayLike, lam1: float, lam2: float) -> float:
    """Return the OSCAR penalty, ``lam1·Σ|x_i| + lam2·Σ_{i<j} max(|x_i|, |x_j|)``.

    Parameters
    ----------
    x : array of shape (p,)
        The coefficients.
    lam1, lam2 : float
        The weights of sparsity and of grouping, each at least 0.

    Returns
    -------
    float

    Examples
    --------
    >>> from grpgmc import penalties
    >>> penalties.oscar([1, -3, 2], 1, 1)
    14.0
    """
    x, norm = _sorted_norm(x, lam1, lam2)
    return float(norm.weights @ np.sort(np.abs(x))[::-1])


def moreau_oscar(x: ArrayLike, lam1: float, lam2: float, gamma: float) -> float:
    """Return the Moreau-enhanced OSCAR penalty, Ω(x) − min_v {Ω(v) + ‖x − v‖²/2γ}.

    Parameters
    ----------
    x, lam1, lam2
        As in `oscar`.
    gamma : float
        Positive. The penalty tends to OSCAR's as γ grows, and 2/γ times it tends to
        `lme_oscar` as γ shrinks.

    Returns
    -------
    float

    Examples
    --------
    >>> from grpgmc import penalties
    >>> penalties.moreau_oscar([6, 2], 1, 1, gamma=1)
    2.5
    """
    x, norm = _sorted_norm(x, lam1, lam2)
    gamma = checks.number("gamma", gamma, 0, ends="()")
    largest = np.sort(np.abs(x))[::-1]
    # x − prox(x) is found without subtracting the two, which would cancel for a small γ.
    labels = cluster_labels(norm.prox(largest, gamma))
    kept = labels >= 0
    clusters = labels[kept]
    gap = largest.copy()
    gap[kept] -= largest[np.searchsorted(clusters, clusters)]
    gap[kept] += _means(gamma * norm.weights[kept] - gap[kept], clusters)
    return float(norm.weights @ gap - gap @ gap / (2 * gamma))


def lme_oscar(x: ArrayLike, lam1: float, lam2: float) -> float:
    """Return the LME-OSCAR penalty, ``Υ(x) = Σ_S (Σ_{i∈S} w_i)²/|S|``.

    The sum is over the clusters S of exactly equal non-zero magnitude, so it depends on the
    pattern of x and not on its size.

    Parameters
    ----------
    x, lam1, lam2
        As in `oscar`.

    Returns
    -------
    float

    Examples
    --------
    >>> from grpgmc import penalties
    >>> [penalties.lme_oscar(x, 1, 1) for x in ([6, 2], [6, -6], [6, 0], [0, 0])]
    [5.0, 4.5, 4.0, 0.0]
    """
    x, norm = _sorted_norm(x, lam1, lam2)
    clusters = np.sort(cluster_labels(x[x != 0]))
    weights = norm.weights[: len(clusters)]
    return float(weights @ _means(weights, clusters))


def oscar_prox(x: ArrayLike, lam1: float, lam2: float, step: float = 1) -> Vector:
    """Return the z that minimises ½‖z − x‖² + step·oscar(z, lam1, lam2).

    Parameters
    ----------
    x, lam1, lam2
        As in `oscar`.
    step : float
        The multiple of the penalty, at least 0.

    Returns
    -------
    ndarray of shape (p,)
        Zeros are exact, and so are equal magnitudes.

    Examples
    --------
    >>> from grpgmc import penalties
    >>> penalties.oscar_prox([5, -4.5, 0.5], 1, 1).tolist()
    [2.25, -2.25, 0.0]
    """
    x, norm = _sorted_norm(x, lam1, lam2)
    return norm.prox(x, checks.number("step", step, 0))


def lme_oscar_prox(x: ArrayLike, lam1: float, lam2: float, step: float = 1) -> Vector:
    """Return a z that minimises ½‖z − x‖² + step·lme_oscar(z, lam1, lam2), in O(p log p) time.

    It has the zeros and clusters of ``oscar_prox(x, lam1, lam2, sqrt(2 * step))``, and each
    cluster has the mean of its magnitudes in x. Where several z do equally well, it prefers
    zeros and large clusters.

    Parameters
    ----------
    x, lam1, lam2, step
        As in `oscar_prox`.

    Returns
    -------
    ndarray of shape (p,)

    Examples
    --------
    >>> from grpgmc import penalties
    >>> penalties.lme_oscar_prox([5, -4, 2], 1, 1).tolist()
    [4.5, -4.5, 2.0]
    """
    x, norm = _sorted_norm(x, lam1, lam2)
    return norm.prox(x, math.sqrt(2 * checks.number("step", step, 0)), shrink=False)


def _envelope_point(x: Vector, matrix: Matrix, norm: GroupNorm) -> Vector:
    """Return the v that minimises Ω(v) + ½‖matrix·(x − v)‖², which is a group lasso."""
    gram = matrix.T @ matrix
    c = gram @ x
    stopping = Stopping(1e-9, 1e-4 * norm.lambda_max(c), 1000)
    problem = Quadratic(gram, gram, 0.0, c)
    start = np.stack([x, x])
    path, iterations = pdhg_path(problem, norm, np.ones(1), start, stopping)
    if iterations[0] == stopping.max_iter:
        message = "B is so badly conditioned that the penalty may come out too small."
        warn(message, ConvergenceWarning)
    return path[0, 0]


def _means(values: Vector, clusters: Indices) -> Vector:
    return (np.bincount(clusters, values) / np.bincount(clusters))[clusters]


def _sorted_norm(x: ArrayLike, lam1: float, lam2: float) -> tuple[Vector, SortedNorm]:
    vector = _numbers("x", x, 1)
    lam1 = checks.number("lam1", lam1, 0)
    lam2 = checks.number("lam2", lam2, 0)
    return vector, SortedNorm(lam1 + lam2 * np.arange(len(vector) - 1.0, -1, -1))


def _numbers(name: str, values: ArrayLike, dimensions: int) -> Matrix:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers; got {array.dtype}.")
    if array.ndim != dimensions:
        wanted = "a vector" if dimensions == 1 else "a matrix"
        raise ValueError(f"{name} must be {wanted}; got shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; it holds NaN or infinity.")
    return np.require(array, np.float64, ["C", "W"])
