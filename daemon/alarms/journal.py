"""What an asset has to tell: incidents, lifecycle events and series. Ids are deterministic."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from furnacewatch.connectors.items import Queue, Severity
from furnacewatch.daemon.alarms.maintenance import BEGIN, END, OUTCOME, Maintenance, Window

FIRST_CORRECTION = 10**6  # a revision beyond those of a standing incident


def stable_id(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


@dataclass(slots=True)
class Finding:
    """What is wrong, as judged at one row.

    The console draws these keys of `evidence`, and lists any other as text:
    `summary`: one sentence for the operator;
    `channels` and `neighbours`: lists of `{"name", "expected", "actual"}`;
    `trend`: `{"times": [ms], "actual": {channel: [value]}, "expected": {channel: [value]}}`.
    """

    kind: str
    score: float
    channels: list[str]  # most responsible first
    queue: Queue = "process"
    severity: Severity = "low"
    evidence: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Incident:
    id: str
    asset: str
    key: str  # the monitor's own name for the condition
    start: int
    finding: Finding  # at the peak
    end: int | None = None
    revision: int = 0  # rises with each change, so that recovery never stores an older state

    def row(self) -> dict[str, Any]:
        """The columns of incidents.csv."""
        finding, score = self.finding, self.finding.score
        return {
            "id": self.id,
            "asset": self.asset,
            "queue": finding.queue,
            "kind": finding.kind,
            "start": self.start,
            "end": self.end,
            "peak_score": float(score if math.isfinite(score) else np.nan_to_num(score)),
            "channels": ";".join(finding.channels),
            "severity": finding.severity,
            "summary": finding.evidence.get("summary", ""),
        }


class Event(NamedTuple):
    id: str
    time: int
    asset: str
    event: str
    reason: str
    model_version: int | None


class Entry(NamedTuple):
    """A row of a named series, such as `quality` or `scored`. One with the same key replaces it."""

    series: str
    asset: str
    key: str
    time: int
    fields: dict[str, Any]


class Version(NamedTuple):
    asset: str
    version: int
    time: int
    reason: str
    figures: dict[str, float]
    model: bytes


class Correction(NamedTuple):
    """A later label's word on an item, which replaces any earlier outcome."""

    incident: str
    asset: str
    outcome: str | None  # None puts the item back in the queue
    why: str
    revision: int


@dataclass(slots=True)
class Changes:
    """All that one monitor's assets have told since the last commit."""

    incidents: dict[str, Incident] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    entries: dict[tuple[str, str, str], Entry] = field(default_factory=dict)  # series, asset, key
    versions: list[Version] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)  # outcomes that labels gave, by incident
    corrections: list[Correction] = field(default_factory=list)

    def clear(self) -> None:
        for told in (self.incidents, self.events, self.entries, self.versions, self.answers):
            told.clear()
        self.corrections.clear()


@dataclass(slots=True)
class Journal:
    """One asset's pen. A key names a condition, which has at most one open incident."""

    monitor: str
    asset: str
    changes: Changes
    open: dict[str, Incident] = field(default_factory=dict)
    model_version: int | None = None
    item: int = 0  # the command being obeyed, which tells like events of a silent asset apart
    maintenance: Maintenance = field(default_factory=Maintenance)

    def report(self, key: str, time: int, finding: Finding, *, asset: str | None = None) -> None:
        """Open an incident that starts at `time`, or give the open one a higher peak."""
        incident = self.open.get(key)
        if incident is None:
            self.store(Incident(self.id(key, time), asset or self.asset, key, int(time), finding))
        elif finding.score > incident.finding.score:
            self.revise(key, finding)

    def revise(self, key: str, finding: Finding) -> None:
        """Replace an open incident's finding, whatever its score."""
        incident = self.open[key]
        self.store(replace(incident, finding=finding, revision=incident.revision + 1))

    def close(self, key: str, time: int) -> None:
        """End the condition, if it is open. The item stays queued until an operator resolves it."""
        if incident := self.open.get(key):
            end = max(int(time), incident.start)
            self.store(replace(incident, end=end, revision=incident.revision + 1))

    def answer(self, key: str, start: int, outcome: str) -> None:
        """Resolve an item whose question a label has answered, unless an operator has done so."""
        self.changes.answers[self.id(key, start)] = outcome

    def correct(self, key: str, start: int, outcome: str | None, why: str, labels: int) -> None:
        """Change an ended item's outcome, whoever gave it, and say why in the item's history.

        `labels` counts the asset's labels so far, so that a recovery changes nothing twice.
        """
        revision = FIRST_CORRECTION + labels
        self.changes.corrections.append(
            Correction(self.id(key, start), self.asset, outcome, why, revision)
        )

    def event(self, time: int, event: str, reason: str, *, asset: str | None = None) -> None:
        asset = asset or self.asset
        event_id = stable_id(
            self.monitor, asset, int(time), event, reason, self.model_version, self.item
        )
        self.changes.events.append(
            Event(event_id, int(time), asset, event, reason, self.model_version)
        )

    def record(
        self, series: str, key: str, time: int, fields: dict[str, Any], *, asset: str | None = None
    ) -> None:
        """Add a row of plain values to a series. `replay` writes each as `<series>.csv`."""
        asset = asset or self.asset
        self.changes.entries[series, asset, key] = Entry(series, asset, key, int(time), fields)

    def id(self, key: str, start: int) -> str:
        return stable_id(self.monitor, self.asset, key, int(start))

    def store(self, incident: Incident) -> None:
        key, maintenance = incident.key, self.maintenance
        if maintenance.windows and key not in self.open and self._excuse(incident):
            maintenance.withheld.append(key)
        self.open[key] = incident
        if key in maintenance.withheld:
            self._withhold(incident, incident.start)
        else:
            self.changes.incidents[incident.id] = incident
        if incident.end is not None:
            del self.open[key]

    def begin_window(self, window: Window, time: int, user: str) -> None:
        """The items that are open already stay as they are."""
        self.maintenance.windows.append(window)
        self.event(time, BEGIN, f"{window.subject}, by {user}: {window.reason}", asset=window.asset)

    def end_window(self, id: str, time: int, cause: str) -> None:
        for window in [it for it in self.maintenance.windows if it.id == id]:
            self.maintenance.windows.remove(window)
            self.event(time, END, f"{window.subject}, {cause}", asset=window.asset)
        for incident in [self.open[key] for key in self.maintenance.withheld]:
            if not self._excuse(incident):
                self._withhold(incident, time)

    def _excuse(self, incident: Incident) -> str | None:
        return self.maintenance.reason(incident.asset, incident.finding.channels)

    def _withhold(self, incident: Incident, time: int) -> None:
        """Keep a resolved copy. Once no window covers the incident, it becomes an item itself."""
        reason, finding = self._excuse(incident), incident.finding
        note = reason or "It outlasted or outgrew its window, and became an item of its own."
        marked = replace(finding, evidence=finding.evidence | {OUTCOME: note})
        kept = replace(incident, id=stable_id(incident.id, OUTCOME), finding=marked)
        if not reason:
            self.changes.incidents[incident.id] = incident
            kept.end, kept.revision = max(time, incident.start), incident.revision + 1
        self.changes.incidents[kept.id], self.changes.answers[kept.id] = kept, OUTCOME
        if kept.end is not None:
            self.maintenance.withheld.remove(incident.key)
