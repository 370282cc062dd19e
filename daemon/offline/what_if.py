"""Which items would appear and vanish under other settings."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from furnacewatch.connectors.batch import Batch
from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.alarms import maintenance, rules
from furnacewatch.daemon.alarms.journal import Incident
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.engine.replay import replay
from furnacewatch.models.stamps import FOREVER

# They say what is read, and a what-if takes the rows as they were read.
_FIXED = ("kind", "topic", "format", "time", "time_format", "timezone", "asset", "id", "labels")


@dataclass(frozen=True, slots=True)
class Comparison:
    before: list[Incident]
    after: list[Incident]

    @property
    def appear(self) -> list[Incident]:
        return _unmatched(self.after, self.before)

    @property
    def vanish(self) -> list[Incident]:
        return _unmatched(self.before, self.after)


def changed(settings: MonitorSettings, changes: Mapping[str, Any]) -> MonitorSettings:
    """The changes are laid over the settings, block by block. Null removes a setting."""
    if fixed := changes.keys() & _FIXED:
        raise InputError(f"{min(fixed)} says what is read, so a what-if cannot change it")
    stated = settings.model_dump(exclude_unset=True) | {"kind": settings.kind}
    other = monitor_settings(_laid_over(stated, changes))
    if unread := set(other.layout().channels) - set(settings.layout().channels):
        raise InputError(f"there are no readings of {min(unread)}")
    if other.text_fields() != settings.text_fields() or not other.channels:
        raise InputError("a what-if needs the same text fields, and at least one channel")
    return other


def incidents_under(
    other: MonitorSettings, settings: MonitorSettings, recording: Recording, name: str
) -> list[Incident]:
    """`recording` was read under `settings`."""
    rows = as_read_by(other, settings, recording.rows)
    return queued(replay(Recording(rows, recording.labels), other, name).pipeline)


def as_read_by(other: MonitorSettings, settings: MonitorSettings, rows: Batch) -> Batch:
    read, rows = settings.layout().channels, rows.take(slice(None))
    columns = [read.index(channel) for channel in other.layout().channels]
    rows.values = rows.values.take(columns, axis=1)
    rows.peaks = None if rows.peaks is None else rows.peaks.take(columns, axis=2)
    return rows


def queued(pipeline: Pipeline) -> list[Incident]:
    """Its incidents, but for those that maintenance withheld."""
    told = pipeline.changes.incidents.values()
    return [it for it in told if maintenance.OUTCOME not in it.finding.evidence]


def load(incidents: Sequence[Incident], millis: int) -> dict[str, Any]:
    """What some items cost the operators."""
    counts = Counter(incident.finding.severity for incident in incidents)
    daily = len(incidents) * DAY_MS / max(millis, 1)
    return {"items": len(incidents), "per_day": round(daily, 2), "high": counts["high"]}


def sentence(before: Mapping[str, Any], after: Mapping[str, Any], appear: int, vanish: int) -> str:
    loads = [
        f"{it['items']:,} ({it['per_day']:g} a day, {it['high']:,} high)" for it in (before, after)
    ]
    return f"Items: {loads[0]} before, {loads[1]} after. {appear:,} appear and {vanish:,} vanish."


def overlap(one: Any, other: Any) -> bool:
    """Of two things with a `start`, and an `end` unless they go on."""
    return bool(max(one.start, other.start) <= min(one.end or FOREVER, other.end or FOREVER))


def _unmatched(incidents: Iterable[Incident], others: Sequence[Incident]) -> list[Incident]:
    """An item that only begins a little earlier or later is still the same item."""
    ids, alike = {it.id for it in others}, dict[tuple[str, str], list[Incident]]()
    for other in others:
        alike.setdefault(_source(other), []).append(other)

    def is_matched(own: Incident) -> bool:
        channels = set(own.finding.channels)
        return own.id in ids or any(
            overlap(own, it) and (not channels or not channels.isdisjoint(it.finding.channels))
            for it in alike.get(_source(own), ())
        )

    return sorted((it for it in incidents if not is_matched(it)), key=lambda it: (it.start, it.id))


def _source(incident: Incident) -> tuple[str, str]:
    """The asset, and what found the incident: the limits, the detector, or one of the rules."""
    if incident.finding.kind == rules.KIND:
        return incident.asset, re.sub(r"(:-?\d+)+$", "", incident.key)  # without its start
    return incident.asset, incident.key.partition(":")[0]


def _laid_over(stated: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    laid = dict(stated)
    for name, value in changes.items():
        if value is None:
            laid.pop(name, None)
        elif isinstance(value, dict) and isinstance(laid.get(name), dict):
            laid[name] = _laid_over(laid[name], value)
        else:
            laid[name] = value
    return laid
