"""Columns of numbers that measure nothing: they count the rows, or the time."""

import polars as pl

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables import cells
from furnacewatch.connectors.tables.columns import is_constant, role_of
from furnacewatch.connectors.tables.spill import without_rows
from furnacewatch.connectors.tables.table import Table, argument, listed
from furnacewatch.connectors.times import counted_unit, to_millis

_SAMPLE_ROWS = 5000
_EVEN_SHARE = 0.8  # of a counter's steps; the others are restarts and lost rows
_FEWEST_BY_ONE, _FEWEST = 5, 20  # a sensor may rise evenly over fewer rows than these
_MILLIS = {"ms": 1, "msec": 1, "milliseconds": 1, "min": 60_000, "minutes": 60_000}
_MILLIS |= dict.fromkeys(("s", "sec", "secs", "seconds"), 1000)
_MILLIS |= dict.fromkeys(("h", "hours"), 3_600_000)


def drop_counters(table: Table, free: list[str], assets: pl.Series | None, *, cyclic: bool) -> None:
    """Those among `free`, if a sensor is left. `cyclic` takes in counters that often restart."""
    frame = table.frame
    if table.broken is not None:
        frame, assets = (
            without_rows(frame, table.broken),
            None if assets is None else assets.filter(~table.broken),
        )
    numbers = [frame[name] for name in free if role_of(frame[name]) == "number"]
    counters = [
        column.name
        for column in numbers
        if is_counter(column, assets) and (cyclic or not _restarts_often(column, assets))
    ]
    if counters and not all(is_constant(it) for it in numbers if it.name not in counters):
        table.drop(counters)
        if named := [name for name in counters if name not in table.unnamed]:
            table.notes.append(
                f"Columns left out because they count rows or time: {listed(named)}. "
                "To keep one, list the channels with --set channels=[...]."
            )


def is_counter(column: pl.Series, groups: pl.Series | None = None) -> bool:
    """Whether it goes in even steps, down the table or within each of `groups`."""
    if not _speaks_of_time([column.name]) and _begins_as_a_sensor(column):
        return False
    head = _numbers(column.head(_SAMPLE_ROWS))
    if _speaks_of_time([column.name]) and head.count() >= _FEWEST_BY_ONE and _runs_on(column):
        return True
    # A fraction counts only from 0, as a recorder's X axis does.
    if not is_whole(head) and head.first() != 0:
        return False
    each = [None] if groups is None else [None, groups.head(_SAMPLE_ROWS)]
    return any(_are_even(_steps(head, within)) for within in each)


def _begins_as_a_sensor(column: pl.Series) -> bool:
    """With a fraction, and not at 0. That settles most columns at little cost."""
    first = column.head(10).to_list()
    return bool(first) and first[0] != 0 and any(it and 0 < it % 1 < 1 for it in first)


def is_whole(column: pl.Series) -> bool:
    numbers = _numbers(column)
    return bool((numbers == numbers.round()).all())


def date_elapsed(table: Table, name: str) -> bool:
    """Make times from 1970 on of a column such as `Time [s]`, or of times of day. Or say no."""
    column = table.frame[name]
    millis = _since_midnight(column) if column.dtype == pl.String else _since_start(table, name)
    if millis is not None:
        times = millis.round().cast(pl.Int64, strict=False).cast(pl.Datetime("ms", "UTC"))
        table.frame = table.frame.with_columns(times.alias(name))
    return millis is not None


def _since_midnight(column: pl.Series) -> pl.Series | None:
    if not cells.mostly(column.head(100).str.contains(r"^\s*[0-9]{1,2}:[0-9]{2}")):
        return None
    millis = to_millis("1970-01-01 " + column.str.strip_chars())
    steps = millis.forward_fill().diff().fill_null(0)
    is_midnight = steps < -DAY_MS / 2
    if not millis.count() or ((steps < 0) & ~is_midnight).sum() > len(steps) / 10:  # durations
        return None
    return (millis + is_midnight.cum_sum().cast(pl.Int64) * DAY_MS).cast(pl.Float64)


def _since_start(table: Table, name: str) -> pl.Series | None:
    unit = _unit(table.caption(name))
    if not (unit and is_elapsed(table, name)):
        return None
    millis = _numbers(table.frame[name]) * unit
    steps = millis.unique().sort().diff()
    if (steps < 1).sum() > len(steps) / 2:  # our times are whole milliseconds
        return None
    start = float(millis.drop_nulls()[0])  # below 0 if a scope kept what came before its trigger
    return millis - min(start, 0)


def check_not_dates(table: Table, free: list[str]) -> None:
    """For a table in which no time was found. A totaliser can look like Excel's day numbers."""
    for name in free:
        column = table.frame[name]
        if role_of(column) == "number" and _runs_on(column) and counted_unit(column):
            raise InputError(
                f"{table.source}: column {name!r} could hold times, as in "
                f"{cells.as_texts(column).drop_nulls()[0]}; give --time {argument(name)} if so, or "
                f"else --ignore {argument(name)} or a list of channels"
            )


def is_elapsed(table: Table, name: str) -> bool:
    """Rising numbers, under a caption that speaks of time."""
    column = table.frame[name]
    if role_of(column) != "number" or not _speaks_of_time(table.caption(name)):
        return False
    return _runs_on(column) and _numbers(column).drop_nulls().is_sorted()


def _unit(caption: list[str]) -> int | None:
    """In milliseconds."""
    words = cells.words_of(" ".join(caption))
    return next((_MILLIS[word] for word in words if word in _MILLIS), None)


def _speaks_of_time(caption: list[str]) -> bool:
    """T1 and TS2 are temperatures, which may well rise, but `t [s]` is a time."""
    words = [word for word in cells.words_of(" ".join(caption)) if cells.names_time(word)]
    return bool(words and (_unit(caption) or set(words) - {"t", "ts"}))


def _runs_on(column: pl.Series) -> bool:
    """It never turns back, and is no setting that was changed now and then."""
    numbers = _numbers(column).drop_nulls()
    is_sorted = numbers.is_sorted() or numbers.is_sorted(descending=True)
    return is_sorted and numbers.n_unique() > max(2, len(numbers) / 100)


def _numbers(column: pl.Series) -> pl.Series:
    return column.cast(pl.Float64).fill_nan(None)


def _steps(numbers: pl.Series, groups: pl.Series | None) -> pl.Series:
    rows = pl.select(number=numbers, group=pl.lit(groups))
    return rows.select(pl.col("number").diff().over("group").round(6)).to_series().drop_nulls()


def _are_even(steps: pl.Series) -> bool:
    usual = steps.median()
    fewest = _FEWEST_BY_ONE if usual in (1, -1) else _FEWEST
    even = (steps == usual).sum() if usual else 0
    return len(steps) + 1 >= fewest and even >= _EVEN_SHARE * len(steps)


def _restarts_often(column: pl.Series, groups: pl.Series | None) -> bool:
    """As a slab's place in its casting sequence does, which bears on its quality."""
    steps = _steps(_numbers(column), groups)
    return min((steps < 0).sum(), (steps > 0).sum()) > 2
