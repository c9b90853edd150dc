"""The simulated designs of the group GMC and LME-OSCAR studies, and of the benchmarks."""

import dataclasses
import itertools
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix
from grpgmc.datasets.simulation import ONE_COLUMN, Simulation, simulate


def anova(
    k: int = 4,
    n: int = 100,
    rho: float = 0,
    snr: float = 2,
    seed: int = 0,
    *,
    family: str = "gaussian",
) -> Simulation:
    """Simulate three-level factors with all their two-way interactions.

    Each factor is a normal variable cut at its terciles into 0 (low), 1 (high) and 2 (the
    middle, and the reference). Only Z1, Z2 and their interaction affect the response.

    Parameters
    ----------
    k : int
        The number of factors, at least 2. There are 2k² columns.
    n : int
        The number of rows.
    rho : float
        The variables behind factors i and j have correlation ``rho ** abs(i - j)``.
    snr, seed, family
        As in `correlated`.

    Returns
    -------
    Simulation
        With ``interactions="as_coded"``, its formula gives the columns of ``X``.

    Examples
    --------
    >>> from grpgmc import datasets
    >>> datasets.anova(k=4).X.shape
    (100, 32)
    >>> datasets.anova(k=2).formula
    'y ~ Z1 + Z2 + Z1:Z2'
    """
    checks.count("k", k, 2)
    rng = np.random.default_rng(seed)
    latent = _normal_columns(n, k, rho, "ar", rng)
    factors = {f"Z{i + 1}": _terciles(latent[:, i]) for i in range(k)}
    blocks = {name: _indicators(factor) for name, factor in factors.items()}
    for a, b in itertools.combinations(factors, 2):
        blocks[f"{a}:{b}"] = (blocks[b][:, :, None] * blocks[a][:, None, :]).reshape(n, 4)
    effects = {"Z1": [2.0, 3], "Z2": [2.0, 3], "Z1:Z2": [2.5, 1, 2, 1]}
    return _from_terms(pd.DataFrame(factors), blocks, effects, snr, family, rng)


def additive(
    n: int = 100, snr: float = 2, seed: int = 0, *, family: str = "gaussian"
) -> Simulation:
    """Simulate an additive model of ten cubics and ten three-level factors.

    The 20 normal variables have correlation 0.5, and the last ten are cut as in `anova`.
    The signal is X3 + X3² + X3³ + 2·X6/3 − X6² + X6³/3 + 2[X11 = 0] + [X11 = 1].

    Parameters
    ----------
    n : int
        The number of rows.
    snr, seed, family
        As in `correlated`.

    Returns
    -------
    Simulation
        50 columns in 20 groups. ``X`` holds plain powers, and the formula's ``poly`` terms
        span the same space.

    Examples
    --------
    >>> from grpgmc import datasets
    >>> data = datasets.additive(n=200)
    >>> data.X.shape, sorted(set(data.groups[data.coef != 0].tolist()))
    ((200, 50), [2, 5, 10])
    """
    rng = np.random.default_rng(seed)
    latent = _normal_columns(n, 20, 0.5, "equal", rng)
    numbers = {f"X{i + 1}": latent[:, i] for i in range(10)}
    factors = {f"X{i + 1}": _terciles(latent[:, i]) for i in range(10, 20)}
    blocks = {f"poly({name}, 3)": x[:, None] ** np.arange(1, 4) for name, x in numbers.items()}
    blocks |= {name: _indicators(factor) for name, factor in factors.items()}
    effects = {"poly(X3, 3)": [1.0, 1, 1], "poly(X6, 3)": [2 / 3, -1, 1 / 3], "X11": [2.0, 1]}
    return _from_terms(pd.DataFrame({**numbers, **factors}), blocks, effects, snr, family, rng)


def feature_groups(
    sigma: float, dataset: str = "A", n: int = 80, snr: float = 10, seed: int = 0
) -> Simulation:
    """Simulate three groups of five near-copies, beside 15 columns of noise.

    A group's columns share a standard normal vector, and one coefficient: 3, 2 or 1.5.

    Parameters
    ----------
    sigma : float
        The standard deviation of the noise in each of the 30 columns.
    dataset : {"A", "B"}
        The groups' columns are consecutive in A, and interleaved in B.
    n : int
        The number of rows.
    snr, seed
        As in `correlated`. The default ratio of 10 is 20 dB.

    Returns
    -------
    Simulation
        Group 3 is the columns of noise.

    Examples
    --------
    >>> from grpgmc import datasets
    >>> datasets.feature_groups(0.1, "B").coef[:6].tolist()
    [3.0, 2.0, 1.5, 3.0, 2.0, 1.5]
    """
    checks.count("n", n, 1)
    checks.choice("dataset", dataset, ("A", "B"))
    checks.number("sigma", sigma, 0)
    rng = np.random.default_rng(seed)
    members = np.arange(15) // 5 if dataset == "A" else np.arange(15) % 3
    groups = np.append(members, np.full(15, 3))
    X = sigma * rng.standard_normal((n, 30))
    X[:, :15] += rng.standard_normal((n, 3))[:, members]
    return simulate(X, groups, np.array([3, 2, 1.5, 0])[groups], snr, "gaussian", rng)


def correlated(
    n: int,
    p: int,
    group_size: int | Sequence[int] = 5,
    rho: float = 0.5,
    structure: str = "ar",
    n_active: int = 10,
    snr: float = 2,
    family: str = "gaussian",
    seed: int = 0,
    *,
    n_classes: int = 4,
) -> Simulation:
    """Simulate correlated standard normal columns, of which a few groups matter.

    Parameters
    ----------
    n, p : int
        The numbers of rows and of columns.
    group_size : int or sequence of int
        The sizes of consecutive groups, repeated until they fill the columns. The last group
        is cut short if need be.
    rho : float
        The correlation, as ``structure`` applies it.
    structure : {"ar", "equal"}
        Columns i and j have correlation ``rho ** abs(i - j)``, or ``rho``.
    n_active : int
        How many groups, chosen at random, have standard normal coefficients. All do if there
        are no more than this.
    snr : float
        The root mean square of the signal over the standard deviation of the noise.
    family : {"gaussian", "binomial", "poisson", "cox", "multinomial"}
        The binomial linear predictor is scaled to mean 0 and standard deviation ``snr``, and
        the Poisson one to mean 1 and standard deviation ``snr / 4``. The last two have standard
        deviation ``snr / 2``. Survival times are exponential, and about 30% are censored.
    seed : int
        The same seed gives the same data. No global random state is touched.
    n_classes : int
        For the multinomial family. A column's coefficients sum to zero over the classes.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> from grpgmc import datasets
    >>> datasets.correlated(50, 9, group_size=[1, 3], n_active=2).groups.tolist()
    [0, 1, 1, 1, 2, 3, 3, 3, 4]
    """
    checks.count("p", p, 1)
    checks.count("n_active", n_active, 1)
    sizes = np.ravel(group_size).tolist()
    for size in sizes or [group_size]:
        checks.count("group_size", size, 1)
    groups: Indices = np.searchsorted(np.cumsum(np.resize(sizes, p)), np.arange(p), side="right")
    rng = np.random.default_rng(seed)
    X = _normal_columns(n, p, rho, structure, rng)
    active = np.isin(groups, rng.permutation(groups[-1] + 1)[:n_active])
    if family == "multinomial":
        coef = rng.standard_normal((p, checks.count("n_classes", n_classes, 2))) * active[:, None]
        coef -= coef.mean(axis=1, keepdims=True)
    else:
        coef = np.where(active, rng.standard_normal(p), 0)
    return simulate(X, groups, coef, snr, family, rng)


def _normal_columns(n: int, p: int, rho: float, structure: str, rng: np.random.Generator) -> Matrix:
    """Correlate independent columns in place, so that nothing as large as them is needed."""
    checks.count("n", n, 1)
    checks.choice("structure", structure, ("ar", "equal"))
    checks.number("rho", rho, -1 if structure == "ar" else 0, 1, "[]")
    X = rng.standard_normal((n, p))
    if structure == "equal":
        X *= np.sqrt(1 - rho)
        X += np.sqrt(rho) * rng.standard_normal((n, 1))
    else:
        X[:, 1:] *= np.sqrt(1 - rho**2)
        for j in range(1, p):
            X[:, j] += rho * X[:, j - 1]
    return X


def _terciles(normal: Matrix) -> pd.Categorical:
    cut = NormalDist().inv_cdf(2 / 3)
    return pd.Categorical.from_codes((normal < -cut) + 2 * (normal > cut), [2, 0, 1])


def _indicators(factor: pd.Categorical) -> Matrix:
    return np.eye(3)[factor.codes, 1:]


def _from_terms(
    variables: pd.DataFrame,
    blocks: dict[str, Matrix],
    effects: dict[str, list[float]],
    snr: float,
    family: str,
    rng: np.random.Generator,
) -> Simulation:
    sizes = {term: block.shape[1] for term, block in blocks.items()}
    groups = np.repeat(np.arange(len(sizes)), list(sizes.values()))
    coef = np.concatenate([effects.get(term, [0.0] * size) for term, size in sizes.items()])
    checks.choice("family", family, ONE_COLUMN)
    data = simulate(np.hstack(list(blocks.values())), groups, coef, snr, family, rng)
    frame = pd.concat([pd.Series(data.y, name="y", copy=True), variables], axis=1)
    return dataclasses.replace(data, frame=frame, formula="y ~ " + " + ".join(blocks))
