"""A text file's bytes, as UTF-8."""

import codecs
import io
import itertools
from functools import partial
from typing import BinaryIO

from furnacewatch.connectors.errors import InputError

_GUESSED = (
    *("utf-16-le", "utf-16-be", "gb18030", "big5", "cp932"),
    *("cp1250", "cp1251", "cp1252", "cp1254"),
)


def as_utf8(file: BinaryIO, encoding: str | None, notes: list[str]) -> BinaryIO:
    """The file itself if it is UTF-8 already, placed after any byte-order mark."""
    opening = file.read(4096)
    if encoding is None and opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    start = file.seek(len(codecs.BOM_UTF8) * opening.startswith(codecs.BOM_UTF8))
    is_wide = opening.count(0) > len(opening) / 5  # UTF-16 without a mark; a stray NUL is not
    is_utf8 = encoding is None and not is_wide and _decodes(file)
    file.seek(start)
    if is_utf8:
        return file
    data = file.read()
    if encoding is None:
        encoding = _guess(data)
        notes.append(f"Read as {encoding}. If names look wrong, give --encoding.")
    try:
        return io.BytesIO(data.decode(encoding).removeprefix("\ufeff").encode())
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding such as gbk or cp1252") from None
    except UnicodeError as error:
        raise InputError(f"not {encoding} text ({error}): give --encoding") from None


def _decodes(file: BinaryIO) -> bool:
    try:
        for _ in codecs.iterdecode(iter(partial(file.read, 1 << 16), b""), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _guess(data: bytes) -> str:
    import chardet

    telling = (line for line in io.BytesIO(data) if not line.isascii() or b"\0" in line)
    sample = b"".join(itertools.islice(telling, 500))
    encoding = chardet.detect(sample, include_encodings=_GUESSED)["encoding"]
    if encoding is None:
        raise InputError("not a CSV, Excel or Parquet file; if it is text, give --encoding")
    return encoding
