"""A period's readings as plain JSON, or as a table."""

import re
from typing import Any

import msgspec
import numpy as np
import polars as pl

from furnacewatch.daemon.engine.tables import UTC_TIME
from furnacewatch.daemon.engine.watcher import STATES, ColumnType
from furnacewatch.daemon.history.series import Series
from furnacewatch.models.arrays import Floats

_DIGITS = 7  # of what was not sent, but worked out
_LIKE_A_PLANE = re.compile(r"\.(actual|expected|least|greatest|spread)$")


def as_json(series: Series, types: dict[str, ColumnType], modes: list[str]) -> bytes:
    """NaN becomes null."""
    series = series.with_gaps()
    planes = {name: _tidy(series, name).tolist() for name in series.planes}
    channels = {
        channel: {name: values[at] for name, values in planes.items()}
        for at, channel in enumerate(series.channels)
    }
    answer: dict[str, Any] = {
        "times": series.times.tolist(),
        "channels": channels,
        "verdicts": {column.name: column.to_list() for column in _verdicts(series, types, modes)},
        "step": series.step,
        "coarse_until": series.coarse_until,
    }
    return msgspec.json.encode(answer)


def as_table(series: Series, types: dict[str, ColumnType], modes: list[str]) -> pl.DataFrame:
    """Each channel's readings under its name, and the rest as `name.expected` and so on."""
    columns = [pl.Series("time", series.times).cast(UTC_TIME), *_verdicts(series, types, modes)]
    taken, planes = {it.name for it in columns}, {it: _tidy(series, it) for it in series.planes}
    for at, channel in enumerate(series.channels):
        for plane, values in planes.items():
            plain = plane == "actual" and channel not in taken and not _LIKE_A_PLANE.search(channel)
            name = channel if plain else f"{channel}.{plane}"
            columns.append(pl.Series(name, values[at], nan_to_null=True))
    return pl.DataFrame(columns)


def _tidy(series: Series, plane: str) -> Floats:
    """Without the digits that a mean or a float32 has made up."""
    values = series.planes[plane].astype(np.float64)
    if plane == "spread" or (series.step and plane in ("actual", "expected")):
        return _rounded(values, 3 if plane == "spread" else _DIGITS)
    coarse = np.searchsorted(series.times, series.coarse_until) if series.coarse_until else 0
    values[:, :coarse] = _rounded(values[:, :coarse], _DIGITS)
    return values


def _rounded(values: Floats, digits: int) -> Floats:
    with np.errstate(all="ignore"):
        scale = 10 ** (digits - 1 - np.floor(np.log10(np.abs(values)))).clip(0, 20)
    return np.asarray(np.rint(values * scale) / scale)


def _verdicts(series: Series, types: dict[str, ColumnType], modes: list[str]) -> list[pl.Series]:
    columns = []
    for name, values in series.verdicts.items():
        column = pl.Series(name, _rounded(values, _DIGITS), nan_to_null=True)
        if words := {"state": list(STATES), "mode": modes}.get(name):
            column = pl.Series(name, words).gather(column.cast(pl.UInt32))
        elif types.get(name) in ("int", "bool"):
            column = column.cast(pl.Int64 if types[name] == "int" else pl.Boolean)
        columns.append(column)
    for name, texts in series.texts.items():
        own = f"{name}.text" if name == "time" or name in series.verdicts else name
        columns.append(pl.Series(own, texts.tolist(), pl.String))
    return columns
