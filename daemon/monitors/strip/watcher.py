"""Assign each coil to a cluster, and flag the doubtful ones for a tensile test."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from furnacewatch.connectors.durations import MINUTE_MS
from furnacewatch.connectors.packing import unpack
from furnacewatch.daemon.alarms.episodes import Standing
from furnacewatch.daemon.engine.inbox import Command, Label
from furnacewatch.daemon.engine.watcher import (
    MONITORING,
    ColumnType,
    DriftRule,
    Gauge,
    Legacy,
    Measures,
    Rows,
    Watcher,
)
from furnacewatch.daemon.monitors.resumption import Resumption
from furnacewatch.daemon.monitors.strip.flags import Flag, FlaggedCoils, Results
from furnacewatch.daemon.monitors.strip.model import StripTraining, fit, read_coils, text_column
from furnacewatch.daemon.monitors.strip.off_grade import OffGrade, Stray, Strays
from furnacewatch.daemon.monitors.strip.sampling import REASONS, pick, priorities_of, reasons_of
from furnacewatch.daemon.monitors.strip.settings import Settings
from furnacewatch.daemon.monitors.strip.view import structure
from furnacewatch.daemon.monitors.strip.wording import Wording
from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.budget import Budget
from furnacewatch.models.clustering.membership import ids_by_members
from furnacewatch.models.columns import column_medians
from furnacewatch.models.detect.centres import Profiles
from furnacewatch.models.ring import Ring
from furnacewatch.models.strip.angular import separation
from furnacewatch.models.strip.coils import NO_TEXT, Coils
from furnacewatch.models.strip.keca_map import likelihood
from furnacewatch.models.strip.screen import LEAST_COILS, Screen, Screening

_COIL = 2  # of the text columns
_COILS_PER_CLUSTER = 400  # that a retrain clusters
_NAMED_GRADES, _NAME_LENGTH = 500, 80
# A challenger has seen newer coils, so it wins a near tie.
_MISFIT_TOLERANCE, _LIKELIHOOD_TOLERANCE = 0.05, 0.03


@dataclass(slots=True)
class StripMemory:
    values: Ring
    codes: Ring  # the categories, then the declared grade
    coils: int = 0  # that were learned
    fitted_at: int = 0  # that count when the last fit started
    next_id: int = 1
    budget: Budget = field(default_factory=Budget)
    off_grade: Standing = field(default_factory=lambda: Standing.blank(1, 1))
    strays: Strays = field(default_factory=Strays)
    screened: int = 0  # coils
    grade_names: dict[int, str] = field(default_factory=dict)  # least recently rolled first
    tests: list[Flag] = field(default_factory=list)  # the latest flagged coils
    results: Results = field(default_factory=Results)
    test_counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(REASONS, 0))
    resumption: Resumption = field(default_factory=Resumption)


@dataclass(slots=True)
class _EarlierNames:
    """What release 0.2.0 stored a model's `grade_clusters` as."""

    homes: dict[int, list[int]] = field(default_factory=dict)


class _Signs(NamedTuple):
    """What the measures need of each coil's screening."""

    novel: Flags
    near: Flags
    off_grade: Flags
    declared: Flags
    directions: Floats
    labels: Ints

    @classmethod
    def of(cls, seen: Screening, boundary: float, rows: Flags | slice = slice(None)) -> "_Signs":
        placed = seen.placed
        flags = seen.scores.min(axis=1) > 1, placed.margins < boundary, seen.off_grade
        return cls._make(
            it[rows] for it in (*flags, seen.declared >= 0, placed.directions, placed.labels)
        )


class StripWatcher(Watcher[Settings, StripMemory, StripTraining, Screen]):
    memory_type, training_type, model_type = StripMemory, StripTraining, Screen
    columns: ClassVar[dict[str, ColumnType]] = {
        "cluster": "int",
        "test": "bool",
        "test_reason": "text",
        "test_inputs": "text",
        "coil": "text",
    }
    metrics: ClassVar[dict[str, str]] = {
        "clusters": "Clusters in the serving model.",
        "coil_tests_total": "Coils flagged for testing, by reason.",
        "coil_results": "The last 1,000 flagged coils that passed or failed their test, by reason.",
        "novelty_rate": "Share of the latest window that is far from every cluster.",
        "off_grade_rate": "Share of the latest window outside its declared grade's clusters.",
        "boundary_rate": "Share of the latest window near a boundary between clusters.",
        "angular_separation": "Mean cosine within clusters, less that between them.",
    }
    shares_stamps = True
    _contested: Sequence[tuple[Screen, Ints]] = ()  # the kept coils' clusters, until more come
    _signs: Sequence[_Signs] = ()  # of the latest kept coils, as the serving model screened them

    def blank_memory(self) -> StripMemory:
        return StripMemory(Ring(self.settings.history), Ring(self.settings.history))

    def judge(self, rows: Rows) -> None:
        self._contested = ()
        rows = self.memory.resumption.admit(rows)
        grades = self._text(rows, self.settings.grade)
        rows.words[:, _COIL] = self._text(rows, self.settings.id)
        coils = read_coils(rows.values, rows.texts, self.settings)
        usable = rows.states <= MONITORING
        if self.model is not None and usable.any():
            self._screen(self.model, rows, coils, usable)
        learned = usable & rows.fresh
        self.memory.coils += int(learned.sum())
        self.memory.values.append(coils.values[learned])
        self.memory.codes.append(np.column_stack([coils.categories, coils.grades])[learned])
        self._name_grades(coils.grades[learned], grades[learned])

    def usable_rows(self) -> int:
        return self.memory.coils

    def training(self) -> StripTraining:
        self.memory.fitted_at = self.memory.coils
        for ring in (self.memory.values, self.memory.codes):
            if ring.capacity != self.settings.history:
                ring.resize(self.settings.history)
        coils = self._recent()
        if self.model is None:
            return StripTraining(coils, np.arange(len(coils)))
        kinds = self.model.members(coils)
        latest = [np.flatnonzero(kinds == kind)[-_COILS_PER_CLUSTER:] for kind in np.unique(kinds)]
        # A cluster may hide a grade that was not rolled lately, so older coils are sampled too.
        spread = np.arange(0, len(coils), max(1, len(coils) // (2 * _COILS_PER_CLUSTER)))
        focus = np.unique(np.concatenate([*latest, spread]))
        return StripTraining(coils, focus, kinds[focus])

    fit = staticmethod(fit)

    def measure(self, model: Screen) -> Measures:
        coils = self._recent(self.settings.drift.window)
        if not len(coils):
            return {}
        kept = self._signs if model is self.model else []
        if sum(len(it.labels) for it in kept) < len(coils):  # as after a restart
            kept = [_Signs.of(model.screen(coils), self.settings.boundary)]
        signs = _Signs._make(np.concatenate(it)[-len(coils) :] for it in zip(*kept, strict=True))
        self._signs = [signs] if model is self.model else self._signs
        measures = {
            "novelty_rate": signs.novel.mean(),
            "boundary_rate": signs.near.mean(),
            "off_grade_rate": signs.off_grade.mean() if signs.declared.any() else None,
            "angular_separation": separation(signs.directions, signs.labels),
        }
        return {name: float(value) for name, value in measures.items() if value is not None}

    def rules(self) -> list[DriftRule]:
        """The other measures swing with the grades that happen to be rolled."""
        return [DriftRule(rate, "higher", 0.5, 0.05) for rate in ("novelty_rate", "off_grade_rate")]

    def wants_fit(self) -> str | None:
        total, fitted_at = self.usable_rows(), self.memory.fitted_at
        if self.model is None or total == fitted_at:
            return None
        for name, count in self._without_cluster(self.model, total - fitted_at):
            if count >= 2 * LEAST_COILS:
                return f"grade {name} has {count} new coils and no cluster"
        if total - fitted_at >= min(fitted_at, self.settings.history):
            return f"{total - fitted_at} coils have come since the last fit"
        return None

    def contest(self, challenger: Screen, incumbent: Screen) -> tuple[bool, str]:
        """A grade comes in campaigns, so the held-out coils may lack the one that was learned."""
        held_out, kept = self._recent(self.settings.drift.handover), self._recent()
        rows, both = challenger.rows(kept), (challenger, incumbent)
        new, old = (_misfit(model, held_out) for model in both)
        self._contested = [(model, model.labels(kept)) for model in both]
        new_fit, old_fit = (likelihood(rows, labels) for _, labels in self._contested)
        gain = new_fit - old_fit
        return new <= old + _MISFIT_TOLERANCE and gain >= -_LIKELIHOOD_TOLERANCE, (
            f"{new:.1%} of {len(held_out)} held-out coils fit no cluster, against {old:.1%}; "
            f"the log-likelihood of the last {len(kept)} changes by {gain:+.2f} a coil"
        )

    def adopt(self, model: Screen) -> None:
        coils = self._recent()
        if not model.ids:
            old = self._members(self.model, coils) if self.model else np.full(len(coils), -1)
            old_ids = np.array(self.model.ids if self.model else [], np.int64)
            ids, self.memory.next_id = ids_by_members(
                old, old_ids, self._members(model, coils), len(model.means), self.memory.next_id
            )
            model.ids = ids.tolist()
        budget = self.memory.budget
        seen = model.screen(self._recent(budget.window))
        budget.rebase(priorities_of(seen, self.settings.boundary))
        self.model, self._signs = model, ()

    def inherit(self, earlier: Self, sources: Ints) -> None:
        """The coils are kept, so the next one starts a fit."""
        self.memory = earlier.memory
        self.memory.values.rearrange(sources)
        old = earlier.settings.categories
        columns = [old.index(it) if it in old else -1 for it in self.settings.categories]
        self.memory.codes.rearrange(np.array([*columns, len(old)]), NO_TEXT)

    def gauges(self) -> Iterable[Gauge]:
        if self.model is not None:
            yield Gauge("clusters", len(self.model.ids))
        for reason, count in self.memory.test_counts.items():
            yield Gauge("coil_tests_total", count, {"reason": reason})
        for reason, results in self._flagged().tally().items():
            for result, failed in (("passed", False), ("failed", True)):
                yield Gauge("coil_results", results[failed], {"reason": reason, "result": result})

    def view(self) -> dict[str, Any]:
        if self.model is None:
            return {}
        view = structure(self.model, self._recent(), self.settings, self.memory.grade_names)
        view["tables"]["Coils to test"] = self._flagged().listed()
        view["tables"]["How often flags were right"] = self._flagged().hit_rates()
        return view

    def _screen(self, model: Screen, rows: Rows, coils: Coils, usable: Flags) -> None:
        assert self.alarms is not None
        seen = model.screen(coils)
        if (learned := usable & rows.fresh).any():
            self._signs = [*self._signs, _Signs.of(seen, self.settings.boundary, learned)]
        priorities = np.where(usable, priorities_of(seen, self.settings.boundary), np.nan)
        flagged = pick(self.memory.budget, priorities, self.settings.test_share)
        numbers = np.column_stack([np.take(model.ids, seen.placed.labels), flagged])
        rows.numbers[usable] = numbers[usable]
        wording = Wording(model, coils, seen, self.alarms.channels, self.memory.grade_names)
        names, reasons = list(self.settings.channels), reasons_of(seen)
        for row in (priorities > 0).nonzero()[0].tolist():
            blamed = model.blame(coils, seen, row)
            rows.words[row, :_COIL] = reasons[row], ";".join(names[index] for index in blamed)
            if flagged[row]:
                flag = self._flag(rows, row)
                self._flagged().add(flag, wording.coil_test(row, flag, blamed))
        self._follow_grades(wording, rows, usable)

    def _flag(self, rows: Rows, row: int) -> Flag:
        time, (reason, inputs, coil) = rows.times.item(row), rows.words[row]
        self.memory.test_counts[reason] += 1
        grade, number = (
            self._text(rows, self.settings.grade)[row],
            sum(self.memory.test_counts.values()),
        )
        stamp, cluster = f"{np.datetime64(time // 1000, 's')}Z", int(rows.numbers[row, 0])
        return Flag(stamp, coil, grade, cluster, reason, inputs, number, time)

    def _flagged(self) -> FlaggedCoils:
        return FlaggedCoils(self.memory.tests, self.memory.results, self.journal)

    def _follow_grades(self, wording: Wording, rows: Rows, usable: Flags) -> None:
        seen, memory, grades = wording.seen, self.memory, self._text(rows, self.settings.grade)
        scores = seen.scores[np.arange(len(rows)), seen.declared]
        scores = np.where(usable, scores * (seen.strayed & (seen.scores.min(axis=1) <= 1)), np.nan)

        def stray(row: int) -> Stray:
            time, (_, inputs, coil) = rows.times.item(row), rows.words[row]
            resembles = wording.resembles(row, seen.placed.labels.item(row))
            return Stray(time, coil, grades[row], resembles, inputs.split(";") if inputs else [])

        run = OffGrade(memory.off_grade, memory.strays, wording.channels, self.journal)
        run.screen(scores, rows.times, memory.screened, stray)
        memory.screened += len(rows)

    def label(self, label: Label, now: int) -> None:
        self._flagged().label(label, now)

    def command(self, command: Command, now: int) -> str | None:
        if command.action not in ("feedback", "undo"):
            return None
        return self._flagged().decide(command.details["incident"], command.details.get("outcome"))

    def load_model(self, stored: bytes) -> Screen:
        model = super().load_model(stored)
        model.grade_clusters |= unpack(stored, _EarlierNames).homes
        return model

    def profiles(self) -> Profiles | None:
        if self.model is None or len(self.model.normals) < 2:
            return None
        centres, scales = np.array([(it.centre, it.scale) for it in self.model.normals]).swapaxes(
            0, 1
        )
        return Profiles(centres, column_medians(scales))

    def upgrade(self, memory: bytes, model: bytes | None) -> Legacy:
        """The run goes on as a new incident, if it does."""
        if run := self.journal.open.get("off_grade"):
            self.journal.close(run.key, run.start)
        return super().upgrade(memory, model)

    def recent_rows(self) -> dict[str, tuple[Ints, Floats]]:
        """Their times are not kept, so they are taken to be a minute apart."""
        values = self._recent().values
        return (
            {self.journal.asset: (MINUTE_MS * np.arange(len(values)), values)}
            if len(values)
            else {}
        )

    def _members(self, model: Screen, kept: Coils) -> Ints:
        return model.members(kept, next((own for it, own in self._contested if it is model), None))

    def _without_cluster(self, model: Screen, latest: int) -> list[tuple[str, int]]:
        """The grades without a cluster, and how many of the latest coils each has."""
        names = self.memory.grade_names
        if not (unplaced := names.keys() - model.grade_clusters.keys()):
            return []
        counts = Counter(self._recent(latest).grades.tolist()).most_common()
        return [(names[code], count) for code, count in counts if code in unplaced]

    def _name_grades(self, codes: Ints, grades: Array) -> None:
        names = self.memory.grade_names
        for code, grade in zip(codes.tolist(), grades.tolist(), strict=True):
            if grade is not None:
                names[code] = names.pop(code, grade[:_NAME_LENGTH])
                if len(names) > _NAMED_GRADES:
                    del names[next(iter(names))]

    def _text(self, rows: Rows, name: str | None) -> Array:
        return text_column(rows.texts, self.settings, name)

    def _recent(self, count: int | None = None) -> Coils:
        values = self.memory.values.last(count).reshape(-1, len(self.settings.channels))
        codes = self.memory.codes.last(count).reshape(-1, len(self.settings.categories) + 1)
        return Coils(values, codes[:, :-1].astype(np.int64), codes[:, -1].astype(np.int64))


def _misfit(model: Screen, coils: Coils) -> float:
    """The share of coils that are outliers, or of a grade that has no cluster."""
    unplaced = ~np.isin(coils.grades, [NO_TEXT, *model.grade_clusters])
    return float((unplaced | model.outliers(coils)).mean())


WATCHER = StripWatcher
