"""Forward steps over groups, to find those that predict a response or some other columns."""

import numpy as np
from scipy import special

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.design import DesignColumns
from grpgmc.grouping import Grouping
from grpgmc.inference.submodel import less_means, means_within
from grpgmc.matrix.dense import CHUNK
from grpgmc.matrix.products import ProductMatrix
from grpgmc.matrix.rows import dense

# A step takes a group if its p-value is below this over the number of groups. So a search takes
# half a needless control on average; a stricter one would miss more confounders.
_ENTRY = 0.5
_SHORTLIST = 5  # Groups that a step tests exactly, after ranking all by their single columns.
_SPENT = 1e-8  # A column has nothing to add once this share of its variance is left.


class Membership:
    """A grouping's columns, sorted so that one group's are found without reading the others'."""

    def __init__(self, grouping: Grouping, usable: Mask) -> None:
        columns, groups = grouping.memberships()
        order = np.lexsort((columns, groups))
        order = order[usable[columns[order]]]
        self.columns = columns[order]
        self.groups = groups[order]
        self.sizes = np.bincount(self.groups, minlength=len(grouping.labels))
        self._ends = np.cumsum(self.sizes)

    def __getitem__(self, group: int) -> Indices:
        return self.columns[self._ends[group] - self.sizes[group] : self._ends[group]]

    def within(self, columns: Mask) -> Indices:
        """Return the groups whose columns are all among some."""
        counts = np.bincount(self.groups, columns[self.columns], len(self.sizes))
        return ((counts == self.sizes) & (counts > 0)).nonzero()[0]


class ForwardSearch:
    """Forward steps on weighted rows. Each group taken costs one product with X."""

    def __init__(
        self,
        X: DesignColumns,
        shares: Vector,
        strata: Indices | None,
        membership: Membership,
        count: int,
    ) -> None:
        """The rows' ``shares`` add up to 1. Columns are centred within ``strata``, if given."""
        self._X = X
        self._shares = shares
        self._strata = strata
        self._membership = membership
        self._count = count
        self._roots = np.sqrt(shares)[:, None]
        self._means = means_within(X, shares, strata)
        if isinstance(X, np.ndarray):
            runs = np.array_split(np.arange(X.shape[1]), 1 + X.size // CHUNK)
            self._variances = np.concatenate([shares @ self._centred(run) ** 2 for run in runs])
        else:
            squares = X.squared() if isinstance(X, ProductMatrix) else X.power(2)
            sizes = np.ones(1) if strata is None else np.bincount(strata, shares)
            self._variances = shares @ squares - sizes @ self._means**2
        # The rows that count, where their weights differ (Kish).
        self._rows = 1 / np.sum(shares**2)

    def predictors(
        self, target: Matrix, allowed: Mask, given: Indices, most: int, entry: float = _ENTRY
    ) -> Indices:
        """Return up to ``most`` allowed columns that predict a target, beyond some given ones."""
        members = self._membership
        allowed = allowed.copy()
        taken = np.empty(0, np.int64)
        basis = self._beyond(np.empty((len(target), 0)), given)
        means = means_within(target, self._shares, self._strata)
        target = less_means(target, means, self._strata) * self._roots
        target /= np.maximum(np.linalg.norm(target, axis=0), 1e-300)
        target = _orthonormal(target - basis @ (basis.T @ target))[0]
        products, explained = np.hsplit(self._products(np.c_[target, basis]), [target.shape[1]])
        variances = self._variances - np.sum(explained**2, axis=1)
        while target.shape[1]:
            allowed &= variances > _SPENT * self._variances
            best = None
            least = np.log(entry / self._count)
            for group in self._shortlist(products, variances, allowed):
                columns = members[group][allowed[members[group]]]
                added = self._beyond(basis, columns)
                if not added.size or len(taken) + len(columns) > most:
                    continue
                chi2 = (self._rows - basis.shape[1]) * np.sum((added.T @ target) ** 2)
                log_p = _log_p(chi2, added.shape[1] * target.shape[1])
                if log_p < least:
                    best = (columns, added)
                    least = log_p
            if best is None:
                break
            columns, added = best
            taken = np.append(taken, columns)
            basis = np.hstack([basis, added])
            allowed[columns] = False
            explained = self._products(added)
            loadings = added.T @ target
            variances -= np.sum(explained**2, axis=1)
            target, rotation = _orthonormal(target - added @ loadings)
            products = (products - explained @ loadings) @ rotation
        return taken

    def _shortlist(self, products: Matrix, variances: Matrix, allowed: Mask) -> Indices:
        """Rank the groups as if each one's columns were uncorrelated."""
        members = self._membership
        squares = np.sum(products**2, axis=1) / np.where(allowed, variances, np.inf)
        df = np.bincount(members.groups, allowed[members.columns]) * products.shape[1]
        chi2 = self._rows * np.bincount(members.groups, squares[members.columns])
        groups = df.nonzero()[0]
        if len(groups) <= _SHORTLIST:
            return groups
        z = _normal_score(chi2[groups], df[groups])
        return groups[np.argpartition(-z, _SHORTLIST)[:_SHORTLIST]]

    def _products(self, values: Matrix) -> Matrix:
        """Return every weighted column's product with some centred ones."""
        return ((values * self._roots).T @ self._X).T

    def _centred(self, columns: Indices) -> Matrix:
        return less_means(dense(self._X[:, columns]), self._means[:, columns], self._strata)

    def _beyond(self, basis: Matrix, columns: Indices) -> Matrix:
        """Return orthonormal columns for what some of X's add to a basis."""
        columns = columns[self._variances[columns] > 0]
        values = self._centred(columns) * self._roots
        values /= np.sqrt(self._variances[columns])
        return _orthonormal(values - basis @ (basis.T @ values))[0]


def _orthonormal(values: Matrix) -> tuple[Matrix, Matrix]:
    """Return a basis of columns no longer than 1, and the matrix that takes them to it."""
    squares, vectors = np.linalg.eigh(values.T @ values)
    rotation = vectors[:, squares > _SPENT] / np.sqrt(squares[squares > _SPENT])
    return values @ rotation, rotation


def _normal_score(chi2: Matrix, df: Matrix) -> Matrix:
    """Return Wilson and Hilferty's normal deviate, which ranks where p-values underflow."""
    return (np.cbrt(chi2 / df) - 1 + 2 / (9 * df)) / np.sqrt(2 / (9 * df))


def _log_p(chi2: float, df: int) -> float:
    return float(special.log_ndtr(-_normal_score(np.array(chi2), np.array(df))))
