"""The way of one asset's rows through sensor health, the limits and the detector."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from furnacewatch.connectors.durations import millis
from furnacewatch.daemon.alarms import limits
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.deviations import Deviations
from furnacewatch.daemon.alarms.episodes import Episode, Episodes, Standing, Stretch, rearrange
from furnacewatch.daemon.alarms.instruments import WAITING, ClockFaults, Sensors
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.alarms.knowledge import Knowledge, KnowledgeState, Known
from furnacewatch.daemon.alarms.learning import Adjustment, Learning
from furnacewatch.daemon.alarms.outcomes import TAUGHT
from furnacewatch.daemon.alarms.outlook import Outlook, OutlookState, of_derived, of_watched
from furnacewatch.daemon.alarms.trail import Trail, plain
from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles
from furnacewatch.models.columns import zeroed
from furnacewatch.models.detect import scores
from furnacewatch.models.detect.centres import Profiles
from furnacewatch.models.detect.detector import Detector
from furnacewatch.models.detect.rise import Rise
from furnacewatch.models.detect.sensors import (
    DOUBTFUL,
    FAULTS,
    Health,
    blank_sensors,
    check_sensors,
)
from furnacewatch.models.detect.spells import Timing
from furnacewatch.models.detect.statistics import OWN, SHARED
from furnacewatch.models.detect.track import Scored, Work
from furnacewatch.models.stamps import NEVER

_LEAST_SAMPLES = 5  # for the detector's first reference


@dataclass(slots=True)
class AlarmState:
    sensors: Array
    detector: Detector
    trail: Trail
    limits: Standing
    failures: Standing
    deviations: Standing
    clock: Standing
    rise: Rise | None = None
    outlook: OutlookState | None = None
    derived_outlook: OutlookState | None = None
    adjustments: list[Adjustment] = field(default_factory=list)
    rows: int = 0
    elapsed: int = 0
    latest: int = NEVER  # the highest stamp so far
    knowledge: KnowledgeState | None = None

    @classmethod
    def blank(cls, channels: Channels) -> Self:
        watched, read = len(channels), len(channels.names)
        shapes = ((len(limits.KINDS), watched), (len(FAULTS) - 1, read), (2, watched), (1, 1))
        of_limits, failures, deviations, clock = (Standing.blank(*it) for it in shapes)
        detector, trail = Detector.blank(watched), Trail.blank(watched)
        return cls(blank_sensors(read), detector, trail, of_limits, failures, deviations, clock)

    def episodes(self) -> list[Episode]:
        sources = (self.limits, self.failures, self.deviations, self.clock)
        known = (self.knowledge.rules, self.knowledge.limits) if self.knowledge else ()
        ahead = (it.standing for it in (self.outlook, self.derived_outlook) if it)
        return [episode for source in (*sources, *known, *ahead) for episode in source.episodes]


class Readings(NamedTuple):
    """Rows as they were sent, in the settings' `columns`, with the derived ones blank."""

    values: Floats
    least: Floats  # where a row stands for several readings; otherwise the values
    greatest: Floats
    ids: list[str | None]  # of the slabs or coils; empty if they have none
    timing: Timing
    wrong: Flags  # its stamp points to a clock fault,
    behind: Ints  # and lies so many milliseconds before the asset's clock


class Checked(NamedTuple):
    values: Floats  # the watched channels, without impossible readings
    sound: Floats  # without those of failed sensors and local faults too, less accepted changes
    empty: Flags  # it has no reading, or none that the detector knows
    stopped: Flags  # or still settling
    scores: Floats  # NaN where nothing was judged
    leading: Ints  # an outlier's channel with the highest score, or -1
    unlearned: Flags | None  # its mode has it judged and not learned
    expected: Floats  # rows x (SHARED, OWN) x channels
    gains: list[tuple[int, Singles]]  # the reference's, each with the first row that it judged


class Alarms:
    def __init__(self, state: AlarmState, channels: Channels, journal: Journal) -> None:
        self.state, self.channels, self.journal = state, channels, journal
        self.limits = limits.Limits(state.limits, channels, journal)
        self.sensors = Sensors(state.failures, channels, journal)
        self.deviations, self.learning = self._learned_parts()
        self._clock = ClockFaults(state.clock, channels, journal)
        state.outlook, derived = of_watched(state.outlook, channels), channels.unwatched
        state.derived_outlook = of_derived(state.derived_outlook, derived, journal, state.rows)
        ahead = ((state.outlook, channels), (state.derived_outlook, derived))
        self.outlooks = [Outlook(own, of, journal) for own, of in ahead if own and of is not None]
        self._work = Work.blank(len(channels))
        self._settle = millis(channels.settings.settle)
        state.rise = (state.rise or Rise.blank(len(channels))) if self.limits.rising else None
        self._adjust()
        self.knowledge: Knowledge | None = None
        if channels.formulas or state.knowledge:  # to end what a changed config has dropped
            known = state.knowledge or KnowledgeState()
            knowledge = Knowledge(known, channels, journal, state.rows, state.latest)
            self.knowledge, state.knowledge = (
                (knowledge, known) if channels.formulas else (None, None)
            )

    @property
    def sources(self) -> tuple[Episodes, ...]:
        known = self.knowledge.sources if self.knowledge else ()
        return self.limits, self.sensors, self.deviations, self._clock, *known, *self.outlooks

    def check(
        self, readings: Readings, profiles: Callable[[], Profiles | None] | None, learning: bool
    ) -> Checked:
        """`profiles` is None until the kind has a model, and the detector waits for that."""
        state, timing = self.state, readings.timing
        count, watched = len(timing.times), len(self.channels)
        readings, known = self.derive(readings)
        health, odd, failed = self._check_sensors(readings)
        by_channel, expected = np.full((2, count, 2, watched), np.nan)
        out = Scored(np.full(count, np.nan), by_channel, expected, np.zeros(count, bool))
        rows = Trail(timing.times, health.readings, out.expected, readings.ids)
        stretch = Stretch(timing, rows, state.trail, state.latest)
        state.rows, state.elapsed = timing.first_row + count, timing.elapsed.item(-1)
        state.latest = max(state.latest, int(timing.times.max()))

        broken, unlearned = self.check_without_model(readings, known, health, failed, stretch)
        empty = np.zeros(count, bool)
        if odd:
            np.isnan(health.readings + readings.values[:, :watched]).all(axis=1, out=empty)
        uses = uses_of(health, timing.timely, unlearned, empty)
        first_scored, gains = self._detect(health, uses, stretch, out, profiles, learning)
        empty[first_scored:] |= np.isnan(out.rows[first_scored:])
        state.trail = stretch.trail(count - 1)

        leading = np.full(count, -1)
        if len(flagged := (out.rows > 1).nonzero()[0]):
            sizes = zeroed(np.abs(out.channels[flagged])).max(axis=1)
            leading[flagged], faulty = sizes.argmax(axis=1), sizes > 1
            faulty[faulty.sum(axis=1) > max(watched // 4, 1)] = False
            health.sound[flagged] = np.where(faulty, np.nan, health.sound[flagged])
        if odd:  # a leap that may prove to be a spike teaches the kind nothing
            health.sound[health.faults[:, :watched] == DOUBTFUL] = np.nan
        if broken is not None:
            out.rows[broken] = np.maximum(out.rows[broken], limits.BREACH_SCORE)
        stopped = ~health.running | out.settling
        return Checked(
            health.readings,
            health.sound,
            empty,
            stopped,
            out.rows,
            leading,
            unlearned,
            out.expected,
            gains,
        )

    def derive(self, readings: Readings) -> tuple[Readings, Known | None]:
        """Fill in the derived columns. The readings that it returns are the sensors' alone."""
        if not self.knowledge:
            return readings, None
        peaks = readings.least, readings.greatest
        known = self.knowledge.derive(readings.values, peaks, readings.timing, readings.behind)
        read = np.ascontiguousarray(readings.values[:, : len(self.channels.names)])
        return readings._replace(values=read), known

    def check_without_model(
        self,
        readings: Readings,
        known: Known | None,
        health: Health,
        failed: bool,
        stretch: Stretch,
    ) -> tuple[Flags | None, Flags | None]:
        """Limits, rules, sensors and the clock. Returns the rows that break a limit, and those
        that their mode leaves unlearned.
        """
        state, knowledge, timing = self.state, self.knowledge, readings.timing
        modes, unlearned = known.modes if known else None, None
        if state.outlook:
            self.outlooks[0].check(health.sound, health.faults, health.running, modes, timing)
        if known and (ahead := state.derived_outlook):
            derived_values = known.values[:, -len(ahead.names) :]
            self.outlooks[-1].check(derived_values, None, health.running, modes, timing)
        broken = self.limits.check(
            readings.least, readings.greatest, health.running, state.rise, stretch, modes
        )
        if knowledge and known:
            if (derived := knowledge.check(known, health.running, stretch)) is not None:
                broken = derived if broken is None else broken | derived
            if not knowledge.modes.learns.all():
                flags, unlearned = knowledge.modes.flags[modes], ~knowledge.modes.learns[modes]
                health.running[~flags] = health.unsure[~flags] = False
        if failed or state.failures.active:
            self.sensors.check(health, stretch)
        if state.clock.active or readings.wrong.any():
            self._clock.check(readings.wrong, readings.behind, stretch)
        return broken, unlearned

    def trail(self) -> Trail:
        return self.state.trail

    def _learned_parts(self) -> tuple[Deviations, Learning]:
        state = self.state
        deviations = Deviations(state.deviations, self.channels, self.journal, state.detector)
        return deviations, Learning(state.adjustments, deviations)

    def _check_sensors(self, readings: Readings) -> tuple[Health, bool, bool]:
        channels, timing = self.channels, readings.timing
        health = Health.blank(len(timing.times), len(channels.names), len(channels))
        running = channels.settings.running
        odd, failed = check_sensors(
            readings.values, timing.times, timing.steps, timing.timely, timing.continuous,
            channels.blast, running.above if running else 0.0,
            self._bounds, self.state.sensors, health,
        )  # fmt: skip
        return health, odd, failed

    def _detect(
        self,
        health: Health,
        uses: Array,
        stretch: Stretch,
        out: Scored,
        profiles: Callable[[], Profiles | None] | None,
        learning: bool,
    ) -> tuple[int, list[tuple[int, Singles]]]:
        """Score the rows, in pieces: the kernel hands back wherever its reference may change.

        Returns the first row for which there was a reference, and each piece's gains.
        """
        detector, timing, start, first_scored = self.state.detector, stretch.timing, 0, len(uses)
        gains = []
        while start < len(uses):
            self._fit_if_due(profiles, learning, int(timing.elapsed[start] - timing.steps[start]))
            first_scored = min(first_scored, start) if detector.fitted else first_scored
            gains.append((start, detector.reference.gain.copy()))
            sample, shift = detector.sample, detector.shift.copy()
            stop, why = scores.score_rows(
                health.sound, health.faults, timing.times, timing.elapsed, timing.steps, uses,
                start, timing.continuous, self._settle, self.channels.placed, self._reference,
                detector.track, detector.averages, detector.progress, sample.rows, sample.times,
                self._work, out,
            )  # fmt: skip
            sample.count, last = int(detector.progress["count"][0]), stop - 1
            now = int(timing.elapsed[last])
            if why == scores.RETURNED:
                off = health.sound[last] - out.expected[last, SHARED]
                out.channels[last, :, self.learning.give_back(out.channels[last], off, now)] = 0
                out.rows[last] = np.nanmax(np.abs(out.channels[last]))
            if self.state.deviations.active or (out.rows[start:stop] > 1).any():
                waiting = WAITING.take(health.faults)
                self.deviations.follow(
                    out.channels,
                    health.readings[:, None],
                    out.expected,
                    stretch,
                    (start, stop),
                    waiting,
                )
            due = now >= detector.progress["review_at"][0] and out.rows[last] > 1
            if why in (scores.RETURNED, scores.REVIEW_DUE) and due:
                detector.progress["review_at"] = now + self.learning.review_every
                for change in (
                    self.learning.review(stretch.trail(last), now, timing.first_row + stop)
                    if learning
                    else ()
                ):
                    self.journal.event(timing.times[last], "accepted", change)
            if shift.any():
                health.sound[start:stop] -= shift
            start = stop
        return first_scored, gains

    def _fit_if_due(
        self, profiles: Callable[[], Profiles | None] | None, learning: bool, now: int
    ) -> None:
        detector = self.state.detector
        if profiles and not detector.fitted:
            detector.fit_due = _LEAST_SAMPLES
        if detector.make_room():
            self.deviations.keep_pace()
        if (
            profiles
            and detector.sample.count >= detector.fit_due
            and (learning or not detector.fitted)
        ):
            detector.fit(profiles(), self.channels.placed, self.deviations.standing(now))
            self.learning.forget_old_levels(now)
            self._adjust()
        detector.schedule()

    def _adjust(self) -> None:
        self._reference, self._bounds = self.learning.reference(), self.learning.bounds()

    def lapse(self, time: int) -> None:
        if names := self.learning.lapse(time):
            self.journal.event(time, "restored", f"the hold ended for {', '.join(names)}")
            self._adjust()

    def owns(self, key: str, incident: str) -> bool:
        return any(
            key.startswith(f"{it.source}:{self.journal.asset}:") or it.find(incident)
            for it in self.sources
        )

    def end_all(self) -> None:
        for source in self.sources:
            for episode in list(source.state.episodes):
                source.end(episode, self.state.rows + 1)

    def feedback(self, details: dict[str, Any], time: int) -> str:
        """Take an operator's outcome for one of these incidents. Returns what it changed."""
        state, changed = self.state, ""
        if details["kind"] in TAUGHT:
            changed = self.learning.obey(details, self.trail(), time, state.elapsed, state.rows)
            self._adjust()
        for source in self.sources:
            if episode := source.find(details["incident"]):
                source.resolve(episode, state.rows)
        return changed

    def undo(self, incident: str) -> str:
        changed = self.learning.undo(incident, self.state.elapsed)
        self._adjust()
        return changed

    def outlook_views(self) -> Iterator[dict[str, Any]]:
        state = self.state
        if state.outlook:
            yield self.outlooks[0].view(state.limits, state.sensors["value"])
        if state.derived_outlook and self.knowledge:
            yield self.outlooks[-1].view(self.knowledge.state.limits, self.knowledge.unwatched())

    def view(self) -> dict[str, Any]:
        """The latest readings in any state, and what the detector made of the last row."""
        state, watched = self.state, len(self.channels)
        sensors, trail, width = state.sensors[:watched], state.trail, state.detector.width
        view = {
            "channels": self.channels.names[:watched],
            "actual": plain(sensors["value"]),
            "read_at": [it or None for it in sensors["read_at"].tolist()],
            "faults": self.sensors.failed(),
        }
        if not (state.detector.fitted and len(trail.times)):
            return view
        expected = np.where(
            state.detector.track.aside, trail.expected[-1, OWN], trail.expected[-1, SHARED]
        )
        expected[np.isnan(trail.actual[-1])] = np.nan
        crept = state.detector.crept * self.channels.placed
        standing = state.deviations.spells["open"].any(axis=0) | state.limits.spells["open"].any(
            axis=0
        )
        return view | {
            "expected": plain(expected),
            "reference": plain(trail.expected[-1, SHARED] - crept),
            "deviation": plain((trail.actual[-1] - expected) / width),
            "noise": plain(width),
            "creep": plain(crept),
            "alarms": [self.channels.names[j] for j in np.flatnonzero(standing)],
        }


def uses_of(health: Health, timely: Flags, unlearned: Flags | None, empty: Flags) -> Array:
    """What the detector is to do with each row."""
    uses = np.where(health.running, scores.LATE + timely, scores.STOPPED * timely).astype(np.uint8)
    uses[health.unsure & timely] = scores.UNSURE
    if unlearned is not None:
        uses[unlearned & health.running] = scores.LATE
    uses[empty & health.running] = scores.EMPTY
    return uses


def rearranged(
    state: AlarmState, channels: Channels, journal: Journal, sources: Ints, renamed: dict[str, str]
) -> AlarmState:
    """For other channels. `sources` gives each one's earlier column, or -1."""
    watched, read = len(state.detector.shift), len(state.sensors)
    # An on-blast channel that is not watched comes after the others.
    blast = [watched if read > watched else -1] * (len(channels.names) - len(channels))
    read_sources = np.array([*sources, *blast], np.int64)
    if not np.array_equal(read_sources, np.arange(read)) or len(sources) != watched:
        rearrange(state.limits, journal, sources, state.rows)
        rearrange(state.failures, journal, read_sources, state.rows)
        rearrange(state.deviations, journal, sources, state.rows)
        if state.outlook:
            state.outlook.rearrange(journal, sources, state.rows)
        sensors = blank_sensors(len(read_sources))
        sensors[read_sources >= 0] = state.sensors[read_sources[read_sources >= 0]]
        state = replace(
            state,
            sensors=sensors,
            detector=state.detector.rearranged(sources),
            trail=Trail.blank(len(sources)),
            rise=None,
            adjustments=[made.rearranged(sources) for made in state.adjustments],
        )
    for source in Alarms(state, channels, journal).sources if renamed else ():
        source.retell(renamed)
    return state
