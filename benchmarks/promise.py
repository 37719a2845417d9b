"""How often the promise truly fails, over whole trainings on simulated grains."""

import numpy as np
from harness import table
from learners.trials import in_parallel

from grainsort import Sorter
from grainsort.tables import Labelled
from grainsort_training import simulate
from grainsort_training.pipeline import train
from grainsort_training.results.figures import Rate
from grainsort_training.settings import Settings
from grainsort_training.simulator import FEATURES

# At 473 and 628 grains a species the rule has no slack: an exact one would fail 5% of the time.
TRAININGS = {350: 40, 473: 70, 628: 70, 1350: 20}
NAMES = [*FEATURES, "aspect", "girth", "gloss"]
TRUTH = 800_000


def measured(count, seed):
    """With two more features and a useless one, so that the trainer has a choice to make."""
    grains = simulate(count, seed)
    length, width, thickness = grains.features.T[:3]
    noise = np.random.default_rng([seed, 1]).lognormal(0, 0.02, (3, count))
    extra = noise * [length / width, width + thickness, np.ones(count)]
    return Labelled(
        NAMES, np.float32(np.c_[grains.features, extra.T]), grains.species, grains.codes
    )


def trial(each, seed):
    """The true share of wheat kept, and the true leak of the worst species."""
    sorter = Sorter(train(measured(4 * each, seed), Settings(seed=seed)).content)
    truth = measured(TRUTH, 10**9 + seed)
    columns = [NAMES.index(name) for name in sorter.feature_names]
    accepted = sorter.classify(truth.features[:, columns]).accepted
    shares = dict(zip(truth.species, np.bincount(truth.codes, accepted) * 4 / TRUTH, strict=True))
    return shares.pop("wheat"), max(shares.values())


def row(name, trials):
    kept, leaks = np.transpose(trials)
    broken = Rate(int(np.sum(leaks > 0.01)), len(leaks))
    low, high = broken.interval()
    share = f"{broken.hits}: {broken.value:.1%} ({low:.1%} to {high:.1%})"
    return [name, len(leaks), share, f"{leaks.max():.2%}", f"{kept.mean():.1%}"]


if __name__ == "__main__":
    results = {
        each: in_parallel(trial, [each] * count, range(2000 * each, 2000 * each + count))
        for each, count in TRAININGS.items()
    }
    table(
        ["grains a species", "trainings", "promise broken", "worst leak", "wheat kept"],
        [
            *(row(f"{each:,}", trials) for each, trials in results.items()),
            row("all", np.concatenate(list(results.values()))),
        ],
    )
