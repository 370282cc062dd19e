"""The decorator for the loops over readings and bytes."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. It may make no array, and so counts no references."""
    function.__qualname__ += f"_{_fingerprint()}"
    options = {"cache": True, "nogil": True, "forceinline": True, "_nrt": False}
    compile_ = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Function, compile_(function))


@cache
def _fingerprint() -> str:
    """A name for all the source that a loop may take a helper or a constant from.

    Numba's cache watches only a loop's own file, but it files loops by name.
    """
    formats = Path(__file__).parent
    sources = [formats.with_name("durations.py"), *sorted(formats.rglob("*.py"))]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
