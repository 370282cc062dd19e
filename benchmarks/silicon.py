"""The figures of docs/silicon.md: python -m benchmarks.silicon [PART...] [--data DIR]."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import brier_score_loss, roc_auc_score

from furnacewatch.connectors.durations import DAY_MS, millis
from furnacewatch.daemon.engine.replay import replay
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.daemon.offline.loading import load
from furnacewatch.models.silicon.examples import CANDIDATES
from furnacewatch.models.silicon.skill import direction_accuracy, skill
from tests.monitors.harness import replay_arrays
from tests.monitors.silicon.furnace import HOUR, assays_of, config, mse, rows_of, simulate

WORKBOOK = "furnace-silicon/furnace-2023.xlsx"
PROCESS, ASSAYS = "主参数", "铁水质量"


def load_real(data, *changes):
    path = data / WORKBOOK
    options = FileOptions(
        kind="silicon",
        sheet=PROCESS,
        labels=path,
        labels_sheet=ASSAYS,
        target=["SI"],
        set=["process_delay=60m", *changes],
    )
    return load(path, options)


def last_fifth(replayed):
    scored = replayed.series["scored"]
    return scored[int(0.8 * len(scored)) :]


def coverage(table):
    return table["actual"].is_between(table["low"], table["high"]).mean()


def real(data):
    for horizon in ("0m", "60m"):
        settings, recording = load_real(data, f"horizon={horizon}")
        replayed = replay(recording, settings)
        tested = last_fifth(replayed)
        print(f"horizon {horizon}: {len(tested)} assays, intervals cover {coverage(tested):.1%}")
        for name in (name for name in ("week_mean", *CANDIDATES, "predicted") if name in tested):
            figures = skill(tested["actual"].to_numpy(), tested[name].to_numpy())
            print(f"  {name:11}", *(f"{key} {value:.3g}" for key, value in figures.items()))
        sides = tested["actual", "predicted", "last_assay"].to_numpy().T
        print(f"  direction right: {direction_accuracy(*sides):.1%}")
        days = tested.group_by(pl.col("time").dt.date(), maintain_order=True).agg(
            errors=((pl.col("predicted") - pl.col("actual")) ** 2).sum(), count=pl.len()
        )
        errors, counts = days["errors"].to_numpy(), days["count"].to_numpy()
        draws = np.random.default_rng(0).integers(len(days), size=(2000, len(days)))
        spread = np.quantile(errors[draws].sum(axis=1) / counts[draws].sum(axis=1), [0.05, 0.95])
        print(f"  MSE with days resampled, 5% to 95%: {spread.round(5)}")
        print_standing(replayed, settings)
        print(f"  outliers {replayed.verdicts['outlier'].mean():.1%}, incidents", end=" ")
        print(replayed.incidents["kind"].value_counts(sort=True).rows())


def standing_forecasts(assays, verdicts, settings, renewed=None):
    """For each assay, the forecast that stood `horizon` before it."""
    issued = verdicts.drop_nulls("forecast").with_columns(pl.col("time") + settings.process_delay)
    issued = issued if renewed is None else pl.concat([issued, renewed], how="diagonal_relaxed")
    due = issued.with_columns(pl.col("time") + settings.horizon).sort("time", maintain_order=True)
    return assays.select("time", "actual").join_asof(due, on="time", allow_exact_matches=False)


def print_standing(replayed, settings):
    for name, renewed in (("verdict", None), ("live forecast", replayed.series.get("renewed"))):
        table = standing_forecasts(last_fifth(replayed), replayed.verdicts, settings, renewed)
        print(f"  standing {name}: MSE {mse(table, 'forecast'):.3g}, cover {coverage(table):.1%}")


def latest(data):
    for horizon in ("0m", "60m"):
        settings, recording = load_real(data, f"horizon={horizon}", "latest_assays=false")
        print(f"horizon {horizon}, without latest_assays")
        print_standing(replay(recording, settings), settings)


def excursions(data):
    """At a plant's real delays."""
    settings, recording = load_real(data, "horizon=2h", "label_delay=40m", "band=[0.25,0.65]")
    replayed = replay(recording, settings)
    times = replayed.series["scored"]["time"]
    for part in ((0.3, 0.8), (0.8, 1.0)):
        print("From {:.0%} to {:.0%} of the assays".format(*part))
        print_chances(replayed, settings, slice(*(int(share * len(times)) for share in part)))
    print_warnings(replayed.incidents, times[0], times[-1])


def print_chances(replayed, settings, tested):
    """The baseline is the last 30 days' rate, as it was then known."""
    scored = replayed.series["scored"]
    times, actual = scored["time"].dt.epoch("ms").to_numpy(), scored["actual"].to_numpy()
    stops = times.searchsorted(times - millis(settings.horizon + settings.label_delay))
    starts = times.searchsorted(times - 30 * DAY_MS)
    standing = standing_forecasts(scored, replayed.verdicts, settings)
    for side, left in (("high", actual > settings.band[1]), ("low", actual < settings.band[0])):
        sums = np.append(0, left.cumsum())
        rate = ((sums[stops] - sums[starts]) / np.maximum(stops - starts, 1))[tested]
        left, baseline = left[tested], brier_score_loss(left[tested], rate)
        for name, table in (("for the assay's time", scored), ("standing verdict", standing)):
            chances = table[f"probability_{side}"].to_numpy()[tested]
            brier = brier_score_loss(left, chances)
            print(
                f"{side}, {name}: {left.sum()} of {len(left)} assays, mean probability "
                f"{chances.mean():.2%} at a rate of {left.mean():.2%}, ROC-AUC "
                f"{roc_auc_score(left, chances):.3f}, Brier {brier:.5f} against {baseline:.5f} "
                f"({brier / baseline - 1:+.1%})"
            )
    errors = {name: mse(scored[tested], name) for name in ("predicted", "week_mean", "last_assay")}
    print("MSE:", *(f"{name} {error:.4f}" for name, error in errors.items()))


def print_warnings(incidents, since, until):
    """A warning counts if it stood in the two hours before an excursion's first assay."""
    within = incidents.filter(pl.col("start").is_between(since, until))
    left = within.filter(kind="out_of_band")["start"].dt.epoch("ms").to_numpy()[:, None]
    warnings = within.filter(kind="forecast_out_of_band")
    # An item is dated by the rows' clock, which is `process_delay` behind.
    start, end = (
        warnings[it].fill_null(until).dt.epoch("ms").to_numpy() + HOUR for it in ("start", "end")
    )
    warned = (start < left) & (left <= end + 2 * HOUR)
    print(
        f"{since:%d %b} to {until:%d %b}: {warned.any(axis=1).sum()} of {len(left)} excursions had "
        f"a warning; {warned.any(axis=0).sum()} of {len(start)} warnings were followed by one"
    )


def shuffled(data):
    settings, recording = load_real(data)
    np.random.default_rng(0).shuffle(recording.labels.values)
    tested = last_fifth(replay(recording, settings))
    print(f"shuffled assays: MSE {mse(tested):.4f}, variance {tested['actual'].var():.4f}")


def lstm(data):
    settings, recording = load_real(data, "forecasters=[last_assay,online,ridge,trees,mlp,lstm]")
    tested = last_fifth(replay(recording, settings))
    print(
        "with the networks:",
        *(f"{it} {mse(tested, it):.3g}" for it in ("mlp", "lstm", "predicted")),
    )


def simulated(_):
    for step in (1, 10, 60):
        results = []
        for seed in range(100, 105):
            run = simulate(60 * 1440 // step, seed, step, leak_days=12)
            replayed = replay_arrays(
                config(label_delay="40m"), rows_of(run), assays_of(run.reports)
            )
            scored = replayed.series["scored"].filter("plausible")
            tested = scored[len(scored) // 2 :]
            flagged = replayed.verdicts["outlier"]
            results.append(
                {
                    "mse": mse(tested),
                    "last assay": mse(tested, "last_assay"),
                    "cover": coverage(tested),
                    "leak rows flagged": flagged.filter(run.leaking).mean(),
                    "sound rows flagged": flagged.filter(~run.leaking & ~run.glitches).mean(),
                }
            )
        means = pl.DataFrame(results).mean().row(0, named=True)
        print(f"a row every {step} min:", *(f"{key} {value:.3g};" for key, value in means.items()))


PARTS = {part.__name__: part for part in (real, excursions, latest, shuffled, lstm, simulated)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", type=Path, default=Path("data"))
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.data)
