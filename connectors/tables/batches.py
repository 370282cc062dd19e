"""From a table to the batch that a monitor reads."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from furnacewatch.connectors.batch import DEFAULT_ASSET, Batch, Layout, Reject
from furnacewatch.connectors.durations import DAY_MS, MINUTE_MS, wall_millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats.limits import MAX_ASSETS
from furnacewatch.connectors.formats.values import blank_absurd
from furnacewatch.connectors.tables import cells
from furnacewatch.connectors.tables.spill import Spill
from furnacewatch.connectors.tables.table import Table
from furnacewatch.connectors.times import to_millis

_BLOCK_CELLS = 1 << 17  # few enough to stay in the cache


@dataclass(frozen=True, slots=True)
class _LazyMatrix:
    """Columns that become a matrix a few rows at a time, so that a file is not held twice."""

    columns: pl.DataFrame
    rows: NDArray[np.int64]  # of the columns, for each of the matrix's
    spill: Spill

    def __getitem__(self, chosen: slice | NDArray[Any]) -> NDArray[np.float64]:
        rows = self.rows[chosen]
        order = None if (rows[1:] >= rows[:-1]).all() else rows.argsort()
        rising = rows if order is None else rows[order]
        values, done = np.empty((len(rows), self.columns.width)), 0
        step = _BLOCK_CELLS // self.columns.width + 500
        while done < len(rows):
            first = rising.item(done)
            stop = int(rising.searchsorted(first + step))
            length = rising.item(stop - 1) + 1 - first
            block = self.columns.slice(first, length).to_numpy()
            block = block if length == stop - done else block[rising[done:stop] - first]
            values[slice(done, stop) if order is None else order[done:stop]] = block
            done = stop
            self.spill.release()
        for start in range(0, len(values), step):
            blank_absurd(values[start : start + step])
        return values


def to_batch(table: Table, layout: Layout) -> Batch:
    """Each data row becomes a row or a reject, numbered from 0 in file order."""
    return filled(to_lazy_batch(table, layout))


def filled(batch: Batch) -> Batch:
    """Turn a lazy batch into an ordinary one, in place."""
    batch.values = batch.values[:]
    return batch


def to_lazy_batch(table: Table, layout: Layout) -> Batch:
    """Until it is `filled`, its values can only be read with `take`, each row at most once."""
    channels = [table.column(name) for name in layout.channels]
    texts = [cells.as_texts(table.column(name)) for name in layout.texts]
    assets = table.assets
    if assets is None and layout.asset:
        assets = cells.as_texts(table.column(layout.asset))
    times = read_times(table, layout, assets)
    rejects = find_rejects(table, layout, times, assets)
    count = len(times)
    if len(rejects) == count:
        raise InputError(f"{table.source}: no row can be used; {rejects[0].detail}")
    kept = np.ones(count, bool)
    kept[[reject.offset for reject in rejects]] = False
    positions = np.flatnonzero(kept)
    words = np.empty((len(positions), len(texts)), dtype=object)
    for place, column in enumerate(texts):
        words[:, place] = column.filter(kept).to_numpy()
    return Batch(
        (times.filter(kept) if rejects else times).to_numpy(writable=True),
        *_asset_codes(table, assets, kept),
        _lazy_values([read_numbers(table, it) for it in channels], positions, table.spill),
        words,
        np.zeros(len(positions), np.int32),
        positions,
        rejects + [replace(it, offset=row) for row, it in enumerate(table.rejects, count)],
        peaks=_peaks(table, channels, kept),
    )


def _peaks(table: Table, channels: list[pl.Series], kept: NDArray[np.bool_]) -> np.ndarray | None:
    if not channels or any(column.name not in table.peaks for column in channels):
        return None
    return np.stack([table.peaks[column.name][kept] for column in channels], axis=2)


def _asset_codes(
    table: Table, assets: pl.Series | None, kept: NDArray[np.bool_]
) -> tuple[NDArray[np.int32], list[str]]:
    if assets is None:
        return np.zeros(kept.sum(), np.int32), [DEFAULT_ASSET]
    names = assets.drop_nulls().unique(maintain_order=True).to_list()
    if len(names) > MAX_ASSETS:
        raise InputError(f"{table.source}: {assets.name!r} names over {MAX_ASSETS:,} assets")
    return assets.filter(kept).cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32), names


def _lazy_values(
    numbers: list[pl.Series], rows: NDArray[np.int64], spill: Spill
) -> NDArray[np.float64]:
    if not numbers:
        return np.empty((len(rows), 0))
    columns = pl.DataFrame({str(place): column for place, column in enumerate(numbers)})
    return cast(NDArray[np.float64], _LazyMatrix(columns, rows, spill))


def read_numbers(table: Table, column: pl.Series) -> pl.Series:
    try:
        numbers = cells.as_numbers(column)
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None
    cells.note_words(column, numbers, table.notes)
    return numbers


def read_times(table: Table, layout: Layout, groups: pl.Series | None) -> pl.Series:
    """Without a time column, the rows are a minute apart."""
    if layout.time is None:
        return pl.int_range(len(table.frame), dtype=pl.Int64, eager=True) * MINUTE_MS
    column = table.column(layout.time)
    try:
        return to_millis(column, layout.time_format, layout.timezone, groups)
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None


def find_rejects(
    table: Table,
    layout: Layout,
    times: pl.Series,
    assets: pl.Series | None,
    tags: pl.Series | None = None,
) -> list[Reject]:
    found: dict[int, Reject] = {}

    def reject(flags: pl.Series, reason: str, fault: str, shown: str | None = None) -> None:
        rows = flags.arg_true()
        written = table.column(shown).gather(rows).cast(pl.String) if shown else [None] * len(rows)
        owners = [DEFAULT_ASSET] * len(rows) if assets is None else assets.gather(rows)
        for row, cell, time, asset in zip(rows, written, times.gather(rows), owners, strict=True):
            detail = f"data row {row + 1}: " + fault.replace("{}", repr((cell or "")[:40]), 1)
            found.setdefault(row, Reject(0, row, reason, detail, time=time, asset=asset))

    if table.broken is not None:
        reject(table.broken, "wrong shape", "more cells than the header has names")
    if layout.time:
        expected = f" as {layout.time_format}" if layout.time_format else ""
        zone = "" if layout.timezone == "UTC" else f" in {layout.timezone}"
        fault = "{} does not read as a time" + expected + zone
        reject(times.is_null(), "no usable time", fault, layout.time)
        reject(times > _latest(times), "future", "{} is far in the future", layout.time)
    if assets is not None:
        reject(assets.is_null(), "no asset", f"{assets.name!r} is empty")
    if tags is not None:
        reject(tags.is_null(), "wrong shape", f"{tags.name!r} is empty")
    return [found[row] for row in sorted(found)]


def _latest(times: pl.Series) -> float:
    """Past the present, and far past the rest of the file, which may be a simulated future."""
    early, middle = (float(times.quantile(share) or 0) for share in (0.01, 0.5))
    return max(wall_millis(), middle + 10 * (middle - early)) + DAY_MS
