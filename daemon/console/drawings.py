"""The figures that only the console has. Importing this loads plotly."""

from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go
import polars as pl

from furnacewatch.daemon.console.periods import Period
from furnacewatch.daemon.engine.tables import UTC_TIME
from furnacewatch.daemon.monitors import plots
from furnacewatch.daemon.monitors.plots import CATEGORIES, GREY, HOT, INK, figure, line

_STYLES = ((HOT, 2.2), (INK, 1.4), (CATEGORIES[0], 1.4), (CATEGORIES[1], 1.4))
_WIDER = 3


def as_json(figures: Iterable[go.Figure]) -> str:
    return '{"items":[' + ",".join(map(plots.as_json, figures)) + "]}"


def close_up(period: Period, trend: dict[str, Any], against: str) -> list[go.Figure]:
    """An incident's own rows, from its evidence. `against` names what they were compared with."""
    if not trend.get("times"):
        return []
    times = period.local(pl.DataFrame({"time": trend["times"]}).cast(UTC_TIME))
    traces = []
    for name, (colour, width) in zip(_of_one_scale(trend["actual"]), _STYLES, strict=False):
        sides = {side: trend.get(side, {}).get(name) for side in ("actual", "expected")}
        table = times.with_columns(
            pl.Series(side, values, pl.Float64) for side, values in sides.items() if values
        )
        traces.append(line(table, "actual", name, color=colour, width=width))
        if sides["expected"]:
            expected = line(table, "expected", against, color=colour, dash="dot")
            traces.append(expected.update(showlegend=len(traces) == 1))
    return [figure(f"Up to the peak: actual against {against}", *traces)]


def _of_one_scale(channels: dict[str, list[float | None]]) -> list[str]:
    """The first, and those that would not flatten it, as a flow of 300,000 does a pressure of 3."""
    sizes = {name: max((abs(it) for it in own if it), default=0) for name, own in channels.items()}
    first = next(iter(sizes.values()), 0)
    return [name for name, size in sizes.items() if not first or size <= _WIDER * first]


def shade(drawn: go.Figure, period: Period, start: int, end: int) -> go.Figure:
    ends = plots.times(period.local(pl.DataFrame({"time": [start, end]}).cast(UTC_TIME))["time"])
    box = {"x0": str(ends[0]), "x1": str(ends[1]), "yref": "paper", "y0": 0, "y1": 1}
    style = {"fillcolor": "rgba(123,132,141,0.14)", "line": {"color": GREY, "width": 0.5}}
    return drawn.update_layout(shapes=[{"type": "rect", "layer": "below", **box, **style}])
