"""A table that is too long for memory, as pieces in temporary files."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import IO

import polars as pl

PIECE_ROWS = 1 << 20


class Pieces:
    """The last piece stays in memory, so a short table takes no file."""

    def __init__(self) -> None:
        self._files: list[IO[bytes]] = []
        self._last: list[pl.DataFrame] = []
        self._last_rows = 0

    def append(self, rows: pl.DataFrame) -> None:
        if self._last_rows >= PIECE_ROWS:
            self._files.append(file := tempfile.TemporaryFile())  # noqa: SIM115
            weakref.finalize(self, file.close)
            pl.concat(self._last).write_ipc(file, compression="lz4")
            self._last, self._last_rows = [], 0
        self._last.append(rows)
        self._last_rows += len(rows)

    def __getitem__(self, number: int) -> pl.DataFrame:
        if number in (-1, len(self._files)):
            return pl.concat(self._last)
        self._files[number].seek(0)
        return pl.read_ipc(self._files[number].read())

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (self[number] for number in range(len(self._files) + 1))
