"""What counts as missing among the Python objects that a caller passes in."""

import numpy as np


def is_missing(value: object) -> bool:
    """None, or a value that does not equal itself: NaN, NaT and pandas' NA."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)
