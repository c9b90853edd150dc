"""Run the other programs, each on one thread, and judge their answers."""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.problems import Problem
from grpgmc.old_families import FAMILIES

HERE = Path(__file__).parent
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
ADELIE_PYTHON = os.environ.get("ADELIE_PYTHON", "python")
PATIENCE = 45  # Seconds after which a peer is stopped.
_PROBES = {
    "grpreg": (
        [RSCRIPT, "-e", 'cat(format(packageVersion("grpreg")))'],
        "install R and the package grpreg (r-grpreg on conda-forge), and set RSCRIPT",
    ),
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
    except (OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        print(f"Skipping {peer}: {advice}.")
        return None


def grpreg(problem: Problem, penalty: str, job: str = "path") -> Run:
    return _run("grpreg", [RSCRIPT, HERE / "grpreg.R"], problem, problem.family, penalty, job)


def adelie(problem: Problem, tol: object) -> Run:
    return _run("adelie", [ADELIE_PYTHON, HERE / "run_adelie.py"], problem, str(tol))


def _run(peer: str, command: list, problem: Problem, *arguments: str) -> Run:
    if version(peer) is None:
        return Run(None)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("y", "X", "groups", "lambdas"):
            if sparse.issparse(values := getattr(problem, name)):
                sparse.save_npz(Path(folder, name), values, compressed=False)
            else:
                np.asarray(values, float).tofile(Path(folder, name))
        alone = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        try:
            full = [*command, folder, *arguments]
            subprocess.run(full, env=alone, check=True, timeout=PATIENCE, capture_output=True)
        except subprocess.TimeoutExpired:
            return Run(PATIENCE)
        result = np.fromfile(Path(folder, "result"))
    return Run(result[0], result[1:].reshape(-1, problem.X.shape[1] + 1))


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
