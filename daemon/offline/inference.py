"""A monitor's settings for a file: the config, then the options, then what the columns show."""

import json
import re
from typing import Any

import numpy as np
import polars as pl
import yaml

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables import cells
from furnacewatch.connectors.tables.columns import find_time, role_of
from furnacewatch.connectors.tables.counters import check_not_dates, date_elapsed
from furnacewatch.connectors.tables.table import (
    Table,
    as_written,
    find_name,
    listed,
    literal,
    offer,
)
from furnacewatch.daemon.config.documents import ExpandingLoader
from furnacewatch.daemon.config.kinds import DEFAULT, KINDS, part
from furnacewatch.daemon.config.loading import load_config, validate
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.offline.file_options import FileOptions

Fields = dict[str, Any]  # settings as they stand in a config, before validation
_NAMING = ("asset", "id", "grade", "heat", "site", "company", "volume")  # text columns
_LEAST_SERIAL, _SERIAL_SPAN = 1_000_000, 0.01
_CHANNEL_DETAIL = "channels."


def stated_fields(options: FileOptions) -> Fields:
    """What the user said, before the file is read."""
    fields: Fields = {"kind": DEFAULT} | _configured(options)
    for name in ("kind", "time", "asset", "id", "grade"):
        if (value := getattr(options, name)) is not None:
            fields[name] = value
    if targets := [options.target] if isinstance(options.target, str) else list(options.target):
        target = targets[0] if len(targets) == 1 else targets
        fields["labels"] = (fields.get("labels") or {}) | {"target": target}
    for assignment in options.set:
        if not assignment.startswith(_CHANNEL_DETAIL):
            key, value = _split(assignment)
            _assign(fields, key.split("."), value)
    if fields["kind"] not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}")
    return fields


def assigned(assignments: list[str]) -> Fields:
    """Settings from KEY=VALUE. A channel's name may hold dots."""
    fields: Fields = {}
    for key, value in map(_split, assignments):
        path = key.split(".")
        if key.startswith(_CHANNEL_DETAIL) and len(path) > 3:
            path = [path[0], ".".join(path[1:-1]), path[-1]]
        _assign(fields, path, None if value == "null" else value)
    return fields


def monitor_name(options: FileOptions) -> str:
    """That of the config's monitor, so that incidents get the ids that the daemon gives them."""
    if options.config is None:
        if options.monitor is not None:
            raise InputError("--monitor names a monitor in a config: give --config too")
        return "replay"
    names = list(load_config(options.config).monitors)
    if options.monitor is None and len(names) != 1:
        raise InputError(f"{options.config}: choose one of {listed(names)} with --monitor")
    name = options.monitor or names[0]
    if name not in names:
        raise InputError(f"{options.config}: no monitor {name!r}; {offer(name, names)}")
    return name


def text_columns(fields: Fields) -> tuple[str, ...]:
    """The columns that name things, in which 007 is not the number 7."""
    labels = fields.get("labels") if isinstance(fields.get("labels"), dict) else {}
    names = [block.get(key) for block in (fields, labels or {}) for key in _NAMING]
    return tuple(
        name for name in [*names, *_names(fields.get("categories"))] if isinstance(name, str)
    )


def time_column(fields: Fields, table: Table) -> str | None:
    time_format = reading_settings(fields).time_format
    if time := fields.get("time"):
        if not time_format and table.has(str(time)):
            date_elapsed(table, table.column(str(time)).name)
        return str(time)
    named = {find_name(name, table.frame.columns) or "" for name in text_columns(fields)}
    if found := find_time(table, named, time_format):
        return found
    if found := next((it for it in free_names(fields, table) if date_elapsed(table, it)), None):
        table.notes.append(
            f"The times in {found!r} count from a start that is taken as 1970-01-01."
        )
    else:
        if not (has_pieces(fields) or reading_settings(fields).channels):
            check_not_dates(table, free_names(fields, table))
        table.notes.append("No column holds times, so the rows are taken a minute apart.")
    return found


def settings_type(fields: Fields) -> type[MonitorSettings]:
    settings: type[MonitorSettings] = part(fields["kind"], "settings").Settings
    return settings


def has_pieces(fields: Fields) -> bool:
    return settings_type(fields).has_pieces


def free_names(fields: Fields, table: Table) -> list[str]:
    """The columns that have no job yet."""
    labels = fields.get("labels")
    targets = _names(labels.get("target")) if isinstance(labels, dict) else []
    columns = table.frame.columns
    jobs = [fields.get("time"), *text_columns(fields), *targets]
    taken = {find_name(name, columns) for name in jobs if isinstance(name, str)}
    if len(table.unnamed) < len(columns):
        taken |= {name for name in table.unnamed if _counts_rows(table, name)}
    return [name for name in columns if name not in taken]


def reading_settings(fields: Fields) -> MonitorSettings:
    """The settings that say how a table is read, which hold for every kind."""
    shared: tuple[str, ...] = (
        "format",
        "time",
        "time_format",
        "timezone",
        "asset",
        "channels",
        "running",
        "labels",
    )
    shared += ("derived", "modes")
    return validate(MonitorSettings, {k: fields[k] for k in ("kind", *shared) if k in fields})


def with_channels(fields: Fields, table: Table, options: FileOptions) -> Fields:
    """Add the channels and the categories, where they were not stated."""
    fields = dict(fields)
    free: dict[str, str] = {it: role_of(table.frame[it]) for it in free_names(fields, table)}
    if not reading_settings(fields).channels:
        if has_pieces(fields):
            free |= dict.fromkeys(_serial_numbers(table, free), "text")
        fields["channels"] = [as_written(name) for name, role in free.items() if role == "number"]
        if "categories" not in fields and has_pieces(fields):
            fields["categories"] = _categories(table, free)
        _note_unused(table, free, fields)
        if not fields["channels"]:
            raise InputError(
                f"{table.source}: no column of numbers among {listed(table.frame.columns)}"
            )
    grade_is_input = has_pieces(fields) and "grade" not in settings_type(fields).model_fields
    if grade_is_input and (grade := fields.pop("grade", None)):
        fields["categories"] = list(dict.fromkeys([*_names(fields.get("categories")), grade]))
    fields["channels"] = _channel_map(fields.get("channels"), options)
    return fields


def _configured(options: FileOptions) -> Fields:
    name = monitor_name(options)
    if options.config is None:
        return {}
    settings = load_config(options.config).monitors[name]
    return settings.model_dump(exclude_unset=True) | {"kind": settings.kind}


def _split(assignment: str) -> tuple[str, Any]:
    """A plain value stays text, which the setting's own type then reads.

    No error shows the value, which may be a password.
    """
    key, equals, value = (side.strip() for side in assignment.partition("="))
    if not (key and equals):
        start = re.split(r"[^\w.]", key)[0]
        raise InputError(f"--set {start}: write it as KEY=VALUE")
    if value != "null" and not re.fullmatch(r"\[.*\]|\{.*: .*\}|\{\}", value):
        return key, value
    name = key.rpartition(".")[2]
    try:  # under its name, as in a config, where `channels: [NO]` names a channel
        return key, yaml.load(f"{json.dumps(name, ensure_ascii=False)}: {value}", ExpandingLoader)[
            name
        ]
    except (yaml.YAMLError, ValueError):
        raise InputError(f"--set {key}: not a list [a, b] or a map {{a: 1}}") from None


def _assign(fields: Fields, path: list[str], value: Any) -> None:
    for name in path[:-1]:
        if name == "format" and isinstance(fields.get(name), str):
            fields[name] = {"preset": fields[name]}
        if not isinstance(fields.get(name), dict):
            fields[name] = {}
        fields = fields[name]
    fields[path[-1]] = value


def _names(value: Any) -> list[str]:
    return (
        [str(name) for name in value] if isinstance(value, list | dict) else [value] * bool(value)
    )


def _counts_rows(table: Table, name: str) -> bool:
    """An unnamed first column is a row index, and an empty one a stray separator."""
    column = table.frame[name]
    is_index = name == table.frame.columns[0] and role_of(column) == "number"
    return is_index or name.startswith("__index") or not column.count()


def _serial_numbers(table: Table, free: dict[str, str]) -> list[str]:
    """Long whole numbers that share their first digits name things, and measure nothing."""
    found = []
    for name in (name for name, role in free.items() if role == "number"):
        numbers = table.frame[name].cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        if len(numbers) and (numbers == numbers.round()).all():
            low, high = np.quantile(numbers, [0.1, 0.9])
            found += [name] * bool(low >= _LEAST_SERIAL and 0 < high - low < _SERIAL_SPAN * low)
    if found:
        table.notes.append(f"Columns taken for serial numbers, not readings: {listed(found)}.")
    return found


def _categories(table: Table, free: dict[str, str]) -> list[str]:
    """Text that hardly ever repeats names a piece, and teaches nothing."""
    texts = [cells.as_texts(table.frame[name]) for name, role in free.items() if role == "text"]
    return [as_written(it.name) for it in texts if it.n_unique() <= max(50, it.count() / 4)]


def _note_unused(table: Table, free: dict[str, str], fields: Fields) -> None:
    used = set(map(literal, [*fields["channels"], *_names(fields.get("categories"))]))
    hint = "" if fields.get("asset") else " If one names the asset, give it with --asset."
    for role, what, advice in (("empty", "no reading", ""), ("text", "text", hint)):
        if names := [name for name in free if free[name] == role and name not in used]:
            table.notes.append(
                f"Columns left out because they hold {what}: {listed(names)}.{advice}"
            )


def _channel_map(channels: Any, options: FileOptions) -> Fields:
    """`--set channels.NAME.high=150` adds to the channels, whose names may hold dots."""
    details = channels if isinstance(channels, dict) else dict.fromkeys(_names(channels))
    kept = {
        str(name): detail
        for name, detail in details.items()
        if not find_name(str(name), list(options.ignore))
    }
    for assignment in options.set:
        if assignment.startswith(_CHANNEL_DETAIL):
            key, value = _split(assignment)
            name, _, detail = key.removeprefix(_CHANNEL_DETAIL).rpartition(".")
            if (found := find_name(name, list(kept))) is None:
                raise InputError(f"--set {key}: no channel {name!r}; {offer(name, list(kept))}")
            _assign(kept, [found, detail], value)
    return kept
