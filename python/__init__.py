"""furnacewatch from Python: `replay` judges a data frame, and `Client` asks a running daemon.

They are loaded on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Client", "InputError", "Result", "replay"]
_MODULES = {
    "Client": "daemon.notebook.client",
    "InputError": "connectors.errors",
    "Result": "daemon.notebook.replaying",
    "replay": "daemon.notebook.replaying",
}

if TYPE_CHECKING:
    from furnacewatch.connectors.errors import InputError
    from furnacewatch.daemon.notebook.client import Client
    from furnacewatch.daemon.notebook.replaying import Result, replay
else:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
