"""Choose the assets to forget when a topic has more names than a monitor may hold."""

import time
from collections.abc import Mapping

from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.live.parking import Parking

_KEPT_SHARE = 0.9  # of the limit, so that the next few names do not crowd it again


def dispensable(
    pipeline: Pipeline, parking: Parking, limit: int, heard: Mapping[str, float]
) -> list[str]:
    """`heard` is when each asset last had a row. One with a model stays, unless it is retired.

    Silence counts for less the more rows an asset has had. So a mistyped name goes before a furnace
    that is warming up, and before one that has only just sent its first row.
    """
    now, earliest = time.monotonic(), min(heard.values(), default=0)

    def claim_to_stay(name: str) -> tuple[bool, float]:
        silence = now - heard.get(name, earliest)
        if asset := pipeline.assets.get(name):
            return not asset.state.retired, -silence / max(asset.state.rows, 1)
        return True, -silence

    candidates = [
        name
        for name, asset in pipeline.assets.items()
        if (asset.state.retired or asset.state.lifecycle.version is None)
        and not asset.state.lifecycle.pending
    ]
    excess = len(pipeline.assets) + len(parking) - int(_KEPT_SHARE * limit)
    return sorted([*candidates, *parking.stored, *parking.unstored], key=claim_to_stay)[
        : max(excess, 0)
    ]
