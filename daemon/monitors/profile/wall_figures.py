"""The latest row against what was expected: on the unrolled wall, by level, or by channel."""

from collections.abc import Mapping
from typing import Any, SupportsIndex

import numpy as np
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from furnacewatch.daemon.config.settings import Channel
from furnacewatch.daemon.monitors.plots import DEVIATION, GREY, INK, figure, text
from furnacewatch.models.arrays import Array, Floats, Ints

_REACH = 10  # usual deviations at full colour; the scale stays grey within 3
_SHOWN_CHANNELS = 40
_LABELLED_PER_LEVEL = 12
_VIEW_LAG_MS = 900_000  # a busy daemon stores the view a few rows after the last row's time
_OLD_SECONDS = 60  # tags of one scan come moments apart, which only the hint tells


def wall_figures(view: dict[str, Any], channels: Mapping[str, Channel]) -> list[go.Figure]:
    """Those that need levels; none if no channel has one."""
    levels, angles = np.array([(at.level, at.angle) for at in channels.values()], float).T
    if np.isnan(levels).all():
        return []
    return [_wall_map(view, levels, angles), _vertical_profile(view, levels)]


def past_limits(view: dict[str, Any], channels: Mapping[str, Channel]) -> list[int]:
    """1 for a channel in alarm that reads above its limit, -1 for one below, and otherwise 0."""
    low, high = np.array([(it.low, it.high) for it in channels.values()], float).T
    actual, alarmed = _column(view, "actual"), np.isin(view["channels"], view.get("alarms", ()))
    return list(alarmed * (1 * (actual > high) - 1 * (actual < low)))


def ages(view: dict[str, Any], last_row: int | None) -> list[float]:
    """By how many seconds each reading is older than the last row, or else the newest reading."""
    times = _column(view, "read_at")
    if last_row and last_row - view.get("as_of", 0) < _VIEW_LAG_MS:
        last_row = view["as_of"]
    newest = np.nanmax([last_row or 0, *times])
    return list(np.nan_to_num(newest - times) / 1000)


def channels_figure(view: dict[str, Any], channels: Mapping[str, Channel]) -> go.Figure:
    """The channels without a level that are furthest from what was expected.

    While nothing is expected, it gives their readings.
    """
    deviations, names = _deviations(view), view["channels"]
    dead = np.array([name in view["faults"] for name in names])
    order = np.argsort(-np.where(dead, np.inf, np.abs(np.nan_to_num(deviations))), kind="stable")
    loose = np.array([channel.level is None for channel in channels.values()])
    shown = np.sort(order[loose[order]][:_SHOWN_CHANNELS])
    bars = _cells(view, shown).update(
        x=[text(names[i] + _age(view, i, " ({} old)")) for i in shown],
        y=np.where(dead, 6, np.nan_to_num(deviations))[shown],
        base=np.where(dead, -3, 0)[shown],
        marker={"showscale": False, "line": {"color": GREY}},
    )
    layout: dict[str, Any] = {"xaxis_type": "category", "title_subtitle": _subtitle(view, shown)}
    if not _is_judged(view):
        bars.update(y=np.ones(len(shown)), base=0, **_labels(view, shown))
        return figure(f"Channels {_when(view)}", bars, yaxis_visible=False, height=280, **layout)
    return figure(
        f"Channels {_when(view)}, against expected",
        bars,
        y="usual deviations",
        yaxis={"autorangeoptions": {"include": [-4, 4]}, "zeroline": True},
        height=360,
        **layout,
    )


def _wall_map(view: dict[str, Any], levels: Floats, angles: Floats) -> go.Figure:
    placed = np.flatnonzero(np.isfinite(levels))
    heights, lanes = np.unique(levels[placed], return_inverse=True)
    angled = bool(np.isfinite(angles[placed]).all())
    starts, widths = np.empty(len(placed)), np.empty(len(placed))
    for lane in range(len(heights)):
        ring = np.flatnonzero(lanes == lane)
        around = angles[placed[ring]] % 360 if angled else np.arange(len(ring)) * 360 / len(ring)
        starts[ring], widths[ring] = _sectors(around)
    cells = _cells(view, placed).update(orientation="h", y=lanes, base=starts, x=widths, width=0.94)
    if np.bincount(lanes).max() <= _LABELLED_PER_LEVEL:
        cells.update(textangle=0, **_labels(view, placed))
    return figure(
        f"The wall {_when(view)}, unrolled",
        cells,
        x="degrees around the furnace" if angled else "",
        y="level",
        xaxis={"dtick": 45, "showgrid": False, "showticklabels": angled},
        yaxis={"tickvals": list(range(len(heights))), "ticktext": [f"{h:g}" for h in heights]},
        barmode="overlay",
        title_subtitle=_subtitle(view, placed),
        height=min(130 + 32 * max(len(heights), 4), 700),
    )


def _labels(view: dict[str, Any], shown: Ints) -> dict[str, Any]:
    """Each cell's reading, or else its fault."""
    readings = _column(view, "actual")
    labels = [
        text(view["faults"].get(view["channels"][i], "")).replace("_", " ")
        or _number(readings[i]) + _age(view, i, "<br>{} old")
        for i in shown
    ]
    return {"text": labels, "textposition": "inside", "insidetextanchor": "middle"}


def _sectors(angles: Floats) -> tuple[Floats, Floats]:
    """Each sensor's start and width: halfway to its neighbours. Those at one angle share it."""
    places, owners, sharers = np.unique(angles, return_inverse=True, return_counts=True)
    before = np.diff(places, prepend=places[-1] - 360) / 2
    widths = ((before + np.roll(before, -1)) / sharers)[owners]
    earlier = np.tril(owners[:, None] == owners, -1).sum(axis=1)
    return (places - before)[owners] + earlier * widths, widths


def _cells(view: dict[str, Any], shown: Ints) -> go.Bar:
    """Bars coloured by deviation, hatched if failed, dotted if old, outlined if in alarm.

    By their `meta` the console knows that a click on one opens its channel.
    """
    names = [view["channels"][i] for i in shown]
    actual, expected = (_column(view, key)[shown] for key in ("actual", "expected"))
    off = _deviations(view)[shown]
    faults, alarms, old = view["faults"], set(view.get("alarms", ())), _old(view)[shown]
    hints = [
        f"{name}: {faults[name].replace('_', ' ')}"
        if name in faults
        else f"{name}: {_number(now)}{_age(view, i, ' ({} old)', 1)}, expected {_number(usual)}"
        for i, name, now, usual in zip(shown, names, actual, expected, strict=True)
    ]
    marker = {
        "color": _colours(off),
        "colorscale": DEVIATION,
        "cmin": -_REACH,
        "cmax": _REACH,
        "showscale": _is_judged(view),
        "colorbar": {"title": {"text": "usual deviations", "side": "right"}, "thickness": 12},
        "pattern": {
            "shape": np.where([it in faults for it in names], "/", np.where(old, ".", "")).tolist(),
            "fgcolor": GREY,
            "solidity": [0.3 if name in faults else 0.04 for name in names],  # dots hide no number
            "bgcolor": "rgba(0, 0, 0, 0)",  # or plotly takes the whole list for one colour
            "fillmode": "overlay",
        },
        "line": {
            "color": [INK if name in alarms else "white" for name in names],
            "width": [3 if name in alarms else 1 for name in names],
        },
    }
    hover = {"hovertext": [text(hint) for hint in hints], "hoverinfo": "text"}
    return go.Bar(meta="channels", marker=marker, customdata=np.nan_to_num(off).tolist(), **hover)


def _is_judged(view: dict[str, Any]) -> bool:
    """In a stop or a warm-up nothing is expected of the readings."""
    return bool(np.isfinite(_column(view, "deviation")).any())


def _deviations(view: dict[str, Any]) -> Floats:
    """A reading past its limit has full colour, whether or not the model judges it."""
    off, past = _column(view, "deviation"), _column(view, "past_limit")
    return np.where(np.abs(past) > 0, past * np.fmax(past * off, _REACH), off)


def _colours(deviations: Floats) -> list[str]:
    """By name, since plotly logs a warning for each bar whose colour is a number."""
    places = [place for place, _ in DEVIATION]
    colours = np.array([hex_to_rgb(colour) for _, colour in DEVIATION])
    wanted = 0.5 + np.nan_to_num(deviations) / (2 * _REACH)
    parts = [np.interp(wanted, places, part) for part in colours.T]
    return ["#{:02x}{:02x}{:02x}".format(*rgb) for rgb in np.rint(parts).astype(int).T]


def _vertical_profile(view: dict[str, Any], levels: Floats) -> go.Figure:
    """Each level's sound sensors, and the reference of those same sensors."""
    actual, reference = _column(view, "actual"), _column(view, "reference")
    sound = np.isfinite(actual + levels) & [name not in view["faults"] for name in view["channels"]]
    heights = np.unique(levels[sound])

    def by_level(values: Floats, name: str, **style: Any) -> go.Scatter:
        means = [values[sound & (levels == height)].mean() for height in heights]
        return go.Scatter(x=means, y=heights, name=name, mode="lines", line=style)

    sensors = go.Scatter(
        x=actual[sound],
        y=levels[sound],
        hovertext=[
            text(view["channels"][i] + _age(view, i, " ({} old)")) for i in np.flatnonzero(sound)
        ],
        name="sensors",
        mode="markers",
        marker={"color": GREY, "size": 5, "symbol": np.where(_old(view)[sound], "x", "circle")},
    )
    traces = [sensors, by_level(actual, _when(view), color=INK)]
    if np.isfinite(reference).any():
        traces.append(by_level(reference, "reference", color=GREY, dash="dash"))
    return figure("Vertical profile", *traces, x="temperature", y="level", height=400)


def _when(view: dict[str, Any]) -> str:
    """A view that is made from history says of which moment it is."""
    return str(view.get("when", "now"))


def _old(view: dict[str, Any]) -> Array:
    """A failed sensor shows its fault instead."""
    return (_column(view, "age") >= _OLD_SECONDS) & ~np.isin(view["channels"], list(view["faults"]))


def _age(
    view: dict[str, Any], channel: SupportsIndex, pattern: str, least: int = _OLD_SECONDS
) -> str:
    seconds = view["age"][channel]
    return pattern.format(_span(seconds)) if seconds >= least else ""


def _span(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def _subtitle(view: dict[str, Any], shown: Ints) -> dict[str, Any]:
    old = _column(view, "age")[shown][_old(view)[shown]]
    said = "Outlined: in alarm. Hatched: failed"
    if len(old):
        said += f". Dotted: up to {_span(old.max())} old"
    elif not _is_judged(view):
        said += ". Colour: past a limit"
    return {"text": said, "font": {"color": GREY, "size": 12}}


def _column(view: dict[str, Any], key: str) -> Floats:
    return np.array(view.get(key) or [None] * len(view["channels"]), float)


def _number(value: float) -> str:
    return f"{float(f'{value:.4g}'):g}" if np.isfinite(value) else "unknown"
