"""The grains that a model is trained on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grainsort import InputError
from grainsort.model.card import Role
from grainsort.names import fold
from grainsort.tables import Labelled, find_species
from grainsort_training.arrays import Floats, Ints, Mask
from grainsort_training.data import fingerprints, folds


@dataclass(frozen=True)
class Grains:
    """Columns, species and rows are in an order that no file's own order can change."""

    feature_names: list[str]
    features: Floats
    """(n, features), float32, raw units."""
    species: list[str]
    roles: list[Role]
    codes: Ints
    """(n,), an index into `species`."""
    groups: Ints | None
    group_names: Sequence[str]
    units: Ints
    """(n,): rows with the same number stay on one side of every split."""

    @classmethod
    def of(
        cls, table: Labelled, columns: Sequence[str], species: list[str], roles: list[Role]
    ) -> Self:
        """Take `columns` of a table whose species are all among `species`."""
        names = sorted(columns, key=fold)
        features = table.features[:, [table.feature_names.index(name) for name in names]]
        codes = np.array(find_species(table.species, species))[table.codes]
        hashes = fingerprints.of_rows(features)
        order = np.lexsort((codes, hashes))
        features, codes, hashes = features[order], codes[order], hashes[order]
        groups = None if table.groups is None else table.groups[order]
        fresh = np.r_[True, hashes[1:] != hashes[:-1]]
        units = folds.units(np.cumsum(fresh) - 1, groups)
        grains = cls(names, features, species, roles, codes, groups, table.group_names, units)
        # A row pasted in twice is one kernel, and must not count as two towards the promise.
        once = fresh | np.r_[True, codes[1:] != codes[:-1]]
        return grains if once.all() or fingerprints.coarse(features) else grains.rows(once)

    @property
    def wanted(self) -> Mask:
        return np.array([role == "wanted" for role in self.roles])[self.codes]

    @property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.species))

    def rows(self, chosen: Mask | Ints) -> Self:
        return replace(
            self,
            features=self.features[chosen],
            codes=self.codes[chosen],
            groups=None if self.groups is None else self.groups[chosen],
            units=self.units[chosen],
        )

    def columns(self, chosen: Sequence[int]) -> Self:
        names = [self.feature_names[index] for index in chosen]
        features = np.ascontiguousarray(self.features[:, list(chosen)])
        return replace(self, feature_names=names, features=features)

    def sha256(self) -> str:
        digest = hashlib.sha256("\n".join(map(fold, self.feature_names + self.species)).encode())
        digest.update(np.ascontiguousarray(self.features, "<f4").data)
        digest.update(self.codes.astype("<i4").data)
        return digest.hexdigest()


def roles_of(species: list[str], wanted: Sequence[str], debris: Sequence[str]) -> list[Role]:
    roles: list[Role] = ["unwanted"] * len(species)
    for code in find_species(wanted, species):
        roles[code] = "wanted"
    for code in find_species(debris, species):
        if roles[code] == "wanted":
            raise InputError(f"{species[code]!r} cannot be both wanted and debris")
        roles[code] = "debris"
    return roles
