"""The decorator for the loops over readings and bytes."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. It may make no array, and so counts no references."""
    options = {"cache": True, "nogil": True, "inline": "always", "_nrt": False}
    return cast(Function, numba.njit(**options)(function))
