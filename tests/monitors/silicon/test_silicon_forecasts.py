"""Accuracy, calibration and the absence of leaks, through the real pipeline."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.daemon.monitors.silicon.state import SiliconMemory, SiliconModel
from tests.monitors.harness import MINUTE, Driver, replay_arrays
from tests.monitors.silicon.furnace import HOUR, config, mse, rows_of, simulate, sound_assays


def millis():
    return pl.col("time").dt.epoch("ms")


@pytest.fixture(scope="module")
def month():
    run = simulate(800)
    return run, replay_arrays(config(tree_assays=300), rows_of(run), sound_assays(run))


def test_the_forecast_beats_the_last_assay_but_not_the_truth(month):
    run, replayed = month
    scored = replayed.series["scored"].tail(800)
    truth = {report.sampled: report.truth for report in run.reports}
    scored = scored.with_columns(truth=millis().replace_strict(truth))
    assert mse(scored, "truth") < mse(scored) < 0.8 * mse(scored, "last_assay")
    assert mse(scored, "trees") < 0.85 * mse(scored, "last_assay")


def test_every_assay_has_a_row_and_early_ones_no_forecast(month):
    run, replayed = month
    scored, assays = replayed.series["scored"], sound_assays(run)
    assert scored.select(millis())["time"].to_list() == sorted(assays.times)
    assert scored["predicted"][:100].null_count() == 100
    assert not scored["predicted"][300:].has_nulls()


def test_both_kinds_of_interval_cover_nine_in_ten(month):
    _, replayed = month
    scored = replayed.series["scored"].tail(900)
    standing = scored.select("time", "actual").join_asof(replayed.verdicts, on="time")
    for table in (scored, standing):
        assert 0.87 <= table["actual"].is_between(table["low"], table["high"]).mean() <= 0.93


def test_the_gauges_agree_with_the_scored_series(month):
    _, replayed = month
    gauges = {
        (gauge.name, *gauge.labels.values()): gauge.value
        for gauge in replayed.pipeline.assets["default"].watcher.gauges()
    }
    recent = replayed.series["scored"].tail(200)
    hits = ((recent["predicted"] - recent["actual"]).abs() <= 0.05).mean()
    assert gauges["silicon_mse", "served"] == pytest.approx(mse(recent), rel=1e-3)
    assert gauges["silicon_mse", "last_assay"] == pytest.approx(mse(recent, "last_assay"), rel=1e-3)
    assert gauges["silicon_hit_rate", "served", "0.05"] == pytest.approx(hits)
    assert gauges["silicon_forecast",] == replayed.series["renewed"]["forecast"][-1]


def test_shuffled_assays_score_at_chance():
    run = simulate(700, seed=1)
    assays = sound_assays(run)
    np.random.default_rng(0).shuffle(assays.values)
    scored = replay_arrays(config(), rows_of(run), assays).series["scored"].tail(700)
    assert 0.98 < mse(scored) / scored["actual"].var() < 1.1
    assert abs(np.corrcoef(scored["actual"], scored["predicted"])[0, 1]) < 0.12


@pytest.mark.parametrize(
    ("horizon", "process_delay", "label_delay", "latest"),
    [(0, 0, 0, False), (180, 60, 45, False), (0, 60, 10, True)],
)
def test_nothing_unknown_at_the_time_reaches_a_forecast(
    horizon, process_delay, label_delay, latest
):
    delays = {"horizon": horizon, "process_delay": process_delay, "label_delay": label_delay}
    settings = config(warmup=40, **{name: f"{minutes}m" for name, minutes in delays.items()})
    settings["latest_assays"], run = latest, simulate(160, seed=2)
    before = replay_arrays(settings, rows_of(run), sound_assays(run))
    adopted = before.events.filter(pl.col("event").is_in(["trained", "retrained"]))
    # The moments around a new model are the ones at which it could serve too early.
    first, *_, last = adopted.select(millis())["time"]
    for cut in (first - HOUR, first, last, last + 100 * MINUTE):
        rows, assays = rows_of(run), sound_assays(run)
        rows.values[rows.times + process_delay * MINUTE >= cut] *= 1.02
        assays.values[assays.times + label_delay * MINUTE >= cut] += 0.2
        after = replay_arrays(settings, rows, assays)
        for table, earlier, columns in (
            (
                lambda it: it.series["scored"],
                millis() <= cut + horizon * MINUTE,
                pl.exclude("actual"),
            ),
            (lambda it: it.verdicts, millis() < cut - process_delay * MINUTE, pl.all()),
        ):
            old, new = (table(it).filter(earlier).select(columns) for it in (before, after))
            assert_frame_equal(old, new, check_exact=True)
        assert not before.series["scored"]["predicted"].equals(after.series["scored"]["predicted"])


def test_with_the_latest_assays_late_rows_forecast_as_if_stamped_on_arrival():
    run = simulate(160, seed=2)
    rows, assays = rows_of(run), sound_assays(run)
    late = replay_arrays(config(process_delay="60m", latest_assays=True), rows, assays)
    rows.times = rows.times + HOUR
    restamped = replay_arrays(config(), rows, assays)
    assert late.verdicts["forecast"].count() > 50
    assert late.verdicts["forecast"].equals(restamped.verdicts["forecast"])


def test_results_and_state_do_not_depend_on_batches_or_restarts():
    run = simulate(900, seed=3, step=5)
    forecasters = ["online", "ridge", "trees", "lstm"]
    settings = config(forecasters=forecasters, tree_assays=40, network_assays=40, horizon="30m")
    outcomes = []
    for size in (900, 7, 1):
        driver, rows, verdicts = Driver(settings), rows_of(run), []
        driver.label(sound_assays(run))
        for start in range(0, len(rows), size):
            verdicts.append(driver.feed(rows.take(slice(start, start + size))))
            if size == 7 and (watcher := driver.watcher()).model:
                watcher.memory = unpack(pack(watcher.memory), SiliconMemory)
                watcher.model = unpack(pack(watcher.model), SiliconModel)
        outcomes.append(
            (pl.concat(verdicts), pack(driver.watcher().memory), driver.changes.entries)
        )
    assert driver.watcher().model.forecaster.lstm is not None
    for verdicts, memory, entries in outcomes[1:]:
        assert_frame_equal(verdicts, outcomes[0][0], check_exact=True)
        assert (memory, entries) == outcomes[0][1:]


def test_minute_rows_forecast_better_than_the_last_assay():
    run = simulate(20_000, seed=4, step=1)
    scored = replay_arrays(config(), rows_of(run), sound_assays(run)).series["scored"].tail(250)
    assert mse(scored) < 0.8 * mse(scored, "last_assay")


def test_the_mlp_and_the_papers_selection_can_serve():
    run = simulate(500, seed=5)
    settings = config(forecasters=["mlp"], network_assays=300, selection="paper")
    replayed = replay_arrays(settings, rows_of(run), sound_assays(run))
    scored = replayed.series["scored"].tail(250)
    assert scored["predicted"].equals(scored["mlp"])
    assert mse(scored) < mse(scored, "last_assay")
    assert replayed.verdicts["note"][120] == "too few assays: a forecast needs 300"


def test_a_frozen_model_stays_as_it_was_after_the_warm_up():
    run = simulate(300, seed=6)
    driver = Driver(config(learn=False))
    driver.label(sound_assays(run))
    driver.feed(rows_of(run).take(slice(100)))
    weights = driver.watcher().memory.knowledge.online.copy()
    verdicts = driver.feed(rows_of(run).take(slice(100, None)))
    assert verdicts["model_version"].unique().to_list() == [1]
    assert not verdicts["forecast"].has_nulls()
    assert np.array_equal(weights, driver.watcher().memory.knowledge.online)
