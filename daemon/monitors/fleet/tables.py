"""The ranking at its four levels, and each furnace's gaps, as rows for a workbook."""

import math
from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np

from furnacewatch.daemon.monitors.fleet.furnace import Furnace
from furnacewatch.daemon.monitors.fleet.model import Model
from furnacewatch.daemon.monitors.fleet.settings import Settings
from furnacewatch.models.ranking import ranks

LEVELS = {"volume class": "Volume classes", "site": "Sites", "company": "Companies"}
Table = list[dict[str, Any]]


def ranking_tables(furnaces: list[Furnace], model: Model, settings: Settings) -> dict[str, Table]:
    ordered = sorted(furnaces, key=lambda f: (f.rank is None, f.group or 0, f.rank or 0, f.name))
    ranked = [furnace for furnace in ordered if furnace.rank is not None]
    column = settings.tonnage_column()
    tonnages = {furnace.name: _tonnage(furnace, column) for furnace in furnaces}
    tables = {
        "Furnaces": [_furnace_row(furnace, tonnages[furnace.name]) for furnace in ordered],
        **{title: _level(ranked, level, tonnages) for level, title in LEVELS.items()},
        "Gaps": _gaps(ranked, model, settings),
        "Indicators": _indicators(model, settings),
        "Cross-validation": trial_rows(model),
    }
    return {title: table for title, table in tables.items() if table}


def trial_rows(model: Model) -> Table:
    return [
        {
            "method": trial.method,
            "groups": trial.groups,
            "lambda": trial.weight,
            "silhouette": round(trial.silhouette, 3),
            "weakest group": round(trial.weakest_silhouette, 3),
            "Calinski-Harabasz": round(trial.calinski_harabasz, 1),
            "rows with their furnace": round(trial.loyalty, 3),
            "groups of one": trial.loners,
            "reconstruction error": _plain(trial.reconstruction_error),
            "passes": trial.eligible,
            "chosen": trial == model.chosen,
        }
        for trial in model.trials
    ]


def peer_map(furnaces: list[Furnace], model: Model) -> Table:
    """The ranked furnaces on the first two principal components of their medians."""
    ranked = [furnace for furnace in furnaces if furnace.rank is not None]
    if not ranked:
        return []
    rows = model.preparation(np.array([furnace.usual for furnace in ranked]))
    left, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    points = np.pad(left * sizes, ((0, 0), (0, 1)))[:, :2].round(3).tolist()
    return [
        {"furnace": furnace.name, "group": furnace.group, "x": x, "y": y}
        for furnace, (x, y) in zip(ranked, points, strict=True)
    ]


def _furnace_row(furnace: Furnace, tonnage: float) -> dict[str, Any]:
    why = "too few rows" if furnace.group is None else "no ranked indicator"
    return {
        "group": furnace.group,
        "rank": furnace.rank,
        "furnace": furnace.name,
        "score": _plain(furnace.score),
        **{level: furnace.places.get(level) for level in LEVELS},
        "tonnage": _plain(tonnage),
        "note": "" if furnace.rank else f"Not ranked: {'silent' if furnace.silent else why}.",
    }


def _level(ranked: list[Furnace], level: str, tonnages: dict[str, float]) -> Table:
    """Scores weighted by tonnage: over the whole fleet, and then within each peer group."""
    table: Table = []
    for group in (None, *dict.fromkeys(furnace.group for furnace in ranked)):
        members = defaultdict(list)
        for furnace in ranked:
            if level in furnace.places and group in (None, furnace.group):
                members[furnace.places[level]].append(furnace)
        scores = np.array([_mean_score(own, tonnages) for own in members.values()])
        places = zip(
            ranks(scores, np.zeros(len(scores), np.int64)).tolist(), members, scores, strict=True
        )
        table += [
            {
                "group": "all" if group is None else str(group),
                "rank": rank,
                level: name,
                "score": _plain(score),
                "furnaces": ", ".join(furnace.name for furnace in members[name]),
            }
            for rank, name, score in sorted(places)
        ]
    return table


def _mean_score(furnaces: list[Furnace], by_name: dict[str, float]) -> float:
    """A furnace of unknown tonnage counts as an average one."""
    tonnages = np.array([by_name[furnace.name] for furnace in furnaces])
    usual = tonnages[tonnages > 0].mean() if (tonnages > 0).any() else 1.0
    weights = np.where(tonnages > 0, tonnages, usual)
    return float(np.average(np.array([furnace.score for furnace in furnaces]), weights=weights))


def _tonnage(furnace: Furnace, column: int | None) -> float:
    return np.nan if column is None or furnace.usual is None else float(furnace.usual[column])


def _gaps(ranked: list[Furnace], model: Model, settings: Settings) -> Table:
    """How far each furnace is from its group's best value of each ranked indicator."""
    weights, places = settings.weights(), {name: at for at, name in enumerate(settings.channels)}
    columns, signs = [places[name] for name in weights], np.sign(list(weights.values()))
    indicators = list(zip(weights, model.spreads[columns].tolist(), strict=True))
    table: Table = []
    for group, members in groupby(ranked, lambda furnace: furnace.group):
        peers = list(members)
        values = np.array([furnace.usual for furnace in peers])[:, columns]
        leaders = np.nan_to_num(signs * values, nan=-np.inf).argmax(axis=0).tolist()
        best = values[leaders, np.arange(len(columns))].tolist()
        table += [
            {
                "group": group,
                "furnace": furnace.name,
                "indicator": name,
                "value": _plain(value),
                "best": _plain(top),
                "best furnace": peers[leader].name,
                "gap": _plain(abs(top - value)),
                "gap in deviations": round(abs(top - value) / spread, 2),
            }
            for furnace, own in zip(peers, values.tolist(), strict=True)
            for (name, spread), value, top, leader in zip(
                indicators, own, best, leaders, strict=True
            )
            if value == value
        ]
    return table


def _indicators(model: Model, settings: Settings) -> Table:
    weights, grouped = settings.weights(), set(model.preparation.columns.tolist())
    return [
        {
            "indicator": name,
            "weight": abs(weights.get(name, 0.0)),
            "better": None if name not in weights else "higher" if weights[name] > 0 else "lower",
            "used for grouping": column in grouped,
            "deviation within groups": _plain(model.spreads[column]),
            "note": "" if np.isfinite(model.spreads[column]) else "Constant or missing.",
        }
        for column, name in enumerate(settings.channels)
    ]


def _plain(value: float | None) -> float | None:
    """A number to five digits, or None for one that JSON lacks."""
    return float(f"{value:.5g}") if value is not None and math.isfinite(value) else None
