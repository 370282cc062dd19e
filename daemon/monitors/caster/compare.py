"""The paper's comparison of feature reductions, by its own protocol and by a fair one."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.engine.inbox import Label
from furnacewatch.daemon.engine.pipeline import labels_of
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.monitors.caster.settings import CANDIDATES, QUICK_CANDIDATES, Settings
from furnacewatch.daemon.monitors.caster.slabs import (
    Slabs,
    features_of,
    id_column,
    ids_of,
    key_of,
)
from furnacewatch.daemon.monitors.study import Study
from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.caster import reductions
from furnacewatch.models.caster.relevance import mic_scores
from furnacewatch.models.caster.risk import DEFECT, UNKNOWN, pr_auc, roc_auc
from furnacewatch.models.caster.risk_training import RiskTrainer, balanced

_LEAST_PER_CLASS = 20
_FIRST_SCORED = 0.4
_FOLDS = 4
_BOOTSTRAPS = 200
_EXCESS = "MIC above chance"


@dataclass(slots=True)
class Labelled:
    """The labelled slabs of all casters, in time order."""

    features: Floats
    defects: Flags
    times: Ints
    known: Ints  # when each label could first be used
    heats: Ints


def compare(recording: Recording, settings: Settings) -> Study:
    slabs = labelled_slabs(recording, settings)
    bad, good = int(slabs.defects.sum()), int((~slabs.defects).sum())
    if min(bad, good) < _LEAST_PER_CLASS:
        raise InputError(
            f"a comparison needs {_LEAST_PER_CLASS} defective and {_LEAST_PER_CLASS} good slabs; "
            f"the labels name {bad} and {good}"
        )
    fair, rate = _fair_table(slabs, settings)
    paper, ranking = _paper_tables(slabs, settings)
    served = fair.filter(pl.col("method").is_in(CANDIDATES)).sort("PR-AUC", descending=True)
    accuracy = paper.filter(method="MIC + PCA")["accuracy"].item()
    precision = rate * accuracy / (rate * accuracy + (1 - rate) * (1 - accuracy))
    best = served.row(0, named=True)
    notes = [
        f"The paper's protocol balances the classes, selects features on all rows and then splits "
        f"them at random. Its MIC + PCA accuracy of {accuracy:.1%}, taken as both sensitivity and "
        f"specificity, is a precision of {precision:.1%} at the real defect rate.",
        f"The fair protocol scores the last {1 - _FIRST_SCORED:.0%} of slabs in {_FOLDS} blocks, "
        f"each from the labels known before it. Guessing scores a PR-AUC of {rate:.3f}.",
        f"The fair protocol's PR-AUC decides the recommendation. Of the monitor's candidates (in "
        f"lower case), {best['method']} has the highest, {best['PR-AUC']:.3f}, so it goes first, "
        f"before the quick ones. Where the intervals overlap widely, the order means little.",
        "MIC runs from 0 to 1, and even noise scores above 0: numbers more than categories. So "
        "features are ranked by how far their MIC lies above that on shuffled labels. ReliefF is "
        "near 0, on either side, for a feature that tells nothing.",
    ]
    if not settings.heat:
        notes.append("Name the heat's column with --set heat=COL to keep each heat in one fold.")
    tables = {
        "Paper's protocol: balanced classes, ten random folds": paper,
        "Fair protocol: forward in time, at the natural defect rate": fair,
        "Feature scores, on balanced classes": ranking,
    }
    chosen = [it for it in served["method"] if it in (best["method"], *QUICK_CANDIDATES)]
    return Study("Caster defect prediction", tables, notes, {"candidates": chosen})


def labelled_slabs(recording: Recording, settings: Settings) -> Labelled:
    """Join the labels as the monitor does, but with every slab at hand."""
    if recording.labels is None:
        raise InputError("a comparison needs defect labels: name their column with --target")
    rows = recording.rows.take(np.argsort(recording.rows.times, kind="stable"))
    n_channels = len(settings.channels)
    values = Channels.of(settings).possible(rows.values[:, :n_channels])
    features = features_of(values, rows.texts, len(settings.features()) - n_channels)
    ids = ids_of(rows.texts, id_column(settings))
    keys = np.array(list(map(key_of, ids, rows.times.tolist())))
    labels: dict[str, list[Label]] = {}
    for asset, label in sorted(labels_of(recording.labels), key=lambda it: it[1].time):
        labels.setdefault(asset, []).append(label)
    outcomes, known = np.full(len(rows), UNKNOWN), rows.times.copy()
    for code in np.unique(rows.assets).tolist():
        own = np.flatnonzero(rows.assets == code)
        slabs = Slabs.blank(len(own))
        slabs.add(rows.times[own], keys[own], features[own], np.zeros(len(own)))
        slabs.reached = len(own)
        for label in labels.get(rows.asset_names[code], []):
            joined = [result.number for result in slabs.join(label, label.time)]
            known[own[joined]] = label.time + millis(settings.label_delay)
        outcomes[own] = slabs.outcomes.last()
    heats = np.arange(len(rows))
    if settings.heat:
        names = rows.texts[:, settings.text_fields().index(settings.heat)]
        heats = np.array(list(map(key_of, names, heats.tolist())))
    kept = outcomes != UNKNOWN
    return Labelled(
        features[kept], outcomes[kept] == DEFECT, rows.times[kept], known[kept], heats[kept]
    )


def forward_folds(slabs: Labelled) -> list[tuple[Ints, Ints]]:
    """Training and test rows. No test slab's heat, and no label from its future, is trained on."""
    folds = []
    scored = np.arange(int(_FIRST_SCORED * len(slabs.times)), len(slabs.times))
    for test in np.array_split(scored, _FOLDS):
        earlier = np.maximum(slabs.known, slabs.times) < slabs.times[test[0]]
        train = np.flatnonzero(earlier & ~np.isin(slabs.heats, slabs.heats[test]))
        if 3 <= slabs.defects[train].sum() <= len(train) - 3:
            folds.append((train, test))
    return folds


def _paper_tables(slabs: Labelled, settings: Settings) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows = balanced(slabs.defects, np.random.default_rng(settings.seed))
    X, y = slabs.features[rows], slabs.defects[rows]
    scores = reductions.rankings(X, y, len(settings.channels))
    results = reductions.paper_accuracies(X, y, len(settings.channels), scores, settings.seed)
    table = pl.DataFrame(results, ["method", "features", "inputs", "accuracy"], orient="row")
    excess = scores.pop("MIC")
    columns = {"MIC": mic_scores(X, y, len(settings.channels), shuffles=0), _EXCESS: excess.clip(0)}
    ranking = pl.DataFrame({"feature": settings.features(), **columns, **scores})
    return table, ranking[np.argsort(-excess, kind="stable")]


def _fair_table(slabs: Labelled, settings: Settings) -> tuple[pl.DataFrame, float]:
    folds = forward_folds(slabs)
    defects = slabs.defects[[row for _, test in folds for row in test]]
    if defects.all() or not defects.any():
        raise InputError("both the earlier and the later slabs need good and defective labels")
    risks: dict[str, list[Floats]] = {}
    n_numeric, seed = len(settings.channels), settings.seed
    for train, test in folds:
        X, y, later = slabs.features[train], slabs.defects[train], slabs.features[test]
        found = reductions.forward_risks(X, y, later, n_numeric, seed)
        trainer = RiskTrainer(X, y, n_numeric, seed, n_selected=settings.selected_features)
        found |= {name: trainer.fit(name).assess(later)[0] for name in CANDIDATES}
        for name, values in found.items():
            risks.setdefault(name, []).append(values)
    rows = [
        {"method": name} | _figures(defects, np.concatenate(parts), settings.budget)
        for name, parts in risks.items()
    ]
    return pl.DataFrame(rows), float(defects.mean())


def _figures(defects: Flags, risks: Floats, budget: float) -> dict[str, float | str]:
    rng = np.random.default_rng(0)
    samples = (rng.integers(len(risks), size=len(risks)) for _ in range(_BOOTSTRAPS))
    spread = [pr_auc(defects[it], risks[it]) for it in samples if defects[it].any()]
    low, high = np.quantile(spread, [0.05, 0.95])
    caught = defects[np.argsort(-risks, kind="stable")[: max(round(budget * len(risks)), 1)]]
    return {
        "PR-AUC": pr_auc(defects, risks),
        "90% interval": f"{low:.2f} to {high:.2f}",
        "ROC-AUC": roc_auc(defects, risks),
        f"precision at {budget:.0%}": float(caught.mean()),
        f"recall at {budget:.0%}": float(caught.sum() / defects.sum()),
    }
