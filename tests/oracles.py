"""Slow, plain answers that share no code with the package.

A norm is anything with ``weights``, and with ``bounds`` if it is a group norm.
"""

import itertools

import cvxpy as cp
import numpy as np
from scipy.optimize import isotonic_regression


def _groups(norm):
    edges = itertools.pairwise(norm.bounds)
    return [(slice(*edge), weight) for edge, weight in zip(edges, norm.weights, strict=True)]


def _root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def _solve(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(solver=cp.CLARABEL)
    return problem.value


def norm_expression(norm, x):
    """Ω(x) for cvxpy."""
    if hasattr(norm, "bounds"):
        return sum(weight * cp.norm(x[group]) for group, weight in _groups(norm))
    drops = -np.diff(norm.weights, append=0)
    return sum(drop * cp.sum_largest(cp.abs(x), k + 1) for k, drop in enumerate(drops) if drop > 0)


def norm_value(norm, x):
    """Ω(x)."""
    if hasattr(norm, "bounds"):
        return sum(weight * np.linalg.norm(x[group]) for group, weight in _groups(norm))
    return np.sort(np.abs(x))[::-1] @ norm.weights


def cone_programme(G, M, c, norm, lam):
    """Return the minimiser and the minimum of the enhanced problem, to about 1e-6."""
    beta, w = cp.Variable(len(c)), cp.Variable(len(c))
    pull = M @ w
    if hasattr(norm, "bounds"):
        dual_ball = [cp.norm(pull[group]) <= lam * weight for group, weight in _groups(norm)]
    else:
        totals = enumerate(np.cumsum(norm.weights), 1)
        dual_ball = [cp.sum_largest(cp.abs(pull), k) <= lam * total for k, total in totals]
    loss = cp.sum_squares(_root(G - M) @ beta) + cp.sum_squares(_root(M) @ (beta - w))
    value = _solve(loss / 2 - c @ beta + lam * norm_expression(norm, beta), dual_ball)
    return beta.value, value


def enhanced_penalty(beta, M, norm, lam=1.0):
    """λΩ(β) − min_v {λΩ(v) + ½(β − v)ᵀM(β − v)}."""
    v = cp.Variable(len(beta))
    envelope = _solve(lam * norm_expression(norm, v) + cp.sum_squares(_root(M) @ (beta - v)) / 2)
    return lam * norm_value(norm, beta) - envelope


def objective(beta, G, M, c, norm, lam):
    """What `cone_programme` minimises, at a given β."""
    return beta @ G @ beta / 2 - c @ beta + enhanced_penalty(beta, M, norm, lam)


def sorted_prox(x, weights):
    """The proximal map of the sorted norm, by SciPy's isotonic regression."""
    order, out = np.argsort(-np.abs(x)), np.empty(len(x))
    out[order] = isotonic_regression(np.abs(x)[order] - weights, increasing=False).x.clip(0)
    return np.sign(x) * out


def certificate(z, G, M, c, norm, lam):
    """The optimality residual of z = (β, v), before its division by λ."""
    pull = M @ (z[0] - z[1])
    distances = []
    for x, descent in zip(z, (c - G @ z[0] + pull, pull), strict=True):
        if hasattr(norm, "bounds"):
            for group, weight in _groups(norm):
                radius = np.linalg.norm(x[group])
                target = lam * weight * x[group] / radius if radius else 0
                slack = 0 if radius else lam
                distances.append(np.linalg.norm(descent[group] - target) / weight - slack)
        else:
            step = 1 / G.diagonal().mean()
            mapped = sorted_prox(x + step * descent, step * lam * norm.weights)
            distances.append(np.abs(x - mapped).max() / step)
    return max(0, *distances)


def upsilon(z, weights):
    """The LME-OSCAR penalty."""
    largest = np.sort(np.abs(z))[::-1]
    clusters = [weights[largest == level] for level in set(largest) - {0}]
    return sum(cluster.sum() ** 2 / len(cluster) for cluster in clusters)


def _partitions(items):
    if not items:
        yield []
        return
    for rest in _partitions(items[1:]):
        yield [items[:1], *rest]
        for k in range(len(rest)):
            yield [*rest[:k], items[:1] + rest[k], *rest[k + 1 :]]


def lme_prox_brute_force(x, weights, step):
    """The minimum of ½‖z − x‖² + step·Υ(z), over every choice of zeros and clusters."""
    magnitudes, best = np.abs(x), np.inf
    # The block that holds the extra item, which comes last in it, is the zeros.
    for blocks in _partitions(list(range(len(x) + 1))):
        z = np.zeros(len(x))
        for block in blocks:
            if block[-1] < len(x):
                z[block] = magnitudes[block].sum() / len(block)
        best = min(best, np.sum((z - magnitudes) ** 2) / 2 + step * upsilon(z, weights))
    return best


def lme_prox_programme(x, weights, step):
    """The same minimum, by dynamic programming over the sorted magnitudes."""
    X = np.append(0, np.cumsum(np.sort(np.abs(x))[::-1]))
    W = np.append(0, np.cumsum(weights))
    gain = np.zeros(len(x) + 1)
    for i in range(1, len(x) + 1):
        last = ((X[i] - X[:i]) ** 2 / 2 - step * (W[i] - W[:i]) ** 2) / (i - np.arange(i))
        gain[i] = np.max(gain[:i] + last)
    return x @ x / 2 - gain.max()


def lme_prox(x, weights, step):
    """The minimiser of ½‖z − x‖² + step·Υ(z), by dynamic programming over the sorted magnitudes.

    A run of them that becomes a cluster takes its mean.
    """
    order = np.argsort(-np.abs(x), kind="stable")
    X = np.append(0, np.cumsum(np.abs(x)[order]))
    W = np.append(0, np.cumsum(weights))
    gain = np.zeros(len(x) + 1)
    starts = np.zeros(len(x) + 1, int)
    for i in range(1, len(x) + 1):
        last = ((X[i] - X[:i]) ** 2 / 2 - step * (W[i] - W[:i]) ** 2) / (i - np.arange(i))
        gain[i] = np.max(gain[:i] + last)
        starts[i] = np.argmax(gain[:i] + last)
    z = np.zeros(len(x))
    end = np.argmax(gain)
    while end:
        z[order[starts[end] : end]] = (X[end] - X[starts[end]]) / (end - starts[end])
        end = starts[end]
    return np.sign(x) * z


def lme_fixed_point_gap(beta, G, c, weights, minimum=lme_prox_programme):
    """How much better than β itself the best z is, in the proximal problem of a step from β."""
    step = 1 / np.linalg.eigvalsh(G)[-1]
    x = beta + step * (c - G @ beta)
    value = np.sum((beta - x) ** 2) / 2 + step * upsilon(beta, weights)
    return (value - minimum(x, weights, step)) / (x @ x)


def _pattern(beta):
    """Each coefficient's sign, times the first place of its cluster."""
    is_equal = np.abs(np.abs(beta)[:, None] - np.abs(beta)) < 1e-11
    return np.sign(beta) * (1 + np.argmax(is_equal, axis=1))


def lme_estimate(G, c, weights, max_iter=3000):
    """Return LME-OSCAR at the weights λu, and its number of steps.

    Its steps are the authors', and after ten on one pattern comes the manual's jump.
    """
    step = 1 / np.linalg.eigvalsh(G)[-1]
    beta = np.zeros(len(c))
    patterns = []
    for iteration in range(1, max_iter + 1):
        previous = beta
        beta = lme_prox(beta + step * (c - G @ beta), weights, step)
        if np.linalg.norm(beta - previous) <= 1e-8 * np.linalg.norm(beta):
            break
        pattern = _pattern(beta)
        patterns = [each for each in patterns if np.array_equal(each, pattern)] + [pattern]
        if len(patterns) > 10 and iteration < max_iter:
            members = (np.abs(pattern)[:, None] == np.unique(np.abs(pattern[beta != 0]))) * pattern[
                :, None
            ]
            basis = members / np.linalg.norm(members, axis=0)
            beta = basis @ np.linalg.pinv(basis.T @ G @ basis, 1e-11) @ basis.T @ c
            patterns = [pattern]
    return beta, iteration


DESIGNS = ("correlated", "wide", "duplicated", "badly scaled")


def random_moments(design, seed=0, p=12):
    """Return G and c of a small regression, of a kind in `DESIGNS`."""
    rng = np.random.default_rng(seed)
    n = 2 * p // 3 if design == "wide" else 4 * p
    X = rng.standard_normal((n, p)) + 1.5 * rng.standard_normal((n, 1))
    if design == "duplicated":
        X[:, 1], X[:, 5], X[:, 7], X[:, 9] = X[:, 0], -X[:, 0], X[:, 2] + X[:, 3], 0
    y = X[:, :4] @ [2, 2, -1, 1] + rng.standard_normal(n)
    if design == "badly scaled":
        X *= rng.permutation(np.geomspace(0.03, 30, p))
    return X.T @ X / n, X.T @ y / n
