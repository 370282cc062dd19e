"""The ranking at its four levels, and how it came about, as rows for a workbook."""

from collections import defaultdict
from typing import Any

import numpy as np

from furnacewatch.daemon.monitors.fleet.furnace import Furnace
from furnacewatch.daemon.monitors.fleet.gaps import Gaps, Table, plain
from furnacewatch.daemon.monitors.fleet.settings import Settings
from furnacewatch.models.fleet.peer_model import PeerModel
from furnacewatch.models.ranking import ranks

LEVELS = {"volume class": "Volume classes", "site": "Sites", "company": "Companies"}


def ranking_tables(
    furnaces: list[Furnace], model: PeerModel, settings: Settings
) -> dict[str, Table]:
    ordered = sorted(furnaces, key=lambda f: (f.rank is None, f.group or 0, f.rank or 0, f.name))
    ranked = [furnace for furnace in ordered if furnace.rank is not None]
    gaps = Gaps(ranked, model, settings)
    largest = gaps.largest_of_each()
    tables = {
        "Furnaces": [_furnace_row(it, gaps, largest.get(it.name, "")) for it in ordered],
        **{title: _level(ranked, level, gaps) for level, title in LEVELS.items()},
        "Gaps": gaps.of_furnaces(),
        "Gaps of sites and companies": [
            {"level": level, "name": name} | row
            for level in reversed(LEVELS)
            for name, members in sorted(_by_place(ranked, level).items())
            for row in gaps.of_place(members)
        ],
        "Indicators": _indicators(model, settings),
        "Are there groups": split_rows(model),
        "Cross-validation": trial_rows(model),
    }
    return {title: table for title, table in tables.items() if table}


def split_rows(model: PeerModel) -> Table:
    return [
        {
            "groups": split.groups,
            "closest two, in deviations": plain(split.distance, 3),
            "evidence": plain(split.evidence, 3),
            "real": split.real,
        }
        for split in model.splits
    ]


def trial_rows(model: PeerModel) -> Table:
    return [
        {
            "method": trial.method,
            "groups": trial.groups,
            "lambda": trial.weight,
            "silhouette": round(trial.silhouette, 3),
            "weakest group": round(trial.weakest_silhouette, 3),
            "Calinski-Harabasz": round(trial.calinski_harabasz, 1),
            "reports in their furnace's group": round(trial.loyalty, 3),
            "reconstruction error": plain(trial.reconstruction_error),
            "passes": trial.eligible,
            "chosen": trial == model.chosen,
        }
        for trial in model.trials
    ]


def peer_map(furnaces: list[Furnace], model: PeerModel) -> Table:
    """The grouped furnaces on the first two principal components of their medians."""
    grouped = [it for it in furnaces if it.usual is not None and not it.silent]
    if not grouped:
        return []
    rows = model.preparation(np.array([furnace.usual for furnace in grouped]))
    left, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    points = np.pad(left * sizes, ((0, 0), (0, 1)))[:, :2].round(3).tolist()
    return [
        {"furnace": furnace.name, "group": furnace.group, "x": x, "y": y}
        for furnace, (x, y) in zip(grouped, points, strict=True)
    ]


def _furnace_row(furnace: Furnace, gaps: Gaps, largest: str) -> dict[str, Any]:
    why = "no ranked indicator" if gaps.indicators else "`ranking` must say which way is better"
    why = "silent" if furnace.silent else "too few rows" if furnace.group is None else why
    return {
        "group": furnace.group,
        "rank": furnace.rank,
        "furnace": furnace.name,
        "score": plain(furnace.score),
        **{level: furnace.places.get(level) for level in LEVELS},
        "tonnage": plain(gaps.tonnage(furnace)),
        "note": "" if furnace.rank else f"Not ranked: {why}.",
        "largest gaps": largest,
    }


def _by_place(furnaces: list[Furnace], level: str) -> dict[str, list[Furnace]]:
    members = defaultdict(list)
    for furnace in furnaces:
        if level in furnace.places:
            members[furnace.places[level]].append(furnace)
    return members


def _level(ranked: list[Furnace], level: str, gaps: Gaps) -> Table:
    """Scores weighted by tonnage: over the whole fleet, and then within each peer group."""
    table: Table = []
    for group in (None, *dict.fromkeys(furnace.group for furnace in ranked)):
        members = _by_place([it for it in ranked if group in (None, it.group)], level)
        scores = np.array(
            [gaps.shares(own) @ np.array([it.score for it in own]) for own in members.values()]
        )
        places = zip(
            ranks(scores, np.zeros(len(scores), np.int64)).tolist(), members, scores, strict=True
        )
        table += [
            {
                "group": "all" if group is None else str(group),
                "rank": rank,
                level: name,
                "score": plain(score),
                "furnaces": ", ".join(furnace.name for furnace in members[name]),
                "largest gaps": gaps.largest(members[name]),
            }
            for rank, name, score in sorted(places)
        ]
    return table


def _indicators(model: PeerModel, settings: Settings) -> Table:
    weights, grouped = settings.weights(), set(model.preparation.columns.tolist())
    tonnage = settings.tonnage_column()

    def note(column: int, name: str) -> str:
        if not np.isfinite(model.spreads[column]):
            return "Constant or missing."
        if column == tonnage:
            return "Weights the furnaces of a site or company."
        if settings.ranking:
            return ""
        if name in weights:
            return "The direction is taken from the name."
        return "Not ranked until `ranking` says which way is better."

    return [
        {
            "indicator": name,
            "weight": abs(weights.get(name, 0.0)),
            "better": None if name not in weights else "higher" if weights[name] > 0 else "lower",
            "used for grouping": column in grouped,
            "deviation within groups": plain(model.spreads[column]),
            "note": note(column, name),
        }
        for column, name in enumerate(settings.channels)
    ]
