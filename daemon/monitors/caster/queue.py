"""Put slabs before the inspector, and keep each item in step with its slab's outcome."""

import math
from dataclasses import dataclass, field

import numpy as np

from furnacewatch.connectors.items import Severity
from furnacewatch.daemon.alarms.journal import Finding, Journal, stable_id
from furnacewatch.daemon.engine.inbox import Command
from furnacewatch.daemon.monitors.caster.settings import KIND, Settings
from furnacewatch.daemon.monitors.caster.slabs import INSPECTED, LabelResult, Slabs
from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.budget import Budget
from furnacewatch.models.caster.risk import DEFECT, GOOD, UNKNOWN

_OUTCOMES = {"confirmed": DEFECT, "false_alarm": GOOD}
_ANSWERS = {outcome: answer for answer, outcome in _OUTCOMES.items()}
_WORDS = {DEFECT: "defective", GOOD: "good"}
_LEAST_EFFECT = 0.05  # log-odds
_MOST_DRIVERS = 3
_MOST_UNDONE = 1000


def drivers_of(effects: Floats) -> list[list[int]]:
    """For each row, the features that raise its risk most."""
    order = (-effects).argsort(axis=1, kind="stable")[:, :_MOST_DRIVERS].tolist()
    return [
        [feature for feature in features if effects.item(row, feature) >= _LEAST_EFFECT]
        for row, features in enumerate(order)
    ]


def choose(budget: Budget, numbers: Ints, risks: Floats, settings: Settings) -> tuple[Flags, Flags]:
    """Which slabs to queue for their risk, and which others as the random sample.

    The sample is one slab from each run of equal length, at a place that no casting rhythm follows.
    It skips the first run, so that it never spends ahead of its share.
    """
    share = settings.budget * settings.sample_share
    risky, sampled = budget.pick(risks, settings.budget - share), np.zeros(len(risks), bool)
    if share > 0 and len(numbers):
        length = math.ceil(min(1 / share, 2**40))
        for run in range(max(numbers.item(0) // length, 1), numbers.item(-1) // length + 1):
            sampled |= numbers == run * length + int(stable_id(settings.seed, run), 16) % length
    return risky, sampled & ~risky & ~np.isnan(risks)


def queue_slab(
    journal: Journal,
    number: int,
    time: int,
    slab: str | None,
    risk: float,
    drivers: dict[str, tuple[object, float]] | None,
) -> None:
    """`drivers` holds each driving feature's value, and the log-odds that it adds.

    A slab of the random sample has none.
    """
    subject = f"Slab {slab}" if slab else "This slab"
    summary = f"{subject} has a {risk:.1%} risk of a defect."
    severity: Severity = "high" if risk >= 0.5 else "medium" if risk >= 0.2 else "low"
    if drivers is None:
        summary = (
            f"{subject} was drawn at random, to find what the model misses. Its risk is {risk:.1%}."
        )
    evidence: dict[str, object] = {"summary": summary} | ({"slab": slab} if slab else {})
    if drivers:
        evidence["drivers"] = "; ".join(
            f"{name} is {_worded(value)} (odds x {np.exp(effect):.1f})"
            for name, (value, effect) in drivers.items()
        )
    key = f"{KIND}:{number}"
    journal.report(
        key, time, Finding(KIND, risk, [*(drivers or ())], "process", severity, evidence)
    )
    journal.close(key, time)


def answer(journal: Journal, slabs: Slabs, result: LabelResult, slab: str | None, now: int) -> None:
    """The laboratory's word resolves a queued slab's item, changes its outcome, or reopens it."""
    if not slabs.queued.item(result.number) or result.outcome == result.before:
        return
    subject, said = f"slab {slab or 'without an id'}", _WORDS.get(result.outcome)
    if result.before == UNKNOWN:
        why = f"The laboratory found {subject} {said}."
    elif result.outcome == UNKNOWN:
        why = f"The laboratory withdrew its result for {subject}."
    elif result.overrules:
        why = f"The laboratory found {subject} {said}, which overrules the inspector."
    else:
        why = f"The laboratory corrected {subject} from {_WORDS[result.before]} to {said}."
    key, start = f"{KIND}:{result.number}", slabs.times.item(result.number)
    if result.before == UNKNOWN and not result.again:
        journal.answer(key, start, _ANSWERS[result.outcome])
    else:
        journal.correct(key, start, _ANSWERS.get(result.outcome), why, result.labels)
        about = f"incident {journal.id(key, start)}: {why}"
        journal.event(now, "overruled" if result.overrules else "corrected", about)


def _worded(value: object) -> str:
    if value is None or value != value:
        return "missing"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


@dataclass(slots=True)
class InspectorLabels:
    """By incident: the slab's number, and its outcome before and after the inspector's word."""

    changed: dict[str, tuple[int, int, int]] = field(default_factory=dict)

    def take(self, command: Command, slabs: Slabs) -> tuple[str, list[LabelResult]]:
        """Apply feedback on a queued slab, and say what it changed."""
        details = command.details
        number = int(details["key"].removeprefix(f"{KIND}:"))
        name = (details.get("evidence") or {}).get("slab", "without an id")
        if (outcome := _OUTCOMES.get(details["outcome"])) is None:
            return f"slab {name} gets no label from {details['outcome']}", []
        if not slabs.first <= number < slabs.total or slabs.times.item(number) != details["start"]:
            slabs.tally.unmatched += 1
            return f"slab {name} is no longer kept, so its outcome teaches nothing", []
        result = slabs.set_outcome(number, outcome, inspected=True)
        self.changed[details["incident"]] = number, result.before, outcome
        if len(self.changed) > _MOST_UNDONE:
            del self.changed[next(iter(self.changed))]
        return f"slab {name} is labelled {_WORDS[outcome]}", [result]

    def undo(self, incident: str, slabs: Slabs) -> bool:
        """Take an inspector's label back, unless the laboratory has spoken since."""
        number, before, _ = self.changed.pop(incident, (-1, 0, 0))
        if undone := number >= slabs.first and bool(slabs.marks.item(number) & INSPECTED):
            slabs.set_outcome(number, before, inspected=True)
        return undone
