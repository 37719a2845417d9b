"""The monitor's /metrics. No label holds a lot id, so the number of series is bounded."""

from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from grainsort.lots.lot import Lot
from grainsort.purity.assessment import AlarmKind, Interval, Verdict
from grainsort.purity.terms import Limit
from grainsort.reports.monitor.poller import Poller

_INTERVALS = {
    "purity_ratio": ("purity", "The share of accepted grains that are wanted."),
    "seeds_per_500g": ("seeds_per_500g", "Seeds of the covered species in 500 g accepted."),
    "contamination_ratio": ("contamination", "The share of the feed that is not wanted."),
    "wanted_lost_ratio": ("wanted_lost", "The share of wanted grains that were rejected."),
}


class Metrics(Collector):
    """A figure that cannot be stated has no sample."""

    def __init__(self, poller: Poller) -> None:
        self._poller = poller

    def collect(self) -> Iterator[GaugeMetricFamily]:
        reading = self._poller.reading
        yield _gauge("service_up", "Whether the service answers.", not reading.problem)
        yield _gauge("grains_per_second", "Throughput, over all lots.", reading.grains_per_second)
        if not reading.problem:
            alarmed = sum(lot.state == "open" and bool(lot.alarms) for lot in reading.recent)
            yield _gauge("open_lots_with_alarms", "Recent open lots that have an alarm.", alarmed)
        if reading.lot:
            yield from _of_lot(reading.lot)


def _of_lot(lot: Lot) -> Iterator[GaugeMetricFamily]:
    counts = {
        "accepted": lot.accepted_count,
        "rejected": lot.rejected_count,
        "invalid": lot.invalid_count,
    }
    yield _gauges("lot_grains", "Grains in the lot on the page.", "verdict", counts)
    yield _gauge("lot_yield_ratio", "Accepted grains over all grains.", lot.yield_fraction)
    yield _gauge("lot_saved", "Whether all its counts are on disk.", lot.saved)
    for name, (field, meaning) in _INTERVALS.items():
        if interval := getattr(lot, field):
            ends = {end: getattr(interval, end) for end in Interval.__struct_fields__}
            yield _gauges(f"lot_{name}", f"{meaning} With its 95% interval.", "bound", ends)
    covers = dict.fromkeys(lot.covers, 1)
    yield _gauges("lot_covers", "The species that its purity and grade count.", "species", covers)
    limit = Limit.parse(lot.terms.limit).per_500g if lot.terms.limit else None
    yield _gauge("lot_limit_seeds_per_500g", "What it is graded against.", limit)
    grades = {each: bool(lot.grade and lot.grade.verdict == each) for each in get_args(Verdict)}
    yield _gauges("lot_grade", "1 for its grade, if it has one.", "grade", grades)
    alarms = {kind: sum(alarm.kind == kind for alarm in lot.alarms) for kind in get_args(AlarmKind)}
    yield _gauges("lot_alarms", "Its alarms so far.", "kind", alarms)


def _gauge(name: str, meaning: str, value: float | None) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"grainsort_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"grainsort_{name}", meaning, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family
