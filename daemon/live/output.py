"""Send verdicts and dead letters to Kafka."""

import functools
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from furnacewatch.connectors.batch import Reject
from furnacewatch.connectors.durations import EPOCH
from furnacewatch.connectors.kafka.writer import Record
from furnacewatch.daemon.engine.verdicts import Verdicts
from furnacewatch.daemon.engine.watcher import STATES, AnyWatcher, ColumnType
from furnacewatch.daemon.live.runtime import Runtime
from furnacewatch.models.arrays import Array

_FIELDS = ("id", "time", "asset", "state", "score", "outlier", "model_version")
_HEADER_ROOM = 10_000  # bytes of a dead letter that are left for its headers
_STATE_NAMES = np.array(STATES, object)
_encode = msgspec.json.Encoder().encode  # it writes NaN as null


def send_verdicts(runtime: Runtime, verdicts: Verdicts) -> None:
    """Built a column at a time, so that almost no Python runs per record."""
    if not runtime.settings.output or not len(verdicts.batch):
        return
    batch, rows, monitor = verdicts.batch, verdicts.rows, runtime.name
    starts = np.flatnonzero(np.diff(batch.assets, prepend=-1))
    lengths = np.diff(starts, append=len(batch))
    codes, owners = np.unique(batch.assets[starts], return_inverse=True)  # a pool's rows alternate
    names = [batch.asset_names[code] for code in codes.tolist()]
    labels = np.array([(it, it.encode(), f"{monitor}:{it}:") for it in names], object)
    assets, keys, prefixes = np.repeat(labels[owners].T, lengths, axis=1)
    # Assets are mostly scanned together, so each time is turned into objects only once.
    times, places = np.unique(batch.times, return_inverse=True)
    stamps = np.fromiter(map(repr, times.tolist()), object, len(times))
    moments = np.fromiter(map(EPOCH.__add__, times.view("m8[ms]").tolist()), object, len(times))
    structs = map(
        _verdict_type(verdicts.kind),
        _told_apart(prefixes + stamps[places], verdicts).tolist(),
        moments[places].tolist(),
        assets.tolist(),
        _STATE_NAMES[rows.states].tolist(),
        rows.scores.tolist(),
        (rows.scores > 1).tolist(),
        *(_plain(column_type, values) for _, column_type, values in verdicts.typed_columns()),
    )
    runtime.writers[runtime.settings.output].send(map(_encode, structs), keys.tolist())


def send_rejected_verdicts(runtime: Runtime, rejects: list[Reject], topic_id: str | None) -> None:
    if not runtime.settings.output:
        return
    blank = dict.fromkeys([*_FIELDS, *runtime.kind.columns]) | {
        "state": "rejected",
        "outlier": False,
    }
    prefix = f"{runtime.name}:{topic_id or 'rejected'}"
    ids = [f"{prefix}:{it.partition}:{it.offset}" for it in rejects]
    verdicts = (
        blank | {"id": at, "reason": it.explanation} for at, it in zip(ids, rejects, strict=True)
    )
    keys = [it.encode() for it in ids]
    runtime.writers[runtime.settings.output].send(map(_encode, verdicts), keys)


def send_dead_letters(runtime: Runtime, topic: str, rejects: list[Reject]) -> None:
    """A record too large to send is cut short. Its headers say where the whole one is."""
    if not runtime.settings.dead_letter:
        return
    writer, letters = runtime.writers[runtime.settings.dead_letter], []
    for reject in rejects:
        about = {"reason": reject.reason, "detail": reject.detail, "topic": topic}
        about |= {"partition": str(reject.partition), "offset": str(reject.offset)}
        headers = {name: text.encode(errors="replace") for name, text in about.items()}
        payload = reject.payload and reject.payload[: writer.largest_record - _HEADER_ROOM]
        key = f"{topic}:{reject.partition}:{reject.offset}"
        letters.append(Record(key.encode(), payload, headers))
    writer.send_records(letters)


def _told_apart(ids: Array, verdicts: Verdicts) -> Array:
    """Add the row's number to each id whose time may be another row's too."""
    kind = verdicts.kind
    shared = np.flatnonzero(~verdicts.rows.fresh | kind.shares_stamps | kind.pooled)
    if len(shared):
        numbers = verdicts.row_numbers()[shared].tolist()
        ids[shared] += np.array([f":{number}" for number in numbers], object)
    return ids


@functools.cache
def _verdict_type(kind: type[AnyWatcher]) -> Any:
    return msgspec.defstruct("Verdict", [*_FIELDS, *kind.columns], gc=False)


def _plain(column_type: ColumnType, values: Array) -> Iterable[object]:
    if column_type in ("int", "bool"):
        missing = np.isnan(values)
        values = np.where(missing, 0, values).astype(column_type)
        values = np.where(missing, np.array(None), values) if missing.any() else values
    cells: list[object] = values.tolist()
    return cells
