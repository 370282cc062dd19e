"""The autoencoder beside principal components, in time-blocked cross-validation."""

import numpy as np
import polars as pl

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.engine.watcher import CannotFitError
from furnacewatch.daemon.monitors.fleet.model import describe, fit
from furnacewatch.daemon.monitors.fleet.settings import Settings
from furnacewatch.daemon.monitors.fleet.tables import split_rows, trial_rows
from furnacewatch.daemon.monitors.study import Study
from furnacewatch.models.fleet.populations import LEAST_DISTANCE
from furnacewatch.models.fleet.reports import Reports


def compare(recording: Recording, settings: Settings) -> Study:
    batch = recording.rows.take(np.argsort(recording.rows.times, kind="stable"))
    values = Channels.of(settings).possible(batch.values[:, : len(settings.channels)])
    usable = ~np.isnan(values).all(axis=1)
    codes, owners = np.unique(batch.assets[usable], return_inverse=True)
    reports = Reports(values[usable], owners, [batch.asset_names[code] for code in codes])
    if len(codes) < 3:
        raise InputError(f"peer groups need 3 furnaces, and there are {len(codes)}: see --asset")
    try:
        model = fit(settings, reports, settings.seed, thorough=True)
    except CannotFitError as error:
        raise InputError(str(error)) from None
    labels = model.assign(reports)
    votes = [np.bincount(labels[owners == owner]) for owner in range(len(codes))]
    groups = pl.DataFrame(
        {
            "group": [int(own.argmax()) + 1 for own in votes],
            "furnace": reports.furnaces,
            "share of its rows": [own.max() / own.sum() for own in votes],
        }
    )
    evidence = {"Are there groups": split_rows(model), "Cross-validation": trial_rows(model)}
    tables = {title: pl.DataFrame(rows) for title, rows in evidence.items() if rows}
    tables["Groups"] = groups.sort("group", "furnace")
    notes = [
        f"Chosen: {describe(model)}.",
        f"Groups are real if every two are {LEAST_DISTANCE} deviations apart, and the evidence "
        "against one population is above 0. "
        "The most evidence wins, and a near tie goes to the fewer groups.",
        "The silhouette decides the method. It is the mean over six held-out blocks of time, in "
        "the scaled input space.",
        *([] if settings.ranking else [settings.guesses()]),
    ]
    chosen = model.chosen
    return Study("Fleet grouping", tables, notes, {"method": chosen.method} if chosen else {})
