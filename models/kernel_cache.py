"""Numba's disk cache of compiled kernels, made quicker to open and safe across upgrades.

This leans on numba's internals, which is why pyproject.toml bounds its version.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

_OPTIONS = str(Path(__file__).with_name("arrays.py"))


class KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, py_func: Callable[..., Any]) -> None:
        super().__init__(py_func)
        _digest(py_func.__code__.co_filename)  # now, in case the file is replaced while we run

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first load its whole compiler, which takes 0.3 s and serves only a miss."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """Numba watches only the kernel's own file, and would go on serving an old helper."""
        return super()._index_key(sig, codegen), _fingerprint(self._py_func)


@cache
def _fingerprint(function: Callable[..., Any]) -> str:
    """Of the kernels, constants and sibling modules that get compiled into a function."""
    package = function.__module__.partition(".")[0]
    parts = [_digest(_OPTIONS), _digest(function.__code__.co_filename)]
    for used in map(function.__globals__.get, function.__code__.co_names):
        if is_jitted(used) and used is not None and used.py_func is not function:
            parts.append(_fingerprint(used.py_func))
        elif isinstance(used, ModuleType) and used.__name__.startswith(f"{package}."):
            parts.append(_digest(str(used.__file__)))
        elif isinstance(used, int | float):
            parts.append(repr(used))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


@cache
def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
