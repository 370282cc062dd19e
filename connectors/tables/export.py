"""Write tables that are safe to open in a spreadsheet. Numbers stay numbers."""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

# Where decimal commas are used, a spreadsheet starts a cell after each semicolon too.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])|([;\r\n])([=+\-@])"
_SHEET_ROWS = 1_048_575
_TIMES = "%FT%T%.fZ"


def write_csv(frame: pl.DataFrame, target: Path | io.BytesIO) -> None:
    """Times are ISO 8601 in UTC. Text that a spreadsheet would run gets a leading apostrophe."""
    _safe(frame).write_csv(target, datetime_format=_TIMES)


def write_csv_pieces(pieces: Iterable[pl.DataFrame], path: Path) -> None:
    """As `write_csv` would write them, one under the other."""
    with path.open("wb") as file:
        for number, piece in enumerate(pieces):
            _safe(piece).write_csv(file, include_header=not number, datetime_format=_TIMES)


def _safe(frame: pl.DataFrame) -> pl.DataFrame:
    safe = pl.DataFrame([_disarmed(_flat(it)).alias(str(at)) for at, it in enumerate(frame)])
    safe.columns = _disarmed(pl.Series(frame.columns, dtype=pl.String)).to_list()
    return safe


def csv_bytes(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    write_csv(frame, buffer)
    return buffer.getvalue()


def excel_bytes(sheets: Mapping[str, pl.DataFrame]) -> bytes:
    """One sheet for each table. Text is stored as text, and times are in UTC."""
    import xlsxwriter

    buffer = io.BytesIO()
    options = {"remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(buffer, {"in_memory": True, **options}) as book:
        bold = book.add_format({"bold": True})
        for number, (title, frame) in enumerate(sheets.items(), 1):
            name = re.sub(r"[\[\]:*?/\\']", " ", title)[:31].strip()
            taken = {sheet.name.lower() for sheet in book.worksheets()}
            sheet = book.add_worksheet(f"{name[:26]} {number}" if name.lower() in taken else name)
            sheet.add_write_handler(str, type(sheet).write_string)
            sheet.write_row(0, 0, frame.columns, bold)
            for position, column in enumerate(frame.head(_SHEET_ROWS)):
                sheet.write_column(1, position, _flat(column).to_list())
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, frame.width, 19)
    return buffer.getvalue()


def _flat(column: pl.Series) -> pl.Series:
    column = column.alias("")  # polars takes some names for patterns
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if column.dtype.is_float():
        return pl.select(pl.when(column.is_finite()).then(column)).to_series()
    if isinstance(column.dtype, pl.List):
        return column.cast(pl.List(pl.String)).list.join(";")
    return column


def _disarmed(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    distinct = column.drop_nulls().unique().cast(pl.String)
    words = distinct.filter(~distinct.str.contains(r"^-[0-9]+(\.[0-9]+)?$"))
    armed = words.filter(words.str.contains(_FORMULA))
    if armed.is_empty():
        return column
    return column.cast(pl.String).replace(armed, armed.str.replace_all(_FORMULA, "$2'$1$3"))
