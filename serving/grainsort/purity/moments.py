"""A window's means and covariances, held against mixes of the species' own."""

import numpy as np

from grainsort.model.reference import Reference
from grainsort.purity.arrays import Floats
from grainsort.purity.fitting import amounts
from grainsort.purity.watch import Window


class Moments:
    def __init__(self, reference: Reference, window: Window) -> None:
        moments, clouds = window.moments / window.moments[0, 0], reference.clouds
        self.mean = moments[0, 1:] + reference.wanted.mean
        self.covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        self._means = np.array([cloud.mean for cloud in clouds])
        roots = np.linalg.pinv([cloud.whitener for cloud in (*clouds, reference.wanted)])
        roots = roots.clip(-1e40, 1e40)
        *self._covariances, self._wanted = roots @ roots.transpose(0, 2, 1)
        self.columns = list(range(len(self.mean)))
        rests = [self._without(column) for column in self.columns]
        self.misfits_without, self._mixes_without = self._fit(rests, rests)
        """By the column left out."""

    def misfits_in(self, orders: list[list[int]]) -> Floats:
        """Of the best mix, were the window's columns read in each of these orders."""
        return self._fit(orders, [self.columns] * len(orders))[0]

    def expected(self, column: int) -> float:
        """The mean that this column should have, going by the others."""
        mix, rest = self._mixes_without[:, column], self._without(column)
        mix = mix / max(mix.sum(), 1e-300)
        mean, covariance = mix @ self._means, np.tensordot(mix, self._covariances, 1)
        whitener = _whitener(covariance[np.ix_(rest, rest)])
        offset = whitener @ (self.mean - mean)[rest]
        return float(mean[column] + whitener @ covariance[rest, column] @ offset)

    def _without(self, column: int) -> list[int]:
        return [other for other in self.columns if other != column]

    def _fit(self, seen: list[list[int]], known: list[list[int]]) -> tuple[Floats, Floats]:
        """For each pair of column lists, the misfit of the best mix, and that mix."""
        parts, wholes = [], []
        for ours, theirs in zip(seen, known, strict=True):
            own, block = self.covariance[np.ix_(ours, ours)], np.ix_(theirs, theirs)
            scale = _whitener(own + self._wanted[block])
            offsets = (self._means[:, theirs] - self.mean[ours]) @ scale.T
            spreads = [scale @ covariance[block] @ scale.T for covariance in self._covariances]
            parts.append([_flat(*each) for each in zip(offsets, spreads, strict=True)])
            wholes.append(_flat(np.zeros(len(ours)), scale @ own @ scale.T))
        part, whole = np.moveaxis(np.array(parts), 0, -1), np.array(wholes).T
        mixes = amounts(part, whole)
        return ((np.einsum("scp,sp->cp", part, mixes) - whole) ** 2).sum(axis=0), mixes


def _flat(mean: Floats, covariance: Floats) -> Floats:
    """Moments as one vector, weighted by how well each is known. The first ties the total to 1."""
    flat = np.concatenate([[3], 2 * mean, (covariance + np.outer(mean, mean)).ravel()])
    return np.asarray(flat.clip(-1e50, 1e50))


def _whitener(covariance: Floats) -> Floats:
    spreads = np.sqrt(np.abs(covariance.diagonal())) + 1e-30
    variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    return np.asarray((axes / np.sqrt(np.maximum(variances, 1e-9))).T / spreads)
