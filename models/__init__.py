"""Numerics on arrays. Each name is imported when first used, which keeps start-up quick."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from furnacewatch.models.caster.mic import mic
    from furnacewatch.models.clustering.estimators import CFTree, TwoStep
    from furnacewatch.models.clustering.indices import dunn_index
    from furnacewatch.models.clustering.river_adapter import RiverClusterer
    from furnacewatch.models.strip.keca import KECAClustering

__all__ = ["CFTree", "KECAClustering", "RiverClusterer", "TwoStep", "dunn_index", "mic"]

_MODULES = {
    "CFTree": "clustering.estimators",
    "KECAClustering": "strip.keca",
    "RiverClusterer": "clustering.river_adapter",
    "TwoStep": "clustering.estimators",
    "dunn_index": "clustering.indices",
    "mic": "caster.mic",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
