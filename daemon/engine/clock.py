"""An asset's event time: which rows are in turn, and how much time has passed between them."""

from typing import Any, NamedTuple

import numpy as np

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.daemon.alarms.instruments import LATE_ROWS
from furnacewatch.models.arrays import Array, Flags, Ints, inlined, kernel
from furnacewatch.models.stamps import NEVER

_SHORTEST_LEAP_MS = 900_000
_LEAP_GAPS = 10  # a leap is so many times the last gap, within 15 minutes and a day
_LEAST_SKEW_MS, _MOST_SKEW_MS = 5000, 30_000  # by which two producers' stamps of one scan differ
_MOST_SHARING = 1000  # rows under one stamp, beyond which the clock has stopped

CLOCK = np.dtype(
    [
        ("now", "i8"),  # the latest stamp that is believed
        ("gap", "i8"),  # between it and the one before
        ("leap", "i8"),  # a stamp far ahead, which the next row may confirm
        ("late", "i8"),  # the last of a run of late stamps,
        ("late_rows", "i8"),  # and how many of them have risen in a row
        ("sharing", "i8"),  # rows that have repeated `now`
        ("elapsed", "i8"),
        ("rows", "i8"),
        ("left", "i8"),  # `now`, before it was last set back
    ]
)


class Ticks(NamedTuple):
    """What the clock says of each row."""

    fresh: Flags  # it moved the clock
    timely: Flags  # or shares a stamp with the row that did, or may be the first after a gap
    wrong: Flags  # it points to a clock fault
    steps: Ints  # the time that it added; a gap counts as one usual step
    elapsed: Ints
    behind: Ints  # for a late row, by how much
    silent_since: Ints  # for the row that confirms a leap, the last stamp before it; else 0

    @classmethod
    def blank(cls, rows: int) -> "Ticks":
        return cls(*np.zeros((3, rows), bool), *np.zeros((4, rows), np.int64))


def new_clock(now: int = NEVER) -> Array:
    return np.array([(now, DAY_MS, NEVER, NEVER, 0, 0, 0, 0, NEVER)], CLOCK)


def usual_silence(clock: Array) -> int:
    """How long the asset may send nothing, going by its own rhythm."""
    return _LEAP_GAPS * int(clock["gap"][0])


def tick(clock: Array, times: Ints, backfill: Flags, records: bool) -> Ticks:
    """Advance the clock over some rows. `records` are slabs or coils, which have no rhythm."""
    ticks = Ticks.blank(len(times))
    advance(clock, times, backfill, records, ticks)
    return ticks


@kernel
def advance(clocks: Any, times: Ints, backfill: Flags, records: bool, out: Ticks) -> None:
    """The clock follows a leap once the next row confirms it, and late rows once several have.

    So one wrong stamp moves nothing, and a clock that was set back blinds nothing for long.
    """
    clock = clocks[0]
    for row in range(len(times)):
        time, step = times[row], 0
        ahead = time - clock.now
        leap = DAY_MS if records else min(max(_LEAP_GAPS * clock.gap, _SHORTEST_LEAP_MS), DAY_MS)
        skew = min(max(clock.gap // 2, _LEAST_SKEW_MS), _MOST_SKEW_MS)
        if backfill[row]:
            pass
        elif clock.now == NEVER:
            clock.now, out.fresh[row], out.timely[row] = time, True, True
        elif ahead == 0 or (not records and (time == clock.leap or 0 < -ahead <= skew)):
            clock.sharing += 1
            out.fresh[row], out.timely[row] = records, True
            out.wrong[row] = clock.sharing > _MOST_SHARING and not records
        elif ahead < 0:
            out.fresh[row] = _is_set_back(time, clock)
            out.timely[row] = out.fresh[row] or records
            out.wrong[row] = not records
            out.behind[row] = -ahead
            clock.left = clock.now if out.fresh[row] else clock.left
            step = _move(time, clock.late, clock) if out.fresh[row] else 0
            clock.late, clock.leap = time, NEVER
        elif ahead <= leap:
            step, out.fresh[row], out.timely[row] = _move(time, clock.now, clock), True, True
        elif clock.leap != NEVER and time >= clock.leap:
            heard = clock.left if clock.now < clock.left <= clock.leap else clock.now
            if clock.leap - heard > _LEAP_GAPS * clock.gap:
                out.silent_since[row] = heard
            # A stream whose every gap is a leap, such as a weekly one, has no leap pending.
            step, out.fresh[row], out.timely[row] = _move(time, clock.leap, clock), True, True
            clock.leap = time if step > DAY_MS else NEVER
        else:
            clock.leap, step, out.timely[row] = time, min(clock.gap, DAY_MS), True
        clock.elapsed += min(step, _LEAP_GAPS * DAY_MS)
        out.steps[row], out.elapsed[row] = min(step, _LEAP_GAPS * DAY_MS), clock.elapsed
    clock.rows += len(times)


@inlined
def _is_set_back(time: int, clock: Any) -> bool:
    rising = clock.late_rows > 0 and time >= clock.late
    clock.late_rows = clock.late_rows + (time > clock.late) if rising else 1
    return bool(clock.late_rows >= LATE_ROWS)


@inlined
def _move(time: int, before: int, clock: Any) -> int:
    clock.now = time
    clock.gap = time - before
    clock.leap = NEVER
    clock.late_rows = 0
    clock.sharing = 0
    return time - before
