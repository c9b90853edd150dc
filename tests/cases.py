"""Data for the tests of whole fits, and a standardisation that shares no code with the package."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from grpgmc import GroupGMC
from grpgmc.problem.setup import Setup
from grpgmc.problem.sources import InMemory

REFERENCE = Path(__file__).parent / "reference"
FORMULA = "bwt ~ poly(age, 3) + poly(lwt, 3) + C(race) + smoke + C(ptl) + ht + ui + C(ftv)"
BIRTH_GROUPS = np.array([0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 7, 7])
KINDS = ("correlated", "wide", "deficient", "weighted", "scattered")


def birth_design(response="bwt"):
    table = pd.read_csv(REFERENCE / "birthwt_design.csv")
    return table[response].to_numpy(float), table.iloc[:, 2:].to_numpy(float), BIRTH_GROUPS


def problem(kind="correlated", seed=0, family="gaussian", n=None):
    """Return y, X, groups and weights."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(7), [3, 1, 2, 4, 1, 2, 3])
    n = n or (12 if kind == "wide" else 60)
    X = rng.standard_normal((n, 16)) + rng.standard_normal((n, 1))
    if kind == "deficient":
        X[:, 1], X[:, 10] = X[:, 0], X[:, 3]
    eta = X[:, :6] @ [1, -1, 0.5, 1, -1, 0.5]
    y = {
        "gaussian": lambda: eta + rng.standard_normal(n),
        "binomial": lambda: rng.random(n) < 1 / (1 + np.exp(-eta / 2)),
        "poisson": lambda: rng.poisson(np.exp(eta / 4)),
    }[family]().astype(float)
    X = X * rng.uniform(0.5, 3, 16) + rng.uniform(-2, 2, 16)
    if kind == "scattered":
        order = rng.permutation(16)
        X, groups = X[:, order], groups[order]
    return y, X, groups, rng.uniform(0.2, 3, n) if kind == "weighted" else None


def working(y, X, groups, weights=None):
    """Return Q, G, c and the norm, and the function that maps coefficients to Q's."""
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    centred, blocks = X - shares @ X, []
    for label in np.unique(groups):
        part = centred[:, groups == label]
        _, values, rows = np.linalg.svd(part * np.sqrt(shares)[:, None], full_matrices=False)
        keep = values > 1e-9 * values[0]
        blocks.append((groups == label, part @ rows[keep].T / values[keep]))
    Q, sizes = np.hstack([q for _, q in blocks]), [q.shape[1] for _, q in blocks]
    return SimpleNamespace(
        Q=Q,
        shares=shares,
        G=Q.T * shares @ Q,
        c=Q.T * shares @ y,
        norm=SimpleNamespace(bounds=np.cumsum([0, *sizes]), weights=np.sqrt(sizes)),
        beta=lambda b: np.concatenate([q.T * shares @ (centred[:, m] @ b[m]) for m, q in blocks]),
    )


def divergence(fit_to, y, step=1e-5):
    """Return Σ ∂μ_i/∂y_i by central differences."""
    nudges = step * np.eye(len(y))
    return sum((fit_to(y + e)[i] - fit_to(y - e)[i]) / (2 * step) for i, e in enumerate(nudges))


HARD = ("rare", "separated", "skewed", "huge", "no intercept", "wide", "near-copies")


def hard_problem(seed):
    """Return the kind, and the arguments of a model, of a binary or count fit that is hard."""
    rng, kind = np.random.default_rng(seed), HARD[seed % len(HARD)]
    n = int(rng.choice([15, 40, 100, 400]))
    p = int(rng.integers(n + 1, 2 * n + 20)) if kind == "wide" and n < 400 else rng.integers(2, 25)
    X = rng.standard_normal((n, p)) + rng.choice([0, 0.5, 2]) * rng.standard_normal((n, 1))
    if kind == "skewed":
        X = np.exp(X / X.std())
    if kind == "near-copies":
        X[:, 1::2] = X[:, : p // 2 * 2 : 2] + 10 ** rng.uniform(-6, -1) * X[:, 1::2]
    signal = X[:, :3] @ rng.standard_normal(min(p, 3))
    signal = (signal - signal.mean()) / signal.std() * rng.choice([0.5, 1, 3])
    family = {"rare": "binomial", "separated": "binomial", "huge": "poisson"}.get(kind)
    family = family or rng.choice(["binomial", "poisson"])
    if family == "poisson":
        level = rng.uniform(5, 15) if kind == "huge" else rng.choice([0, 1, 7])
        y = rng.poisson(np.exp(np.minimum(signal, 6) + level))
        y[0] += 1
    else:
        latent = signal + (kind != "separated") * rng.logistic(size=n)
        y = latent >= np.sort(latent)[-rng.integers(2, 6) if kind == "rare" else n // 2]
    groups = np.sort(rng.integers(0, max(p // rng.integers(1, 4), 1), p))
    return kind, (y, X, groups), {"family": str(family), "intercept": kind != "no intercept"}


def setup_of(y, X, groups, family="gaussian", ridges=None, **options):
    """Return the `Setup` of a group GMC model, whose groups may have ridges of their own."""
    model = GroupGMC(y, X, groups, family=family, **options)
    design = model._design
    structure = model._structure
    if ridges is not None:
        structure = replace(
            structure, shrinkage=replace(structure.shrinkage, ridges=np.array(ridges))
        )
    blocks = structure.blocks(design.layout)
    loss = design.loss(design.layout.family, structure.standardize)
    return Setup(InMemory(design, loss, blocks), blocks, structure.B)
