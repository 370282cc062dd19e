"""Give each column its type, and drop the rows that hold no data."""

import math
from itertools import zip_longest
from typing import Literal

import polars as pl

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables import cells
from furnacewatch.connectors.tables.spill import without_rows
from furnacewatch.connectors.tables.table import Dialect, Table, find_name, listed
from furnacewatch.connectors.times import CLOCK, DATE, counted_unit, to_millis

Role = Literal["number", "time", "text", "empty"]

_SUMMARY = (
    r"(?i)^\s*(?:(?:grand )?totals?|summe?|average|avg|mean|min|max|eof|合计|总计|平均值?):?\s*$"
)
_LOGGER_MARK = r"^\$\w+\$$"  # WinCC writes $RT_OFF$ and the like in the place of a tag
_FOOTER_ROWS = 6


def settle(table: Table, dialect: Dialect) -> Table:
    _drop_rows_without_data(table)
    if table.frame.is_empty():
        raise InputError("the table has no data rows")
    _join_date_and_clock(table)
    texts = {find_name(name, table.frame.columns) for name in dialect.texts}
    written = [c for c in table.frame if c.dtype == pl.String and c.name not in texts]
    samples = {column.name: cells.readings(column) for column in written}
    numeric = {name: s for name, s in samples.items() if cells.mostly(cells.is_number(s))}
    marks = {name: cells.decimal_marks([sample]) for name, sample in numeric.items()}
    in_file = set().union(*marks.values())
    for name in numeric:
        column = table.frame[name]
        decimal = dialect.decimal or _decimal_mark(column, marks[name] or in_file)
        table.frame = table.frame.with_columns(_numbers_of(column, decimal, table.notes))
    return table


def role_of(column: pl.Series) -> Role:
    if not column.count():
        return "empty"
    if column.dtype.is_numeric():
        return "time" if _counts_time(column) else "number"
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        return "time"
    if column.dtype == pl.Binary or column.dtype.is_temporal():
        return "empty"
    sample = cells.readings(column.cast(pl.String))
    if sample.is_empty():
        return "empty"
    return "time" if cells.mostly(cells.is_time(sample)) else "text"


def find_time(table: Table, ignored: set[str], time_format: str | None = None) -> str | None:
    """The first column of times. A bare date gives way to the next column if that has the hour.

    So does one that never changes, such as the start of a query, to a later one that does.
    """
    columns = [column for column in table.frame if column.name not in ignored]
    constant = None
    for column, following in zip_longest(columns, columns[1:]):
        if role_of(column) == "time":
            if following is not None and _adds_the_hour(column, following):
                return str(following.name)
            if not is_constant(column):
                return str(column.name)
            constant = constant or column.name
    if constant:
        return str(constant)
    if time_format is None:
        return None
    for column in columns if "%" in time_format else columns[:1]:
        if to_millis(column.head(100), time_format).count():
            return column.name
    raise InputError(f"{table.source}: no column reads as {time_format}; name it with --time")


def is_constant(column: pl.Series) -> bool:
    filled = (column.fill_nan(None) if column.dtype.is_float() else column).drop_nulls()
    return filled.is_empty() or bool((filled == filled.head(1)).all())


def _adds_the_hour(dates: pl.Series, times: pl.Series) -> bool:
    days = dates.head(1000).cast(pl.String).str.replace(r" 00:00(:00(\.0+)?)?$", "")
    stamps = times.head(1000).cast(pl.String)
    longer = pl.select(pl.lit(stamps).str.starts_with(pl.lit(days)) & (stamps != days))
    return role_of(times) == "time" and cells.mostly(longer.to_series())


def _counts_time(column: pl.Series) -> bool:
    """Size alone proves nothing: a slab number can look like epoch seconds."""
    unit = counted_unit(column) if cells.names_time(column.name) else None
    if unit == "excel":  # so can a duration or a temperature called T look like Excel's days
        days = column.cast(pl.Float64).drop_nulls().drop_nans()
        return days.is_sorted() or days.is_sorted(descending=True)
    return unit is not None


def _drop_rows_without_data(table: Table) -> None:
    """Empty rows, a header that is repeated further down, comments and totals."""
    frame = table.frame
    if frame.is_empty():
        return
    drop = pl.repeat(False, len(frame), eager=True)
    if all(column.null_count() for column in frame if column.dtype != pl.String):
        blank = pl.col(pl.String).str.strip_chars(" \t\r\xa0\x1a\0").fill_null("") == ""
        drop = frame.select(pl.all_horizontal(blank, pl.exclude(pl.String).is_null())).to_series()
    if frame.dtypes[0] == pl.String and 0 < (aside := _asides(frame)).sum() <= len(frame) / 2:
        table.notes.append(f"Rows of totals, comments or repeated names left out: {aside.sum()}.")
        drop |= aside
    if frame.dtypes[0] == pl.String and (marks := _logger_marks(frame.to_series())).any():
        table.notes.append(f"Lines left out as the logger's own marks: {marks.sum()}.")
        drop |= marks
    if drop.any():
        table.frame = without_rows(frame, drop)
        table.broken = None if table.broken is None else table.broken.filter(~drop)


def _logger_marks(first: pl.Series) -> pl.Series:
    dollars = first.str.starts_with("$").fill_null(False)
    return dollars & first.str.contains(_LOGGER_MARK) if dollars.any() else dollars


def _asides(frame: pl.DataFrame) -> pl.Series:
    """The rows whose first cell shows a comment, the header again, or totals at the foot."""
    first = frame.to_series()
    aside = first.str.starts_with(cells.COMMENT) & frame.to_series(frame.width - 1).is_null()
    if first.str.contains(first.name, literal=True).any():
        aside |= first.str.strip_chars(" \ufeff") == first.name
    if first.tail(_FOOTER_ROWS).str.contains(_SUMMARY).any():
        totals = first.str.contains(_SUMMARY)
        aside |= totals & (not totals.head(-_FOOTER_ROWS).any())
    return aside.fill_null(False)


def _join_date_and_clock(table: Table) -> None:
    """A date column beside a time-of-day column becomes one, under the name of each."""
    written = [c for c in table.frame if c.dtype == pl.String or c.dtype.is_temporal()]
    heads = {c.name: _without_filler(c.drop_nulls().head(20)) for c in written}
    dates = [n for n, head in heads.items() if cells.mostly(head.str.contains(f"(?i)^{DATE}$"))]
    clocks = [
        name
        for name, head in heads.items()
        if cells.mostly(head.str.contains(f"(?i)^{CLOCK}$") & head.str.contains(":"))
    ]
    if dates and clocks:
        date, clock = (_without_filler(table.frame[names[0]]) for names in (dates, clocks))
        joined = date + " " + clock
        table.frame = table.frame.with_columns(joined.alias(date.name), joined.alias(clock.name))


def _without_filler(column: pl.Series) -> pl.Series:
    """Excel keeps a date as its midnight, and a time of day as a time on its day 0."""
    text = column.cast(pl.String).str.strip_chars()
    return text.str.replace(r"^1899-12-3[01] ", "").str.replace(r" 00:00:00(\.0+)?$", "")


def _decimal_mark(column: pl.Series, marks: set[str]) -> str:
    if len(marks) == 1:
        return next(iter(marks))
    in_column = cells.decimal_marks([column])
    if len(in_column) == 1:
        return in_column.pop()
    doubtful = column.filter(column.str.contains(r"^\s*[+-]?[1-9][0-9]{0,2},[0-9]{3}\s*$"))
    if len(doubtful):
        raise InputError(
            f"column {column.name!r}: in {doubtful[0]!r} the comma could mark decimals or "
            "thousands; say which with --decimal , or --decimal ."
        )
    return "."


def _numbers_of(column: pl.Series, decimal: str, notes: list[str]) -> pl.Series:
    numbers = cells.to_numbers(column, decimal)
    if len(units := cells.units(column.filter(numbers.is_not_null()))) > 1:
        raise InputError(
            f"column {column.name!r} mixes the units {listed(units)}: give it one unit in the file"
        )
    cells.note_words(column, numbers, notes)
    unread = numbers.is_null().arg_true()
    words = unread.filter(cells.tidy(column.gather(unread)).is_not_null())
    return numbers.scatter(words, math.nan)  # as `Body.read` gives them
