"""The profile monitor's figures: the wall now, the profiles, their timeline and their ranks."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl

from furnacewatch.daemon.config.settings import Channel, MonitorSettings
from furnacewatch.daemon.engine.trends import Trends, with_gaps
from furnacewatch.daemon.monitors import plots
from furnacewatch.daemon.monitors.plots import CATEGORIES, GREY, INK, figure, text
from furnacewatch.daemon.monitors.profile.hearth_figures import hearth_figures, wear_figures
from furnacewatch.daemon.monitors.profile.meaning import OLDER, UNNAMED
from furnacewatch.daemon.monitors.profile.wall_figures import (
    ages,
    channels_figure,
    past_limits,
    wall_figures,
)
from furnacewatch.models.arrays import Floats

Portraits = list[dict[str, Any]]  # as `meaning.portray` makes them
_LONGEST_LABEL = 20
_DRAWN_RETIRED = 8  # profiles; the briefer ones share a lane and a bar
_SILICON = ("si", "silicon", "actual")  # the fields of `scored` that the timeline prefers


def figures(trends: Trends) -> list[go.Figure]:
    return [*latest(trends.settings, trends.view), *over_time(trends)]


def latest(
    settings: MonitorSettings, view: dict[str, Any], last_row: int | None = None
) -> list[go.Figure]:
    """The figures that follow each row. A reading from before `last_row` shows its age."""
    if not view.get("channels"):
        return []
    channels = _channels(settings, view)
    view = view | {"age": ages(view, last_row), "past_limit": past_limits(view, channels)}
    drawn = [*hearth_figures(settings.hearth, view), *wall_figures(view, channels)]
    if any(channel.level is None for channel in channels.values()):
        drawn.append(channels_figure(view, channels))
    return drawn


def over_time(trends: Trends) -> list[go.Figure]:
    view, days = trends.view, trends.series.get("lining", pl.DataFrame())
    drawn = wear_figures(trends.settings.hearth, view, days)
    if portraits := view.get("profiles"):
        channels = _channels(trends.settings, view)
        drawn.append(shapes_figure(portraits, channels, np.array(view["noise"], float)))
        every = [*portraits, *_longest_retired(view.get("past_profiles", []))]
        if "profile" in trends.timeline.columns and trends.timeline["profile"].count():
            drawn.append(timeline_figure(trends, every))
        if any(portrait["rank"] for portrait in portraits):
            drawn.append(rank_figure(portraits))
        drawn.append(stays_figure(every, view["transitions"]))
    return drawn


def _longest_retired(past: Portraits) -> Portraits:
    """With one portrait for all the others."""
    retired = sorted((it for it in past if it["id"] > 0), key=lambda it: -it["hours"])
    pooled = {OLDER, *(it["id"] for it in retired[_DRAWN_RETIRED:])}
    kept = [it | {"past": True} for it in past if it["id"] not in pooled]
    if others := [it for it in past if it["id"] in pooled]:
        hours, visits = (sum(it[key] for it in others) for key in ("hours", "visits"))
        name, description = UNNAMED[OLDER]
        stays = {"hours": hours, "visits": visits, "mean_stay_hours": hours / max(visits, 1)}
        kept.append({"id": OLDER, "name": name, "description": description, **stays})
    return kept


def shapes_figure(portraits: Portraits, channels: Mapping[str, Channel], unit: Floats) -> go.Figure:
    """Each profile against their mean: by level if there are levels, or else by channel."""
    centres = np.array([portrait["centre"] for portrait in portraits], float)
    offsets = centres - np.average(centres, 0, [portrait["share"] for portrait in portraits])
    levels = np.array([channel.level for channel in channels.values()], float)
    heights = np.unique(levels[np.isfinite(levels)])
    if len(heights) < 2:
        return _shapes_by_channel(portraits, list(channels), centres, offsets / unit)
    lines = [
        go.Scatter(
            x=[offset[levels == height].mean() for height in heights],
            y=heights,
            name=_name(portrait),
            hovertext=text(portrait["description"]),
            line={"color": _colour(portrait["id"]), "width": 2},
            marker={"symbol": portrait["id"] % 8, "size": 7},
        )
        for portrait, offset in zip(portraits, offsets, strict=True)
    ]
    axis = "difference from the mean of all profiles"
    return figure("Profile shapes", *lines, x=axis, y="level", height=420, xaxis_zeroline=True)


def timeline_figure(trends: Trends, portraits: Portraits) -> go.Figure:
    """The profile over time, above the blast and the silicon where they are known."""
    names = {portrait["id"]: _name(portrait) for portrait in portraits}
    steps = trends.timeline.filter(pl.col("profile").is_not_null())
    held = steps["profile"].cast(pl.Int64).to_numpy()
    if OLDER in names:
        held = np.where(np.isin(held, list(names)), held, OLDER)
    ids, lanes = np.unique(held, return_inverse=True)
    times, colours = plots.times(steps["time"]), np.array([_colour(it) for it in ids])[lanes]
    marks = [  # a trace for each colour, since plotly is slow to check a list of them
        go.Scatter(
            x=times[colours == colour],
            y=lanes[colours == colour],
            mode="markers",
            marker={"symbol": "line-ns", "size": 12, "line": {"width": 2, "color": colour}},
            hoverinfo="x+y",
        )
        for colour in np.unique(colours).tolist()
    ]
    below = _companions(trends)
    top = 26 * len(ids) + 30
    total = top + 110 * len(below)
    axes: dict[str, Any] = {
        "xaxis": {"anchor": f"y{len(below) + 1}" if below else "y"},
        "yaxis": {
            "domain": [1 - top / total, 1],
            "tickvals": list(range(len(ids))),
            "ticktext": [names.get(profile, f"Profile {profile} (retired)") for profile in ids],
            "range": [len(ids) - 0.4, -0.6],
        },
    }
    for axis, trace in enumerate(below, start=2):
        floor = 110 * (len(below) + 1 - axis) / total
        trace.yaxis = f"y{axis}"
        axes[f"yaxis{axis}"] = {"domain": [floor, floor + 92 / total], "title": trace.name}
    return figure("Profile timeline", *marks, *below, height=total + 100, showlegend=False, **axes)


def rank_figure(portraits: Portraits) -> go.Figure:
    ranked = sorted(portraits, key=lambda portrait: portrait["rank"] or len(portraits) + 1)
    bars = go.Bar(
        x=[portrait["core_score"] or 0.0 for portrait in ranked],
        orientation="h",
        marker_color=[_colour(portrait["id"]) for portrait in ranked],
        hovertext=[
            "<br>".join(text(f"{name}: {mean:.4g}") for name, mean in portrait["kpis"].items())
            for portrait in ranked
        ],
    )
    labels = [
        f"{portrait['rank'] or 'Unranked'}: {_name(portrait)}, on {portrait['kpi_hours']} h"
        for portrait in ranked
    ]
    axis = "core score (0 is the average hour; higher is better)"
    return figure("Profiles ranked by their KPIs", bars, x=axis, **_rows(labels))


def stays_figure(portraits: Portraits, transitions: list[dict[str, int]]) -> go.Figure:
    """All the time since the first model, with the profiles that have been retired since."""
    names = {portrait["id"]: _name(portrait) for portrait in portraits}
    captions = []
    for portrait in portraits:
        caption = f"{portrait['visits']} stay{'s' * (portrait['visits'] != 1)}"
        if portrait["visits"]:
            caption += f" of {portrait['mean_stay_hours']:.1f} h"
        if exits := [step for step in transitions if step["from"] == portrait["id"]]:
            likeliest = max(exits, key=lambda step: step["count"])
            follower = names.get(likeliest["to"], "an older profile")
            caption += f",<br>{likeliest['count']} followed by<br>{follower}"
        captions.append(caption)
    bars = go.Bar(
        x=[portrait["hours"] for portrait in portraits],
        orientation="h",
        marker_color=[_colour(portrait["id"]) for portrait in portraits],
        text=captions,
        cliponaxis=False,
    )
    labels = [
        "<br>".join(
            [
                f"<b>{_name(portrait)}</b>",
                *map(text, textwrap.wrap(portrait["description"], 48, max_lines=2)),
            ]
        )
        for portrait in portraits
    ]
    longest = max(portrait["hours"] for portrait in portraits)
    room = {"range": [0, 2 * longest or 1]}  # for the caption beside the longest bar
    return figure("Time in each profile", bars, x="hours", xaxis=room, **_rows(labels, 58))


def _shapes_by_channel(
    portraits: Portraits, names: list[str], centres: Floats, deviations: Floats
) -> go.Figure:
    reach = float(np.nan_to_num(np.abs(deviations)).max().clip(1, 6))
    cells = go.Heatmap(
        z=deviations,
        x=[text(name) for name in names],
        customdata=centres,
        hovertemplate="%{x}: %{customdata:.5g}<extra></extra>",
        colorscale=plots.DEVIATION,
        zmin=-reach,
        zmax=reach,
        colorbar={"title": "deviations", "thickness": 12},
        ygap=2,
    )
    layout = _rows([_name(portrait) for portrait in portraits], 34, 210)
    return figure("Profile shapes, against their mean", cells, xaxis_type="category", **layout)


def _channels(settings: MonitorSettings, view: dict[str, Any]) -> dict[str, Channel]:
    """A stored view may be older than the config."""
    return {name: settings.channels.get(name, Channel()) for name in view["channels"]}


def _companions(trends: Trends) -> list[go.Scatter]:
    traces = []
    running = trends.settings.running
    if running and running.channel in trends.channels.columns:
        traces.append(plots.line(with_gaps(trends.channels), running.channel, color=GREY))
    scored = trends.series.get("scored", pl.DataFrame())
    fields = [name for name, kind in scored.schema.items() if kind.is_numeric()]
    if fields and len(scored):
        field = next((name for name in fields if name.lower() in _SILICON), fields[0])
        name = "silicon" if field == "actual" else field
        samples = scored.drop_nulls(field).sort("time")
        samples = samples.gather_every(len(samples) // 2000 + 1)
        traces.append(plots.line(samples, field, name, color=INK))
    return traces


def _rows(labels: list[str], pitch: int = 34, margin: int = 130) -> dict[str, Any]:
    """A layout with one row for each label, from the top. Two labels may be the same."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": labels, "autorange": "reversed"}
    return {"yaxis": ticks, "height": margin + pitch * len(labels)}


def _name(portrait: dict[str, Any]) -> str:
    """A long one would crush the figure. Its id tells it from others that begin alike."""
    name: str = portrait["name"]
    if len(name) > _LONGEST_LABEL:
        name = f"{name[: _LONGEST_LABEL - 5].rstrip()}… ({portrait['id']})"
    return text(name) + (" (retired)" if portrait.get("past") and portrait["id"] > 0 else "")


def _colour(profile: int) -> str:
    return CATEGORIES[(profile - 1) % len(CATEGORIES)] if profile > 0 else GREY
