"""The recent slabs of one caster, and the labels that join them."""

import hashlib
import math
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from furnacewatch.daemon.engine.inbox import Label
from furnacewatch.daemon.engine.labelled import MOST_ROWS
from furnacewatch.daemon.monitors.caster.settings import Settings
from furnacewatch.models.arrays import Array, Flags, Floats, Ints, kernel
from furnacewatch.models.caster.risk import DEFECT, UNKNOWN
from furnacewatch.models.ring import Ring

MOST_WAITING = 10_000
# A slab's marks: it was queued at random; it has had an outcome; its outcome is an inspector's.
SAMPLED, COUNTED, INSPECTED = 1, 2, 4


@lru_cache(maxsize=4096)
def code_of(text: str) -> int:
    """A name as a number that a float holds exactly, so that no vocabulary has to be kept."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 12


def key_of(slab: str | None, time: int) -> int:
    """What a label and its slab have in common: the id or, failing that, the time."""
    return time if slab is None else -(2**60) - code_of(slab)


def features_of(values: Floats, texts: Array, n_categories: int) -> Floats:
    """The channels, then a code for each category."""
    features = np.empty((len(values), values.shape[1] + n_categories))
    features[:, : values.shape[1]] = values
    if n_categories and len(values):
        features[:, values.shape[1] :] = [
            [math.nan if text is None else code_of(text) for text in row]
            for row in texts[:, :n_categories].tolist()
        ]
    return features


def id_column(settings: Settings) -> int | None:
    return None if settings.id is None else settings.text_fields().index(settings.id)


def ids_of(texts: Array, column: int | None) -> list[str | None]:
    return [None] * len(texts) if column is None else texts[:, column].tolist()


@dataclass(slots=True)
class LabelCounts:
    """Labels since the monitor started."""

    joined: int = 0  # a slab's first
    defects: int = 0  # among those joined, as they now stand
    unmatched: int = 0
    invalid: int = 0
    corrected: int = 0
    withdrawn: int = 0


class LabelResult(NamedTuple):
    """What a label or an inspector has done to one slab."""

    number: int
    outcome: int
    before: int
    overrules: bool  # an inspector had said otherwise
    first: bool  # so the model should learn it
    again: bool  # the slab has had an outcome, though that may have been taken back
    labels: int  # that have changed a slab so far


@dataclass(slots=True)
class Slabs:
    """A table of rings, in which a slab keeps its number.

    Slabs are added a batch at a time, and labels that came between them are joined afterwards. So
    the rings have room for a batch beyond the history, and a label sees only the slabs `reached`.
    """

    times: Ring
    keys: Ring
    features: Ring
    scores: Ring
    risks: Ring  # as served, before the label was known
    queued: Ring
    outcomes: Ring
    addressed: Ring  # whether a label has been meant for this very slab
    # By key, oldest first: the end of the wait, and the outcome.
    waiting: dict[int, tuple[int, int]] = field(default_factory=dict)
    tally: LabelCounts = field(default_factory=LabelCounts)
    marks: Ring = field(default_factory=lambda: Ring(0))
    reached: int = 0

    def __post_init__(self) -> None:
        if not self.marks.capacity:  # as stored by release 0.2.0
            known = self.outcomes
            cells = np.where(known.cells != UNKNOWN, COUNTED, 0).astype(np.int8)
            self.marks = Ring(known.capacity, known.total, cells, known.floor)
            self.reached = known.total
            self.resize(known.capacity)

    @classmethod
    def blank(cls, history: int) -> "Slabs":
        rings = [Ring(history + MOST_ROWS) for _ in range(9)]
        return cls(*rings[:8], marks=rings[8])  # type: ignore[arg-type,misc]

    @property
    def total(self) -> int:
        return self.times.total

    @property
    def history(self) -> int:
        return self.times.capacity - MOST_ROWS

    @property
    def first(self) -> int:
        """The number of the oldest slab that counts as kept."""
        return max(self.times.first, self.reached - self.history)

    def add(self, times: Ints, keys: Ints, features: Floats, scores: Floats) -> None:
        """Keep slabs, as yet without a risk. Call `reach` for each."""
        self.times.append(times)
        self.keys.append(keys)
        self.features.append(features)
        self.scores.append(scores)
        self.risks.append(np.full(len(times), np.nan))
        self.outcomes.append(np.full(len(times), UNKNOWN, np.int8))
        self.marks.append(np.zeros(len(times), np.int8))
        for flags in (self.queued, self.addressed):
            flags.append(np.zeros(len(times), bool))

    def reach(self) -> list[LabelResult]:
        """Count the next slab as cast, and give it its label if that was waiting."""
        number, self.reached = self.reached, self.reached + 1
        if not self.waiting or (key := self.keys.item(number)) not in self.waiting:
            return []
        if self.waiting[key][0] < self.times.item(number):
            return []
        self.addressed.put(number, True)
        return [self.set_outcome(number, self.waiting.pop(key)[1])]

    def find(self, key: int, time: int, first: int, stop: int) -> int:
        """Of these slabs, the last with this key by that time, else the first, else -1."""
        return (
            _search(self.keys.cells, self.times.cells, first, stop, key, time) if self.keys else -1
        )

    def would_know(self, time: int) -> bool:
        """Whether a slab of this time would still be kept, had it been sent before."""
        return not self.first or time >= self.times.item(self.first)

    def twins(self, key: int, time: int, first: int) -> list[Floats]:
        """The features of the slabs from this number on that have this key and time."""
        numbers = self.keys.find(key).tolist()
        return [
            self.features.get(it) for it in numbers if it >= first and self.times.item(it) == time
        ]

    def join(self, label: Label, wait_until: int) -> list[LabelResult]:
        """Apply a label. The latest holds.

        0 is a good slab, and more is a defect: a count or a class code. Less takes a result back.
        """
        key, value = key_of(label.id, label.time), label.values[0]
        if value != value:
            self.tally.invalid += 1
            return []
        outcome = int(value > 0) if value >= 0 else UNKNOWN
        if label.id is None:
            numbers = self._of_time(key, outcome)
        else:
            number = self.find(key, label.time, self.first, self.reached)
            numbers = [number] if number >= 0 else []
        if outcome == UNKNOWN:
            return self._withdraw(key, numbers)
        if not numbers:
            self._hold(key, outcome, wait_until)
        # A label that stands for all the rows of its time is counted and learned once.
        return [self.set_outcome(it, outcome, counts=it == numbers[0]) for it in numbers]

    def set_outcome(
        self, number: int, outcome: int, *, inspected: bool = False, counts: bool = True
    ) -> LabelResult:
        before, marks, tally = self.outcomes.item(number), self.marks.item(number), self.tally
        first = counts and outcome != UNKNOWN and not marks & COUNTED
        if first:
            tally.joined += 1
            tally.defects += outcome == DEFECT
        elif counts:
            tally.corrected += not inspected and UNKNOWN != outcome != before
            tally.defects += (outcome == DEFECT) - (before == DEFECT)
        self.outcomes.put(number, outcome)
        self.marks.put(number, marks & ~INSPECTED | COUNTED * first | INSPECTED * inspected)
        overrules = bool(marks & INSPECTED) and UNKNOWN != before != outcome
        labels = tally.joined + tally.corrected + tally.withdrawn
        return LabelResult(number, outcome, before, overrules, first, bool(marks & COUNTED), labels)

    def expire(self, now: int) -> None:
        while self.waiting and next(iter(self.waiting.values()))[0] < now:
            self._drop_oldest()

    def labelled(self) -> Ints:
        """The numbers of the slabs whose outcome is known, oldest first."""
        return self.first + np.flatnonzero(self.outcomes.last(self.history) != UNKNOWN)

    def lessons(self, numbers: Ints) -> tuple[Floats, Flags]:
        """The features and defect flags of those slabs that are still kept and labelled."""
        outcomes = self.outcomes.get(numbers)
        known = (numbers >= self.first) & (outcomes != UNKNOWN)
        return self.features.get(numbers[known]), outcomes[known] == DEFECT

    def resize(self, history: int) -> None:
        for ring in (getattr(self, it.name) for it in fields(self)):
            if isinstance(ring, Ring):
                ring.resize(history + MOST_ROWS)

    def _of_time(self, time: int, outcome: int) -> list[int]:
        """One label covers every row of its time. Several go to the rows in turn."""
        numbers = [it for it in self.keys.find(time).tolist() if self.first <= it < self.reached]
        if numbers and outcome != UNKNOWN:
            numbers = [it for it in numbers if not self.addressed.item(it)] or numbers
            self.addressed.put(numbers[0], True)
        return numbers

    def _withdraw(self, key: int, numbers: list[int]) -> list[LabelResult]:
        """What an inspector has seen stands."""
        given = [
            it
            for it in numbers
            if self.outcomes.item(it) != UNKNOWN and not self.marks.item(it) & INSPECTED
        ]
        if given or key in self.waiting:
            self.waiting.pop(key, None)
            self.tally.withdrawn += 1
        else:
            self.tally.invalid += 1
        return [self.set_outcome(it, UNKNOWN, counts=it == given[0]) for it in given]

    def _hold(self, key: int, outcome: int, until: int) -> None:
        self.waiting.pop(key, None)
        self.waiting[key] = until, outcome
        if len(self.waiting) > MOST_WAITING:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        del self.waiting[next(iter(self.waiting))]
        self.tally.unmatched += 1


@kernel
def _search(keys: Ints, times: Ints, first: int, stop: int, key: int, time: int) -> int:
    """Ids may be used again. Labels are for recent slabs, so the search starts from the newest."""
    found, cell = -1, stop % keys.shape[0]
    for number in range(stop - 1, first - 1, -1):
        cell = (cell or keys.shape[0]) - 1
        if keys[cell] == key:
            found = number
            if times[cell] <= time:
                break
    return found
