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
from furnacewatch.connectors.tables.table import Dialect, Table, find_name

_HEAD_BYTES = 1 << 20
_DIGITS = re.compile(r"\s*[+-]?[0-9][0-9.,]*\s*")


def read_delimited(file: BinaryIO, source: str, dialect: Dialect) -> Table:
    notes: list[str] = []
    file = as_utf8(file, dialect.encoding, notes)
    if b"\n" not in _peek(file):
        file = io.BytesIO(file.read().replace(b"\r", b"\n"))
    separator = _find_separator(_head(file))
    if spaced := separator == " ":
        file, separator = io.BytesIO(_spaces_to_tabs(file.read())), "\t"
    lines = _head(file)
    rows, starts = _first_rows(lines, separator)
    header = find_header(rows)
    if header.start == len(rows):
        raise InputError("the table has no data rows")
    _check_alignment(header, rows, spaced=spaced)
    start = file.tell() + len("".join(lines[: starts[header.start]]).encode())
    numeric, decimal = _plain_numbers(header.names, rows[header.start :], separator, dialect)
    frame = Body(file, start, separator, header.names, numeric, decimal).read()
    surplus = frame.drop_in_place(SURPLUS)
    broken = cells.tidy(surplus).is_not_null() if surplus.count() else None
    return Table(source, frame, broken, header.unnamed, notes + header.notes)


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


def _find_separator(lines: list[str]) -> str:
    """The first that most lines hold. Commas come late, since they may be decimal marks."""
    bare = [re.sub(r'"[^"]*"', "x", line).strip() for line in lines[:SAMPLE_ROWS]]
    bare = [line for line in bare if line]
    if not bare:
        raise InputError("the file is empty")
    body = bare[len(bare) // 2 :]
    spaced = all(re.fullmatch(r"\S*[^,\s](?: +[^,\s]+(?:,\d+)?)+", line) for line in body)
    for separator in "\t;|, ":
        if separator == "," and spaced and "," not in bare[0]:
            continue
        if sum(separator in line for line in body) > len(body) / 2:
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
