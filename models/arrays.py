"""Names for the array types, and the decorator that every kernel is compiled with."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import ArrayLike

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Singles: TypeAlias = np.ndarray[Any, np.dtype[np.float32]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Flags: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

Function = TypeVar("Function", bound=Callable[..., Any])


def dense(values: ArrayLike) -> Floats:
    """The one layout that kernels are compiled for. It copies only what has another."""
    array = np.asarray(values, np.float64, order="C")
    return array if array.flags.writeable else array.copy()


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk.

    Sums may be reordered, which lets them vectorise. The order is fixed for one build and CPU,
    and NaN keeps its meaning.
    """
    options = {"cache": True, "nogil": True, "error_model": "numpy"}
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **options)(function))
