"""The data rows of a text table, which polars reads a piece at a time to keep memory low."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import BinaryIO

import numpy as np
import polars as pl

from furnacewatch.connectors.tables import cells
from furnacewatch.connectors.tables.spill import Spill

SURPLUS = "\0surplus"  # one more column than the header has, which a sound row leaves empty
PIECE_BYTES = 4 << 20
_UNREADABLE = (pl.exceptions.SchemaError, pl.exceptions.ComputeError)


class _NotPlainError(Exception):
    """A cell among the numbers needs the closer look that a column of text gets."""


class _StrayQuoteError(Exception):
    """The quotes do not pair up, or a pair of them swallows rows."""


@dataclass(frozen=True, slots=True)
class Body:
    file: BinaryIO  # UTF-8
    start: int  # the place in it of the first data row
    separator: str
    names: list[str]
    numeric: Sequence[str]  # the columns whose first rows hold numbers
    decimal: str
    _units: dict[str, str] = field(default_factory=dict)  # of the columns that have shown one

    def read(self, spill: Spill) -> pl.DataFrame:
        """The numeric columns are numbers if all their cells are plain, but for one unit.

        All else is text. A word for "no reading" is NaN and not null, since a row of such words is
        no empty row. The last column, `SURPLUS`, says whether a row has more cells than the
        header has names.
        """
        try:
            return spill.joined(map(self._read_piece, self._pieces()))
        except _NotPlainError:
            return replace(self, numeric=()).read(spill)
        except _StrayQuoteError:
            self.file.seek(self.start)
            frame = self._parse_as_text(self._requote(self.file.read()))
            return frame.with_columns(_is_filled(frame[SURPLUS]))

    def _pieces(self) -> Iterator[bytes]:
        """Whole rows. A quote that is still open takes the rest of the file with it."""
        file = self.file
        start, size = self.start, file.seek(0, io.SEEK_END)
        while start < size:
            file.seek(start + PIECE_BYTES)
            length = PIECE_BYTES + len(file.readline())
            file.seek(start)
            piece = file.read(length)
            if _count(piece, '"') % 2:
                piece += file.read()
            start += max(length, len(piece))
            yield piece

    def _read_piece(self, piece: bytes) -> pl.DataFrame:
        try:
            frame = self._parse(piece, self.numeric)
        except _UNREADABLE:
            frame = self._parse_among_words(piece)
        texts = frame.select(pl.col(pl.String)).get_columns()
        if b'"' in piece and any(map(self._hides_rows, texts)):
            raise _StrayQuoteError
        if self.numeric and self.decimal == ",":  # polars would take 1.234 for a fraction
            in_texts = sum(text.str.count_matches(".", literal=True).sum() for text in texts)
            if in_texts < _count(piece, "."):
                raise _NotPlainError
        surplus = frame.drop_in_place(SURPLUS)
        return frame.with_columns(_is_filled(surplus))

    def _parse_as_text(self, piece: bytes) -> pl.DataFrame:
        try:
            return self._parse(piece, ())
        except _UNREADABLE:  # a row may have more cells than even the surplus column takes
            return self._parse(self._close_up(piece), (), truncate=True)

    def _close_up(self, piece: bytes) -> bytes:
        """Drop the empty cells that open a row's surplus, so that a filled one is seen."""
        mark = re.escape(self.separator)
        cell = rf'(?:[^{mark}"\n]++|"[^"\n]*+")*+{mark}'
        pattern = rf'(?m)^((?:{cell}){{{len(self.names)}}})(?: *(?:"")? *{mark})+'
        return re.sub(pattern.encode(), rb"\1", piece)

    def _parse(
        self, piece: bytes, numeric: Sequence[str], *, truncate: bool = False
    ) -> pl.DataFrame:
        # polars takes the width from the first line, and text that begins `x^` for compressed.
        empty_row = (self.separator * len(self.names) + "\n").encode()
        return pl.read_csv(
            empty_row + piece,
            has_header=False,
            separator=self.separator,
            schema=dict.fromkeys([*self.names, SURPLUS], pl.String())
            | dict.fromkeys(numeric, pl.Float64()),
            decimal_comma=bool(numeric) and self.decimal == ",",
            truncate_ragged_lines=truncate,
        ).slice(1)

    def _parse_among_words(self, piece: bytes) -> pl.DataFrame:
        try:
            frame = self._parse_as_text(piece)
        except _UNREADABLE:
            raise _StrayQuoteError from None
        if not self.numeric:
            return frame
        numeric = set(self.numeric)
        written = pl.nth([place for place, name in enumerate(self.names) if name in numeric])
        numbers = self._as_numbers(written)
        words = written.filter(numbers.is_null()).drop_nulls().unique().implode()
        by_column = frame.select(words)
        said = pl.concat(by_column.get_columns()).explode().drop_nulls().unique()
        said = said.filter(~cells.is_no_reading(said) | said.str.starts_with(cells.COMMENT))
        if len(said):
            values = self._without_units(said, by_column)
            numbers = numbers.fill_null(written.replace_strict(said, values, default=None))
        return frame.with_columns(pl.when(written.is_not_null()).then(numbers.fill_null(np.nan)))

    def _as_numbers(self, written: pl.Expr) -> pl.Expr:
        pointed = written.str.replace(",", ".", literal=True) if self.decimal == "," else written
        return pointed.cast(pl.Float64, strict=False)

    def _without_units(self, said: pl.Series, by_column: pl.DataFrame) -> pl.Series:
        """The numbers of cells such as `61.5 °C`. `by_column` lists those of each column."""
        bare, units = cells.split_units(said)
        values = pl.select(self._as_numbers(pl.lit(bare))).to_series()
        if values.null_count() or units.null_count():
            raise _NotPlainError
        own = pl.all().explode().replace_strict(said, units, default=None).drop_nulls()
        for name, found in by_column.select(own.unique().implode()).row(0, named=True).items():
            if any(unit != self._units.setdefault(name, unit) for unit in found):
                raise _NotPlainError
        return values

    def _hides_rows(self, text: pl.Series) -> bool:
        return any(map(self._is_rows, text.filter(text.str.contains("\n", literal=True))))

    def _is_rows(self, cell: str) -> bool:
        """Two stray quotes make one cell of all between them, separators and line breaks too."""
        breaks = cell.count("\n")
        return breaks > 0 and cell.count(self.separator) >= max(len(self.names) - 1, 2, breaks)

    def _requote(self, data: bytes) -> bytes:
        """Write the quotes again in the strict way. A stray one spoils only its line."""
        lines = [line + "\n" for line in data.decode().replace("\r", "").split("\n")]
        out = io.StringIO()
        writer = csv.writer(out, delimiter=self.separator, lineterminator="\n")
        at = 0
        while at < len(lines):
            if '"' not in lines[at]:
                out.write(lines[at])
                at += 1
                continue
            reader = csv.reader(
                lines[at : at + 20], delimiter=self.separator, skipinitialspace=True, strict=True
            )
            try:
                row = next(reader)
            except csv.Error:
                row = None
            if row is None or any(map(self._is_rows, row)):
                writer.writerow(lines[at].rstrip("\n").replace('"', "").split(self.separator))
                at += 1
            else:
                writer.writerow(row)
                at += reader.line_num
        return out.getvalue().encode()


def _is_filled(surplus: pl.Series) -> pl.Series:
    return (cells.tidy(surplus) if surplus.count() else surplus).is_not_null()


def _count(data: bytes, letter: str) -> int:
    """Several times as fast as `bytes.count`."""
    if letter.encode() not in data:
        return 0
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(letter)))
