"""One asset's detector: its sample, its reference, and what keeps them up to date."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles
from furnacewatch.models.columns import column_counts, column_medians, column_quantiles, zeroed
from furnacewatch.models.detect.centres import Profiles, settle_centres
from furnacewatch.models.detect.expectation import NAN, locate_rows, predict_rows
from furnacewatch.models.detect.reference import (
    Reference,
    fit_reference,
    width_of,
)
from furnacewatch.models.detect.sample import CAPACITY, Sample
from furnacewatch.models.detect.statistics import CREEP, LEVEL, Averages, Past
from furnacewatch.models.detect.thresholds import REPEATS
from furnacewatch.models.detect.track import PROGRESS, Track
from furnacewatch.models.stamps import FOREVER

LAG = 0.1  # the latest share of the samples, which the reference leaves out
REFIT = 0.15  # the share by which they must grow between two fits
# Fits are four times rarer while there is little doubt, no channel's deviation has changed by a
# quarter, and no channel has strayed twice.
_SURE, _STEADY, _SURE_WAIT = 1.1, 0.25, 4
_LEAST_READINGS = 20  # that a channel needs, unless the whole sample is short
_FEWEST_READINGS = 5
_ONSET = 25  # samples before an open incident, in which its fault may have been building up
_GROSS = 10.0  # deviations of a channel's core, beyond which a reading is a fault
_CREEP_MARGIN = 1.5
_NARROWER = 0.9  # a channel is better known when its limit has shrunk to this share


class Excursion(NamedTuple):
    """The part that one channel took in an incident. Times are elapsed milliseconds."""

    column: int
    since: int
    until: int
    own: bool  # it contradicted its peers
    standing: bool = False


@dataclass(slots=True)
class Detector:
    sample: Sample
    track: Track
    averages: Averages
    reference: Reference
    progress: Array
    centres: Floats  # in plant units from the origin
    shift: Floats  # the sum of all accepted changes of level, which the origin includes
    crept: Floats  # how far the centres have moved since each channel was best known,
    narrowest: Floats  # and the limit of its level then, in plant units
    known_until: int = 0  # the time of the last sample in the reference
    fit_due: int = FOREVER  # a count of samples
    excursions: list[Excursion] = field(default_factory=list)  # that have ended

    @classmethod
    def blank(cls, channels: int) -> Self:
        def each(value: float, dtype: type = np.float64) -> Array:
            return np.full(channels, value, dtype)

        smooth, restart, learned, returned = (each(it, np.float32) for it in (np.nan, 0, 0, 0))
        track = Track(each(np.nan), smooth, each(0, bool), restart, learned, returned)
        return cls(
            Sample.blank(channels),
            track,
            Averages.blank(channels),
            Reference.blank(channels),
            np.zeros(1, PROGRESS),
            np.zeros((0, channels)),
            each(0),
            each(0),
            each(np.inf),
        )

    @property
    def fitted(self) -> bool:
        return len(self.reference.centres) > 0

    @property
    def settled(self) -> int:
        """The elapsed time from which the last stop no longer excuses a channel."""
        return int(self.progress["settles_at"][0])

    @property
    def width(self) -> Floats:
        """Each channel's usual deviation in plant units; NaN until it is known."""
        gain = self.reference.gain.astype(np.float64)
        return np.asarray(1 / np.where(gain > 0, gain, np.nan))

    def make_room(self) -> bool:
        """For the next sample. Returns whether the slots became longer, which makes a fit due."""
        before = self.sample.count
        thinned = before == len(self.sample.times) and self.sample.make_room()
        if self.fitted:
            self.fit_due = 0 if thinned else self.fit_due - (before - self.sample.count)
        return thinned

    def schedule(self) -> None:
        """Tell the kernel where the sample stands, and when to hand back."""
        sample, progress = self.sample, self.progress[0]
        progress["count"], progress["slot"] = sample.count, sample.slot
        progress["due"] = min(
            len(sample.times), self.fit_due if self.fit_due > sample.count else FOREVER
        )

    def fit(
        self, profiles: Profiles | None, placed: Flags, standing: Sequence[Excursion] = ()
    ) -> None:
        """Renew the reference. `standing` are the excursions of the incidents that are open."""
        count, origin = self.sample.count, self.track.origin
        origin[origin != origin] = 0  # of a channel that has never been read
        rows, times = self.sample.rows[:count], self.sample.times[:count]
        recent = int(LAG * count) if self.fitted else 0
        until = max(self.known_until, int(times[count - recent - 1]))
        known = max(int(times.searchsorted(until, side="right")), min(count, 2))
        self.excursions = [it for it in self.excursions if it.until >= times[0]]
        hidden, withheld, aside = self._masks([*self.excursions, *standing])
        usual = np.where(hidden[:known], NAN, rows[:known])
        readings = column_counts(usual == usual)
        enough = readings >= min(_LEAST_READINGS, readings.max() // 2 + 1)
        self.known_until = until
        if self.fitted and any(readings[it.column] < _FEWEST_READINGS for it in standing):
            self._plan_fit(sure=False)  # without its reference, a faulty channel would go unseen
            return
        enough[[it.column for it in standing]] = True

        least = _resolution(usual, origin)
        unit = profiles.noise if profiles and len(self.centres) < 2 else self.width
        if np.isnan(unit).any():  # a channel that is new to the reference starts from its median
            new, (middle, spread) = np.isnan(unit), width_of(usual, hidden[:known])
            self.centres[:, new], unit = middle[new], np.where(new, spread, unit)
        unit = np.maximum(unit, least)
        offered = profiles.centres + self.shift - origin if profiles else self.centres[:0]
        self.centres, moved = settle_centres(usual, self.centres, offered, unit)
        off = locate_rows(rows, self.centres, unit)[0] * unit.astype(np.float32)
        gross = _lone_faults(off[:known])
        hidden[:known] |= gross
        aside[:known] |= gross
        width = np.maximum(width_of(off[:known], hidden[:known])[1], least)
        gain = enough / width
        levels = (off * np.where(enough, gain, np.nan).astype(np.float32)).clip(-1e4, 1e4)
        days = (times[known - 1] - times[0]) / 86_400_000
        past = Past(levels, known, hidden, withheld, aside)
        self.reference, self.averages, doubt = fit_reference(
            past, gain, self.centres * gain, least / width, days, placed
        )
        self._watch_creep(moved * enough, width, enough)
        self._plan_fit(sure=doubt <= _SURE and np.abs(np.log(width / unit)).max() < _STEADY)

    def _plan_fit(self, *, sure: bool) -> None:
        count = self.sample.count
        strayed = [j for j, _ in {(it.column, it.since) for it in self.excursions if it.own}]
        wait, calm = max(int(REFIT * count), 2), sure and len(strayed) == len(set(strayed))
        self.fit_due = count + (min(wait * _SURE_WAIT, CAPACITY // 3) if calm else wait)

    def _masks(self, excursions: list[Excursion]) -> tuple[Flags, Flags, Flags]:
        """The arrays of `Past`. A channel that keeps straying has its ended excursions learned."""
        hidden, withheld, aside = np.zeros((3, self.sample.count, len(self.shift)), bool)
        settled = self.sample.during(0, self.known_until).stop
        starts: list[set[int]] = [set() for _ in self.shift]
        for it in excursions:
            during = self.sample.during(it.since, it.until)
            first = min(max(during.start - _ONSET * it.standing, settled), during.start)
            if not it.standing and not hidden[first : during.stop, it.column].any():
                starts[it.column].add(it.since)
            hidden[first : during.stop, it.column] = True
            aside[during, it.column] |= it.own
            # However long it lasted, one excursion makes one peak.
            withheld[first + 2 * _ONSET * (not it.standing) : during.stop, it.column] = True
        repeating = np.array([len(it) >= REPEATS for it in starts])
        for it in excursions:
            if repeating[it.column] and not it.standing:
                during = self.sample.during(it.since, it.until)
                hidden[during, it.column] = withheld[during, it.column]
        # A broad change moves the rest too.
        if len({it.column for it in excursions}) > (few := max(len(starts) // 4, 3)):
            hidden[hidden.sum(axis=1) > few] = True
        return hidden, withheld, aside

    def _watch_creep(self, moved: Floats, width: Floats, modelled: Flags) -> None:
        """The reference follows a slow enough creep, so that is measured from a fixed point."""
        reference = self.reference
        limit = np.maximum(reference.below[LEVEL], reference.above[LEVEL]) * width
        better = (limit < _NARROWER * self.narrowest) & modelled
        self.crept = np.where(better & np.isfinite(self.narrowest), 0, self.crept + moved)
        self.narrowest = np.where(better, limit, self.narrowest)
        reference.middle[CREEP] = -self.crept / width
        reference.below[CREEP] = reference.above[CREEP] = _CREEP_MARGIN * self.narrowest / width

    def offset(self, deviations: Floats, columns: list[int]) -> Floats:
        """How far these channels lie from what all the others imply, and 0 for those others.

        `deviations` are some rows' distances from their profile. Both are in plant units.
        """
        levels = (deviations / self.width).astype(np.float32)
        chosen = np.isin(np.arange(len(self.shift)), columns)
        used = (levels == levels) & ~chosen & ~self.track.aside
        implied = predict_rows(levels, used, self.reference.peers, self.reference.weights)
        return np.asarray(column_medians(levels - implied) * np.nan_to_num(self.width) * chosen)

    def move(self, step: Floats, since: int, columns: list[int]) -> None:
        """Make a change of level normal. It began at `since`, in these channels."""
        self.track.origin[:] += step
        self.track.smooth[:] -= step
        self.shift += step
        self.crept[columns] = 0
        changed = self.sample.rows[self.sample.during(since, FOREVER)]
        changed -= step.astype(np.float32)
        changed[: len(changed) // 2, columns] = NAN  # it may have been on its way there
        self.calm(columns)

    def admit(self, columns: list[int], since: int) -> None:
        """Let these channels' rows since then into the reference, at a fit before the next row."""
        cut = (
            it._replace(until=min(it.until, since - 1)) if it.column in columns else it
            for it in self.excursions
        )
        self.excursions, self.fit_due = [it for it in cut if it.since <= it.until], 0
        self.known_until = int(self.sample.times[self.sample.count - 1])

    def forget(self, columns: list[int], since: int, until: int) -> None:
        self.sample.rows[self.sample.during(since, until), columns] = NAN

    def add_profile(self, readings: Floats) -> Floats:
        centre: Floats = readings - self.track.origin
        self._set_centres(np.vstack([self.centres, centre]))
        self.calm(list(range(len(centre))))
        return centre

    def drop_profile(self, centre: Floats) -> None:
        """Take the nearest centre out, and its rows, so that they cannot bring it back."""
        if len(self.centres) > 1:
            gain, rows = self.reference.gain, self.sample.rows[: self.sample.count]
            label = locate_rows(centre[None] * gain, self.reference.centres)[1][0]
            rows[locate_rows(rows * gain, self.reference.centres)[1] == label] = NAN
            self._set_centres(np.delete(self.centres, label, axis=0))

    def _set_centres(self, centres: Floats) -> None:
        scaled = (centres * self.reference.gain).astype(np.float32)
        self.centres, self.reference = centres, self.reference._replace(centres=scaled)

    def calm(self, columns: list[int]) -> None:
        self.track.aside[columns] = False
        for average in self.averages:
            average[columns] = 0

    def seed(self, rows: Floats, times: Ints) -> None:
        """Begin with rows that were kept elsewhere. `times` are elapsed milliseconds."""
        rows, times = rows[-(CAPACITY - 1) :], times[-(CAPACITY - 1) :]
        self.track.origin[:] = column_medians(rows)
        self.sample = Sample((rows - self.track.origin).astype(np.float32), times.copy(), len(rows))
        self.progress["sampled_at"] = times[-1]

    def rearranged(self, sources: Ints) -> Self:
        """For other channels. `sources` gives each one's earlier column, or -1. Fit it next."""
        blank = self.blank(len(sources))

        def take(array: Array, fill: Array | float) -> Array:
            return np.ascontiguousarray(
                np.where(sources >= 0, array[..., sources], fill), array.dtype
            )

        places = {int(source): column for column, source in enumerate(sources)}
        gain = take(self.reference.gain, 0)
        return replace(
            self,
            sample=replace(self.sample, rows=take(self.sample.rows, np.nan)),
            track=Track._make(
                take(np.asarray(old), np.asarray(new))
                for old, new in zip(self.track, blank.track, strict=True)
            ),
            averages=blank.averages,
            reference=blank.reference._replace(gain=gain),
            centres=take(self.centres, 0),
            shift=take(self.shift, 0),
            crept=take(self.crept, 0),
            narrowest=take(self.narrowest, np.inf),
            excursions=[
                it._replace(column=places[it.column])
                for it in self.excursions
                if it.column in places
            ],
        )


def _resolution(rows: Singles, origin: Floats) -> Floats:
    """The least deviation that rounding leaves each channel, in plant units."""
    columns = np.ascontiguousarray(rows.T)  # numpy is quicker along the long side
    steps = np.abs(np.diff(columns))
    steps[steps == 0] = NAN
    finest = np.fmin.reduce(steps, axis=1, initial=np.inf)
    # A channel that has never moved is taken to count in ones, or else in hundredths of its value.
    value = zeroed(origin + zeroed(np.fmax.reduce(columns, axis=1)))
    guess = np.where(value == value.round(), 1, np.abs(value) / 100)
    return np.asarray(0.3 * np.where(np.isfinite(finest), finest, guess))


def _lone_faults(deviations: Singles) -> Flags:
    """The cells of gross faults that no incident has marked, as in a warm-up."""
    stride = -(-len(deviations) // 200)
    low, middle, high = column_quantiles(deviations[::stride], 0.2, 0.5, 0.8).astype(np.float32)
    gross = (np.abs(deviations - middle) > _GROSS * (high - low) / 1.68) & (high > low)
    onsets = column_counts(gross[1:] > gross[:-1])
    return np.asarray(gross & (onsets < REPEATS))
