"""The detector's kernels against slow references in plain numpy."""

import numpy as np
import polars as pl
import pytest

from furnacewatch.models.columns import column_quantiles, mean_squares
from furnacewatch.models.detect import sensors, statistics
from furnacewatch.models.detect.detector import Detector
from furnacewatch.models.detect.expectation import locate_rows, predict_rows
from furnacewatch.models.detect.peers import find_peers
from furnacewatch.models.detect.rise import Rise
from furnacewatch.models.detect.scores import TIMELY, score_rows
from furnacewatch.models.detect.spells import ENDED, SPELL, Debounce, Timing, follow_spells
from furnacewatch.models.detect.track import Scored, Work
from furnacewatch.models.wall import runs

pytestmark = pytest.mark.parametrize("seed", range(3))
MINUTE = 60_000


def related(random, rows=600, channels=6):
    shared = random.normal(size=(rows, 2)) @ random.normal(size=(2, channels))
    return (shared + 0.3 * random.normal(size=(rows, channels))).astype(np.float32)


def matrix_of(peers, weights):
    matrix = np.zeros((peers.shape[1],) * 2)
    np.add.at(matrix, (peers, np.arange(peers.shape[1])[None]), weights)
    return matrix


def averaged(values, pace):
    padded = pl.DataFrame(np.vstack([0 * values[:1], values]).astype(float), orient="row")
    return padded.select(pl.all().ewm_mean(alpha=pace, adjust=False)).to_numpy()[1:]


def test_a_row_is_set_against_the_nearest_centre_or_the_line_between_two(seed):
    random = np.random.default_rng(seed)
    centres, noise = random.normal(0, 4, (3, 20)), random.normal(0, 0.5, (60, 20))
    labels = random.integers(3, size=60)
    off, found = locate_rows(centres[labels] + noise, centres)
    assert np.array_equal(found, labels)
    assert off == pytest.approx(noise, abs=1e-4)
    axis = centres[1] - centres[0]
    off, found = locate_rows(centres[0] + axis / 2 + noise, centres)
    assert (found == -1).all()
    assert off == pytest.approx(noise - np.outer(noise @ axis, axis) / (axis @ axis), abs=1e-3)


def test_peers_predict_as_well_as_least_squares_and_stand_in_for_a_lost_channel(seed):
    levels = related(np.random.default_rng(seed))
    peers, weights = find_peers(levels)
    matrix, used = matrix_of(peers, weights), np.ones(levels.shape, bool)
    assert predict_rows(levels, used, peers, weights) == pytest.approx(levels @ matrix, abs=1e-4)
    best = levels[:, 1:] @ np.linalg.lstsq(levels[:, 1:], levels[:, 0])[0]
    assert np.std(levels[:, 0] - levels @ matrix[:, 0]) < 1.15 * np.std(levels[:, 0] - best)
    used[:, 0], filled = False, np.c_[levels @ matrix[:, 0], levels[:, 1:]]
    assert predict_rows(levels, used, peers, weights) == pytest.approx(filled @ matrix, abs=1e-4)


def test_the_summary_has_each_statistics_sums_by_block_and_its_peaks_by_stretch(seed):
    random = np.random.default_rng(seed)
    levels, residuals = random.normal(0, 2, (2, 420, 3)).astype(np.float32)
    none = np.zeros(levels.shape, bool)
    summary, averages = statistics.summarise(
        statistics.Past(levels, 400, none, none, none), residuals
    )
    quick = averaged(residuals, 1 / 5)
    change = quick - averaged(averaged(residuals, 1 / 40), 1 / 40)
    unrest = averaged(abs(residuals).clip(max=6) - 0.8, 1 / 32)
    series = np.stack([levels, averaged(levels, 1 / 5), residuals, quick, change, unrest], 1)[:400]
    blocks = series.clip(-3, 3).reshape(16, 25, 6, 3)
    sums = np.array([(blocks**n).sum(axis=1) for n in range(3)])
    assert np.array(summary[:3]) == pytest.approx(sums, abs=1e-3)
    pairs = np.array([series, np.r_[0 * series[:1], series[:-1]]]).reshape(2, 8, 50, 6, 3)
    assert summary.lows == pytest.approx(pairs.max(0).min(1, initial=0), abs=1e-4)
    assert summary.highs == pytest.approx(pairs.min(0).max(1, initial=0), abs=1e-4)
    assert averages.residual == pytest.approx(quick[-1], abs=1e-4)


def test_quantiles_and_mean_squares_leave_out_what_is_missing(seed):
    random = np.random.default_rng(seed)
    rows = np.where(random.random((101, 5)) < 0.2 * seed, np.nan, random.normal(0, 4, (101, 5)))
    quantiles = np.nanquantile(rows, [0.02, 0.5], axis=0, method="nearest")
    assert column_quantiles(rows, 0.02, 0.5) == pytest.approx(quantiles)
    squares = np.ma.masked_invalid(rows**2).clip(max=36).mean(axis=1).filled(0)
    assert mean_squares(rows) == pytest.approx(squares, rel=1e-5)


def test_a_rows_score_is_its_highest_statistic_over_the_limit(seed):
    rows = related(np.random.default_rng(seed), 700).astype(float)
    times, detector = MINUTE * np.arange(1, 701), Detector.blank(6)
    detector.seed(rows[:600], times[:600])
    detector.fit(None, np.zeros(6, bool))
    detector.sample.count = 0
    detector.calm(list(range(6)))
    detector.schedule()
    it, sample = detector.reference, detector.sample
    rows, times = 0.6 * rows[600:], times[600:]  # calm, so that no channel is set aside
    level = (rows - detector.track.origin) * it.gain - it.centres[0]
    residual = (level - level @ matrix_of(it.peers, it.weights) - it.bias) / it.spread
    out = Scored(np.zeros(100), *np.zeros((2, 100, 2, 6)), np.zeros(100, bool))
    score_rows(
        rows, np.zeros(rows.shape, np.uint8), times, times, np.full(100, MINUTE),
        np.full(100, TIMELY, np.uint8), 0, False, 0,
        np.zeros(6, bool), it, detector.track, detector.averages, detector.progress, sample.rows,
        sample.times, Work.blank(6), out,
    )  # fmt: skip

    def over(values, statistic):
        off = values - it.middle[statistic]
        return np.maximum(off / it.above[statistic], -off / it.below[statistic])

    mean = averaged(level, 1 / 5)
    levels = [(level, statistics.LEVEL_NOW), (mean, statistics.LEVEL), (mean, statistics.CREEP)]
    shared = np.max([over(*pair) for pair in levels], axis=0)
    assert abs(out.channels[:, statistics.SHARED]) == pytest.approx(shared, abs=1e-3)
    mean = averaged(residual, 1 / 5)
    change = mean - averaged(averaged(residual, 1 / 40), 1 / 40)
    supported = np.maximum(mean * np.sign(change - it.middle[statistics.CHANGE]), 0) / 3
    sizes, size = abs(residual) - 0.8, [0]
    for row in sizes:
        size.append(size[-1] + np.where(row < 0.8, 1 / 3, 1 / 5) * (row - size[-1]))
    own = [
        over(residual, statistics.RESIDUAL_NOW),
        over(mean, statistics.RESIDUAL),
        np.minimum(over(change, statistics.CHANGE), supported),
        over(np.minimum(size[1:], averaged(sizes, 1 / 32)), statistics.UNREST),
    ]
    assert abs(out.channels[:, statistics.OWN]) == pytest.approx(np.max(own, axis=0), abs=1e-3)
    assert out.rows == pytest.approx(abs(out.channels).max(axis=(1, 2)))


def test_a_spell_runs_from_its_first_abnormal_row_to_the_last_before_the_calm(seed):
    abnormal = np.r_[np.random.default_rng(seed).random(500) < 0.15, [False] * 5]
    scores, times = 2.0 * abnormal[:, None, None], MINUTE * np.arange(505)
    timing = Timing(times, times, np.full(505, MINUTE), np.ones(505, bool), True, 0)
    spells, waiting, found, row = np.zeros((1, 1), SPELL), np.zeros((505, 1), np.uint8), [], -1
    rest = (505, Debounce(1, 1.0, 5.0, 0.8), spells)
    while (row := follow_spells(scores, scores, scores, waiting, timing, row + 1, *rest)) < 505:
        if spells["news"] == ENDED:
            found.append((spells["start"].item(), spells["end"].item()))
            spells[:] = 0
        spells["news"] = 0
    rows = np.flatnonzero(abnormal)
    groups = np.split(times[rows], np.flatnonzero(np.diff(rows) > 5) + 1)
    assert found == [(group[0], group[-1]) for group in groups]


def test_a_rise_is_the_slope_of_a_ramp_at_any_scan(seed):
    times = np.cumsum(np.random.default_rng(seed).integers(500, 30_000, 300))
    rates = Rise.blank(1).rates(7 * times[:, None] / MINUTE, times, np.ones(300, bool))
    assert rates[times > times[0] + 3 * MINUTE] == pytest.approx(7)


def streaks(flags):
    """For each cell, how many rows in a row have been true."""
    rows = np.arange(1, len(flags) + 1)[:, None]
    return rows - np.maximum.accumulate(np.where(flags, 0, rows))


def test_a_sensor_fails_after_so_many_missing_impossible_equal_or_leaping_readings(seed):
    random = np.random.default_rng(seed)
    values = random.normal(70, 1, (600, 6))
    spans = [slice(start, start + 40) for start in 300 + 50 * random.permutation(5)]
    values[spans[0], 0], values[spans[1], 1], values[spans[2], 2] = np.nan, 3276.7, 5000
    values[spans[3], 3] = 70.5
    values[spans[4], 4] += np.tile([40, 0], 20)
    bounds, times = np.zeros(6, sensors.BOUNDS), MINUTE * np.arange(600)
    bounds["high"], bounds["hot"], bounds["patience"] = 4000, np.nan, 1
    cells = (np.zeros(values.shape, it) for it in (float, float, np.uint8, np.int64))
    out = sensors.Health(*cells, *np.zeros((2, 600), bool))
    sensors.check_sensors(
        values, times, np.full(600, MINUTE), np.ones(600, bool), True, -1, 0.0, bounds,
        sensors.blank_sensors(6), out,
    )  # fmt: skip

    moves = abs(np.diff(values, axis=0, prepend=np.nan))
    expected = {
        sensors.SILENT: streaks(np.isnan(values)) >= 20,
        sensors.OPEN_CIRCUIT: streaks(values == 3276.7) >= 3,
        sensors.OUT_OF_RANGE: streaks(values > 4000) >= 3,
        sensors.FROZEN: (streaks(moves == 0) >= 12) & (values < 3000),
        sensors.ERRATIC: streaks(moves > 20) >= 4,
    }
    for fault, cells in expected.items():
        assert cells.any()
        assert np.array_equal(out.faults % sensors.HOT == fault, cells), sensors.FAULTS[fault]
    assert np.array_equal(out.readings, np.where(values < 3000, values, np.nan), equal_nan=True)


def test_rows_go_to_the_nearest_profile_and_each_run_has_its_rows_mean_and_variance(seed):
    random = np.random.default_rng(seed)
    centres = random.normal(0, 8, (3, 10))
    rows = centres[random.integers(3, size=10).repeat(30)] + random.normal(size=(300, 10))
    ids, state = np.array([4.0, 5, 6, 0]), runs.Runs.blank(10)
    model = runs.Scaled(np.zeros(10), np.ones(10, np.float32), centres.astype(np.float32), ids, 4.0)
    state.fill(state.kept)
    state.place["length_ms"], state.place["ask_at_ms"] = 8 * MINUTE, 2**62
    found, every, start = np.zeros((300, 1)), np.ones(300, bool), 0
    rest = (state.place, np.zeros(4), state.sums, state.kept, np.zeros((4, 33), np.float32), found)
    while start < 300:
        timing = (MINUTE * np.arange(300), np.full(300, MINUTE), every, every)
        start, _ = runs.follow_rows(rows, *timing, start, model, *rest)

    nearest = ((rows[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    assert np.array_equal(found[:, 0], ids[nearest])
    weights, means, squares = state.leaves()
    parts = np.split(rows, weights.cumsum().astype(int))[:-1]
    assert weights.sum() + state.place["run_rows"] == 300
    assert means == pytest.approx(np.array([it.mean(axis=0) for it in parts]))
    assert squares == pytest.approx(np.array([it.var(axis=0) * len(it) for it in parts]), abs=1e-3)
