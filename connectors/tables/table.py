"""A file's table, with its columns typed and its names tidied."""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl

from furnacewatch.connectors.batch import Reject
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables.spill import Spill


@dataclass(frozen=True, slots=True)
class Dialect:
    """What the user says about a file. Whatever is None is worked out from the file."""

    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None  # "." or ","
    texts: tuple[str, ...] = ()  # columns that stay text even if they look like numbers
    header: int | None = None  # the line of the names, counted from 1; 0 if there is none


@dataclass(slots=True)
class Table:
    source: str  # the file and sheet, for messages
    frame: pl.DataFrame  # one row per data row, in file order
    broken: pl.Series | None = None  # True for a row whose cells do not line up with the header
    unnamed: list[str] = field(default_factory=list)  # columns that the header left blank
    notes: list[str] = field(default_factory=list)  # what was assumed or left out, in sentences
    # Each column's name as it was written, and the units or settings between it and the data:
    captions: dict[str, list[str]] = field(default_factory=dict)
    spill: Spill = field(default_factory=Spill)  # where a large table's numbers are
    # Only for the frames of a long table:
    assets: pl.Series | None = None
    rejects: list[Reject] = field(default_factory=list)  # readings that went into no frame
    peaks: dict[str, np.ndarray] = field(default_factory=dict)  # rows x 2, as in `Batch.peaks`

    def __post_init__(self) -> None:
        if any(map(_is_pattern, names := self.frame.columns)):
            self.frame = self.frame.clone()
            self.frame.columns = [literal(name, names) for name in names]

    def column(self, name: str) -> pl.Series:
        """The column of that name, whatever its letter case and spacing."""
        if found := find_name(name, self.frame.columns):
            return self.frame[found]
        raise InputError(f"{self.source}: no column {name!r}; {offer(name, self.frame.columns)}")

    def drop(self, names: Iterable[str]) -> None:
        for name in {self.column(name).name for name in names}:
            self.frame.drop_in_place(name)

    def caption(self, name: str) -> list[str]:
        return self.captions.get(name) or ["" if name in self.unnamed else name]

    def has(self, name: str) -> bool:
        return find_name(name, self.frame.columns) is not None


def literal(name: str, taken: Container[str] = ()) -> str:
    """Polars takes names such as `*` and `^a.*$` for patterns. In a frame they end in a space."""
    if not _is_pattern(name):
        return name
    return next(
        spaced for count in itertools.count(1) if (spaced := name + " " * count) not in taken
    )


def as_written(name: str) -> str:
    """The reverse of `literal`."""
    return name[:-1] if name.endswith(" ") and _is_pattern(name[:-1]) else name


def _is_pattern(name: str) -> bool:
    return name == "*" or (name.startswith("^") and name.endswith("$"))


@lru_cache(1 << 14)
def fold(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


def find_name(wanted: str, names: list[str]) -> str | None:
    if wanted in names:
        return wanted
    if literal(wanted) in names:
        return literal(wanted)
    folded = fold(wanted)
    alike = [name for name in names if fold(name) == folded]
    if len(alike) > 1:
        raise InputError(f"{wanted!r} could mean {listed(alike)}: spell it as the file does")
    return alike[0] if alike else None


def offer(wanted: str, names: list[str], holder: str = "it") -> str:
    folded = {fold(name): name for name in names}
    close = [folded[name] for name in difflib.get_close_matches(fold(wanted), folded, n=1)]
    return f"did you mean {close[0]!r}?" if close else f"{holder} has {listed(names)}"


def argument(text: str) -> str:
    """As it is typed after a flag, on Unix or Windows."""
    return text if re.fullmatch(r"[\w.=/-]+", text) else f'"{text}"'


def listed(names: Iterable[str], most: int = 8) -> str:
    quoted = [repr(as_written(name)[:40]) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
