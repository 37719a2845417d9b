import numpy as np
import pytest

from grainsort_training.simulator import FEATURES

COLUMNS = range(len(FEATURES))


@pytest.fixture(scope="module")
def good(feed):
    return feed(30_000, 1, rye=0.02, barley=0.02).features


@pytest.fixture
def late(feed):
    """The 20,000 grains within which a fault must alarm, for a test to spoil."""
    return feed(20_000, 2, rye=0.02, barley=0.02).features


def causes(found):
    return [(alarm.kind, alarm.features) for alarm in found.alarms]


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("gain", [0.85, 1.15])
def test_a_gain_error_names_its_feature(assessed, good, late, column, gain):
    late[:, column] *= gain
    found = assessed(good, late, limit="certified")
    assert causes(found) == [("drift", [FEATURES[column]])]
    assert 30_000 < found.alarms[0].grain_count <= 50_000
    assert (found.purity, found.grade, found.contamination) == (None, None, None)


@pytest.mark.parametrize("column", COLUMNS)
def test_the_least_drift_that_costs_ten_points_alarms(sorter, assessed, feed, good, late, column):
    wheat, chosen = feed(5000).features, np.arange(6) == column
    usual = sorter.classify(wheat).accepted.mean()
    for drift in np.outer(np.arange(0.002, 0.151, 0.002), [1, -1]).ravel():
        if sorter.classify(wheat * (1 + drift * chosen)).accepted.mean() < usual - 0.1:
            break
    assert assessed(good, late * (1 + drift * chosen)).alarms


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("value", [0, "mean", 65535])
def test_a_stuck_channel_is_named(assessed, good, late, column, value):
    late[:, column] = late[:, column].mean() if value == "mean" else value
    assert causes(assessed(good, late)) == [("stuck", [FEATURES[column]])]


def test_wrong_units_are_named(assessed, good):
    assert causes(assessed(good * [1, 1, 1, 0.01, 1, 1])) == [("units", ["area_mm2"])]
    assert causes(assessed(good[:500] * 1000)) == [("units", FEATURES)]


def test_swapped_columns_are_named(assessed, good):
    assert causes(assessed(good[:, [0, 2, 1, 3, 4, 5]])) == [("swapped", FEATURES[1:3])]
    assert causes(assessed(good[:, ::-1])) == [("swapped", FEATURES)]


def test_many_invalid_grains_alarm_and_a_few_do_not(assessed, good, late):
    late[::200, 2] = np.nan
    assert assessed(good, late).purity
    late[::10, 0] = np.inf
    assert causes(assessed(good, late)) == [("invalid", [])]
    assert causes(assessed(np.full((200, 6), np.nan))) == [("invalid", [])]


def test_grains_of_no_known_species_alarm_and_a_few_wild_ones_do_not(assessed, good, late):
    late[::500] = 3e38
    assert assessed(good, late).purity
    late[::12] = np.random.default_rng(0).normal([4, 4, 4, 12, 12, 3], 0.2, late[::12].shape)
    assert causes(assessed(good, late)) == [("unexplained", [])]


def test_a_late_fault_is_not_averaged_away_and_stays(assessed, good, late):
    late[:, 1] *= 1.15
    alarms = assessed(*[good] * 40, late).alarms
    found = assessed(*[good] * 40, late, *[good] * 10)
    assert alarms
    assert found.alarms == alarms
    assert found.purity is None


def test_a_second_fault_is_recorded_too(assessed, good, late):
    stuck, invalid = late * [0, 1, 1, 1, 1, 1], late * np.nan
    assert [kind for kind, _ in causes(assessed(stuck, good, invalid))] == ["stuck", "invalid"]
    assert [kind for kind, _ in causes(assessed(stuck, invalid))] == ["stuck", "invalid"]


def test_a_fault_in_the_last_grains_withholds_purity_and_alarms_on_closing(assessed, good):
    parts = good[:23_616], good[:3000] * [1, 1, 0.85, 1, 1, 1]
    still_open = assessed(*parts)
    assert (still_open.purity, still_open.alarms) == (None, [])
    assert assessed(*parts, closed=True).alarms


def test_a_long_lot_does_not_alarm_on_a_trifle(assessed, feed):
    assert assessed(feed(1_000_000, rye=0.01).features * [1, 1, 1.004, 1, 1, 1]).alarms == []


@pytest.mark.parametrize("species", ["rye", "barley", "oats"])
def test_a_dirty_lot_is_no_alarm(assessed, feed, species):
    parts = (feed(30_000, **{species: share}).features for share in (0.3, 0, 1, 0.6))
    assert assessed(*parts, closed=True).alarms == []
