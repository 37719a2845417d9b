import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import poisson

from grainsort import InputError, Terms
from grainsort.purity import grade
from grainsort.purity.assessment import Interval
from grainsort.purity.feeds import dirtiest_feeds
from grainsort.purity.terms import Limit
from grainsort_training.simulator import VARIETIES

MIXED = {"rye": 0.004, "barley": 0.003, "oats": 0.003}


def holds(interval, truth):
    return interval.low - 1e-9 <= truth <= interval.high + 1e-9


def with_histograms(card, change):
    histograms = change(np.array(card.reference.histograms)).tolist()
    return replace(card, reference=replace(card.reference, histograms=histograms))


def test_intervals_hold_the_truth_from_clean_to_dirty_lots(sorter, feed, assessed):
    held = []
    for seed, species in enumerate(["rye", "barley", "oats"]):
        for share in 0, 0.01, 0.1, 0.3:
            lot = feed(40_000, seed + 10, **{species: share})
            found, kept = assessed(lot.features), sorter.classify(lot.features).accepted
            held.append(holds(found.purity, lot.wanted[kept].mean()))
            assert found.contamination.estimate == pytest.approx(share, abs=0.02)
            assert found.wanted_lost.estimate == pytest.approx(
                1 - kept[lot.wanted].mean(), abs=0.02
            )
            if share >= 0.1:
                most = max(found.contaminants, key=lambda each: each.share.estimate)
                assert most.species == species
    assert sum(held) >= 11


def test_one_percent_of_dirt_is_told_within_two_seeds(feed, assessed):
    found = assessed(feed(200_000, **MIXED).features, limit="certified")
    assert found.seeds_per_500g.high - found.seeds_per_500g.low <= 2
    assert found.grade.verdict == "meets"
    assert found.grade.covers == found.covers == ["barley", "oats", "rye"]
    assert found.stricter == []


def test_a_smaller_reference_gives_a_wider_interval(sorter, feed, assessed):
    grains = feed(100_000, rye=0.2).features
    large = with_histograms(sorter.card, lambda counts: counts * 100)
    wide, narrow = assessed(grains).purity, assessed(grains, card=large).purity
    assert wide.high - wide.low > 2 * (narrow.high - narrow.low)


@pytest.mark.parametrize("count", [0, 1, 100])
def test_a_tiny_lot_has_no_purity(feed, assessed, count):
    found = assessed(feed(100).features[:count], limit="basic")
    assert (found.purity, found.grade, found.alarms) == (None, None, [])
    assert "fewer than" in found.withheld


def test_a_small_lot_is_never_proved_clean(feed, assessed):
    found = assessed(feed(500).features, limit="certified")
    assert found.purity.high == 1
    assert found.seeds_per_500g.high > 20
    assert (found.grade.verdict, found.grade.settled_by) == ("cannot tell", "a longer run")


def test_a_lot_of_rye_alone_fails(feed, assessed):
    found = assessed(feed(50_000, rye=1).features, limit="certified")
    assert found.alarms == []
    assert found.contamination.low > 0.9
    assert found.grade.verdict == "fails"
    assert found.purity.low == 0


def test_a_failing_lot_shows_what_a_stricter_threshold_would_give(sorter, feed, assessed):
    lot = feed(200_000, rye=0.3)
    found, verdicts = assessed(lot.features, limit="basic"), sorter.classify(lot.features)
    assert found.grade.verdict == "fails"
    assert found.grade.lab_pass_chance < 0.05
    assert len(found.stricter) >= 3
    for option in found.stricter:
        kept = verdicts.accepted & (verdicts.scores > option.threshold)
        assert option.yield_fraction == pytest.approx(kept.mean(), abs=1e-4)
        assert option.purity.low <= lot.wanted[kept].mean()
    assert found.stricter[-1].seeds_per_500g.estimate < found.seeds_per_500g.estimate


def test_a_variety_nearer_to_wheat_than_its_species_is_not_underrated(
    sorter, feed, assessed, monkeypatch
):
    monkeypatch.setitem(VARIETIES, "barley", VARIETIES["barley"][:1])
    lot = feed(100_000, barley=0.1)
    found = assessed(lot.features)
    assert found.contamination.estimate == pytest.approx(0.1, abs=0.012)
    assert found.purity.low <= lot.wanted[sorter.classify(lot.features).accepted].mean()


def test_a_long_lot_near_its_limit_needs_more_reference_kernels(feed, assessed):
    grains = feed(400_000, rye=0.25).features
    limit = f"{assessed(grains).seeds_per_500g.estimate * 1.5:.1f}/500g"
    found = assessed(grains, limit=limit).grade
    assert (found.verdict, found.settled_by) == ("cannot tell", "more reference kernels")


def test_an_expected_species_that_the_model_lacks_bars_the_grade(feed, assessed):
    grains = feed(30_000).features
    assert assessed(grains, limit="certified", expected_species=[" RYE"]).grade
    found = assessed(grains, limit="certified", expected_species=["rye", "triticale"])
    assert found.grade is None
    assert "does not cover triticale" in found.ungraded


def test_lighter_kernels_mean_more_seeds_in_500_g(feed, assessed):
    grains = feed(30_000, rye=0.1).features
    usual, light = assessed(grains), assessed(grains, thousand_kernel_weight_g=20)
    assert usual.seeds_per_500g.estimate == pytest.approx((1 - usual.purity.estimate) * 12_500)
    assert light.seeds_per_500g.estimate == pytest.approx(2 * usual.seeds_per_500g.estimate)


def test_debris_lowers_purity_but_is_not_a_seed(sorter, feed, assessed):
    species = [replace(s, role="debris") if s.name == "rye" else s for s in sorter.card.species]
    found = assessed(feed(50_000, rye=0.3).features, card=replace(sorter.card, species=species))
    assert found.covers == ["barley", "oats"]
    assert found.seeds_per_500g.estimate < 1 < (1 - found.purity.high) * 12_500


def test_the_history_shows_when_the_feed_turned_dirty(feed, assessed):
    history = assessed(feed(200_000).features, feed(100_000, rye=0.2).features).history
    assert history[-1].grain_count == 300_000
    assert history[-2].seeds_per_500g > 10 * history[0].seeds_per_500g
    assert history[-2].yield_fraction < history[0].yield_fraction - 0.1


def test_the_dirtiest_feed_lies_where_the_grade_turns(sorter, feed, assessed):
    basic, certified = dirtiest_feeds(sorter.card)
    assert (basic.limit_per_500g, certified.limit_per_500g, certified.species) == (1, 7, "rye")
    cleaner, dirtier = (feed(500_000, rye=certified.share * by).features for by in (0.7, 1.3))
    assert assessed(cleaner, limit="certified").grade.verdict == "meets"
    assert assessed(dirtier, limit="certified").grade.verdict != "meets"


@pytest.mark.parametrize(
    ("truth", "limit"), [(6, "certified"), (0, "basic"), (1.2, "3/kg"), (990, "1000/500g")]
)
def test_the_laboratory_counts_a_poisson_sample(truth, limit):
    parsed = Limit.parse(limit)
    expected = poisson.cdf(parsed.seeds, truth * parsed.grams / 500)
    assert grade.lab_pass_chance(np.array([truth]), parsed) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    ("low", "high", "verdict"), [(1, 7, "meets"), (7, 9, "cannot tell"), (7.1, 9, "fails")]
)
def test_the_grade_goes_by_the_whole_interval(low, high, verdict):
    assert grade.verdict(Interval(low, low, high), Limit.parse("certified")) == verdict


@pytest.mark.parametrize(
    ("text", "per_500g"), [("Basic", 1), ("certified", 7), ("3/kg", 1.5), ("2 per 250 g", 4)]
)
def test_limits_are_read(text, per_500g):
    assert Limit.parse(text).per_500g == per_500g


@pytest.mark.parametrize(
    "terms",
    [
        {"limit": "7"},
        {"limit": "3/0g"},
        {"limit": "-1/kg"},
        {"thousand_kernel_weight_g": float("nan")},
        {"thousand_kernel_weight_g": 0},
        {"expected_species": "rye"},
    ],
)
def test_bad_terms_are_refused(terms):
    with pytest.raises(InputError):
        Terms(**terms)
