"""How each species scored and measured in training: the yardstick for purity and alarms."""

from msgspec import Struct


class Reference(Struct, frozen=True):
    """Lists over species follow the order of `Card.species`."""

    edges: list[float]
    histograms: list[list[float]]
    means: list[list[float]]
    covariances: list[list[list[float]]]
