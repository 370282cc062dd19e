"""An asset as stored bytes, and back, under settings that may have changed since."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.packing import DamagedStateError, compressed, pack, unpack
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.journal import Incident, Journal, stable_id
from furnacewatch.daemon.alarms.stack import rearranged
from furnacewatch.daemon.config.settings import Channel, MonitorSettings
from furnacewatch.daemon.engine.asset import Asset, AssetState, blank_history
from furnacewatch.daemon.engine.lifecycle import LifecycleState
from furnacewatch.daemon.engine.members import Members
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.engine.watcher import AnyWatcher
from furnacewatch.models.arrays import Ints

FORMAT = 2  # format 1 kept each kind's own limits and outlier score


@dataclass(frozen=True, slots=True)
class Inputs:
    """The settings that give a model's columns their meaning."""

    kind: str
    channels: tuple[str, ...]
    categories: tuple[str, ...]
    texts: tuple[str, ...]
    targets: tuple[str, ...]
    assembled: bool

    @classmethod
    def of(cls, settings: MonitorSettings) -> "Inputs":
        targets = settings.labels.targets if settings.labels else ()
        names = tuple(settings.channels), tuple(settings.categories), settings.text_fields()
        return cls(settings.kind, *names, targets, settings.format.assembles)

    def digest(self) -> str:
        return stable_id(self.kind, self.channels, self.categories)


@dataclass(slots=True)
class Snapshot:
    format: int
    name: str
    inputs: Inputs
    state: AssetState
    open_incidents: dict[str, Incident]
    memory: bytes
    model: bytes | None
    columns: tuple[str, ...] = ()  # of its history


def save(asset: Asset) -> bytes:
    watcher, state, minutes = asset.watcher, asset.state, asset.state.minutes
    model = None if watcher.model is None else pack(watcher.model)
    inputs, incidents = Inputs.of(watcher.settings), watcher.journal.open
    state = replace(state, history=state.history.filled(), minutes=minutes and minutes.filled())
    memory, columns = pack(watcher.memory), watcher.settings.columns()
    snapshot = Snapshot(FORMAT, asset.name, inputs, state, incidents, memory, model, columns)
    return compressed(pack(snapshot))


def rewind(state: AssetState, partition: int) -> None:
    """Forget how far the asset has come in a partition."""
    state.positions.pop(partition, None)
    state.homes = [at for at in state.homes if at != partition]


def rewound(stored: bytes, partition: int) -> bytes | None:
    """None if the asset has no rows from there, or is damaged."""
    try:
        snapshot = unpack(stored, Snapshot)
    except DamagedStateError:
        return None
    if partition not in snapshot.state.positions:
        return None
    rewind(snapshot.state, partition)
    return compressed(pack(snapshot))


def restore(pipeline: Pipeline, stored: bytes) -> Asset:
    snapshot = unpack(stored, Snapshot)
    if snapshot.format > FORMAT:
        raise InputError(f"store: the models of {pipeline.name} are from a newer furnacewatch")
    state, before, now = snapshot.state, snapshot.inputs, Inputs.of(pipeline.settings)
    watcher = pipeline.new_watcher(snapshot.name)
    watcher.journal.open, watcher.journal.maintenance = snapshot.open_incidents, state.maintenance
    watcher.journal.model_version = state.lifecycle.version
    if snapshot.format < FORMAT:
        state.now = int(unpack(stored, dict[str, Any])["state"]["clock"][0])
    columns = {name: column for column, name in enumerate(before.channels)}
    sources = [
        columns.get(name, columns.get(channel.was or name, -1))
        for name, channel in pipeline.settings.channels.items()
    ]
    same_job = (before.kind, before.texts) == (now.kind, now.texts)
    if same_job and sources == list(columns.values()):
        _load(watcher, snapshot, pipeline.channels)
        if before.channels != now.channels:
            reason = "channels were renamed; everything learned is kept"
            watcher.journal.event(state.now, "reconfigured", reason)
    else:
        _carry_over(watcher, snapshot, np.array(sources, np.int64))
    _follow_channels(state, watcher.journal, pipeline.channels, np.array(sources, np.int64), before)
    if before.assembled != now.assembled:  # positions were offsets and are times, or the reverse
        state.positions, state.homes = {}, []
    if before.targets != now.targets:
        _retarget(state, before.targets, now.targets)
    if snapshot.columns and before == now:
        state.history.rearrange(snapshot.columns, pipeline.settings.columns())
    if state.history.sums.shape[1] != (blank := blank_history(watcher)).sums.shape[1]:
        state.history = blank
    return pipeline.new_asset(watcher, state)


def _retarget(state: AssetState, before: tuple[str, ...], now: tuple[str, ...]) -> None:
    """Waiting labels hold their values by position. A single target is taken to be renamed."""
    if len(before) == len(now) == 1:
        return
    for _, _, label in state.mailbox.waiting:
        values = dict(zip(before, label.values, strict=True))
        label.values = [values.get(name, np.nan) for name in now]


def _load(watcher: AnyWatcher, snapshot: Snapshot, channels: Channels) -> None:
    if snapshot.format < FORMAT:
        legacy = watcher.upgrade(snapshot.memory, snapshot.model)
        Members(snapshot.state.members, channels, watcher).upgrade(
            legacy, snapshot.state.now, snapshot.state.rows
        )
        return
    watcher.memory = unpack(snapshot.memory, watcher.memory_type)
    if snapshot.model is not None:
        watcher.model = unpack(snapshot.model, watcher.model_type)


def _follow_channels(
    state: AssetState, journal: Journal, channels: Channels, sources: Ints, before: Inputs
) -> None:
    """The alarms keep what they know of each channel that remains, and its open incidents."""
    renamed = {
        before.channels[j]: name
        for name, j in zip(channels.names, sources, strict=False)
        if j >= 0 and before.channels[j] != name
    }
    moved = sources.tolist() != list(range(len(before.channels)))
    state.relations = None if moved else state.relations
    for name, member in state.members.items():
        if moved and member.norms:
            member.norms, member.recent = member.norms.rearranged(sources), None
        member.alarms = rearranged(
            member.alarms, channels, replace(journal, asset=name), sources, renamed
        )


def _carry_over(watcher: AnyWatcher, snapshot: Snapshot, sources: Ints) -> None:
    """Match the stored channels to the present ones by name, so that no column is misread."""
    settings, state, before = watcher.settings, snapshot.state, snapshot.inputs
    time, journal = state.now, watcher.journal
    if before.kind == settings.kind:
        channels = dict.fromkeys(before.channels, Channel())
        then = settings.model_copy(
            update={"channels": channels, "categories": list(before.categories)}
        )
        earlier = type(watcher)(then, journal)
        _load(earlier, snapshot, Channels.of(then, with_formulas=False))
        watcher.inherit(earlier, sources)
    else:
        state.members = {}
    standing = {it.key for member in state.members.values() for it in member.alarms.episodes()}
    for key in journal.open.keys() - standing:
        journal.close(key, time)
    old, kept = state.lifecycle, watcher.model is not None
    state.history = blank_history(watcher)
    state.lifecycle = LifecycleState(
        old.version if kept else None,
        old.latest_version,
        old.pinned and kept,
        windows=old.windows,
        pace=old.pace,
    )
    journal.model_version = state.lifecycle.version
    outcome = "the model is kept for the channels that remain" if kept else "a new model is needed"
    journal.event(time, "reconfigured", f"the monitor's inputs changed; {outcome}")
