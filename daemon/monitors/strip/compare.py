"""KECA beside kernel PCA and k-means, in sample and held out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.decomposition import KernelPCA
from sklearn.metrics import adjusted_rand_score, silhouette_score

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.monitors.strip.figures import geometry_figures
from furnacewatch.daemon.monitors.strip.model import read_coils
from furnacewatch.daemon.monitors.strip.settings import Settings
from furnacewatch.daemon.monitors.strip.view import geometry
from furnacewatch.daemon.monitors.study import Study
from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.clustering.agreement import match_classes
from furnacewatch.models.strip.coils import NO_TEXT, CoilEncoder
from furnacewatch.models.strip.keca_map import KecaMap
from furnacewatch.models.strip.keca_search import KecaSearch
from furnacewatch.models.vectors import square_distances

KECA, PAPER = "KECA", "KECA as published"
_DECIDES = "held-out ARI"
_LEAST_COILS, _MOST_COILS = 40, 20_000
_BLOCKS, _HELD_OUT_EVERY = 20, 4
_KERNEL_ROWS = 800
_KERNEL_WIDTHS = (0.2, 0.35, 0.5, 1.0)  # shares of the median distance


def compare(recording: Recording, settings: Settings) -> Study:
    rows, grades = _read(recording, settings)
    held_out = np.arange(len(rows)) * _BLOCKS // len(rows) % _HELD_OUT_EVERY == 1
    keca = KecaSearch(settings.clusters, settings.max_clusters, seed=settings.seed).fit(
        rows[~held_out]
    )
    common = np.unique(grades[grades != NO_TEXT], return_counts=True)[1] >= 0.02 * len(rows)
    count = min(settings.clusters or int(common.sum()) or len(keca.centres), len(rows) // 2)
    table = [
        {"method": name, **_scores(rows, grades, labels, held_out)}
        for name, labels in label_by_each(rows, ~held_out, keca, count, settings.seed).items()
    ]
    notes = [
        f"Each method was fitted on {(~held_out).sum()} coils. The other {held_out.sum()}, "
        f"every fourth of {_BLOCKS} blocks in time, were held out.",
        f"KECA chose {len(keca.centres)} clusters. Kernel PCA and k-means were told {count}.",
        "The silhouette is measured on standardised inputs, which is what k-means optimises.",
    ]
    recommendation = {}
    if _DECIDES in table[0]:
        table.sort(key=lambda row: -row[_DECIDES])
        merit = {row["method"]: row[_DECIDES] for row in table}
        best, chosen = table[0]["method"], PAPER if merit[PAPER] > merit[KECA] else KECA
        notes += [
            f"The {_DECIDES} decides, and orders the table: {best} leads with {merit[best]:.2f}. "
            "The adjusted Rand index is 1 where clusters and grades agree, and 0 for chance.",
            "Accuracy does not decide. It gives each grade one cluster, so it marks a method down "
            "for splitting a grade, and rewards one that lumps rare grades with a common one.",
            f"A monitor can run either form of KECA. The better here is {chosen}, with "
            f"{merit[chosen]:.2f}.",
        ]
        recommendation["method"] = "paper" if chosen == PAPER else "learned"
    else:
        notes.append("Name the declared grade with --grade to get accuracies and a recommendation.")
    drawn = geometry_figures(geometry(keca, rows, np.arange(len(keca.centres)) + 1))
    return Study("Strip clustering", {"Methods": pl.DataFrame(table)}, notes, recommendation, drawn)


def label_by_each(
    rows: Floats, fitted: Flags, keca: KecaMap, count: int, seed: int
) -> dict[str, Ints]:
    """Each method's labels for all standardised rows. The rivals are told the cluster count."""

    def kmeans(points: Floats) -> Ints:
        labels: Ints = (
            KMeans(count, n_init=10, random_state=seed).fit(points[fitted]).predict(points)
        )
        return labels

    paper = KecaSearch(learn_metric=False, paper=True, seed=seed).fit(rows[fitted])
    return {
        KECA: keca.place(rows).labels,
        PAPER: paper.place(rows).labels,
        "kernel PCA": _kernel_pca(rows, fitted, count, kmeans),
        "k-means": kmeans(rows),
        "k-means, in KECA's scaling": kmeans(rows @ keca.metric),
    }


def _kernel_pca(rows: Floats, fitted: Flags, count: int, kmeans: Callable[[Floats], Ints]) -> Ints:
    """k-means on the leading components, at the width that gives the best silhouette."""
    sample = rows[fitted][:: fitted.sum() // _KERNEL_ROWS + 1]
    median_square = float(np.median(square_distances(sample, sample))) or 1.0
    tried = []
    for share in _KERNEL_WIDTHS:
        gamma = 1 / (2 * share**2 * median_square)
        pca = KernelPCA(count, kernel="rbf", gamma=gamma, eigen_solver="dense")
        points = pca.fit(sample).transform(rows)
        labels = kmeans(points)
        # A narrow kernel heaps most rows on the origin, so the silhouette is taken on the inputs.
        tried.append((_silhouette(rows[fitted], labels[fitted]) or -1.0, labels))
    return max(tried, key=lambda scored: scored[0])[1]


def _read(recording: Recording, settings: Settings) -> tuple[Floats, Ints]:
    """The latest coils in time order, standardised, and their grades' codes."""
    batch = recording.rows.take(np.argsort(recording.rows.times, kind="stable")[-_MOST_COILS:])
    values = Channels.of(settings).possible(batch.values[:, : len(settings.channels)])
    coils = read_coils(values, batch.texts, settings)
    coils = coils.take(np.flatnonzero(~np.isnan(coils.values).all(axis=1)))
    if len(coils) < _LEAST_COILS:
        raise InputError(f"a comparison needs {_LEAST_COILS} coils, and there are {len(coils)}")
    encoder = CoilEncoder.fit(coils)
    if np.isinf(encoder.scaler.scale).all():
        raise InputError("every input is constant or missing")
    return np.nan_to_num(encoder(coils)), coils.grades


def _scores(rows: Floats, grades: Ints, labels: Ints, held_out: Flags) -> dict[str, Any]:
    parts, declared = {"in-sample": ~held_out, "held-out": held_out}, grades != NO_TEXT
    scores: dict[str, Any] = {"clusters": len(np.unique(labels))}
    if all((declared & part).any() for part in parts.values()):
        classes, known = np.unique(grades, return_inverse=True)[1], declared & ~held_out
        right = match_classes(classes[known], labels[known], labels.max() + 1)[labels] == classes
        for name, part in parts.items():
            chosen = declared & part
            scores[f"{name} accuracy"] = float(right[chosen].mean())
            scores[f"{name} ARI"] = adjusted_rand_score(classes[chosen], labels[chosen])
    for name, part in parts.items():
        scores[f"{name} silhouette"] = _silhouette(rows[part], labels[part])
    return scores


def _silhouette(rows: Floats, labels: Ints) -> float | None:
    step = len(rows) // 1500 + 1
    if not 1 < len(np.unique(labels[::step])) < len(labels[::step]):
        return None
    return float(silhouette_score(rows[::step], labels[::step]))
