"""The compiled loops that hold each tag's value, and average it over the time of a frame."""

import math
from typing import Any

from furnacewatch.connectors.formats.assembly.waiting import (
    AT,
    KIND,
    MEASURED,
    PARTITION,
    RENEWAL,
    SERIAL,
    SLOT,
    STAMP,
    VALUE,
)
from furnacewatch.connectors.formats.compiled import compiled

# A tag's state: its last reading and the end of its hold; its last interval, and how many before
# it were the same; then sums and peaks for the open frame.
UNTIL, _INTERVAL, _STEADY = range(SERIAL + 1, SERIAL + 4)
_SINCE, _BASE, _SUM, _GOOD_TIME, _HEARD, _MEASURED, _LEAST, _GREATEST, TAG_COLUMNS = range(
    _STEADY + 1, _STEADY + 10
)
# An asset's state: where its open frame starts, the end of its last hold, its last row's position,
# the time of its last reading that was not late, and when one of its tags first came out of step.
OPEN, ALIVE, POSITION, NEWEST, _UNSTEADY, ASSET_COLUMNS = range(6)
EVERY, HOLD, POLLED = range(3)  # the rules
_JITTER = 0.25  # of an interval
# Equal intervals that show a tag to be polled: a few if no tag was ever out of step, else many.
_FEW_STEPS, _MANY_STEPS = 4, 100


@compiled
def _note_peak(tag: Any, value: float) -> None:
    if tag[_MEASURED] == 0:
        tag[_MEASURED], tag[_LEAST], tag[_GREATEST] = 1, value, value
    tag[_LEAST], tag[_GREATEST] = min(tag[_LEAST], value), max(tag[_GREATEST], value)


@compiled
def _count_until(tag: Any, start: int, now: float) -> None:
    """Add the held value to the frame that began at `start`, for the time up to `now`."""
    length = min(now, tag[UNTIL]) - max(start, tag[_SINCE])
    tag[_SINCE] = max(now, tag[_SINCE])
    if length > 0:
        tag[_HEARD] = 1
        if not math.isnan(tag[VALUE]):
            # Sums are taken around the first value, so that a steady one comes out exactly.
            if tag[_GOOD_TIME] == 0:
                tag[_BASE] = tag[VALUE]
            tag[_SUM] += (tag[VALUE] - tag[_BASE]) * length
            tag[_GOOD_TIME] += length
            _note_peak(tag, tag[VALUE])


@compiled
def _polled_hold(tag: Any, asset: Any, reading: Any, every: int, hold: float) -> float:
    """A tag that is polled is held only until its next poll, since a missed one means a fault."""
    interval, before = reading[STAMP] - tag[STAMP], tag[_INTERVAL] or reading[STAMP] - tag[STAMP]
    tag[_INTERVAL] = interval
    if abs(interval - before) > _JITTER * before:
        tag[_STEADY] = 0
        asset[_UNSTEADY] = asset[_UNSTEADY] or int(reading[AT])
    elif reading[VALUE] == tag[VALUE] and tag[_STEADY]:  # no report by exception repeats a value
        tag[_STEADY] += _MANY_STEPS
    else:
        tag[_STEADY] += 1
    if tag[_STEADY] < (_MANY_STEPS if 0 < asset[_UNSTEADY] < reading[AT] else _FEW_STEPS):
        return hold
    return min(hold, interval + max(0.0, _JITTER * interval - every))


@compiled
def _take(tag: Any, asset: Any, reading: Any, rules: Any) -> bool:
    """Hold a reading, unless a newer one is held. Returns whether it is news for a closed frame."""
    start, every, hold = asset[OPEN], rules[EVERY], float(rules[HOLD])
    stamp, value, known = reading[STAMP], reading[VALUE], tag[UNTIL] > 0
    _count_until(tag, start, max(stamp, start))
    if stamp >= start or reading[KIND] != MEASURED:
        asset[NEWEST] = int(reading[AT])
    renewed = max(reading[AT] + hold, start + every)
    if reading[KIND] == RENEWAL:
        tag[UNTIL] = max(tag[UNTIL], renewed) if known else 0
        return False
    again = known and stamp == tag[STAMP]
    news = not (again and value == tag[VALUE]) and not math.isnan(value)
    replaces = not known or stamp > tag[STAMP]
    if again:
        tag[UNTIL] = max(tag[UNTIL], renewed)
        gap = reading[PARTITION] - tag[PARTITION]
        replaces = gap > 0 or (gap == 0 and reading[SERIAL] > tag[SERIAL])
    elif replaces and reading[KIND] != MEASURED:
        tag[UNTIL], news = renewed, False
    elif replaces:
        if rules[POLLED] and known and stamp >= start:
            hold = _polled_hold(tag, asset, reading, every, hold)
        tag[UNTIL] = max(stamp + hold, (int(stamp) // every + 1) * every)
    if replaces:
        for column in range(SERIAL + 1):
            tag[column] = reading[column]
    if stamp >= start and not math.isnan(value):  # it may give way at once to one of equal stamp
        _note_peak(tag, value)
    return news and stamp < start


@compiled
def _average(tags: Any, start: int, end: int, values: Any, peaks: Any) -> bool:
    """Write an asset's frame, and say whether any of its tags was heard, even as bad."""
    heard = False
    for column in range(len(values)):
        tag = tags[column]
        values[column] = peaks[0, column] = peaks[1, column] = math.nan
        if tag[UNTIL] == 0:
            continue
        _count_until(tag, start, end)
        if tag[_GOOD_TIME] > 0:
            values[column] = tag[_BASE] + tag[_SUM] / tag[_GOOD_TIME]
        if tag[_MEASURED]:
            peaks[0, column], peaks[1, column] = tag[_LEAST], tag[_GREATEST]
        heard = heard or tag[_HEARD] > 0
        tag[_SUM] = tag[_GOOD_TIME] = tag[_HEARD] = tag[_MEASURED] = 0
    return heard


@compiled
def _close(tags: Any, assets: Any, code: int, until: int, every: int, out: Any, rows: int) -> int:
    """Write an asset's frames that end by a time, while there is room. Returns the rows in use."""
    keys, values, peaks = out
    asset, first = assets[code], code * values.shape[1]
    while asset[OPEN] + every <= until and rows < len(keys):
        start = asset[OPEN]
        if asset[ALIVE] <= start:
            asset[OPEN] = until // every * every
        else:
            asset[OPEN] = start + every
            if _average(tags[first:], start, start + every, values[rows], peaks[rows]):
                keys[rows, 0], keys[rows, 1] = start, code
                rows += 1
    return rows


@compiled
def fill(
    tags: Any,
    assets: Any,
    floors: Any,
    readings: Any,
    order: Any,
    done: int,
    rules: Any,
    out: Any,
    late: Any,
) -> tuple[int, int]:
    """Close frames up to the floors, or until `out` is full. Returns rows written, readings used.

    `out` is the frames' start and asset, their values and their peaks. `late` flags the backfill.
    """
    rows, (room, width), every = 0, out[1].shape, rules[EVERY]
    while done < len(order):
        reading = readings[order[done]]
        slot = int(reading[SLOT])
        asset = assets[slot // width]
        if reading[AT] >= asset[OPEN] + every:
            rows = _close(tags, assets, slot // width, int(reading[AT]), every, out, rows)
            if rows == room:
                return rows, done
        late[order[done]] = _take(tags[slot], asset, reading, rules)
        asset[ALIVE] = max(asset[ALIVE], int(tags[slot, UNTIL]))
        done += 1
    for code in range(len(floors)):
        rows = _close(tags, assets, code, floors[code], every, out, rows)
    return rows, done


@compiled
def number_rows(assets: Any, codes: Any, positions: Any) -> None:
    """Raise each position above that of its asset's row before."""
    for row in range(len(codes)):
        positions[row] = max(positions[row], assets[codes[row], POSITION] + 1)
        assets[codes[row], POSITION] = positions[row]
