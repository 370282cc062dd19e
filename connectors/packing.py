"""Stored state as checksummed MessagePack of arrays and plain values. Nothing is pickled."""

import sys
import zlib
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
import numpy as np

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")
_ARRAY_EXTENSION = 1
_CHECKSUM_BYTES = 4
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


class DamagedStateError(Exception):
    """Stored bytes do not match their checksum."""


def pack(state: object) -> bytes:
    """Encode dataclasses, lists, dicts, plain values and numeric arrays, nested freely."""
    body = msgspec.msgpack.encode(state, enc_hook=_encode_numpy)
    return _checksum(body) + body


def compressed(packed: bytes) -> bytes:
    """`unpack` takes these bytes too."""
    return zstd.compress(packed, level=1)


def unpack(packed: bytes, shape: type[T]) -> T:
    """Rebuild what `pack` was given. A field that the bytes lack takes its default."""
    if packed.startswith(_ZSTANDARD):
        with suppress(zstd.ZstdError):  # it is damaged, or its checksum happens to begin so
            packed = zstd.decompress(packed)
    body = memoryview(packed)[_CHECKSUM_BYTES:]
    if packed[:_CHECKSUM_BYTES] != _checksum(body):
        raise DamagedStateError("stored state does not match its checksum")
    return msgspec.msgpack.decode(body, type=shape, ext_hook=_decode_array, dec_hook=_keep)


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)


def _encode_numpy(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufV" and not value.dtype.hasobject:
        fields = (
            value.dtype.descr if value.dtype.names else value.dtype.str,
            value.shape,
            value.tobytes(),
        )
        return msgspec.msgpack.Ext(_ARRAY_EXTENSION, msgspec.msgpack.encode(fields))
    raise TypeError(f"cannot store {type(value).__name__}: use numeric arrays and plain values")


def _decode_array(_code: int, data: memoryview) -> object:
    dtype, shape, raw = msgspec.msgpack.decode(
        data, type=tuple[str | list[tuple[str, str]], list[int], memoryview]
    )
    return np.frombuffer(raw, dtype).reshape(shape).copy()


def _keep(_annotation: type, array: Any) -> Any:
    return array
