"""The one debounce: turn scores into spells, each from its first abnormal row to its last."""

from typing import Any, NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, inlined, kernel

OPENED, GREW, ENDED, ANOTHER = range(1, 5)  # a spell's news
HELD, DROPPED = 1, 2  # what a sensor's doubt or fault does to a spell that has not opened
LASTING_ROWS = 24  # abnormal ones, before a spell may be learned as normal
_GROWTH = 1.15  # of the peak, or twice the length: then its evidence is gathered again
_PLAIN = 1.5  # a peak that is no graze
_LONGEST = 3  # minutes that one row's excess counts for
_HOVERING = 0.1  # a row inside the deadband counts as this much of a calm one
_MINUTE_MS = 60_000
_FIRST_LENGTH_MS = 45 * _MINUTE_MS  # that is news; it doubles to the six hours of a severity

SPELL = np.dtype(
    [
        ("hits", "i8"),  # abnormal rows so far
        ("calm", "f8"),  # calm rows since the last
        ("excess", "f8"),  # the sum of their scores beyond 1
        ("open", "?"),
        ("touchy", "?"),  # its item is resolved, so one calm row ends it
        ("ceiling", "f8"),  # and so does a score above this, which then begins another
        ("news", "u1"),
        ("start", "i8"),  # the earliest and the latest stamp of its abnormal rows
        ("end", "i8"),
        ("since", "i8"),  # the same in elapsed time
        ("until", "i8"),
        ("seen", "i8"),  # the elapsed time of its last row that had a score
        ("lasted", "i8"),  # milliseconds in which it was seen
        ("score", "f8"),  # the latest, signed
        ("peak", "f8"),  # the highest, unsigned
        ("actual", "f8"),  # the reading that lay farthest from what was expected,
        ("expected", "f8"),
        ("worst_row", "i8"),  # and the number of its row
        ("changed_row", "i8"),  # the last row that changed any of these four, or the start
        ("told_peak", "f8"),
        ("told_lasted", "i8"),
    ]
)


class Debounce(NamedTuple):
    hits: int  # abnormal rows that open a spell,
    forgiven_by: float  # unless so many calm ones come between them
    clear: float  # calm rows that end it
    calm_below: float
    excess: float = 0.0  # that it must also have gathered to open, so that a graze opens nothing
    row_ms: float = float(_MINUTE_MS)  # rows that come faster count as their share of this
    unseen_ms: float = np.inf  # after so long without a score, what comes is another spell


class Timing(NamedTuple):
    """When each row came."""

    times: Ints  # its stamp
    elapsed: Ints  # time as the asset has lived it: it never falls, and a gap counts for little
    steps: Ints  # by how much that rose
    timely: Flags  # False for a row that came out of turn
    continuous: bool
    first_row: int  # the number of the first


@kernel
def follow_spells(
    scores: Floats,
    actual: Floats,
    expected: Floats,
    waiting: Array,
    timing: Timing,
    start: int,
    stop: int,
    debounce: Debounce,
    spells: Any,
) -> int:
    """Go through rows until a spell has news. Returns that row, or else `stop`.

    The first three are rows x tracks x channels, though the readings may have one for all tracks.
    `spells` is tracks x channels. A score past 1 on either side is abnormal, and NaN says nothing.
    `waiting` has 0, HELD or DROPPED for each reading. If the news is ANOTHER, the row is not taken.
    """
    (tracks, channels), begun = spells.shape, True
    for row in range(start, stop):
        for track in range(tracks):
            for j in range(channels):
                begun |= abs(scores[row, track, j]) > 1
        if not begun:
            continue
        news = begun = False
        for track in range(tracks):
            for j in range(channels):
                score, spell = abs(scores[row, track, j]), spells[track, j]
                if spell.hits and score == score:
                    unseen = timing.elapsed[row] - timing.steps[row] - spell.seen
                    if unseen > debounce.unseen_ms or (spell.touchy and score > spell.ceiling):
                        spell.news, spell.hits = ANOTHER * spell.open, spell.hits * spell.open
                        news |= spell.open
        if news:
            return row
        for track in range(tracks):
            for j in range(channels):
                score, spell = scores[row, track, j], spells[track, j]
                if abs(score) > 1:
                    reading = actual[row, track % actual.shape[1], j]
                    usual = expected[row, track % expected.shape[1], j]
                    _extend(score, reading, usual, row, timing, spell)
                elif not spell.hits:
                    continue
                elif score == score:
                    _calm(score, row, timing, debounce, spell)
                spell.seen = timing.elapsed[row] if score == score else spell.seen
                _decide(waiting[row, j], debounce, spell)
                news, begun = news or spell.news != 0, True
        if news:
            return row
    return stop


@inlined
def _extend(
    score: float, actual: float, expected: float, row: int, timing: Timing, spell: Any
) -> None:
    time, number = timing.times[row], timing.first_row + row
    if not spell.hits:
        spell.start = spell.end = time
        spell.since, spell.lasted, spell.peak = timing.elapsed[row], 0, 0.0
        spell.actual, spell.expected, spell.excess = np.nan, np.nan, 0.0
        spell.seen = timing.elapsed[row] - timing.steps[row]
    else:
        spell.lasted += timing.steps[row]
    if not abs(actual - expected) <= abs(spell.actual - spell.expected):
        spell.actual, spell.expected, spell.worst_row = actual, expected, number
        spell.changed_row = number
    if abs(score) > spell.peak or time < spell.start:
        spell.changed_row = number
    spell.start, spell.end = min(spell.start, time), max(spell.end, time)
    spell.hits, spell.calm, spell.until = spell.hits + 1, 0.0, timing.elapsed[row]
    minutes = _LONGEST if timing.continuous else 1
    spell.excess += (abs(score) - 1) * minutes * _share(row, timing, minutes * _MINUTE_MS, spell)
    spell.score, spell.peak = score, max(spell.peak, abs(score))


@inlined
def _calm(score: float, row: int, timing: Timing, debounce: Debounce, spell: Any) -> None:
    """An old reading that comes late does not show that the spell is over."""
    timely = timing.timely[row]
    if not timely and timing.times[row] < spell.end:
        return
    spell.lasted += timing.steps[row]
    spell.score, weight = score, 1.0
    if spell.hits >= debounce.hits and not spell.touchy:
        # Rows from before its start may be a clock that was set back, or old rows sent again.
        plain = abs(score) <= debounce.calm_below and timing.times[row] >= spell.start
        weight = 1.0 if plain else _HOVERING
    spell.calm += weight * (
        _share(row, timing, debounce.row_ms, spell) if spell.open and not spell.touchy else 1
    )


@inlined
def _share(row: int, timing: Timing, row_ms: float, spell: Any) -> float:
    """What a row counts for. It is never 0, or a clock that stands still would stop all."""
    if not (timing.timely[row] and timing.continuous):
        return 1.0
    return float(min(max((timing.elapsed[row] - spell.seen) / row_ms, 1 / 600), 1.0))


@inlined
def _decide(waiting: int, debounce: Debounce, spell: Any) -> None:
    if spell.open:
        if spell.calm >= (1 if spell.touchy else debounce.clear - 1e-6):
            spell.news = ENDED
        elif not spell.calm and (
            spell.peak > _GROWTH * spell.told_peak
            or spell.lasted > max(2 * spell.told_lasted, _FIRST_LENGTH_MS)
        ):
            spell.news = GREW
    elif (
        spell.hits >= debounce.hits
        and (spell.excess >= debounce.excess or spell.peak >= _PLAIN)
        and waiting != DROPPED
    ):
        if not waiting:
            spell.open, spell.news = True, OPENED
    elif waiting == DROPPED or spell.calm >= debounce.forgiven_by:
        spell.hits = 0
    if spell.news:
        spell.told_peak, spell.told_lasted = spell.peak, spell.lasted
