"""How fast each channel rises, measured over a minute or more so that noise does not count."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, kernel

_SPAN_MS, _SPACING_MS = 60_000, 10_000
_KEPT = _SPAN_MS // _SPACING_MS + 2
_CLOCK = np.dtype(
    [
        ("stamp", "i8"),  # of a channel's last reading
        ("readings", "i8"),  # under that stamp
        ("interval", "i8"),  # between the readings under the stamp before
        ("now", "i8"),  # goes on while the stamps stand still
    ]
)


@dataclass(slots=True)
class Rise:
    """Each channel's latest readings, at least ten seconds apart and the newest first."""

    times: Ints
    values: Floats
    clocks: Array | None = None

    @classmethod
    def blank(cls, channels: int) -> Self:
        return cls(np.zeros((_KEPT, channels), np.int64), np.full((_KEPT, channels), np.nan))

    def rates(self, values: Floats, times: Ints, timely: Flags) -> Floats:
        """Per minute; NaN where there is no reading, or none to compare it with."""
        if self.clocks is None:
            self.clocks = np.array([(it, 1, _SPAN_MS, it) for it in self.times[0]], _CLOCK)
        rates = np.full(values.shape, np.nan)
        _rates(values, times, timely, self.clocks, self.times, self.values, rates)
        return rates


@kernel
def _rates(
    values: Floats,
    times: Ints,
    timely: Flags,
    clocks: Any,
    kept_times: Ints,
    kept: Floats,
    rates: Floats,
) -> None:
    """Readings under one stamp are taken to be as far apart as those before them.

    So 30 degrees in an hour of a stuck stamp are half a degree a minute, and not 30.
    """
    for row in range(len(values)):
        for j in range(values.shape[1] if timely[row] else 0):
            value, clock = values[row, j], clocks[j]
            if value != value:
                continue
            gap = times[row] - clock.stamp
            if gap < 0 or kept[0, j] != kept[0, j]:  # the clock was set back, or has only begun
                for place in range(_KEPT):
                    kept[place, j] = np.nan
                clock.readings, clock.interval = 0, _SPAN_MS
            elif gap == 0:
                clock.now += clock.interval
            else:
                uncounted = gap - (clock.readings - 1) * clock.interval
                clock.now += max(uncounted, clock.interval) if clock.readings > 1 else gap
                clock.readings, clock.interval = 0, gap // clock.readings
            clock.stamp, clock.readings, time = times[row], clock.readings + 1, clock.now
            for place in range(_KEPT):
                age = time - kept_times[place, j]
                if kept[place, j] == kept[place, j]:
                    rates[row, j] = (value - kept[place, j]) * _SPAN_MS / max(age, _SPAN_MS)
                    if age >= _SPAN_MS:
                        break
            if kept[0, j] != kept[0, j] or time - kept_times[0, j] >= _SPACING_MS:
                for place in range(_KEPT - 1, 0, -1):
                    kept[place, j] = kept[place - 1, j]
                    kept_times[place, j] = kept_times[place - 1, j]
                kept[0, j], kept_times[0, j] = value, time
