"""A name for all the source that gets compiled into a module's kernels.

Numba's disk cache watches only a kernel's own file. After an upgrade it would go on serving a
helper or a constant that another file has changed. It files kernels by name, so the name of
each carries this fingerprint.
"""

import hashlib
import sys
from functools import cache
from numbers import Number
from pathlib import Path
from types import ModuleType

_OPTIONS = Path(__file__).with_name("arrays.py")


@cache
def fingerprint(module: str) -> str:
    """Of its file, and of the kernels, numbers and sibling modules that it has imported so far."""
    names, package = vars(sys.modules[module]), module.partition(".")[0]
    parts = [_OPTIONS.read_bytes(), Path(names["__file__"]).read_bytes()]
    for used in names.values():
        if isinstance(used, ModuleType):
            if used.__name__.startswith(f"{package}."):
                parts.append(fingerprint(used.__name__).encode())
        elif hasattr(used, "py_func"):
            parts.append(used.py_func.__qualname__.encode())
        elif isinstance(used, Number):
            parts.append(repr(used).encode())
    return hashlib.sha256(b" ".join(parts)).hexdigest()[:12]
