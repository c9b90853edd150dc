"""Any loss as a model of statsmodels, for the families and weights that it has none for."""

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModel

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.base import Loss
from grpgmc.matrix.dense import DenseColumns


def mixing(loss: Loss) -> Matrix:
    """Return the map from the predictors of the later classes to those that a loss takes."""
    return np.linalg.pinv(loss.outputs.T)[:, -loss.width :]


class LossModel(GenericLikelihoodModel):
    """A loss on some columns. Classes are measured against the first, as in MNLogit."""

    def __init__(self, y: pd.Series, X: pd.DataFrame, loss: Loss, outputs: list[str]) -> None:
        names = [f"{label}: {name}" for label in outputs[-loss.width :] for name in X] or list(X)
        values = X.to_numpy() - X.to_numpy().mean(axis=0) * loss.ignores_constants
        super().__init__(y, X, hasconst=not loss.ignores_constants)
        self.data.xnames = names
        self.nparams = len(names)
        self.df_model = len(names) - self.k_constant
        self.df_resid = len(X) - len(names)
        self._loss = loss
        self._columns = DenseColumns(np.ascontiguousarray(values.T))
        self._mixing = mixing(loss)

    def loglike(self, params: Vector) -> float:
        """Return the log likelihood."""
        value = self._loss.gradients(self._eta(params))[1][0]
        return -float(self._loss.total * value + self._loss.likelihood_constant(1.0) / 2)

    def score(self, params: Vector) -> Vector:
        """Return its gradient."""
        slopes = self._columns.transposed_times(self._loss.gradients(self._eta(params))[0][0])
        return -self._loss.total * (self._mixing.T @ slopes).ravel()

    def score_obs(self, params: Vector) -> Matrix:
        """Return each row's part of the gradient, for a sandwich."""
        eta = self._eta(params)[0]
        units = np.eye(len(params))
        return (
            -self._loss.total * np.vstack([self._loss.scores(eta, self._eta(u)) for u in units]).T
        )

    def hessian(self, params: Vector) -> Matrix:
        """Return its second derivatives."""
        count = self._columns.count
        width = self._loss.width
        gram = self._loss.hessian(self._eta(params)[0]).gram(self._columns)
        blocks = gram.reshape(count, width, count, width)
        mixed = np.einsum("ak,iajb,bl->kilj", self._mixing, blocks, self._mixing, optimize=True)
        return -self._loss.total * mixed.reshape(len(params), -1)

    def _eta(self, params: Vector) -> Matrix:
        return self._columns.times(self._mixing @ np.reshape(params, (self._loss.width, -1)))[None]
