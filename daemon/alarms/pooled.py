"""The alarms of a pool's member. Its rows are scored with all the others', against its norms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.deviations import Deviations
from furnacewatch.daemon.alarms.episodes import Episode, Part, Stretch
from furnacewatch.daemon.alarms.instruments import WAITING
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.alarms.learning import Adjustment, Learning
from furnacewatch.daemon.alarms.stack import Alarms, AlarmState
from furnacewatch.daemon.alarms.trail import ROWS, Trail
from furnacewatch.models.arrays import Array, Floats, Ints, Singles
from furnacewatch.models.columns import column_quantiles
from furnacewatch.models.detect.norms import GAIN, STEP, Norms, Relations
from furnacewatch.models.detect.spells import SPELL
from furnacewatch.models.detect.statistics import LEVEL_NOW

_TOGETHER_ROWS = 6  # spells that begin so close have one cause
_LEVEL_ROWS, _WIDTH_ROWS = 8, 12  # of an incident, that show its level; that can show its spread
_WIDER = 2.0  # times the old deviation, from which an accepted change is one of spread too
_WHOLE_SPELL = np.dtype((np.void, SPELL.itemsize))


class Recent(NamedTuple):
    """A member's latest rows, each in the cell of its number modulo `ROWS`."""

    numbers: Ints  # -1 for an empty cell
    times: Ints
    actual: Floats
    expected: Array  # float32

    @classmethod
    def blank(cls, channels: int) -> "Recent":
        actual, expected = np.zeros((ROWS, channels)), np.zeros((ROWS, 2, channels), np.float32)
        return cls(np.full(ROWS, -1), np.zeros(ROWS, np.int64), actual, expected)

    def put(self, slots: tuple[Ints, ...], rows: "Recent") -> None:
        """`slots` are those of the rows' members, if these are all members' side by side."""
        cells = (*slots, rows.numbers % ROWS)
        self.numbers[cells], self.times[cells] = rows.numbers, rows.times
        self.actual[cells], self.expected[cells] = rows.actual, rows.expected


@dataclass(slots=True)
class Place:
    """A member's part of its pool's arrays."""

    norms: Norms
    recent: Recent
    factors: Singles  # on its learned limits
    bounds: Array  # for `check_sensors`
    relations: Relations


class MemberAlarms(Alarms):
    """The pool calls its steps. `place` stands in for the state's detector, which stays blank."""

    deviations: "MemberDeviations"

    def __init__(
        self, state: AlarmState, channels: Channels, journal: Journal, place: Place
    ) -> None:
        self.place = place
        super().__init__(state, channels, journal)

    def move_to(self, place: Place) -> None:
        self.place = place
        self.deviations, self.learning = self._learned_parts()
        self._adjust()

    def needs_every_row(self) -> bool:
        """Whether it has limits or rules to test, or an incident that needs no model."""
        state = self.state
        given = self.limits.any or state.outlook or self.knowledge
        return bool(given or state.limits.active or state.failures.active or state.clock.active)

    def telling_run(self) -> int:
        """How many outliers in a row can open or change an incident."""
        return 1 if self.state.deviations.active else self.deviations.debounce.hits

    def trail(self) -> Trail:
        numbers, times, actual, expected = self.place.recent
        cells = numbers.argsort()[np.count_nonzero(numbers < 0) :]
        return Trail(
            times[cells], actual[cells], expected[cells].astype(float), self.state.trail.ids
        )

    def review(self, stretch: Stretch, row: int, learning: bool) -> None:
        """Learn the changes that have lasted up to this row."""
        timing = stretch.timing
        now, rows = timing.elapsed.item(row), timing.first_row + row + 1
        self.place.norms.progress["review_at"] = now + self.learning.review_every
        for change in self.learning.review(stretch.trail(row), now, rows) if learning else ():
            self.journal.event(timing.times[row], "accepted", change)

    def _learned_parts(self) -> tuple["MemberDeviations", Learning]:
        deviations = MemberDeviations(self.state, self.channels, self.journal, self.place)
        return deviations, MemberLearning(self.state.adjustments, deviations, self.place)

    def _adjust(self) -> None:
        self.place.factors[:], self.place.bounds[:] = (
            self.learning.factors(),
            self.learning.bounds(),
        )


class MemberDeviations(Deviations):
    def __init__(
        self, state: AlarmState, channels: Channels, journal: Journal, place: Place
    ) -> None:
        super().__init__(state.deviations, channels, journal, state.detector)
        self._place, self._steps = place, np.zeros(0, np.int64)

    def take(self, scores: Singles, faults: Array, stretch: Stretch, span: tuple[int, int]) -> None:
        rows, self._steps = stretch.rows, stretch.timing.steps
        arrays = scores.astype(np.float64), rows.actual[:, None], rows.expected
        self.follow(*arrays, stretch, span, WAITING[faults])
        # What is left of a forgiven spell would differ with whether its row was ever followed.
        self.state.spells.view(_WHOLE_SPELL)[self.state.spells["hits"] == 0] = b""

    def home_of(self, track: int, column: int, row: int) -> Episode | None:
        """The episode that has its channel, or else the latest that is broad, new or related."""
        latest_first = self.state.episodes[::-1]
        if own := next((it for it in latest_first if column in it.columns()), None):
            return own
        lately = self.state.spells[track, column]["since"] - _TOGETHER_ROWS * self._steps[row]
        weights = self._place.relations.weights[:, column]
        for it in latest_first:
            related = self.is_broad(it) or it.joined >= lately or weights[it.columns()].any()
            if related and not it.resolved_at_peak:
                return it
        return None

    def breaks_away(self, part: Part, episode: Episode) -> bool:
        return False

    def measure(self, part: Part) -> None:
        norms, off = self._place.norms, abs(part.actual - part.expected)
        if gain := norms.planes.item(GAIN, part.column):
            part.width, part.size = 1 / gain, off * gain / norms.limits.item(LEVEL_NOW, part.column)

    def leave(self, episode: Episode) -> None:
        """The kernel has itself kept the episode's rows out of the norms."""


class MemberLearning(Learning):
    def __init__(self, adjustments: list[Adjustment], deviations: Deviations, place: Place) -> None:
        super().__init__(adjustments, deviations)
        self.norms, self._relations = place.norms, place.relations

    def _settled(self) -> int:
        return int(self.norms.progress["settles_at"][0])

    def _forget(self, columns: list[int], since: int, until: int) -> None:
        self.norms.distrust(columns)

    def _accept(self, made: Adjustment, episode: Episode, trail: Trail, rows: int, why: str) -> str:
        norms, widths = self.norms, self.norms.width()
        columns = list(dict.fromkeys(part.column for part in episode.parts if part.active))
        readings = trail.actual[trail.times >= episode.start]
        self._deviations.end(episode, rows, why)
        for j in columns:
            own = readings[readings[:, j] == readings[:, j], j, None]
            if not (len(own) and widths[j] > 0):
                continue
            made.steps[j] = step = float(np.median(own[-_LEVEL_ROWS:]) - norms.level[j])
            norms.move(j, step)
            low, high = column_quantiles(own, 0.16, 0.84)[:, 0]
            if len(own) >= _WIDTH_ROWS and (high - low) / 2 > _WIDER * widths[j]:
                norms.widen(j, (high - low) / 2)
        if moved := list(made.steps):
            widths = norms.width()
            misfit = self._relations.misfit((readings - norms.level) / widths, moved)
            for j, step in zip(moved, (misfit * widths[moved]).tolist(), strict=True):
                made.steps[j] += step
                norms.move(j, step)
        return self._moves(made.steps)

    def _take_back(self, made: Adjustment, now: int) -> None:
        for j, step in made.steps.items():
            # What the readings have given back themselves needs no taking back.
            left = self.norms.planes.item(STEP, j)
            step = float(np.clip(step, min(left, 0), max(left, 0)))
            self.norms.move(j, -step)
