"""Read the tables that stores of format 0004 may hold, in which all steps have one width."""

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints, allocating_kernel


@allocating_kernel
def decode_fixed(
    headings: Array, packed: Array, wholes: Floats, columns: Ints, out: Floats, rows: int
) -> None:
    """A heading is the column's decimals, whether it was float32, its width, and its `wholes`.

    The highest number of a width says that the value is the next of `wholes`.
    """
    sizes = headings.astype(np.int64)
    starts = np.zeros((len(headings) + 1, 2), np.int64)
    for j in range(len(headings)):
        starts[j + 1, 0] = starts[j, 0] + (sizes[j, 2] * (rows - 1) + 7) // 8
        starts[j + 1, 1] = starts[j, 1] + sizes[j, 3]
    for place, j in enumerate(columns):
        if j < 0:
            out[place] = np.nan
            continue
        scale, single, width = float(10 ** sizes[j, 0]), sizes[j, 1] > 0, sizes[j, 2]
        used, kept, escape, held, bits = starts[j, 0], starts[j, 1], (1 << width) - 1, 0, 0
        value = out[place, 0] = wholes[kept]
        for row in range(1, rows):
            while bits < width:
                held, used, bits = held | (255 & packed[used]) << bits, used + 1, bits + 8
            step, held, bits = held & escape, held >> width, bits - width
            if step and step == escape:
                kept += 1
                value = wholes[kept]
            elif step:
                count = np.rint(value * scale) if abs(value * scale) < 1e15 else 0.0
                value = (count + ((step >> 1) ^ -(step & 1))) / scale
                value = np.float64(np.float32(value)) if single else value
            out[place, row] = value
