"""What changes the detector's mind: an operator's outcome, or a change that has lasted.

Each change is bounded, is recorded as an event, and can be undone. None of them touches a limit.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from furnacewatch.connectors.durations import millis
from furnacewatch.daemon.alarms.deviations import Deviations
from furnacewatch.daemon.alarms.episodes import Episode
from furnacewatch.daemon.alarms.outcomes import TRUSTABLE
from furnacewatch.daemon.alarms.trail import Trail
from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.columns import column_medians
from furnacewatch.models.detect.reference import Reference
from furnacewatch.models.detect.sample import CAPACITY, LONGEST_SLOT
from furnacewatch.models.detect.spells import LASTING_ROWS
from furnacewatch.models.detect.statistics import (
    CREEP,
    OWN,
    RESIDUAL_NOW,
    SHARED,
    STATISTICS,
)

WIDENING, WIDEST = 1.25, 2.0  # for one false alarm, and for all of them together
MOST_PATIENCE = 8.0
LEARNED = "It ended because the model learned this as normal, not because the readings returned."
ACCEPTED = "It ended because an operator accepted it as normal."
_KEPT = 100  # adjustments; the oldest then lapses, or stays for good if it moved a level
_WIDENED_CHANNELS = 4
_BEYOND_PEAK = 1.25  # an accepted peak lies this far inside the new limits
_GROSS = 3.0  # a peak from which any change must last longer before it is learned
_RECENT_MS, _LEAST_RECENT = 3 * 3_600_000, 3  # the rows that show where a channel now stands
_NEARLY_ALL = 0.7  # a return by this share of an accepted step is a return to the old level
_STAYS_BACK = 8  # samples
_UNIFORM = 0.9  # of the channels, which have moved the same way in a shift of all


@dataclass(slots=True)
class Adjustment:
    """What one decision changed. Amounts are by column."""

    incident: str
    time: int  # elapsed
    automatic: bool = False
    lapses_at: int | None = None  # a stamp
    steps: dict[int, float] = field(default_factory=dict)  # of the normal level
    widened: list[int] = field(default_factory=list)
    stretched: dict[int, float] = field(default_factory=dict)  # limits, by a factor, for the hold
    trusted: list[int] = field(default_factory=list)  # may rest and jump more
    barred: list[int] = field(default_factory=list)
    profile: Floats | None = None  # a centre that was added

    def rearranged(self, sources: Ints) -> "Adjustment":
        places = {int(source): column for column, source in enumerate(sources)}
        changes: dict[str, Any] = {"profile": None}
        for name in ("steps", "stretched"):
            changes[name] = {places[j]: it for j, it in getattr(self, name).items() if j in places}
        for name in ("widened", "trusted", "barred"):
            changes[name] = [places[j] for j in getattr(self, name) if j in places]
        return replace(self, **changes)


class Learning:
    def __init__(self, adjustments: list[Adjustment], deviations: Deviations) -> None:
        self.adjustments, self._deviations = adjustments, deviations
        self._detector, self._channels = deviations.detector, deviations.channels
        settings = self._channels.settings
        self._lasting, self._hold = millis(settings.lasting), millis(settings.hold)
        self.review_every = min(self._lasting, self._hold) // 48

    def factors(self) -> Floats:
        """By which the config and the adjustments widen each channel's learned limits."""
        channels = self._channels
        factors = np.ones(len(channels))
        for column, times in Counter(j for it in self.adjustments for j in it.widened).items():
            factors[column] = min(WIDENING**times, WIDEST)
        for made in self.adjustments:
            factors[list(made.stretched)] *= list(made.stretched.values())
        factors /= channels.settings.sensitivity
        factors[[it.role == "context" for it in channels.details[: len(channels)]]] = np.inf
        return factors

    def reference(self) -> Reference:
        """The detector's own, with the limits that the config and the adjustments make of its."""
        channels, reference, factors = self._channels, self._detector.reference, self.factors()
        least = np.tile(np.nan_to_num(channels.each("tolerance")) * reference.gain, (STATISTICS, 1))
        least[RESIDUAL_NOW:CREEP] /= reference.spread + 1e-30
        # Only a stave has a fixed level to creep from.
        least[CREEP, ~channels.placed] = np.inf
        with np.errstate(invalid="ignore"):
            below, above = (
                np.fmax(it * factors, least).astype(np.float32)
                for it in (reference.below, reference.above)
            )
        return reference._replace(below=below, above=above)

    def bounds(self) -> Array:
        """For `check_sensors`."""
        if not self.adjustments:
            return self._channels.bounds
        bounds = self._channels.bounds.copy()
        for made in self.adjustments:
            bounds["barred"][made.barred] = True
            bounds["patience"][made.trusted] = np.minimum(
                2 * bounds["patience"][made.trusted], MOST_PATIENCE
            )
        return bounds

    def lapse(self, time: int) -> list[str]:
        """End the adjustments whose hold is over. Returns the channels that they were about."""
        lapsed = [it for it in self.adjustments if it.lapses_at is not None and it.lapses_at < time]
        self.adjustments[:] = [it for it in self.adjustments if not any(it is x for x in lapsed)]
        return self._names([j for it in lapsed for j in (*it.barred, *it.stretched)])

    def forget_old_levels(self, now: int) -> None:
        """Of two levels, drop the one that a channel has left: at once if that is the accepted one.

        The old level is no longer normal once the reference has no rows of it left.
        """
        span = CAPACITY * max(LONGEST_SLOT, self._spacing())
        recent = [j for it in self.adjustments if now - it.time < span for j in it.steps]
        track, old = self._detector.track, ~np.isin(np.arange(len(self._channels)), recent)
        track.returned[old | self._back()] = 0  # what is left of the step may still be given back
        track.learned[old] = 0

    def _back(self) -> Flags:
        track = self._detector.track
        return np.asarray(abs(track.returned) > _NEARLY_ALL * abs(track.learned + track.returned))

    def review(self, trail: Trail, now: int, rows: int) -> list[str]:
        """Learn the changes that have lasted, and say what changed.

        A larger change must last longer, above all on a stave or a channel of high priority, and
        a broad one three times as long. A stop starts the count again, or a blow-down and the
        blow-in after it would add up to a new normal.
        """
        told = []
        for episode in list(self._deviations.state.episodes):
            spells = [
                self._deviations.state.spells[it.track, it.column]
                for it in episode.parts
                if it.active
            ]
            score = max(abs(spell["score"]) for spell in spells)
            lasted, hits = (max(spell[name] for spell in spells) for name in ("lasted", "hits"))
            matters = any(self._channels.matters(j) for j in episode.columns())
            longer = score**2 if matters else score if episode.peak >= _GROSS else 1
            if self._deviations.are_many({it.column for it in episode.parts if it.active}):
                longer = max(longer, _GROSS)
            patience = min(self._hold, self._lasting * longer)
            unbroken = lasted if lasted >= self._hold else min(lasted, now - self._settled())
            if score > 1 and hits >= LASTING_ROWS and unbroken >= patience:
                made = Adjustment(episode.id, now, automatic=True)
                change = self._accept(made, episode, trail, rows, LEARNED)
                self._keep(made)
                told.append(f"incident {episode.id} has lasted: {change}")
        return told

    def give_back(self, scores: Floats, deviations: Floats, now: int) -> list[int]:
        """Let channels move between their accepted and old levels. Returns those that did.

        If one is still back at the next fit, its old level alone is normal again.
        """
        detector = self._detector
        learned, returned = detector.track.learned, detector.track.returned
        side = np.where(np.abs(scores[OWN]) > np.abs(scores[SHARED]), scores[OWN], scores[SHARED])
        free = (side * learned < 0) | (side * returned > 0)
        columns = np.flatnonzero(free & (np.abs(side) > 0.5)).tolist()
        step = detector.offset(deviations[None], columns)
        step = step.clip(np.minimum(-learned, returned), np.maximum(-learned, returned))
        step *= step * side > 0  # or the row does not bear the move out, and its score stands
        learned[:], returned[:] = learned + step, returned - step
        columns = np.flatnonzero(step).tolist()
        detector.move(step, now + 1, columns)
        if self._back()[columns].any():
            detector.fit_due = min(detector.fit_due, detector.sample.count + _STAYS_BACK)
        return [int(j) for j in columns]

    def obey(self, details: dict[str, Any], trail: Trail, time: int, now: int, rows: int) -> str:
        """Apply an outcome to a learned or a sensor incident. Returns what changed, if anything."""
        outcome, made = details["outcome"], Adjustment(details["incident"], now)
        earlier = next((it for it in self.adjustments if it.incident == made.incident), None)
        if earlier and not earlier.automatic:
            return "nothing changed: undo the earlier outcome first"
        names = self._channels.names[: len(self._channels)]
        columns = [names.index(name) for name in details["channels"] if name in names]
        if earlier and outcome in ("false_alarm", "new_normal"):
            return "the model has already learned it"
        undone = self.undo(made.incident, now) if earlier else ""
        standing, told = self._deviations.find(made.incident), ""
        if not columns:
            return undone
        if details["kind"] in TRUSTABLE:
            if outcome in ("false_alarm", "new_normal"):
                made.trusted = columns
                told = f"{self._listed(columns)} may rest and jump twice as much"
        elif outcome == "confirmed":
            since, until = (now - time + it for it in (details["start"], details["end"] or time))
            self._forget(columns, since, until)
            return undone or "its readings will not be learned"
        elif outcome == "sensor_fault":
            told = self._bar(made, columns[0], standing, rows)
        elif outcome == "false_alarm":
            made.widened = (
                columns if details["kind"] == "broad_change" else columns[:_WIDENED_CHANNELS]
            )
            told = (
                f"the learned limits of {self._listed(made.widened)} are {WIDENING - 1:.0%} wider"
            )
        elif standing and len(trail.times):
            told = self._accept(made, standing, trail, rows, ACCEPTED)
        else:
            made.stretched = dict.fromkeys(columns, _BEYOND_PEAK * max(details["peak_score"], 1.0))
            told = f"until the hold ends, such readings of {self._listed(columns)} are normal"
        if made.barred or made.stretched:
            made.lapses_at = time + self._hold
        if told:
            self._keep(made)
        return told or undone

    def undo(self, incident: str, now: int) -> str:
        made = next((it for it in self.adjustments if it.incident == incident), None)
        if made is None:
            return ""
        self.adjustments[:] = [it for it in self.adjustments if it is not made]
        self._take_back(made, now)
        return "what was learned from it is taken back"

    def _settled(self) -> int:
        return self._detector.settled

    def _forget(self, columns: list[int], since: int, until: int) -> None:
        self._detector.forget(columns, since, until)

    def _take_back(self, made: Adjustment, now: int) -> None:
        detector, columns = self._detector, list(made.steps)
        if columns:
            step = np.zeros(len(self._channels))
            step[columns] = list(made.steps.values())
            learned = detector.track.learned
            # What the readings have given back themselves needs no taking back.
            step = np.where(
                step * learned > 0, np.sign(step) * np.minimum(abs(step), abs(learned)), 0
            )
            learned -= step.astype(np.float32)
            detector.track.returned[columns] = 0
            detector.move(-step, now + 1, columns)
        if made.profile is not None:
            detector.drop_profile(made.profile)

    def _accept(self, made: Adjustment, episode: Episode, trail: Trail, rows: int, why: str) -> str:
        """Move the channels' normal level to where they stand, or make a profile of it."""
        detector, deviations = self._detector, self._deviations
        columns = list(dict.fromkeys(part.column for part in episode.parts if part.active))
        recent = trail.times >= max(episode.start, trail.times[-1] - _RECENT_MS)
        recent[-_LEAST_RECENT:] |= trail.times[-_LEAST_RECENT:] >= episode.start
        off = (trail.actual - trail.expected[:, SHARED])[recent]
        deviations.end(episode, rows, why)
        since = max(episode.since, detector.settled * made.automatic)
        detector.admit(columns, since)
        if deviations.is_broad(episode) and len(detector.centres) > 1:
            readings = column_medians(trail.actual[recent])
            # So far from every profile, the nearest is not the one that the plant is in.
            levels = np.nan_to_num(
                (readings - detector.track.origin - detector.centres) / detector.width
            )
            level = levels[levels.std(axis=1).argmin()]
            if abs(np.sign(level).mean()) < _UNIFORM:
                made.profile = detector.add_profile(readings)
                return "its readings are expected as a profile"
            columns, off = list(range(len(level))), level[None] * detector.width
        step = detector.offset(off, columns)
        detector.move(step, since, columns)
        detector.track.learned[:] += step
        detector.track.returned[columns] = 0
        made.steps = {j: float(step[j]) for j in columns}
        return self._moves(made.steps)

    def _moves(self, steps: dict[int, float]) -> str:
        moves = (
            f"{self._channels.names[j]} by {self._channels.quote(j, step, abs(step) / 30)}"
            for j, step in list(steps.items())[:12]
        )
        return f"the normal level moved for {', '.join(moves)}{' and others' * (len(steps) > 12)}"

    def _bar(self, made: Adjustment, column: int, standing: Episode | None, rows: int) -> str:
        barred = {j for it in self.adjustments for j in it.barred}
        if column in barred or len(barred) >= len(self._channels) // 2:
            return ""
        made.barred = [column]
        if standing and standing.columns() == [column]:
            self._deviations.end(standing, rows)
        name = self._channels.names[column]
        return f"the model leaves {name} out until this is undone or the hold ends; its limits hold"

    def _keep(self, made: Adjustment) -> None:
        self.adjustments.append(made)
        if len(self.adjustments) > _KEPT:  # an operator's decisions outlast the model's own
            oldest = next((at for at, it in enumerate(self.adjustments[:-1]) if it.automatic), 0)
            del self.adjustments[oldest]

    def _spacing(self) -> int:
        sample = self._detector.sample
        return int(sample.times[sample.count - 1] - sample.times[0]) // max(sample.count, 1)

    def _listed(self, columns: list[int]) -> str:
        return ", ".join(self._names(columns))

    def _names(self, columns: list[int]) -> list[str]:
        return [self._channels.names[j] for j in columns]
