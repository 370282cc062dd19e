"""What the fleet remembers of one furnace."""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

import numpy as np

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS
from furnacewatch.models.arrays import Array, Floats, Ints, Singles
from furnacewatch.models.ring import Ring

_MISSED_REPORTS = 10  # that make a furnace silent
_UNDONE = 5  # earlier acceptances that can still be undone
_LEAST_SILENCE = 6 * HOUR_MS


@dataclass(slots=True)
class Acceptance:
    """An operator has taken a fall for the furnace's new level."""

    incident: str
    first_row: int  # those before it are no longer compared with
    baseline: Floats | None  # the one before, for an undo


@dataclass(slots=True)
class Furnace:
    """The three rings are the columns of its latest rows."""

    name: str
    values: Ring
    times: Ring
    votes: Ring  # the id of the group that each row fell in, or 0
    last_time: int | None = None
    places: dict[str, str] = field(default_factory=dict)  # by level above the furnace
    heard: bool = False  # since the last roll call, so that a slow clock is not taken for silence
    silent: bool = False
    # As of the latest ranking:
    usual: Floats | None = None  # each indicator's median over the period
    group: int | None = None
    grouped_at: int = 0  # its row count when it entered the group
    score: float | None = None
    rank: int | None = None
    baseline: Floats | None = None  # its medians over months, less what its peers' moved by
    acceptances: list[Acceptance] = field(default_factory=list)

    @classmethod
    def new(cls, name: str, history: int) -> "Furnace":
        return cls(name, Ring(history), Ring(history), Ring(history))

    def hear(self, time: int) -> bool:
        """Whether a row is later than all before it. That moves the furnace's clock."""
        if fresh := self.last_time is None or time > self.last_time:
            self.last_time, self.heard = time, True
        return fresh

    def remember(self, times: Ints, values: Singles, votes: Ints) -> None:
        self.values.append(values)
        self.times.append(times)
        self.votes.append(votes)

    def resize(self, history: int) -> None:
        if self.values.capacity != history:
            for ring in (self.values, self.times, self.votes):
                ring.resize(history)

    def rearrange(self, sources: Ints) -> None:
        """Keep the rows through a change of channels. The group and rank are found again."""
        self.values.rearrange(sources)
        self.usual = self.group = self.score = self.rank = self.baseline = None
        self.acceptances.clear()

    def has_stopped(self, now: int) -> bool:
        """Whether it has missed many reports, by its own rhythm. A first one is taken as daily."""
        if not len(self.times):
            return True
        if now - self.times.item(self.times.total - 1) <= _LEAST_SILENCE:
            return False
        times = self.times.last(_MISSED_REPORTS).tolist()
        rhythm = median([later - it for it, later in pairwise(times)] or [DAY_MS])
        return bool(now - times[-1] > _MISSED_REPORTS * rhythm)

    def rows_in_group(self) -> int:
        return min(self.values.total - self.grouped_at, len(self.values))

    def comparable_rows(self) -> int:
        """The latest rows, since it entered its group and since a fall was accepted."""
        first = max((it.first_row for it in self.acceptances), default=0)
        return min(self.rows_in_group(), self.values.total - first)

    @property
    def fall_key(self) -> str:
        return f"fall {self.name}"

    def accept(self, incident: str, period: int) -> None:
        made = Acceptance(incident, self.values.total - period, self.baseline)
        self.acceptances, self.baseline = [*self.acceptances[-_UNDONE:], made], None

    def undo(self, incident: str) -> bool:
        if made := next((it for it in self.acceptances if it.incident == incident), None):
            self.acceptances = [it for it in self.acceptances if it is not made]
            self.baseline = made.baseline
        return made is not None


def stacked(tables: list[Array], length: int) -> Array:
    """Tables of up to `length` rows as one array, padded with NaN before their first rows."""
    stack = np.full((len(tables), length, tables[0].shape[1]), np.nan, np.float32)
    for layer, table in zip(stack, tables, strict=True):
        layer[length - len(table) :] = table
    return stack
