"""From a lot's evidence to all that can be said of it."""

import numpy as np
from msgspec.structs import replace

from grainsort.model.card import Card
from grainsort.model.reference import STEPS
from grainsort.names import fold
from grainsort.purity import diagnosis, grade, leaks, mixture
from grainsort.purity.arrays import Floats
from grainsort.purity.assessment import (
    Assessment,
    Contaminant,
    Grade,
    Interval,
    Remedy,
    Stretch,
    Stricter,
)
from grainsort.purity.evidence import Evidence
from grainsort.purity.stretches import stretches
from grainsort.purity.terms import Limit, Terms

FEWEST_VALID = 160
FEWEST_ACCEPTED = 20

BASIS = (
    "An estimate, not a certificate. It assumes that the ejector obeys, and that the grains are "
    "like those that the model was trained on; a species that it does not cover can pass unseen. "
    "Intervals are 95%, for this lot's own grains, and include counting noise and the uncertainty "
    "of the model's reference kernels. Prior: no mix of the known species is favoured, and each "
    "species' reference gets one more grain, which passes with even odds, so that none is taken "
    "never to pass."
)

_STRICTER_KEEPS = (0.95, 0.9, 0.8, 0.6)  # Shares of the accepted grains.


def assess(card: Card, evidence: Evidence, terms: Terms, closed: bool = False) -> Assessment:
    """The same evidence always gives the same figures."""
    covers = [species.name for species in card.species if species.role == "unwanted"]
    alarms = diagnosis.alarms(card, evidence.faults)
    doubts = [] if alarms else diagnosis.alarms(card, [(evidence.grain_count, evidence.latest)])
    if closed or evidence.doomed:  # Otherwise the rest of the window may yet clear them.
        alarms += doubts
    found = Assessment(
        covers=covers,
        ungraded=_ungraded(card, terms),
        alarms=alarms,
        history=stretches(evidence),
        basis=BASIS,
    )
    if alarms:
        withheld = "an alarm was raised, so the model's reference does not hold for this lot"
    elif doubts:
        withheld = f"the latest grains may raise an alarm: {doubts[0].message}"
    elif evidence.histogram.sum() < FEWEST_VALID:
        withheld = f"the lot has fewer than {FEWEST_VALID} valid grains"
    else:
        return _Estimate(card, evidence, terms).added_to(found)
    return _without_purity(found, withheld)


class _Estimate:
    def __init__(self, card: Card, evidence: Evidence, terms: Terms) -> None:
        self._card, self._evidence, self._terms = card, evidence, terms
        self._rng = np.random.default_rng(0)
        self._roles = np.array([species.role for species in card.species])
        self._mix = mixture.fit(card, evidence, self._rng)
        self._above = np.cumsum(evidence.histogram[1::2][::-1])[::-1]
        """Accepted grains, from each step up."""
        self._steps = [0, *self._stricter_steps()]
        self._shares = _normalised(leaks.drawn(card, self._steps, self._rng) * self._mix.leaking)
        """(steps, species, draws): of those grains."""
        self._best = _normalised(
            leaks.smoothed(card, self._steps) * np.median(self._mix.leaking, axis=1)
        )
        """(steps, species): the same as one figure."""

    def added_to(self, found: Assessment) -> Assessment:
        found = self._with_feed(found)
        if self._above[0] < FEWEST_ACCEPTED:
            return _without_purity(found, f"fewer than {FEWEST_ACCEPTED} grains were accepted")
        purity, seeds, draws = self._accepted(0)
        history = self._history(seeds.estimate)
        found = replace(found, purity=purity, seeds_per_500g=seeds, history=history)
        if found.ungraded:
            return found
        limit = Limit.parse(self._terms.limit or "")
        verdict = grade.verdict(seeds, limit)
        graded = Grade(
            verdict=verdict,
            limit_per_500g=limit.per_500g,
            lab_pass_chance=grade.lab_pass_chance(draws, limit),
            settled_by=self._remedy(seeds.estimate, limit) if verdict == "cannot tell" else None,
            covers=found.covers,
        )
        return replace(
            found, grade=graded, stricter=[] if verdict == "meets" else self._stricter(limit)
        )

    def _with_feed(self, found: Assessment) -> Assessment:
        shares, wanted = self._mix.fed, self._roles == "wanted"
        dirt = _interval(shares[~wanted].sum(axis=0))
        dirt = replace(dirt, low=_interval(self._mix.least_dirt).low)
        kept = self._above[0] / self._evidence.histogram.sum() * self._share(0, "wanted")
        lost = _interval(1 - kept / shares[wanted].sum(axis=0))
        lost = replace(
            lost, high=_interval(1 - kept / (1 - self._mix.least_dirt.clip(0, 1 - 1e-12))).high
        )
        contaminants = [
            Contaminant(species=each.name, debris=each.role == "debris", share=_interval(share))
            for each, share in zip(self._card.species, shares, strict=True)
            if each.role != "wanted"
        ]
        return replace(
            found,
            contamination=dirt,
            contaminants=contaminants,
            wanted_lost=lost if dirt.high < 1 else None,
        )

    def _share(self, level: int, role: str) -> Floats:
        return np.asarray(self._shares[level, self._roles == role].sum(axis=0).clip(0, 1))

    def _accepted(self, level: int) -> tuple[Interval, Interval, Floats]:
        """Purity, seeds per 500 g and draws of the latter, at one of the steps."""
        count, scale = int(self._above[self._steps[level]]), self._terms.grains_per_500g
        seed, debris = self._share(level, "unwanted"), self._share(level, "debris")
        seeds = self._rng.binomial(count, seed)
        others = self._rng.binomial(count - seeds, np.minimum(debris / (1 - seed + 1e-12), 1))
        best = self._best[level]
        foreign = _counted(best[self._roles != "wanted"].sum(), seeds + others, count)
        purity = Interval(1 - foreign.estimate, 1 - foreign.high, 1 - foreign.low)
        per_500g = _counted(best[self._roles == "unwanted"].sum(), seeds, count, scale)
        return purity, per_500g, np.asarray(seeds * scale / count)

    def _remedy(self, estimate: float, limit: Limit) -> Remedy:
        count, scale = int(self._above[0]), self._terms.grains_per_500g
        share = min(estimate / scale, 1)
        exact = _counted(share, self._rng.binomial(count, share, leaks.DRAWS), count, scale)
        return grade.remedy(estimate, self._share(0, "unwanted") * scale, exact, limit)

    def _stricter_steps(self) -> list[int]:
        steps = np.arange(self._card.reference.below + 1, STEPS)
        steps = steps[
            (self._above[steps] >= FEWEST_ACCEPTED) & (self._above[steps] < self._above[0])
        ]
        gaps = self._above[steps, None] - self._above[0] * np.array(_STRICTER_KEEPS)
        return np.unique(steps[np.abs(gaps).argmin(axis=0)]).tolist() if len(steps) else []

    def _stricter(self, limit: Limit) -> list[Stricter]:
        reference, found = self._card.reference, []
        for level, step in enumerate(self._steps[1:], 1):
            purity, seeds, _ = self._accepted(level)
            found.append(
                Stricter(
                    threshold=self._card.threshold + (step - reference.below) * reference.step,
                    yield_fraction=int(self._above[step]) / self._evidence.grain_count,
                    purity=purity,
                    seeds_per_500g=seeds,
                    verdict=grade.verdict(seeds, limit),
                )
            )
            if found[-1].verdict == "meets":
                break
        return found

    def _history(self, seeds_per_500g: float) -> list[Stretch]:
        scale, mix = self._terms.grains_per_500g, self._best[0] * (self._roles == "unwanted")
        seeds = seeds_per_500g / scale * self._above[0] * mix / mix.sum()
        return stretches(self._evidence, seeds, scale)


def _normalised(amounts: Floats) -> Floats:
    return np.asarray((amounts + 1e-300) / (amounts + 1e-300).sum(axis=1, keepdims=True))


def _interval(shares: Floats) -> Interval:
    found = np.quantile(shares, [0.5, *grade.TAILS]).clip(0, 1).round(9)
    return Interval(*found.tolist())


def _counted(share: float, draws: np.ndarray, count: int, scale: float = 1) -> Interval:
    """Foreign grains among `count`. The upper end is one grain at least: no lot is proved clean."""
    low, high = np.quantile(draws, grade.TAILS, method="closest_observation").tolist()
    high = max(high, 1)
    estimate = min(max(float(share) * count, low), high)
    return Interval(*(round(scale * value / count, 12) for value in (estimate, low, high)))


def _ungraded(card: Card, terms: Terms) -> str | None:
    if terms.limit is None:
        return "the lot was opened without a limit"
    known = {fold(species.name) for species in card.species if species.role != "wanted"}
    if unknown := [name for name in terms.expected_species if fold(name) not in known]:
        return f"the model does not cover {', '.join(unknown)}, which the lot is expected to hold"
    return None


def _without_purity(found: Assessment, reason: str) -> Assessment:
    return replace(found, withheld=reason, ungraded=found.ungraded or "purity is withheld")
