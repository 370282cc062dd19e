"""Text tables. The first rows tell how the file is written, and polars reads the rest."""

import csv
import io
import itertools
import re
from collections import Counter
from typing import BinaryIO

import polars as pl

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables import cells
from furnacewatch.connectors.tables.body import SURPLUS, Body
from furnacewatch.connectors.tables.encodings import as_utf8
from furnacewatch.connectors.tables.header import SAMPLE_ROWS, Header, find_header
from furnacewatch.connectors.tables.opening import LAST_ROWS
from furnacewatch.connectors.tables.spill import Spill
from furnacewatch.connectors.tables.table import Dialect, Table, find_name

_HEAD_BYTES = 1 << 20
_DIGITS = re.compile(r"\s*[+-]?[0-9][0-9.,]*\s*")


def read_delimited(file: BinaryIO, source: str, dialect: Dialect) -> Table:
    notes: list[str] = []
    file = as_utf8(file, dialect.encoding, notes)
    if b"\n" not in _peek(file):
        file = io.BytesIO(file.read().replace(b"\r", b"\n"))
    skipped = sum(1 for _ in itertools.islice(file, max((dialect.header or 1) - 1, 0)))
    if skipped and not _peek(file).strip():
        raise InputError(f"--header {dialect.header}: the file ends before that line")
    separator = _find_separator(_head(file))
    if spaced := separator == " ":
        file, separator = io.BytesIO(_spaces_to_tabs(file.read())), "\t"
    lines = _head(file)
    rows, starts = _first_rows(lines, separator)
    header = find_header(rows, [skipped + start + 1 for start in starts], dialect.header)
    if header.start == len(rows):
        raise InputError("the table has no data rows")
    _check_alignment(header, rows, spaced=spaced)
    start = file.tell() + len("".join(lines[: starts[header.start]]).encode())
    # A title may be wider than the table.
    width = max(len(rows[header.row or 0]), _usual_width(rows[header.start :]))
    names = header.names if header.row is None else header.names[:width]
    sample = [row[: len(names)] for row in rows[header.start :]]
    spill, numeric = Spill(), _plain_numbers(names, sample, separator, dialect)
    frame = Body(file, start, separator, names, *numeric).read(spill)
    surplus = frame.drop_in_place(SURPLUS)
    broken = surplus if surplus.any() else None
    if broken is not None:
        _check_past_settings(frame, broken)
    unnamed = [name for name in header.unnamed if name in frame]
    return Table(source, frame, broken, unnamed, notes + header.notes, header.captions, spill)


def _peek(file: BinaryIO) -> bytes:
    head = file.read(_HEAD_BYTES)
    file.seek(-len(head), io.SEEK_CUR)
    return head


def _head(file: BinaryIO) -> list[str]:
    head = _peek(file)
    lines = head.decode(errors="replace").split("\n")
    whole = lines if len(head) < _HEAD_BYTES else lines[:-1]
    return [line + "\n" for line in whole[: 5 * SAMPLE_ROWS]]


def _first_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows that are not empty, and the number of lines before each."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts, start = [], [], 0
    try:
        for row in reader:
            if "".join(row).strip():
                rows.append(row)
                starts.append(start)
            start = reader.line_num
            if len(rows) == SAMPLE_ROWS:
                break
    except csv.Error as error:
        raise InputError(f"line {start + 1} is not a row of a table: {error}") from None
    # One overlong row of numbers must not widen the table.
    usual = _usual_width(rows)
    width = max([usual, *(len(row) for row in rows if not any(map(_DIGITS.fullmatch, row)))])
    return [row[:width] for row in rows], starts


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, reversed(rows)))
    return max(widths, key=widths.__getitem__, default=0)


def _check_alignment(header: Header, rows: list[list[str]], *, spaced: bool) -> None:
    """Only a separator can stand for an empty cell, so spaces allow no short rows either."""
    if header.row is None:
        return
    names, sample = len(rows[header.row]), rows[header.start :]
    beyond = sum(any(map(str.strip, row[names:])) for row in sample)
    if beyond > len(sample) / 2 or (spaced and names != _usual_width(sample)):
        raise InputError(
            f"the header has {names} names for rows of {_usual_width(sample)} cells, so they "
            "cannot be paired: give each column one name"
        )


def _check_past_settings(frame: pl.DataFrame, broken: pl.Series) -> None:
    """Settings that outlast the first rows pass for a table, under which the real one is broken."""
    labels = frame.to_series().head(SAMPLE_ROWS // 2).cast(pl.String)
    are_settings = labels.is_unique().all() and labels.str.contains(r"^\s*[^\d\s+.-]").all()
    if are_settings and len(frame) > SAMPLE_ROWS and cells.mostly(broken.tail(LAST_ROWS)):
        raise InputError(
            f"the last rows have more cells than the first, which have {frame.width}; if those "
            "are settings, give the line that names the columns with --header LINE"
        )


def _find_separator(lines: list[str]) -> str:
    """The first that most lines hold. Commas come late, since they may be decimal marks."""
    bare = [re.sub(r'"[^"]*"', "x", line).strip() for line in lines[:SAMPLE_ROWS]]
    bare = [line for line in bare if line]
    if not bare:
        raise InputError("the file is empty")
    body = bare[len(bare) // 2 :]
    spaced = all(re.fullmatch(r"\S*[^,\s](?: +[^,\s]+(?:,\d+)?)+", line) for line in body)
    marks = "\t;|" if spaced and "," not in bare[0] else "\t;|,"
    # Settings in another style may take up more lines than the data.
    for rows, separators in ((body, marks), (bare[-LAST_ROWS:], marks), (body, " ")):
        for separator in separators:
            if sum(separator in line for line in rows) > len(rows) / 2:
                return separator
    return ","


def _spaces_to_tabs(data: bytes) -> bytes:
    """A space between a date and its time of day stays."""
    lines = pl.Series(data.decode().splitlines()).str.strip_chars().str.replace_all(" +", "\t")
    joined = lines.str.replace_all(r"([-/.][0-9]{2,4})\t([0-9]{1,2}:[0-9]{2})", "$1 $2")
    return "\n".join(joined).encode()


def _plain_numbers(
    names: list[str], rows: list[list[str]], separator: str, dialect: Dialect
) -> tuple[list[str], str]:
    """The columns that polars may parse as it reads, and their decimal mark."""
    width, texts = len(names), {find_name(name, names) for name in dialect.texts}
    columns = itertools.zip_longest(*rows, [""] * width, fillvalue="")
    sample = pl.Series([cell for column in columns for cell in column], dtype=pl.String)
    numbers = cells.is_number(sample).to_numpy().reshape(width, -1).sum(axis=1)
    filled = ((sample != "") & ~cells.is_no_reading(sample)).to_numpy().reshape(width, -1)
    chosen = (numbers > filled.sum(axis=1) / 2) & [name not in texts for name in names]
    written = sample.filter(chosen.repeat(len(rows) + 1))
    marks = {dialect.decimal} if dialect.decimal else cells.decimal_marks([written])
    if "," in marks and (len(marks) > 1 or separator == ","):
        return [], "."
    return list(itertools.compress(names, chosen)), "," if "," in marks else "."
