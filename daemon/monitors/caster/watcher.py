"""Judge each slab: its outlier score, its defect risk, and whether to inspect it."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from furnacewatch.connectors.durations import DAY_MS, millis
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.engine.inbox import Command, Label
from furnacewatch.daemon.engine.labelled import Arrival, LabelledWatcher
from furnacewatch.daemon.engine.watcher import (
    MONITORING,
    ColumnType,
    DriftRule,
    Gauge,
    Measures,
    Rows,
)
from furnacewatch.daemon.monitors.caster import quality, queue
from furnacewatch.daemon.monitors.caster.model import (
    CasterModel,
    CasterTraining,
    Schedule,
    contest_risks,
    fit,
)
from furnacewatch.daemon.monitors.caster.settings import KIND, Settings
from furnacewatch.daemon.monitors.caster.slabs import (
    SAMPLED,
    LabelResult,
    Slabs,
    features_of,
    id_column,
    ids_of,
    key_of,
)
from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.budget import Budget
from furnacewatch.models.caster.risk import UNKNOWN, RiskModel
from furnacewatch.models.stamps import NEVER

_RISK, _INSPECT = range(2)
_SLAB, _DRIVERS, _NOTE = range(3)
_MOST_UNFITTED = 1000
_RESULTS = {
    "joined": "Found its slab",
    "waiting": "Its slab has not come yet",
    "unmatched": "Its slab never came, or is no longer kept",
    "corrected": "Changed a slab's result",
    "withdrawn": "Took a slab's result back",
    "invalid": "Held no result",
}


@dataclass(slots=True)
class CasterMemory:
    slabs: Slabs
    budget: Budget = field(default_factory=Budget)
    inspections: queue.InspectorLabels = field(default_factory=queue.InspectorLabels)
    schedule: Schedule = field(default_factory=Schedule)
    unfitted: list[int] = field(default_factory=list)  # slabs labelled since the last fit began
    news: list[tuple[int, int]] = field(default_factory=list)  # slab and outcome, to learn next
    now: int = NEVER


class CasterWatcher(LabelledWatcher[Settings, CasterMemory, CasterTraining, CasterModel]):
    memory_type, training_type, model_type = CasterMemory, CasterTraining, CasterModel
    columns: ClassVar[dict[str, ColumnType]] = {
        "slab": "text",
        "risk": "float",
        "inspect": "bool",
        "drivers": "text",
        "risk_note": "text",
    }
    metrics: ClassVar[dict[str, str]] = {
        "defect_risk": "The latest slab's probability of a defect.",
        "precision_at_budget": "Share of defects among the labelled slabs queued for their risk.",
        "recall_at_budget": "Share of the defects that had been queued for their risk.",
        "recall_low": "The lower end of recall's 90% interval, if it rests on the random sample.",
        "recall_high": "The upper end of that interval.",
        "pr_auc": "Average precision of the risks of the latest labelled slabs.",
        "roc_auc": "Area under the ROC curve of the risks of the latest labelled slabs.",
        "defect_rate": "Share of the latest labelled slabs that were defective.",
        "mean_risk": "Mean risk that the latest labelled slabs were given.",
        "novelty_rate": "Share of the latest window's rows that were outliers.",
        "defect_labels_total": "Defect labels, by what became of them.",
        "defect_labels_waiting": "Defect labels that wait for their slab.",
    }
    shares_stamps = True
    fit = staticmethod(fit)

    def __init__(self, settings: Settings, journal: Journal) -> None:
        super().__init__(settings, journal)
        self._names = settings.features()
        self._channels = list(settings.channels)
        self._id_column = id_column(settings)
        self._label_wait = millis(settings.label_wait)

    def blank_memory(self) -> CasterMemory:
        return CasterMemory(Slabs.blank(self.settings.history))

    def follow(self, rows: Rows, arrivals: Sequence[Arrival]) -> None:
        memory, slabs = self.memory, self.memory.slabs
        if slabs.history != self.settings.history:
            slabs.resize(self.settings.history)
        features = features_of(rows.values, rows.texts, len(self._names) - len(self._channels))
        rows.words[:, _SLAB] = ids = ids_of(rows.texts, self._id_column)
        times, running = rows.times.tolist(), rows.states <= MONITORING
        keys = np.array(list(map(key_of, ids, times)))
        kept, numbers = self._keep(rows, keys, features)
        risk_model = self.model.risk if self.model else None
        results: list[tuple[LabelResult, str | None, int]] = []
        turns: list[tuple[int, int]] = []  # a row with UNKNOWN, or a slab's number and its outcome
        stored, timely, labels = set(kept.tolist()), [], deque(arrivals)
        for row, (time, fresh) in enumerate(zip(times, rows.fresh.tolist(), strict=True)):
            while labels and labels[0].before == row:
                _, label, now = labels.popleft()
                results += [(it, label.id, now) for it in self._join(label, now)]
            turns += [*memory.news, (row, UNKNOWN)]
            memory.news.clear()
            if not risk_model and running[row]:
                rows.words[row, _NOTE] = self._why_no_risk()
            memory.now = time if fresh else memory.now
            slabs.expire(memory.now)
            if row in stored:
                timely.append(time >= memory.now - DAY_MS or slabs.would_know(time))
                results += [(it, ids[row], time) for it in self._note(slabs.reach())]
        for _, label, now in labels:
            results += [(it, label.id, now) for it in self._join(label, now)]
        if risk_model:
            effects = self._assess(risk_model, rows, features, turns)
            slabs.risks.put(numbers, rows.numbers[kept, _RISK])
            self._queue(rows, features, effects, kept[timely], numbers[timely])
        for result, slab, now in results:
            queue.answer(self.journal, slabs, result, slab, now)

    def _keep(self, rows: Rows, keys: Ints, features: Floats) -> tuple[Ints, Ints]:
        """Store the slabs, in or out of order, but none that is sent again.

        Returns their rows and numbers.
        """
        slabs, kept, first = self.memory.slabs, list[int](), self.memory.slabs.total
        for row in (rows.states <= MONITORING).nonzero()[0].tolist():
            if not rows.fresh[row]:
                key, time, named = keys.item(row), rows.times.item(row), rows.words[row, _SLAB]
                twins = [features[it] for it in kept if keys[it] == key and rows.times[it] == time]
                twins += slabs.twins(key, time, first + len(kept) - slabs.history)
                if any(named or np.array_equal(it, features[row], equal_nan=True) for it in twins):
                    continue
            kept.append(row)
        if kept:
            slabs.add(rows.times[kept], keys[kept], features[kept], rows.scores[kept])
        return np.array(kept, np.int64), np.arange(first, slabs.total)

    def _assess(
        self, model: RiskModel, rows: Rows, features: Floats, turns: list[tuple[int, int]]
    ) -> Floats:
        """Give the rows their risks, learning each label in its turn. Returns the rows' effects."""
        places, outcomes = np.array([it for it in turns if self.learning or it[1] == UNKNOWN]).T
        judged, table = outcomes == UNKNOWN, np.empty((len(places), features.shape[1]))
        table[judged] = features
        if not judged.all():
            table[~judged] = self.memory.slabs.features.get(places[~judged])
        risks, effects = (it[judged] for it in model.follow(table, outcomes.astype(np.int8)))
        scored = (rows.states == MONITORING).nonzero()[0]
        rows.numbers[scored, _RISK], rows.numbers[scored, _INSPECT] = risks[scored], 0
        for row, drivers in zip(scored.tolist(), queue.drivers_of(effects[scored]), strict=True):
            rows.words[row, _DRIVERS] = ";".join([self._names[it] for it in drivers]) or None
        return np.asarray(effects)

    def _queue(
        self, rows: Rows, features: Floats, effects: Floats, own: Ints, numbers: Ints
    ) -> None:
        slabs, risks = self.memory.slabs, rows.numbers[own, _RISK]
        risky, sampled = queue.choose(self.memory.budget, numbers, risks, self.settings)
        for place in (risky | sampled).nonzero()[0].tolist():
            row, number, why = own.item(place), numbers.item(place), None
            rows.numbers[row, _INSPECT] = 1
            slabs.queued.put(number, True)
            if sampled[place]:
                slabs.marks.put(number, slabs.marks.item(number) | SAMPLED)
            else:
                shown = [*features[row, : len(self._channels)].tolist(), *rows.texts[row]]
                (drivers,) = queue.drivers_of(effects[row, None])
                why = {self._names[it]: (shown[it], effects.item(row, it)) for it in drivers}
            slab, time = rows.words[row, _SLAB], rows.times.item(row)
            queue.queue_slab(self.journal, number, time, slab, risks.item(place), why)

    def _why_no_risk(self) -> str:
        if self.model is None:
            return "warming up"
        if not self.learning:
            return "the model is frozen, and had too few labels"
        lack = self.memory.schedule.lack(self.memory.slabs.tally, self.settings.min_defects)
        return lack or "the first risk model is not fitted yet"

    def labels(self, arrivals: Sequence[Arrival]) -> None:
        for _, label, now in arrivals:
            for result in self._join(label, now):
                queue.answer(self.journal, self.memory.slabs, result, label.id, now)

    def label_room(self) -> int:
        """A waiting label joins with its slab, so each of those may count too."""
        slabs = self.memory.slabs
        return self.memory.schedule.room(slabs.tally, self.settings) - len(slabs.waiting)

    def is_ready(self, label: Label, due: int) -> bool:
        """Its slab is here, and its id has not been used before, so it can mean no later one."""
        slabs, key = self.memory.slabs, key_of(label.id, label.time)
        number = slabs.find(key, label.time, slabs.first, slabs.total)
        return number >= 0 and (label.id is None or slabs.find(key, 0, slabs.first, number) < 0)

    def _join(self, label: Label, now: int) -> list[LabelResult]:
        return self._note(self.memory.slabs.join(label, now + self._label_wait))

    def _note(self, results: list[LabelResult]) -> list[LabelResult]:
        """A slab's first outcome is learned before the next slab is judged."""
        memory = self.memory
        for result in results:
            if result.first:
                memory.news.append((result.number, result.outcome))
                memory.unfitted.append(result.number)
                del memory.unfitted[:-_MOST_UNFITTED], memory.news[:-_MOST_UNFITTED]
        return results

    def command(self, command: Command, now: int) -> str | None:
        memory, details, change = self.memory, command.details, None
        if command.action == "feedback" and details["kind"] == KIND:
            change, results = memory.inspections.take(command, memory.slabs)
            self._note(results)
        elif command.action == "undo" and memory.inspections.undo(
            details["incident"], memory.slabs
        ):
            change = "the outcome is taken back"
        return change

    def recent_rows(self) -> dict[str, tuple[Ints, Floats]]:
        slabs = self.memory.slabs
        if not len(slabs.times):
            return {}
        return {
            self.journal.asset: (
                slabs.times.last(),
                slabs.features.last()[:, : len(self._channels)],
            )
        }

    def usable_rows(self) -> int:
        return self.memory.slabs.total

    def wants_fit(self) -> str | None:
        return self.memory.schedule.due(self.memory.slabs.tally, self.settings)

    def training(self) -> CasterTraining:
        slabs, last = self.memory.slabs, self.memory.schedule
        numbers = slabs.labelled()
        features, defects = slabs.lessons(numbers)
        candidates: list[str] = list(self.settings.candidates)
        tournament = slabs.tally.joined
        # Rivals are costly, and are tried again once half of the labels are new.
        if self.model and len(self.model.trials) > 1:
            recent = slabs.tally.joined - last.tournament < len(numbers) / 2
            if recent and self.model.method in candidates:
                candidates, tournament = [self.model.method], last.tournament
        tally = replace(slabs.tally)
        self.memory.schedule = Schedule(len(numbers), int(defects.sum()), tally, tournament)
        self.memory.unfitted.clear()
        return CasterTraining(numbers, features, defects, candidates)

    def measure(self, model: CasterModel) -> Measures:
        return quality.measures(self.memory.slabs, self.settings.drift.window)

    def rules(self) -> list[DriftRule]:
        return [DriftRule("roc_auc", "lower", 0, 0.1)]

    def contest(self, challenger: CasterModel, incumbent: CasterModel) -> tuple[bool, str]:
        return contest_risks(challenger, incumbent, self.memory.slabs)

    def adopt(self, model: CasterModel) -> None:
        memory = self.memory
        if self.model and len(model.trials) <= 1 and model.method == self.model.method:
            model.trials = self.model.trials if len(self.model.trials) > 1 else model.trials
        self.model = model
        if model.risk and self.learning and memory.unfitted:
            features, defects = memory.slabs.lessons(np.array(memory.unfitted))
            model.risk.follow(features, defects.astype(np.int8))
        memory.unfitted.clear()
        memory.news.clear()

    def inherit(self, earlier: Self, sources: Ints) -> None:
        """Labels are dear, so the slabs are kept through any change of features."""
        self.memory.slabs = earlier.memory.slabs
        self.memory.inspections = earlier.memory.inspections
        old, n_channels = earlier._names, len(self._channels)
        features = self.memory.slabs.features
        # A `heat` that was set or unset has shifted the categories, which are then all new.
        categories = old[len(earlier._channels) :] if features.cells.shape[-1] == len(old) else []
        columns = [old.index(it) if it in categories else -1 for it in self._names[n_channels:]]
        features.rearrange(np.array([*sources, *columns]))

    def gauges(self) -> Iterator[Gauge]:
        slabs = self.memory.slabs
        for risk in slabs.risks.last(1).tolist():
            if risk == risk:
                yield Gauge("defect_risk", risk)
        for result, count in self._labels().items():
            if result == "waiting":
                yield Gauge("defect_labels_waiting", count)
            else:
                yield Gauge("defect_labels_total", count, {"result": result})

    def _labels(self) -> dict[str, int]:
        slabs = self.memory.slabs
        counts = asdict(slabs.tally) | {"waiting": len(slabs.waiting) + len(self.inbox.waiting)}
        return {result: counts[result] for result in _RESULTS}

    def view(self) -> dict[str, Any]:
        model, slabs, labels = self.model, self.memory.slabs, self._labels()
        table = [
            {"outcome": it, "labels": labels[it], "meaning": said} for it, said in _RESULTS.items()
        ]
        shown = {"labels": labels | {"defects": slabs.tally.defects}, "tables": {"Labels": table}}
        if model is None or model.risk is None:
            return shown | {"risk_note": self._why_no_risk()}
        return (
            shown
            | quality.curves(slabs)
            | {
                "skill_note": quality.recall_in_words(slabs, self.settings),
                "method": model.method,
                "candidates": [{"candidate": name} | it for name, it in model.trials.items() if it],
                "importance": dict(zip(self._names, model.importance, strict=True)),
            }
        )


WATCHER = CasterWatcher
