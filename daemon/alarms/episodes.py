"""The one incident policy: spells of abnormal rows open, raise and end incidents.

Limits, sensor health, the clock and the learned checks each give scores. A subclass says which
spells belong together, and describes them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.journal import Finding, Incident, Journal
from furnacewatch.daemon.alarms.trail import Trail
from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.detect.spells import (
    ANOTHER,
    ENDED,
    GREW,
    OPENED,
    SPELL,
    Debounce,
    Timing,
    follow_spells,
)
from furnacewatch.models.stamps import FOREVER

_MUCH_WORSE = 2.0  # times the excess at which it was resolved, which raises an incident anew
_LEAST_EXCESS = 0.05
_TOLD = SPELL[
    ["start", "end", "changed_row", "since", "until", "peak", "actual", "expected", "worst_row"]
]


@dataclass(slots=True)
class Part:
    """What one channel has added to an incident, on one track of scores."""

    track: int
    column: int
    active: bool = True
    since: int = FOREVER  # elapsed time, of its first and last abnormal rows
    until: int = 0
    peak: float = 0.0
    actual: float = 0.0  # the farthest reading, and what was expected of it
    expected: float = 0.0
    worst_row: int = -1
    id: str | None = None  # of that row's slab or coil
    # For a learned incident: that reading's distance over the limit of a level, the channel's usual
    # deviation, and how far it had crept before.
    size: float = 0.0
    width: float = 0.0
    crept: float = 0.0


@dataclass(slots=True)
class Episode:
    """An open incident."""

    id: str
    key: str
    start: int  # stamps
    end: int
    since: int  # elapsed time: of its start, and of the last part to join
    joined: int
    parts: list[Part] = field(default_factory=list)
    kind: str = ""  # where it is settled at the start
    blamed: list[str] = field(default_factory=list)  # where its parts are not channels
    lasted: int = 0  # as of the last news, as is the evidence
    evidence: dict[str, Any] = field(default_factory=dict)
    resolved_at_peak: float | None = None  # if an operator has given it an outcome
    carried: Finding | None = None  # from an earlier release; it stands until it is passed
    revision: int = 0  # the number of the last row that changed it

    @property
    def peak(self) -> float:
        return max(part.peak for part in self.parts)

    def columns(self) -> list[int]:
        return list(dict.fromkeys(part.column for part in self.parts))


@dataclass(slots=True)
class Standing:
    """The stored state of one source of incidents."""

    spells: Array  # tracks x channels
    episodes: list[Episode] = field(default_factory=list)
    active: bool = False  # whether any spell has begun

    @classmethod
    def blank(cls, tracks: int, channels: int) -> Self:
        return cls(np.zeros((tracks, channels), SPELL))


class Stretch(NamedTuple):
    """The rows of one call."""

    timing: Timing
    rows: Trail
    before: Trail
    latest: int  # the highest stamp before them

    def trail(self, row: int) -> Trail:
        return self.before.then(self.rows, row + 1)


class Episodes(ABC):
    source: str  # begins its keys
    debounce: Debounce

    def __init__(self, state: Standing, channels: Channels, journal: Journal) -> None:
        self.state, self.channels, self.journal = state, channels, journal

    @abstractmethod
    def describe(self, episode: Episode) -> Finding:
        """From the episode alone, so that it does not matter when this is asked."""

    def name_of(self, column: int) -> str:
        return self.channels.names[column]

    def home_of(self, track: int, column: int, row: int) -> Episode | None:
        """The open episode that a new spell joins, if it is not one of its own."""
        return None

    def breaks_away(self, part: Part, episode: Episode) -> bool:
        """Whether a part that has grown has a cause of its own. Its spell then begins anew."""
        return False

    def begin(self, episode: Episode, row: int) -> None:
        """Complete a new episode, which has its first part."""

    def gather(self, episode: Episode, stretch: Stretch, row: int) -> dict[str, Any]:
        """Evidence from the rows up to this one."""
        return {}

    def measure(self, part: Part) -> None:
        """Note what else there is to know of a part's new farthest reading."""

    def accepted_score(self, episode: Episode, spell: Array) -> float:
        """What an operator who resolves it is taken to have seen."""
        return episode.resolved_at_peak or 0.0

    def leave(self, episode: Episode) -> None:
        """Note that an episode has ended."""

    def follow(
        self,
        scores: Floats,
        actual: Floats,
        expected: Floats,
        stretch: Stretch,
        span: tuple[int, int] | None = None,
        waiting: Array | None = None,
    ) -> None:
        """Take the rows of `span`, or all. The arrays are those of `follow_spells`."""
        spells, (row, stop) = self.state.spells, span or (0, len(scores))
        if waiting is None:
            waiting = np.zeros((len(scores), scores.shape[2]), np.uint8)
        rest = (self.debounce, spells)
        while (
            row := follow_spells(
                scores, actual, expected, waiting, stretch.timing, row, stop, *rest
            )
        ) < stop:
            if (overtaken := spells["news"] == ANOTHER).any():
                self._end_overtaken(overtaken, stretch, row)
            else:
                self._take_news(stretch, row)
                row += 1
        for episode in self.state.episodes:
            self._update(episode, stretch)
            if episode.revision > self.journal.open[episode.key].revision:
                self._tell(episode)
        self.state.active = bool(spells["hits"].any())

    def find(self, incident: str) -> Episode | None:
        return next((it for it in self.state.episodes if it.id == incident), None)

    def resolve(self, episode: Episode, rows: int) -> None:
        """An operator has dealt with it. What begins afterwards is another incident."""
        episode.resolved_at_peak = episode.peak
        active = [self.state.spells[it.track, it.column] for it in episode.parts if it.active]
        for spell in active:
            self._watch_resolved(episode, spell)
        if all(spell["calm"] for spell in active):
            self.end(episode, rows)

    def end(self, episode: Episode, rows: int, why: str = "") -> None:
        """End it now, whatever the readings do. `rows` is how many the asset has had."""
        for part in episode.parts:
            self._part_ends(part)
        episode.revision = max(episode.revision, rows)
        self.state.episodes.remove(episode)
        self.leave(episode)
        self._tell(episode, why)

    def retell(self, renamed: dict[str, str]) -> None:
        """Give the open incidents their channels' new names."""
        for episode in self.state.episodes:
            finding = self.journal.open[episode.key].finding
            if renamed.keys() & set(finding.channels):
                names = [renamed.get(name, name) for name in finding.channels]
                episode.evidence, episode.carried = (
                    {},
                    episode.carried and replace(finding, channels=names),
                )
                self._tell(episode)

    def _take_news(self, stretch: Stretch, row: int) -> None:
        spells, number = self.state.spells, stretch.timing.first_row + row
        touched: list[Episode] = []
        tracks, columns = spells["news"].nonzero()
        news = spells[tracks, columns]
        spells["news"], only_grew = 0, set(news["news"].tolist()) == {GREW}
        for at in np.lexsort((-news["peak"], news["since"])).tolist():
            track, column = int(tracks[at]), int(columns[at])
            if news["news"][at] == OPENED:
                self._join(track, column, stretch, row)
            episode, part = next(
                (episode, part)
                for episode in self.state.episodes
                for part in episode.parts
                if part.active and (part.track, part.column) == (track, column)
            )
            if not any(episode is it for it in touched):
                touched.append(episode)
            if news["news"][at] == ENDED:
                self._update(episode, stretch)
                self._part_ends(part)
            elif news["news"][at] == GREW and self.breaks_away(part, episode):
                self._part_ends(part)
        for episode in touched:
            self._update(episode, stretch)
            episode.revision = number + 1
            if not any(part.active for part in episode.parts):
                self.end(episode, number + 1)
                continue
            own = [spells[it.track, it.column] for it in episode.parts if it.active]
            episode.lasted = max(episode.lasted, *(int(spell["lasted"]) for spell in own))
            if any(spell["worst_row"] == number for spell in own) or not episode.evidence:
                episode.evidence = self.gather(episode, stretch, row)
            if not only_grew:  # that is told once, after the last row
                self._tell(episode)

    def _watch_resolved(self, episode: Episode, spell: Array) -> None:
        excess = max(self.accepted_score(episode, spell) - 1, _LEAST_EXCESS)
        spell["touchy"], spell["ceiling"] = True, 1 + _MUCH_WORSE * excess

    def _end_overtaken(self, overtaken: Flags, stretch: Stretch, row: int) -> None:
        for episode in list(self.state.episodes):
            if any(it.active and overtaken[it.track, it.column] for it in episode.parts):
                self._update(episode, stretch)
                self.end(episode, max(stretch.timing.first_row + row, episode.revision + 1))

    def _join(self, track: int, column: int, stretch: Stretch, row: int) -> None:
        spell, timing = self.state.spells[track, column], stretch.timing
        since, episode = int(spell["since"]), self.home_of(track, column, row)
        if episode is None:
            start, key = (
                int(spell["start"]),
                f"{self.source}:{self.journal.asset}:{self.name_of(column)}:{track}",
            )
            episode = Episode(
                "", f"{key}:{start}", start, start, since, since, [Part(track, column)]
            )
            self.begin(episode, row)
            # A stamp that has come before may have opened an incident before.
            if timing.times[row] <= timing.times[:row].max(initial=stretch.latest):
                episode.key += f":{timing.first_row + row}"
            episode.id = self.journal.id(episode.key, episode.start)
            self.state.episodes.append(episode)
        elif part := next(
            (it for it in episode.parts if (it.track, it.column) == (track, column)), None
        ):
            part.active = True
        else:
            episode.joined = (
                episode.joined if column in episode.columns() else max(episode.joined, since)
            )
            episode.parts.append(Part(track, column))
        if episode.resolved_at_peak:
            self._watch_resolved(episode, spell)

    def _update(self, episode: Episode, stretch: Stretch) -> None:
        spells = self.state.spells.view(_TOLD)
        for part in episode.parts:
            if not part.active:
                continue
            start, end, changed, since, until, peak, actual, expected, worst_row = spells.item(
                part.track, part.column
            )
            episode.start, episode.end = min(episode.start, start), max(episode.end, end)
            episode.revision = max(episode.revision, changed + 1)
            part.since, part.until, part.peak = min(part.since, since), until, max(part.peak, peak)
            farther = abs(actual - expected) > abs(part.actual - part.expected)
            if farther or (part.worst_row < 0 and actual == actual):
                part.actual, part.expected, part.worst_row = actual, expected, worst_row
                ids = stretch.before.ids + stretch.rows.ids
                at = part.worst_row - stretch.timing.first_row + len(stretch.before.ids)
                part.id = ids[at] if 0 <= at < len(ids) else None
                self.measure(part)

    def _part_ends(self, part: Part) -> None:
        if part.active:
            self.state.spells[part.track, part.column], part.active = 0, False

    def _tell(self, episode: Episode, why: str = "") -> None:
        if episode.carried and episode.peak <= episode.carried.score:
            finding = replace(episode.carried, evidence=dict(episode.carried.evidence))
        else:
            finding = self.describe(episode)
            finding.evidence |= episode.evidence
        if why:
            finding.evidence["summary"] += f" {why}"
        end = None if any(part.active for part in episode.parts) else episode.end
        about = (episode.id, self.journal.asset, episode.key, episode.start)
        self.journal.store(Incident(*about, finding, end, episode.revision))


def rearrange(state: Standing, journal: Journal, sources: Ints, rows: int) -> None:
    """Follow a change of channels. An incident that loses all of its own ends."""
    places = {int(source): column for column, source in enumerate(sources)}
    state.spells = np.ascontiguousarray(state.spells[:, sources])
    state.spells[:, sources < 0] = 0
    for episode in list(state.episodes):
        episode.parts = [
            replace(it, column=places[it.column]) for it in episode.parts if it.column in places
        ]
        if not any(part.active for part in episode.parts):
            state.episodes.remove(episode)
            journal.store(replace(journal.open[episode.key], end=episode.end, revision=rows + 1))
