"""Names for the array types, and the decorator that every kernel is compiled with."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl
from numpy.typing import ArrayLike

from furnacewatch.models.fingerprint import fingerprint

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


def kernel(function: Function, **options: bool) -> Function:
    """Compile on first use and cache on disk.

    Sums may be reordered, which lets them vectorise. The order is fixed for one build and CPU,
    and NaN keeps its meaning. A kernel makes no arrays: counting references to them would take
    a third of its time.
    """
    function.__qualname__ += f"_{fingerprint(function.__module__)}"
    options = {"nogil": True, "cache": True, "_nrt": False, "no_cfunc_wrapper": True} | options
    compile_ = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", **options)
    return cast(Function, compile_(function))


def allocating_kernel(function: Function) -> Function:
    """A kernel that may make arrays."""
    return kernel(function, _nrt=True)


def inlined(function: Function) -> Function:
    """A step that is compiled into the kernels that call it. Python cannot call it."""
    compiled = kernel(function, forceinline=True, no_cpython_wrapper=True, cache=False)
    return cast(Function, Step(compiled))


class Step:
    """A kernel without an entry for Python, which saves compiling one. Calling it would crash."""

    def __init__(self, compiled: Any) -> None:
        self.py_func = compiled.py_func
        self.compiled = compiled


typeof_impl.register(Step, lambda step, context: typeof_impl(step.compiled, context))
