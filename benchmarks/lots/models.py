"""Models from the real trainer, each with grains that it never saw."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from learners.trials import TASKS, split

from grainsort import Sorter, Terms
from grainsort.lots.tally import Tally
from grainsort.purity.estimate import assess
from grainsort.tables import Labelled, read_labelled
from grainsort_training import pipeline, simulate
from grainsort_training.settings import Settings
from grainsort_training.simulator import FEATURES, VARIETIES

TRAINING_GRAINS = 5400
_POOL = {"wheat": 3, "rye": 1, "barley": 1, "oats": 1}


@dataclass
class Plant:
    sorter: Sorter
    grains: np.ndarray
    labels: np.ndarray
    wanted: str
    rng: np.random.Generator

    @cached_property
    def rows_of(self):
        return {
            name: np.flatnonzero(self.labels == name) for name in np.unique(self.labels).tolist()
        }

    @property
    def others(self):
        return [name for name in self.rows_of if name != self.wanted]

    def lot(self, count, dirt, species=None):
        """Rows for a lot whose `dirt` is of one species, or else a random mix of all."""
        others = [species] if species else self.others
        shares = [1 - dirt, *dirt * self.rng.dirichlet(np.ones(len(others)))]
        rows = []
        for name, size in zip(
            [self.wanted, *others], self.rng.multinomial(count, shares), strict=True
        ):
            own = self.rows_of[name]
            rows.append(self.rng.choice(own, size, replace=size > len(own)))
        return self.rng.permutation(np.concatenate(rows))

    def assessed(self, grains, card=None):
        """What the service would say of these grains as a closed lot, and its verdicts."""
        card, grains = card or self.sorter.card, np.ascontiguousarray(grains, np.float32)
        tally, verdicts = Tally(card), self.sorter.classify(grains)
        tally.add(grains, verdicts)
        return assess(card, tally.evidence(), Terms(limit="certified"), closed=True), verdicts


def plant(task, seed, without=None):
    """A default training on "simulated" grains or on three quarters of a real task's."""
    if task == "simulated":
        with TemporaryDirectory() as folder:
            simulate(TRAINING_GRAINS, seed).write(path := Path(folder, "grains.csv"))
            seen = read_labelled([path])
        pool, wanted = simulate(900_000, 10_000 + seed, _POOL), "wheat"
        grains, labels = pool.features, pool.labels
    else:
        table, seen, unseen = split(task, seed)
        grains, labels = table.features[unseen], np.array(table.species)[table.codes[unseen]]
        wanted = TASKS[task][1]
    if without:
        code = seen.species.index(without)
        kept = seen.codes != code
        species = [name for name in seen.species if name != without]
        codes = (seen.codes - (seen.codes > code))[kept]
        seen = replace(seen, features=seen.features[kept], codes=codes, species=species)
    sorter = Sorter(pipeline.train(seen, Settings(wanted=[wanted], seed=seed)).content)
    grains = grains[:, [seen.feature_names.index(name) for name in sorter.feature_names]]
    return Plant(sorter, grains.astype(np.float32), labels, wanted, np.random.default_rng(seed))


def plant_by_variety(seed):
    """The same number of simulated training grains, but with each variety as a class."""
    classes = {}
    for species, varieties in list(VARIETIES.items()):
        count = TRAINING_GRAINS // len(VARIETIES) // len(varieties)
        for number, variety in enumerate(varieties, 1):
            with patch.dict(VARIETIES, {species: [variety]}):
                own = simulate(count, 100 * seed + len(classes), {species: 1})
            classes[f"{species} {number}"] = own.features
    codes = np.repeat(np.arange(len(classes), dtype=np.int32), list(map(len, classes.values())))
    seen = Labelled(FEATURES, np.concatenate(list(classes.values())), list(classes), codes)
    settings = Settings(wanted=[name for name in classes if "wheat" in name], seed=seed)
    sorter, pool = Sorter(pipeline.train(seen, settings).content), simulate(1000, seed)
    return Plant(sorter, pool.features, pool.labels, "wheat", np.random.default_rng(seed))
