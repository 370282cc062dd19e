"""Assign each row to a profile, and sum the rows into runs of some minutes.

A run is a cluster feature: its count, mean and sum of squares. So it stands for its rows exactly.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles, inlined, kernel
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.columns import LARGEST_SQUARE, zeroed
from furnacewatch.models.detect.expectation import ONE, ZERO, locate

CAPACITY = 192
_DROPPED = 64  # of the oldest runs at a time
_FIRST_CAPACITY = 8
_LEAST_MS = 8 * 60_000  # runs grow to this length, and beyond it only to span the warm-up
PAUSED = -1  # in place of a profile. One past the last profile stands for none of them
CHANGED, FULL, STRANGE = 1, 2, 4  # why the kernel hands back
# Another profile takes over once it has led by this much: its lead in mean squared deviations,
# squared, times the minutes. So a clear change counts at once, and a lead of 1 after two hours.
_EVIDENCE, _LEAST_LEAD = 100.0, 0.2
_LONGEST_STEP_MINUTES = 60.0
_GAP_MS = 15 * 60_000  # beyond the usual step, which ends a stay

PLACE = np.dtype(
    [
        ("profile", "i8"),
        ("time", "i8"),  # of the last row that was taken,
        ("left_at", "i8"),  # and of the one before a gap that has just ended
        ("rows", "i8"),  # taken so far
        ("count", "i8"),  # runs kept
        ("length_ms", "i8"),
        ("run_rows", "i8"),  # of the run under way
        ("run_ms", "i8"),
        ("strange_ms", "i8"),  # in none of the profiles,
        ("ask_at_ms", "i8"),  # and at how much of that to hand back
    ]
)


class Kept(NamedTuple):
    weights: Array
    means: Array  # NaN for a channel without readings
    variances: Array  # float32
    times: Array


class Scaled(NamedTuple):
    """A model as the kernel takes it: centres in noise deviations from `origin`."""

    origin: Floats
    gain: Singles
    centres: Singles
    ids: Floats  # of each profile, and then 0
    far: float


@dataclass(slots=True)
class Runs:
    kept: Kept  # with room beyond the count
    place: Array
    sums: Floats  # of the run under way: each channel's first reading, count, sum and squares
    leads: Floats  # of each profile over the present one

    @classmethod
    def blank(cls, channels: int) -> Self:
        place = np.zeros(1, PLACE)
        place["profile"] = PAUSED
        kept = Kept(
            np.zeros(0),
            np.zeros((0, channels)),
            np.zeros((0, channels), np.float32),
            np.zeros(0, np.int64),
        )
        return cls(kept, place, np.zeros((4, channels)), np.zeros(1))

    def __len__(self) -> int:
        return int(self.place["count"][0])

    def leaves(self, start: int = 0) -> Leaves:
        weights, means, variances, _ = (it[start : len(self)] for it in self.kept)
        return Leaves(weights, means, zeroed(variances * weights[:, None]))

    def latest(self, rows: int) -> Leaves:
        """The last runs, which hold about so many rows."""
        count = self.kept.weights[: len(self)][::-1].cumsum().searchsorted(rows) + 1
        return self.leaves(max(len(self) - int(count), 0))

    def make_room(self, warming_up: bool) -> None:
        """Grow, join the runs in pairs, or drop the oldest."""
        count, place = len(self), self.place[0]
        size, kept = min(max(4 * count, _FIRST_CAPACITY), CAPACITY), self.kept
        if count == CAPACITY and (warming_up or place["length_ms"] < _LEAST_MS):
            spacing = int(np.median(np.abs(np.diff(kept.times))))
            place["length_ms"] = 2 * max(place["length_ms"], spacing) - spacing // 4 * (
                not place["length_ms"]
            )
            kept = _paired(kept)
        elif count == CAPACITY:
            kept = Kept(*(it[_DROPPED:] for it in kept))
        self.fill(kept, size)

    def fill(self, kept: Kept, size: int = CAPACITY) -> None:
        count = self.place["count"][0] = len(kept.weights)
        self.kept = Kept(
            *(
                np.concatenate([it, np.zeros((size - count, *it.shape[1:]), it.dtype)])
                for it in kept
            )
        )


def _paired(runs: Kept) -> Kept:
    first, second = (Kept(*(it[start::2] for it in runs)) for start in (0, 1))
    weights = first.weights + second.weights
    share = (second.weights / weights)[:, None]
    share = np.where(
        first.means != first.means, 1, np.where(second.means != second.means, 0, share)
    )
    a, b = zeroed(first.means), zeroed(second.means)
    within = (1 - share) * zeroed(first.variances) + share * zeroed(second.variances)
    means = np.where(np.isnan(first.means) & np.isnan(second.means), np.nan, a + share * (b - a))
    return Kept(
        weights,
        means,
        (within + share * (1 - share) * (b - a) ** 2).astype(np.float32),
        second.times,
    )


@kernel
def follow_rows(
    readings: Floats,
    times: Ints,
    steps: Ints,
    running: Flags,
    fresh: Flags,
    start: int,
    model: Scaled,
    places: Any,
    leads: Floats,
    sums: Floats,
    kept: Kept,
    work: Singles,
    profiles: Floats,
) -> tuple[int, int]:
    """Fill in each row's profile id from `start` on. Returns the next row, and the news."""
    place, count = places[0], len(model.centres)
    for row in range(start, len(readings)):
        before, news = place.profile, 0
        if not fresh[row]:
            if running[row] and before != PAUSED:
                profiles[row, 0] = model.ids[before]
            continue
        place.left_at = place.time if times[row] - place.time > steps[row] + _GAP_MS else 0
        place.time = times[row]
        if not running[row]:
            place.profile = PAUSED
        elif count:
            _assign(readings[row], steps[row], model, place, leads, work)
        if place.profile != before or (place.left_at and count):
            news = CHANGED | _close(place, sums, kept)
        if running[row]:
            _add(readings[row], steps[row], place, sums)
            if place.run_ms >= place.length_ms and not news:
                news = _close(place, sums, kept)
        if place.profile != PAUSED:
            profiles[row, 0] = model.ids[place.profile]
        place.strange_ms = place.strange_ms + steps[row] if place.profile == count else 0
        news |= STRANGE if count and place.strange_ms >= place.ask_at_ms else 0
        if news:
            return row + 1, news
    return len(readings), 0


@inlined
def _assign(
    readings: Floats, step: int, model: Scaled, place: Any, leads: Floats, work: Singles
) -> None:
    size = len(readings)  # a row of `work` may be longer, to hold a distance for each profile
    position, used, nearest, distances = work[0, :size], work[1, :size], work[2, :size], work[3]
    count, seen = len(model.centres), ZERO
    for j in range(len(readings)):
        value = np.float32(readings[j] - model.origin[j]) * model.gain[j]
        known = value == value and model.gain[j] > 0
        position[j], used[j] = value if known else ZERO, ONE if known else ZERO
        seen += used[j]
    if not seen:
        return
    best = 0
    for k in range(count):
        distances[k] = _distance(position, used, model.centres[k]) / seen
        best = k if distances[k] < distances[best] else best
    apart = distances[best]
    if apart > model.far:  # a row on its way from one profile to another is no stranger
        locate(position, used, model.centres, nearest)
        apart = min(apart, _distance(position, used, nearest) / seen)
    present = place.profile
    if present == PAUSED:
        leads[:] = 0
        place.profile = count if apart > model.far else best
        return
    minutes, winner = min(step / 60_000, _LONGEST_STEP_MINUTES), present
    for k in range(count + 1):
        lead = (
            apart - model.far
            if k == count
            else (model.far if present == count else distances[present]) - distances[k]
        )
        lead = (lead - _LEAST_LEAD) * (k != present)
        leads[k] = max(leads[k] + minutes * lead * abs(lead), 0.0)
        if leads[k] > _EVIDENCE:
            winner = count if apart > model.far else best
    if winner != present:
        leads[:], place.profile = 0, winner


@inlined
def _distance(position: Singles, used: Singles, centre: Singles) -> np.float32:
    total = ZERO
    for j in range(len(centre)):
        gap = position[j] - centre[j]
        total += min(gap * gap, LARGEST_SQUARE) * used[j]
    return total


@inlined
def _add(readings: Floats, step: int, place: Any, sums: Floats) -> None:
    first, counts, totals, squares = sums[0], sums[1], sums[2], sums[3]
    for j in range(len(readings)):
        first[j] = first[j] if counts[j] else readings[j]
    for j in range(len(readings)):
        off = readings[j] - first[j]
        known = off == off
        off = off if known else 0.0
        counts[j] += 1.0 if known else 0.0
        totals[j] += off
        squares[j] += off * off
    place.rows = place.rows + 1
    place.run_rows = place.run_rows + 1
    place.run_ms = place.run_ms + step


@inlined
def _close(place: Any, sums: Floats, kept: Kept) -> int:
    if not place.run_rows:
        return 0
    at = place.count
    for j in range(sums.shape[1]):
        mean = sums[2, j] / sums[1, j]
        kept.means[at, j] = sums[0, j] + mean
        kept.variances[at, j] = min(max(sums[3, j] / sums[1, j] - mean * mean, 0.0), 1e37)
        sums[1, j] = sums[2, j] = sums[3, j] = 0
    kept.weights[at], kept.times[at] = place.run_rows, place.time
    place.count, place.run_rows, place.run_ms = at + 1, 0, 0
    return FULL if place.count == len(kept.weights) else 0
