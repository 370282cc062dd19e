"""Numbers as Avro and protobuf write them, for compiled loops.

Each is returned with the place after it, which is past `end` if the number cannot be read.
"""

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.formats.compiled import compiled


@compiled
def varint(data: NDArray[np.uint8], at: int, end: int) -> tuple[int, int]:
    """Seven bits a byte, up to 63 bits."""
    value = 0
    for shift in range(0, 63, 7):
        if at >= end:
            break
        byte, at = np.int64(data[np.uint64(at)]), at + 1
        value |= (byte & 0x7F) << shift  # type: ignore[assignment]
        if byte < 0x80:
            return value, at
    return 0, end + 1


@compiled
def little_endian(data: NDArray[np.uint8], at: int, end: int, size: int) -> tuple[int, int]:
    bits = 0
    for byte in range(8 if at + size <= end else 0):  # a loop of fixed length is unrolled
        if byte < size:
            bits |= np.int64(data[np.uint64(at + byte)]) << 8 * byte  # type: ignore[assignment]
    return bits, at + size
