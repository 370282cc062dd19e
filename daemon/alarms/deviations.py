"""Incidents from the detector's scores: which channels share a cause, and what to call it."""

import math
from collections.abc import Sized
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np

from furnacewatch.connectors.durations import HOUR_MS, MINUTE_MS
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.episodes import Episode, Episodes, Part, Standing, Stretch
from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.daemon.alarms.limits import about
from furnacewatch.daemon.alarms.severity import severity_of_sizes
from furnacewatch.models.detect.detector import Detector, Excursion
from furnacewatch.models.detect.spells import Debounce
from furnacewatch.models.detect.statistics import CREEP, LEVEL_NOW, OWN, SHARED

_NAMED = 12  # channels whose readings the evidence lists
_BROAD_SHARE, _LEAST_BROAD = 0.25, 4  # of the channels; more than so many make a broad change
_TOGETHER_SAMPLES, _TOGETHER_MS = 6, HOUR_MS // 4  # spells that begin so close have one cause
_LATELY = 3  # such spans, after which an incident takes in no channel with a cause of its own
EXCESS = 0.8  # a score of 1.1 opens an incident after 8 rows, or minutes
_LONG_STOP_MS = 24.0 * HOUR_MS  # what is amiss after it is a new incident
_STANDS_OUT = 1.5  # times the score of the others that contradict their peers, in a broad change
_LOCAL_CHANNELS = 3  # that a local fault may take with it
MARGINAL = 1.5  # an incident with a lower peak that ends by itself is part of the channel's nature
_PRECEDENT = 0.8  # of a deviation
_CREPT = 0.15  # of the limit of creep, which the reference has followed, from which it is named
_SLIP_WIDTHS = 3.0  # a mistyped reading is no further from the expected one once it is mended,
_WILD_WIDTHS = 20.0  # and at least this far as it stands
_PRIORITIES = ("low", "normal", "high")


class Deviations(Episodes):
    source = "learned"

    def __init__(
        self, state: Standing, channels: Channels, journal: Journal, detector: Detector
    ) -> None:
        super().__init__(state, channels, journal)
        self.detector = detector
        self.keep_pace()

    def keep_pace(self) -> None:
        """The averages move once a slot, so it takes some slots to see that all is calm."""
        it, row_ms = self.channels.settings.incidents, max(self.detector.sample.slot / 2, MINUTE_MS)
        self.debounce = Debounce(
            it.debounce, 1.0, float(it.clear), 1 - it.deadband, EXCESS, float(row_ms), _LONG_STOP_MS
        )

    def is_broad(self, episode: Episode) -> bool:
        return self.are_many(episode.columns())

    def are_many(self, columns: Sized) -> bool:
        return len(columns) > max(_BROAD_SHARE * len(self.channels), _LEAST_BROAD)

    def home_of(self, track: int, column: int, row: int) -> Episode | None:
        """A local episode that has its channel, or a broad one, or the latest related one."""
        spell, latest_first = self.state.spells[track, column], self.state.episodes[::-1]
        window = self._together(int(spell["until"]))
        for episode in latest_first:
            own = [it for it in episode.parts if it.column == column]
            lately = any(it.active or spell["since"] - it.until <= _LATELY * window for it in own)
            if lately and not self.is_broad(episode):
                return episode
        broad_first = sorted(latest_first, key=lambda it: not self.is_broad(it))
        return next((it for it in broad_first if self._belongs(track, column, it, window)), None)

    def _belongs(self, track: int, column: int, episode: Episode, window: float) -> bool:
        spell = self.state.spells[track, column]
        members = episode.columns()
        reference = self.detector.reference
        if episode.resolved_at_peak and column not in members:
            return False
        peers = set(reference.peers[reference.weights[:, column] != 0, column].tolist())
        # A channel that contradicts its peers has a cause of its own, unless they began together.
        contradicts = self.state.spells["hits"][OWN, column] > 0 and bool(peers)
        later = spell["since"] - episode.joined
        together, geometry = later <= window, self.channels.geometry
        if self.is_broad(episode):
            taking_part = any(it.active and it.column == column for it in episode.parts)
            apart = contradicts and not taking_part and later > _LATELY * window
            apart = apart or self._stands_out(track, column)
            return not apart or spell["since"] - episode.since <= window
        if not contradicts and peers & set(members):
            return True
        if not (self.channels.placed[column] and self.channels.placed[members].any()):
            return bool(together)
        if self.state.spells["hits"].any(axis=0).sum() > _BROAD_SHARE * len(self.channels):
            return bool(together)
        hot = self._is_hot(episode.parts[0])
        # A scaffold spreads for hours. A second hot stave deserves its own look.
        spreading = not hot and bool(set(geometry.neighbours(column).tolist()) & set(members))
        return hot == (spell["score"] > 0) and (
            spreading or (together and geometry.touch(column, members))
        )

    def breaks_away(self, part: Part, episode: Episode) -> bool:
        spell = self.state.spells[part.track, part.column]
        return bool(
            spell["peak"] > _STANDS_OUT * part.peak
            and self.is_broad(episode)
            and spell["until"] - episode.since > self._together(int(spell["until"]))
            and self._stands_out(part.track, part.column)
        )

    def _stands_out(self, track: int, column: int) -> bool:
        """Whether a channel contradicts its peers far more than the rest of a broad change."""
        spells = self.state.spells[OWN]
        scores = np.abs(spells["score"]) * (spells["hits"] > 0)
        rest = np.sort(scores)[:-_LOCAL_CHANNELS].max(initial=1)
        has_peers = self.detector.reference.weights[:, column].any()
        return bool(track == OWN and has_peers and scores[column] > _STANDS_OUT * rest)

    def _is_hot(self, part: Part) -> bool:
        if part.worst_row < 0:  # it has joined in this very row
            return bool(self.state.spells[part.track, part.column]["score"] > 0)
        return part.actual > part.expected

    def _together(self, now: int) -> float:
        sample = self.detector.sample
        times = sample.times[sample.during(0, now)][-2 * _TOGETHER_SAMPLES :].tolist()
        spacing = median([b - a for a, b in pairwise(times)] or [0])
        return max(_TOGETHER_SAMPLES * spacing, _TOGETHER_MS)

    def gather(self, episode: Episode, stretch: Stretch, row: int) -> dict[str, Any]:
        trail = stretch.trail(row)
        ranked = self._ranked(episode)
        expected = trail.expected[:, SHARED if self.is_broad(episode) else ranked[0].track]
        return trail.evidence(self.channels, [part.column for part in ranked], expected)

    def measure(self, part: Part) -> None:
        reference, off = self.detector.reference, part.actual - part.expected
        gain = reference.gain.item(part.column)
        limit = (reference.above if off > 0 else reference.below).item(LEVEL_NOW, part.column)
        part.width, part.size = (1 / gain, abs(off) * gain / limit) if gain else (0.0, 0.0)
        if part.size > 1 and not self.channels.matters(part.column) and self._has_precedent(part):
            part.size = 1.0
        crept = -reference.middle[CREEP, part.column] / reference.above[CREEP, part.column]
        part.crept = (
            float(self.detector.crept[part.column])
            if self.channels.placed[part.column] and abs(crept) > _CREPT and crept * off > 0
            else 0.0
        )

    def _has_precedent(self, part: Part) -> bool:
        """Whether the channel has been about as far out in the weeks before, as utilities are."""
        sample, off = self.detector.sample, part.actual - part.expected
        earlier = sample.rows[sample.during(0, part.since - 1), part.column]
        usual = self.detector.centres[:, part.column]
        beyond = earlier - (usual.max() if off > 0 else usual.min())
        return bool((beyond / off > _PRECEDENT).any())

    def describe(self, episode: Episode) -> Finding:
        channels, ranked = self.channels, self._ranked(episode)
        slips = [it for it in ranked if channels.settings.typed_by_hand and _is_mistyped(it)]
        if slips and any(it.size >= 1 for it in ranked if it not in slips):
            # Something else is amiss too, and a slip must neither hide it nor make it look worse.
            ranked, slips = [it for it in ranked if it not in slips], []
        first, columns = ranked[0], [part.column for part in ranked]
        names, hot = [channels.names[j] for j in columns], first.actual > first.expected
        kind = (
            "broad_change"
            if self.is_broad(episode)
            else "creep"
            if first.crept
            else channels.geometry.name(columns, hot)
        )
        actual = channels.quote(first.column, first.actual)
        expected = channels.quote(first.column, first.expected - first.crept, first.width)
        summary = (
            f"{about(first.id, channels)}{names[0]} read {actual} where {expected} was expected"
        )
        summary += f", and {len(names) - 1} more moved with it." if len(names) > 1 else "."
        readings = [
            {
                "name": name,
                "expected": float(f"{part.expected - part.crept:.7g}"),
                "actual": part.actual,
            }
            for name, part in zip(names, ranked[:_NAMED], strict=False)
        ]
        priority = max((channels.details[j].priority for j in columns), key=_PRIORITIES.index)
        stave = any(channels.placed[it.column] and it.actual > it.expected for it in ranked)
        severity = severity_of_sizes([it.size for it in ranked], episode.lasted, priority, stave)
        evidence = {"summary": summary, "channels": readings}
        if channels.settings.zero_is_fault and first.actual == 0 and not self.is_broad(episode):
            return Finding("zero_reading", episode.peak, names, "instrument", "low", evidence)
        if slips:
            evidence["summary"] = f"{summary} It looks like a typing error: check the record."
            return Finding("typing_error", episode.peak, names, "instrument", "medium", evidence)
        return Finding(kind, episode.peak, names, "process", severity, evidence)

    def _ranked(self, episode: Episode) -> list[Part]:
        """A part for each channel, the farthest from its usual range first."""
        best: dict[int, Part] = {}
        for part in sorted(episode.parts, key=lambda part: (-part.size, -part.peak)):
            best.setdefault(part.column, part)
        return list(best.values())

    def leave(self, episode: Episode) -> None:
        if episode.peak >= MARGINAL:
            self.detector.excursions += [
                Excursion(it.column, it.since, it.until, it.track == OWN) for it in episode.parts
            ]

    def standing(self, now: int) -> list[Excursion]:
        parts = (part for episode in self.state.episodes for part in episode.parts)
        return [
            Excursion(it.column, it.since, now if it.active else it.until, it.track == OWN, True)
            for it in parts
        ]


def _is_mistyped(part: Part) -> bool:
    """It has a digit too many or too few, or is twenty times what it should be.

    567 for 1567 and 0.045 for 0.0045 are such slips. A flow that falls to 0, or trebles, is not.
    """
    actual, expected, width = part.actual, part.expected, part.width
    if min(actual, expected) <= 0 or abs(actual - expected) < _WILD_WIDTHS * width:
        return False
    leading = 10.0 ** math.floor(math.log10(expected))
    mended = [actual * 10.0**places for places in (-2, -1, 1, 2, 3)]
    if leading / 10 <= actual < leading:
        mended.append(actual + expected // leading * leading)
    fits = any(abs(it - expected) <= _SLIP_WIDTHS * width for it in mended)
    return fits or actual > 20 * (expected + width)
