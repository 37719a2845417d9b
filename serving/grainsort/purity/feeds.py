"""How dirty a feed a model can still bring to each preset limit."""

from typing import NamedTuple

import numpy as np

from grainsort.model.card import Card
from grainsort.purity import leaks
from grainsort.purity.grade import TAILS
from grainsort.purity.terms import PRESETS, Limit, Terms


class Feed(NamedTuple):
    preset: str
    limit_per_500g: float
    share: float
    """The most of `species` that the feed may hold, for a long lot's interval to meet the limit."""
    species: str
    """The one that passes most easily: of any other, the feed may hold more."""


def dirtiest_feeds(card: Card) -> list[Feed]:
    """At the assumed thousand-kernel weight, with the contaminant's leak at its upper bound."""
    roles, histograms = np.array([each.role for each in card.species]), leaks.histograms(card)
    wanted = roles == "wanted"
    [passing] = leaks.drawn(card, [0], np.random.default_rng(0))
    kept = np.average(passing[wanted], axis=0, weights=histograms[wanted].sum(axis=1))
    odds = np.quantile(passing / kept, TAILS[1], axis=1) * (roles == "unwanted")
    worst, feeds = int(odds.argmax()), []
    for preset in PRESETS:
        limit = Limit.parse(preset).per_500g
        allowed = limit / (Terms().grains_per_500g - limit)
        share = allowed / (allowed + float(odds[worst]))
        feeds.append(Feed(preset, limit, share, card.species[worst].name))
    return feeds
