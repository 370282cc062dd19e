"""Read any supported file as a table."""

import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables.columns import settle
from furnacewatch.connectors.tables.delimited import read_delimited
from furnacewatch.connectors.tables.spill import Spill
from furnacewatch.connectors.tables.table import Dialect, Table

MAX_BYTES = 4 << 30
_PARQUET_CELLS = 1 << 24
_GZIP, _WORKBOOKS = b"\x1f\x8b", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = re.compile(rb"PAR1[\0-\x08\x0e-\x1f]")  # a header may begin PAR1,PAR2


def read_table(path: Path, dialect: Dialect | None = None) -> Table:
    """The content tells the format; the file's extension does not matter."""
    dialect = dialect or Dialect()
    try:
        with path.open("rb") as file, ExitStack() as copies:
            return settle(_parse(_unpacked(file, copies), str(path), dialect), dialect)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the file is damaged: {str(error).splitlines()[0]}") from None


def _unpacked(file: BinaryIO, copies: ExitStack) -> BinaryIO:
    """A file that can be read twice. A pipe's or a gzip file's content is copied."""
    if not file.seekable():
        file = _copied(file.read, copies)
    _check_size(file.seek(0, io.SEEK_END))
    is_gzip = _opening(file).startswith(_GZIP)
    return _copied(gzip.GzipFile(fileobj=file).read, copies) if is_gzip else file


def _copied(read: Callable[[int], bytes], copies: ExitStack) -> BinaryIO:
    copy = copies.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while copy.write(read(1 << 24)):
        _check_size(copy.tell())
    return cast(BinaryIO, copy)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"larger than {MAX_BYTES >> 30} GiB: split it by period or asset")


def _opening(file: BinaryIO) -> bytes:
    file.seek(0)
    opening = file.read(5)
    file.seek(0)
    return opening


def _parse(file: BinaryIO, source: str, dialect: Dialect) -> Table:
    opening = _opening(file)
    if opening.startswith(_WORKBOOKS):
        from furnacewatch.connectors.tables.workbook import read_workbook

        return read_workbook(file.read(), source, dialect)
    if dialect.sheet is not None:
        raise InputError(f"not a workbook, so it has no sheet {dialect.sheet!r}")
    if _PARQUET.match(opening):
        spill = Spill()
        frame = spill.joined(_parquet_pieces(file))
        index = [name for name in frame.columns if name.startswith("__index_level_")]
        return Table(source, frame, unnamed=index, spill=spill)
    return read_delimited(file, source, dialect)


def _parquet_pieces(file: BinaryIO) -> Iterator[pl.DataFrame]:
    """Without the nested columns. There is at least one."""
    table = pl.scan_parquet(file)
    flat = [at for at, kind in enumerate(table.collect_schema().dtypes()) if not kind.is_nested()]
    rows, step = table.select(pl.len()).collect().item(), _PARQUET_CELLS // (len(flat) + 1)
    for start in range(0, rows or 1, step):
        yield pl.scan_parquet(file).select(pl.nth(flat)).slice(start, step).collect()
