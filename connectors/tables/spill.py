"""Keep a large table's numbers in a temporary file, behind columns that read as any other."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import polars as pl

HELD_BYTES = 384 << 20  # of a table, which stay in memory
_MOST_CUTS = 2000


class Spill:
    """The file is mapped, so what has been read of it counts as memory until `release`."""

    def __init__(self) -> None:
        self._map: mmap.mmap | None = None

    def joined(self, pieces: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """The pieces, one under the other."""
        held, size, rest = [], 0.0, iter(pieces)
        for piece in rest:
            held.append(piece)
            if (size := size + piece.estimated_size()) > HELD_BYTES:
                return self._mapped(_emptying(held, rest))
        return pl.concat(held)

    def release(self) -> None:
        if self._map is not None:
            with suppress(AttributeError):  # Windows takes such pages back by itself
                self._map.madvise(mmap.MADV_DONTNEED)

    def _mapped(self, pieces: Iterator[pl.DataFrame]) -> pl.DataFrame:
        outlines = []  # each piece, with flags for the filled cells in place of its numbers
        with tempfile.TemporaryFile() as file:
            for piece in pieces:
                numbers = [it for it in piece if it.dtype == pl.Float64]
                file.writelines(np.ascontiguousarray(it.to_numpy()).data for it in numbers)
                flags = [it.is_not_null() for it in numbers]
                outlines.append((piece.with_columns(flags), [it.name for it in numbers]))
            file.write(bytes(8))  # an empty file cannot be mapped
            file.flush()
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        values, start, frames = np.frombuffer(self._map), 0, []
        for outline, names in outlines:
            columns = []
            for name in names:
                column, filled = pl.Series(name, values[start:][: len(outline)]), outline[name]
                empty = pl.Series([None], dtype=pl.Float64)
                columns.append(column if filled.all() else column.zip_with(filled, empty))
                start += len(outline)
            frames.append(outline.with_columns(columns))
        return pl.concat(frames)


def without_rows(frame: pl.DataFrame, dropped: pl.Series) -> pl.DataFrame:
    """As a filter, but a few rows are cut out without a copy of the others."""
    cuts = dropped.arg_true().cast(pl.Int64).to_numpy()
    starts, stops = np.append(0, cuts + 1), np.append(cuts, len(frame))
    runs = np.column_stack([starts, stops])[stops > starts]
    if not 0 < len(runs) <= _MOST_CUTS:
        return frame.filter(~dropped)
    return pl.concat(frame[start:stop] for start, stop in runs.tolist())


def _emptying(held: list[pl.DataFrame], rest: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    while held:
        yield held.pop(0)
    yield from rest
