"""Faults that must alarm, and ordinary lots that must not."""

import numpy as np

WITHIN = 20_000


def false_alarms(plant, count):
    """Whether each of `count` lots of 100,000 grains, clean or dirty, alarmed."""
    found = []
    for index in range(count):
        species = plant.rng.choice([None, plant.rng.choice(plant.others)])
        dirt = plant.rng.uniform(0, 0.3) if index % 5 else 0
        found.append(
            bool(plant.assessed(plant.grains[plant.lot(100_000, dirt, species)])[0].alarms)
        )
    return found


def trials(plant):
    """For each fault: its name, the grains until it alarmed or None, and the features blamed."""
    for name, columns, spoil in _faults(plant):
        onset, dirt = int(plant.rng.integers(20_000, 40_000)), plant.rng.uniform(0, 0.3)
        grains = plant.grains[plant.lot(onset + WITHIN, dirt)]
        grains[onset:] = spoil(grains[onset:])
        alarms = plant.assessed(grains)[0].alarms
        # An alarm at the very end comes from closing the lot, which a running plant has not done.
        counts = [alarm.grain_count - onset for alarm in alarms]
        delay = next((count for count in counts if 0 < count < WITHIN), None)
        blamed = {feature for alarm in alarms for feature in alarm.features}
        guilty = {plant.sorter.feature_names[column] for column in columns}
        yield (
            name,
            delay,
            "right"
            if blamed == guilty
            else "among"
            if blamed > guilty
            else "wrong"
            if blamed
            else "none",
        )


def _faults(plant):
    good, rng = plant.grains[plant.labels == plant.wanted][:5000], plant.rng
    width = good.shape[1]
    for column, chosen in enumerate(np.eye(width, dtype=bool)):
        for way in 1, -1:
            yield "15% gain error", [column], _scaled(1 + 0.15 * way * chosen)
            if drift := _costly_drift(plant.sorter, good, way * chosen):
                yield (
                    "least drift that costs ten points",
                    [column],
                    _scaled(1 + drift * way * chosen),
                )
        value = rng.choice([0, good[:, column].mean(), good[:, column].max()])
        yield "stuck channel", [column], lambda x, at=chosen, value=value: np.where(at, value, x)
        yield "wrong units", [column], _scaled(np.where(chosen, rng.choice([0.001, 0.1, 25.4]), 1))
        order, other = np.arange(width), (column + rng.integers(1, width)) % width
        order[[column, other]] = other, column
        yield "swapped columns", [column, other], lambda x, order=order: x[:, order]
    low, high = plant.grains.min(axis=0), plant.grains.max(axis=0)
    yield "5% invalid grains", [], lambda x: np.where(rng.random((len(x), 1)) < 0.05, np.nan, x)
    yield (
        "5% random junk",
        [],
        lambda x: np.where(rng.random((len(x), 1)) < 0.05, rng.uniform(low, high, x.shape), x),
    )


def _scaled(gains):
    return lambda grains: grains * gains


def _costly_drift(sorter, good, direction):
    usual = sorter.classify(good).accepted.mean()
    for drift in np.geomspace(1e-5, 0.15, 150):
        if sorter.classify(good * (1 + drift * direction)).accepted.mean() <= usual - 0.1:
            return drift
    return None
