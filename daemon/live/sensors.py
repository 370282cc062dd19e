"""Each sensor's latest reading and deviation as metrics, within a bound on their number."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats

Place = tuple[str, str]  # monitor, asset


class SensorValues(NamedTuple):
    """In the order of the monitor's `channels`. NaN is a value that is not known."""

    readings: Floats
    deviations: Floats | None

    @classmethod
    def of(cls, view: Mapping[str, Any], channels: list[str]) -> "SensorValues | None":
        """None for a kind whose view has no reading per channel."""
        if "actual" not in view or "channels" not in view:
            return None
        columns = {name: column for column, name in enumerate(view["channels"])}
        order = [columns.get(name, -1) for name in channels]

        def ordered(key: str) -> Floats:
            return np.array([*view[key], None], float)[order]

        return cls(ordered("actual"), ordered("deviation") if "deviation" in view else None)


def within(
    bound: int, sensors: Mapping[Place, SensorValues]
) -> Iterator[tuple[Place, SensorValues]]:
    """Whole assets, in an order that stays. Those with a model go before a mistyped name."""
    for place in sorted(sensors, key=lambda it: (sensors[it].deviations is None, it)):
        if len(sensors[place].readings) <= bound:
            bound -= len(sensors[place].readings)
            yield place, sensors[place]
