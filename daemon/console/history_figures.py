"""Figures of the stored readings. Importing this loads plotly and polars."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl
import sqlalchemy as sa

from furnacewatch.connectors.durations import HOUR_MS, to_millis
from furnacewatch.connectors.store.queue import Row
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.trail import plain
from furnacewatch.daemon.config.kinds import part
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.console.api.similar import Similar
from furnacewatch.daemon.engine.tables import UTC_TIME
from furnacewatch.daemon.engine.watcher import STATES, STOPPED
from furnacewatch.daemon.history import happenings
from furnacewatch.daemon.history.archive import Archive
from furnacewatch.daemon.history.series import PLANES, Series
from furnacewatch.daemon.monitors import measures, plots
from furnacewatch.daemon.monitors.plots import ALARM, CATEGORIES, GREY, HOT, INK, figure, text
from furnacewatch.models.arrays import Array, Flags, Floats

_POINTS, _MAP_POINTS, _MAP_CHANNELS = 1500, 300, 40
_BAND, _FULL_COLOUR = 3, 10  # usual deviations, as on the wall map
_RING = 13  # channels
_LEADS = (HOT, INK, CATEGORIES[0], CATEGORIES[1])
_OLDEST_ROW_MS = 2 * HOUR_MS  # that a moment is drawn from
_SEVERITY_COLOURS = (GREY, "#b7791f", ALARM)
_SEVERITY_MARKS = (("low", "circle"), ("medium", "diamond"), ("high", "triangle-up"))


@dataclass(frozen=True, slots=True)
class HistoryFigures:
    """One asset between two times, drawn on the console's clock."""

    config: Config
    connection: sa.Connection
    monitor: str
    asset: str
    since: int
    until: int

    @property
    def settings(self) -> MonitorSettings:
        return self.config.monitors[self.monitor]

    def sensor(self, channel: str) -> list[go.Figure]:
        channels = self.settings.channels
        level = channels[channel].level if channel in channels else None
        ring = [name for name, it in channels.items() if level is not None and it.level == level]
        return self.trend([channel], ring[:_RING], channel + " and its level" * bool(ring))

    def trend(
        self, channels: list[str], neighbours: list[str], title: str, *, of_item: bool = False
    ) -> list[go.Figure]:
        """The first channel has its expected band, its limits and its items.

        An item has an expected value of its own, which may follow the other channels. So beside
        it the band is called the usual range, and has no line.
        """
        known = self.settings.columns()
        channels = [name for name in channels if name in known][: len(_LEADS)]
        names = list(dict.fromkeys([*channels, *(it for it in neighbours if it in known)]))
        if not channels or not len(series := self._read(names, _POINTS)):
            return []
        times, first = self._clock(series.times), {k: it[0] for k, it in series.planes.items()}
        lines = [
            go.Scatter(x=times, y=values, name=text(name), mode="lines", line=_style(at, channels))
            for at, (name, values) in enumerate(zip(names, series.planes["actual"], strict=True))
        ]
        traces, reach = [], _BAND * first["spread"]
        if np.isfinite(first["expected"]).any():
            band = _area(times, first["expected"] - reach, first["expected"] + reach)
            name = "usual range" if of_item else "expected band"
            traces.append(band.update(name=name, fillcolor="rgba(77,106,134,0.16)"))
        if traces and not of_item:
            style = {"color": CATEGORIES[0], "width": 1, "dash": "dot"}
            traces.append(
                go.Scatter(x=times, y=first["expected"], name="expected", mode="lines", line=style)
            )
        if (first["least"] < first["greatest"]).any():
            extremes = _area(times, first["least"], first["greatest"])
            traces.append(
                extremes.update(name="least to greatest", fillcolor="rgba(194,65,12,0.2)")
            )
        details = self.settings.channels.get(names[0]) or self.settings.derived.get(names[0])
        for side in ("low", "high") if details else ():
            if (limit := getattr(details, side)) is not None:
                style = {"color": ALARM, "width": 1, "dash": "dash"}
                traces.append(
                    go.Scatter(
                        x=times[[0, -1]],
                        y=[limit] * 2,
                        name=f"{side} limit",
                        mode="lines",
                        line=style,
                    )
                )
        for rank, line in enumerate(lines):
            line.update(legendrank=rank, legendgroup="beside" * (rank >= len(channels)))
            if rank >= len(channels):
                line.update(
                    showlegend=rank == len(channels), name="neighbours", hovertext=line.name
                )
        items = happenings.items(
            self.connection, [self.asset], self.since, self.until, self.monitor
        )
        own = [item for item in items[0] if names[0] in item.channels.split(";")]
        marks = self._marks(own, [0.97] * len(own), int(series.times[-1]), "y2")
        stops = self._stops(times, series.verdicts["state"] == STOPPED)
        drawn = figure(
            title,
            *lines[len(channels) :],
            *stops,
            *traces,
            *lines[: len(channels)][::-1],
            *marks,
            y=(details and details.unit) or "",
            yaxis2={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
            xaxis_range=[str(it) for it in times[[0, -1]]],
            showlegend=True,
            height=360,
        )
        return [drawn]

    def deviations(self, title: str) -> list[go.Figure]:
        """Each channel against what was expected of it, over time."""
        names = list(self.settings.channels)[:_MAP_CHANNELS]
        series, off = self._against_expected(names)
        if not np.isfinite(off).any():
            return []
        # A cell reaches from its own time to the next, so that a gap stays empty.
        edges = np.append(series.times, series.times[-1] + (series.step or 60_000))
        cells = go.Heatmap(
            x=self._clock(edges),
            y=[text(name) for name in names],
            z=off.round(1).astype(np.float32),
            colorscale=plots.DEVIATION,
            zmin=-_FULL_COLOUR,
            zmax=_FULL_COLOUR,
            colorbar={"title": {"text": "usual deviations", "side": "right"}, "thickness": 12},
            hovertemplate="%{y} at %{x}: %{z:.1f}<extra></extra>",
            hoverongaps=False,
        )
        title += f", the first {len(names)} channels" * (len(names) < len(self.settings.channels))
        axis = {"type": "category", "showgrid": False, "dtick": 1, "tickfont": {"size": 10}}
        return [figure(title, cells, yaxis=axis, height=130 + 13 * max(len(names), 6))]

    def furthest(self) -> list[str]:
        """The channel that strayed furthest from expected, if any was judged."""
        names = list(self.settings.channels)[:_MAP_CHANNELS]
        off = np.nan_to_num(np.abs(self._against_expected(names)[1])).max(axis=1, initial=0)
        return [names[off.argmax()]] if off.any() else []

    def timeline(self) -> list[go.Figure]:
        """A lane for each monitor of the asset and of those it is linked to, above the silicon."""
        assets = happenings.linked_assets(self.config, self.asset)
        items, total = happenings.items(self.connection, assets, self.since, self.until)
        assays = happenings.assays(self.config, self.connection, assets[0], self.since, self.until)
        if not items and not assays:
            return []
        lanes = sorted({(assets.index(it.asset), it.monitor) for it in items})
        places = [lanes.index((assets.index(it.asset), it.monitor)) for it in items]
        traces, top = self._marks(items, places, self.until, "y"), 34 * len(lanes) + 10
        height = top + 120 * bool(assays)
        labels = [text(f"{assets[at]}: {monitor}") for at, monitor in lanes]
        axes: dict[str, Any] = {
            "xaxis": {"range": [str(it) for it in self._clock([self.since, self.until])]},
            "yaxis": {"tickvals": list(range(len(lanes))), "ticktext": labels},
        }
        axes["yaxis"] |= {"range": [len(lanes) - 0.5, -0.5], "domain": [1 - top / height, 1]}
        if assays:
            times, silicon = zip(*assays, strict=True)
            style = {"mode": "lines+markers", "line": {"color": INK, "width": 1}, "marker_size": 4}
            traces.append(
                go.Scatter(x=self._clock(times), y=silicon, name="silicon", yaxis="y2", **style)
            )
            axes["xaxis"]["anchor"] = "y2"
            axes["yaxis2"] = {"domain": [0, 105 / height], "title": text(f"Si of {assets[0]}, %")}
        title = "Timeline" + f", the worst {len(items)} of {total:,} items" * (total > len(items))
        return [figure(title, *traces, height=height + 115, showlegend=True, **axes)]

    def moment(self) -> list[go.Figure]:
        """The kind's figures of the last row at or before `until`."""
        names, at = list(self.settings.channels), self.until
        archive = Archive(self.connection, self.monitor, self.asset, self.settings)
        sent = archive.read(names, at - _OLDEST_ROW_MS, at).take(slice(-1, None))
        if not len(sent) or not self.settings.draws_latest:
            return []
        row = {k: it[:, 0] for k, it in sent.possible(Channels.of(self.settings)).planes.items()}
        wrong = np.isnan(row["actual"]) & np.isfinite(sent.planes["actual"][:, 0])
        faults = {names[j]: "impossible" for j in np.flatnonzero(wrong)}
        time, alarms = int(sent.times[0]), []
        for item in happenings.items(self.connection, [self.asset], time, time, self.monitor)[0]:
            if item.queue == "process":
                alarms += item.channels.split(";")
            else:
                faults |= dict.fromkeys(set(item.channels.split(";")) & set(names), item.kind)
        state = sent.verdicts["state"][0]
        when = f"at {str(self._clock([time])[0])[:16].replace('T', ' ')}"
        view: dict[str, Any] = {"channels": names, "faults": faults, "alarms": alarms}
        view |= {"actual": plain(row["actual"]), "expected": plain(row["expected"])}
        if np.isfinite(row["expected"]).any():
            off = (row["actual"] - row["expected"]) / row["spread"]
            view |= {"reference": view["expected"], "deviation": plain(off)}
        when += f" ({STATES[STOPPED]})" if state == STOPPED else ""
        return list(
            part(self.settings.kind, "figures").latest(self.settings, view | {"when": when})
        )

    def overlays(self, found: Similar, after: int) -> list[go.Figure]:
        """For each of the leading channels, the example and the similar periods on one clock."""
        names, lasts = found.leading, to_millis(found.until) - to_millis(found.since)
        lines: list[list[go.Scatter]] = [[] for _ in names]
        periods = [(found.asset, found.since), *((it.asset, it.since) for it in found.periods)]
        for rank, (asset, since) in enumerate(periods):
            start = to_millis(since)
            own = replace(self, asset=asset, since=start, until=start + lasts + after)
            series = own._read(names, _MAP_POINTS, ["actual"])
            label = f"{rank}: {str(self._clock([start])[0])[:16].replace('T', ' ')}"
            label += f" {asset}" * (asset != found.asset)
            colour = CATEGORIES[(rank - 1) % len(CATEGORIES)] if rank else HOT
            style = {"mode": "lines", "line": {"color": colour, "width": 1.5 if rank else 2.6}}
            for traces, values in zip(lines, series.planes["actual"], strict=True):
                hours, name = (
                    (series.times - start) / HOUR_MS,
                    text(label) if rank else "this period",
                )
                traces.append(go.Scatter(x=hours, y=values, name=name, **style))
        box = {"type": "rect", "x0": 0, "x1": lasts / HOUR_MS, "yref": "paper", "y0": 0, "y1": 1}
        box |= {"layer": "below", "fillcolor": "rgba(123,132,141,0.12)", "line_width": 0}
        axis = "hours from the start; the shaded part was compared"
        return [
            figure(name, *traces, x=axis, shapes=[box], showlegend=True, height=380)
            for name, traces in zip(names, lines, strict=True)
        ]

    def _read(self, names: list[str], points: int, planes: Sequence[str] = PLANES) -> Series:
        archive = Archive(self.connection, self.monitor, self.asset, self.settings)
        series = archive.read(names, self.since, self.until, planes)
        return series.possible(Channels.of(self.settings)).at_most(points).with_gaps()

    def _against_expected(self, names: list[str]) -> tuple[Series, Floats]:
        series = self._read(names, _MAP_POINTS, ("actual", "expected", "spread"))
        planes = series.planes
        return series, (planes["actual"] - planes["expected"]) / planes["spread"]

    def _clock(self, times: Sequence[int] | Array) -> Array:
        column = pl.Series(times, dtype=pl.Int64).cast(UTC_TIME)
        return plots.times(column.dt.convert_time_zone(self.config.http.timezone.key))

    def _stops(self, times: Array, stopped: Flags) -> list[go.Scatter]:
        if not stopped.any():
            return []
        floor = np.where(stopped | np.append(False, stopped[:-1]), 0.0, np.nan)
        area = _area(times, floor, floor + 1)
        return [area.update(name="stopped", yaxis="y2", fillcolor="rgba(154,138,92,0.2)")]

    def _marks(
        self, items: list[Row], heights: Sequence[float], last: int, axis: str
    ) -> list[go.Scatter]:
        """Each item as a mark at its start and a bar to its end."""
        traces = []
        for severity, (word, symbol) in enumerate(_SEVERITY_MARKS):
            own = [at for at, item in enumerate(items) if item.severity == severity]
            if not own:
                continue
            spans = [
                (max(items[at].start, self.since), min(items[at].end or last, last)) for at in own
            ]
            hints = [f"{measures.title(items[at].kind)}: {items[at].summary[:90]}" for at in own]
            colour = _SEVERITY_COLOURS[severity]
            marks = go.Scatter(
                x=self._clock([time for start, end in spans for time in (start, end, end)]),
                y=[height for at in own for height in (heights[at], heights[at], None)],
                hovertext=[text(hint) for hint in hints for _ in range(3)],
                hoverinfo="x+text",
                name=f"{word} item",
                yaxis=axis,
                mode="lines+markers",
                line={"color": colour, "width": 3},
                marker={
                    "color": colour,
                    "symbol": symbol,
                    "size": [10, 0, 0] * len(own),
                    "opacity": 1,
                },
            )
            traces.append(marks)
        return traces


def _style(place: int, channels: list[str]) -> dict[str, Any]:
    if place < len(channels):
        return {"color": _LEADS[place], "width": 1.4 if place else 2}
    return {"color": "#b4bbc2", "width": 1}


def _area(times: Array, low: Floats, high: Floats) -> go.Scatter:
    """A closed shape for each run without a gap, since plotly would fill across one."""
    known = np.isfinite(low + high)
    edges = np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2)
    xs, ys = [times[:0]], [low[:0]]
    for start, stop in edges.tolist():
        xs += [times[start:stop], times[start:stop][::-1], times[start : start + 1]]
        ys += [low[start:stop], high[start:stop][::-1], np.full(1, np.nan)]
    outline = {"mode": "lines", "line": {"width": 0}, "fill": "toself", "hoverinfo": "skip"}
    return go.Scatter(x=np.concatenate(xs), y=np.concatenate(ys).astype(np.float32), **outline)
