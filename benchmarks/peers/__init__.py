"""Run the other programs, each on one thread, and judge their answers."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.problems import Problem
from grpgmc.families import FAMILIES

HERE = Path(__file__).parent
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
ADELIE_PYTHON = os.environ.get("ADELIE_PYTHON", "python")
PATIENCE = 45  # Seconds after which a peer is stopped.
_PROBES = {
    **{
        name: (
            [RSCRIPT, "-e", f'cat(format(packageVersion("{name}")))'],
            f"install R and the package {name} (r-{name} on conda-forge), and set RSCRIPT",
        )
        for name in ("grpreg", "glmnet", "mgcv")
    },
    "adelie": (
        [ADELIE_PYTHON, "-c", "import adelie; print(adelie.__version__)"],
        "pip install adelie in an environment of its own, and set ADELIE_PYTHON",
    ),
    "sortedl1": (None, "pip install sortedl1"),
    "formulaic": (None, "pip install formulaic"),
}


class Run(NamedTuple):
    """A peer's time, and its coefficients at each λ that it reached."""

    seconds: float | None
    path: np.ndarray | None = None


@cache
def version(peer: str) -> str | None:
    """Return a peer's version, or say once how to get it."""
    from importlib import metadata

    command, advice = _PROBES[peer]
    try:
        if command is None:
            return metadata.version(peer)
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError:
        print(f"Skipping {peer}: {advice}.")
        return None


def grpreg(problem: Problem, penalty: str, job: str = "path") -> Run:
    return _run("grpreg", [RSCRIPT, "grpreg.R"], problem, problem.family, penalty, job)


def adelie(problem: Problem, tol: object) -> Run:
    return _run("adelie", [ADELIE_PYTHON, "run_adelie.py"], problem, str(tol))


def glmnet(X: np.ndarray, y: np.ndarray, family: str, patience: float) -> float | None:
    """Return the seconds that cv.glmnet takes at its defaults, or infinity if it was stopped."""
    result = _call("glmnet", [RSCRIPT, "glmnet.R"], {"X": X, "y": y}, [family], patience)
    return None if result is None else result[0]


def held_out(peer: str, family: str, **arrays: np.ndarray) -> np.ndarray | None:
    """Return a row for each split: seconds, variables used, and every row's predicted mean."""
    result = _call(peer, [RSCRIPT, "held_out.R"], arrays, [family, peer], None)
    return None if result is None else result.reshape(len(arrays["splits"]), -1)


def _run(peer: str, command: list, problem: Problem, *arguments: str) -> Run:
    arrays = {name: getattr(problem, name) for name in ("y", "X", "groups", "lambdas")}
    result = _call(peer, command, arrays, arguments, PATIENCE)
    if result is None or np.isinf(result[0]):
        return Run(None if result is None else PATIENCE)
    return Run(result[0], result[1:].reshape(-1, problem.X.shape[1] + 1))


def _call(
    peer: str, command: list, arrays: dict, arguments: Sequence[str], patience: float | None
) -> np.ndarray | None:
    """Return the numbers that a script writes; [∞] if it is stopped; None without the peer."""
    if version(peer) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            if sparse.issparse(values):
                sparse.save_npz(Path(folder, name), values, compressed=False)
            else:
                np.asarray(values, float).tofile(Path(folder, name))
        alone = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        full = [*command, folder, *arguments]
        try:
            done = subprocess.run(full, cwd=HERE, env=alone, timeout=patience, capture_output=True)
        except subprocess.TimeoutExpired:
            return np.array([np.inf])
        if done.returncode:
            raise RuntimeError(f"{command[1]} failed:\n{done.stderr.decode()}")
        return np.fromfile(Path(folder, "result"))


def lasso_certificate(problem: Problem, path: np.ndarray) -> float:
    """Return the largest group lasso certificate along a path, from the coefficients alone."""
    y, X, lambdas = problem.y, problem.X, problem.lambdas[: len(path), None]
    residuals = (y - FAMILIES[problem.family].mean(path[:, :1] + path[:, 1:] @ X.T)) / len(y)
    pulls, worst = residuals @ X - np.outer(residuals.sum(axis=1), X.mean(axis=0)), 0.0
    if sparse.issparse(X):  # Groups of one.
        pulls /= lambdas * np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
        signs = np.sign(path[:, 1:])
        return np.where(signs != 0, np.abs(pulls - signs), np.abs(pulls) - 1).max()
    for columns in (problem.groups == label for label in np.unique(problem.groups)):
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(X[:, columns].T, bias=True)))
        keep = values > 1e-10 * values[-1]
        beta = path[:, 1:][:, columns] @ vectors[:, keep] * np.sqrt(values[keep])
        pull = pulls[:, columns] @ vectors[:, keep] / np.sqrt(values[keep] * keep.sum()) / lambdas
        size = np.linalg.norm(beta, axis=1, keepdims=True)
        gaps = np.linalg.norm(pull - beta / np.where(size > 0, size, 1), axis=1)
        worst = max(worst, np.max(gaps - (size[:, 0] == 0)))
    return worst
