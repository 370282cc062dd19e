"""A simulated caster, with defects common enough to learn from within the demo's first days."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any

from furnacewatch.connectors.durations import MINUTE_MS
from furnacewatch.connectors.simulator.caster import CATEGORIES, CHANNELS, Caster
from furnacewatch.daemon.monitors.feed import Feed

_SLABS, _DEFECTS, _ASSET = "plant.slabs", "plant.defects", "CC1"
Message = tuple[str, str, dict[str, Any]]


def feed(start_ms: int, seed: int) -> Feed:
    settings = {
        "kind": "caster",
        "topic": _SLABS,
        "time": "ts",
        "asset": "asset",
        "id": "slab",
        "channels": list(CHANNELS),
        "categories": list(CATEGORIES),
        "labels": {"topic": _DEFECTS, "target": "defect"},
        "budget": 0.02,
        "refit_share": 0.5,
        "candidates": ["blend", "extra_trees"],  # the blend learns smooth causes from fewer defects
    }
    caster = Caster(seed, start_ms, 8, inspected=0.9, log_odds=-4.2, fault_every=400)
    return Feed("slabs", settings, _minutes(caster))


def _minutes(caster: Caster) -> Iterator[list[Message]]:
    slabs = iter(caster)
    slab = next(slabs)
    labels: list[tuple[int, str, int]] = []
    for now in itertools.count(caster.start, MINUTE_MS):
        messages: list[Message] = []
        while slab.time <= now:
            record = {"ts": slab.time, "asset": _ASSET, "slab": slab.id}
            messages.append((_SLABS, _ASSET, record | slab.readings | slab.categories))
            if slab.label_time is not None:
                heapq.heappush(labels, (slab.label_time, slab.id, int(slab.defect)))
            slab = next(slabs)
        while labels and labels[0][0] <= now:
            time, name, defect = heapq.heappop(labels)
            label = {"ts": time, "asset": _ASSET, "slab": name, "defect": defect}
            messages.append((_DEFECTS, _ASSET, label))
        yield messages
