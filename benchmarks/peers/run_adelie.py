"""Time adelie on the arrays in a folder. It runs in adelie's own environment.

Arguments: folder, and tol or "default". adelie does not orthonormalise groups, so that is
done here, inside the timing as it is for the others. A sparse X has groups of one.
"""

import sys
import time
from pathlib import Path

import adelie
import numpy as np
from scipy import sparse

folder = Path(sys.argv[1])
y, groups, lambdas = (np.fromfile(folder / name) for name in ("y", "groups", "lambdas"))
options = {} if sys.argv[2] == "default" else {"tol": float(sys.argv[2])}
options |= {"lmda_path": lambdas, "early_exit": False, "progress_bar": False, "n_threads": 1}


def dense_path(X):
    mean, blocks = X.mean(axis=0), []
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    if len(starts) == X.shape[1]:
        scale = 1 / X.std(axis=0)
        Q, back, ranks = (X - mean) * scale, sparse.diags(scale), np.ones(len(starts), int)
    else:
        parts = np.split(X - mean, starts[1:], axis=1)
        for part in parts:
            values, vectors = np.linalg.eigh(part.T @ part / len(y))
            keep = values > 1e-10 * values[-1]
            blocks.append(vectors[:, keep] / np.sqrt(values[keep]))
        Q = np.hstack([part @ block for part, block in zip(parts, blocks, strict=True)])
        back, ranks = sparse.block_diag(blocks), np.array([block.shape[1] for block in blocks])
    first = np.cumsum(ranks) - ranks
    state = adelie.grpnet(np.asfortranarray(Q), adelie.glm.gaussian(y), groups=first, **options)
    coef = (state.betas @ back.T).toarray()
    return np.column_stack([state.intercepts - coef @ mean, coef])


def sparse_path(X):
    mean = np.asarray(X.mean(axis=0)).ravel()
    spread = np.sqrt(np.asarray(X.power(2).mean(axis=0)).ravel() - mean**2)
    Q = adelie.matrix.sparse(sparse.csc_matrix(X @ sparse.diags(1 / spread)))
    state = adelie.grpnet(Q, adelie.glm.gaussian(y), **options)
    return np.column_stack([state.intercepts, state.betas.toarray() / spread])


if (folder / "X.npz").exists():
    solve, X = sparse_path, sparse.csc_matrix(sparse.load_npz(folder / "X.npz"))
else:
    solve, X = dense_path, np.fromfile(folder / "X").reshape(len(y), -1)
times = []
while len(times) < 20 and sum(times) < 1:
    started = time.perf_counter()
    path = solve(X)
    times.append(time.perf_counter() - started)
np.append(min(times), path).tofile(folder / "result")
