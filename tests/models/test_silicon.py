import numpy as np
import pytest
from river import linear_model, optim
from scipy.stats import expon

from furnacewatch.connectors.packing import pack
from furnacewatch.models.silicon import assay_log, selection
from furnacewatch.models.silicon.assay_log import AssayLog
from furnacewatch.models.silicon.dated import HOUR, Dated, next_cell, span
from furnacewatch.models.silicon.examples import (
    CANDIDATES,
    ONLINE,
    RIDGE,
    TREES,
    Examples,
    ForecastInputs,
)
from furnacewatch.models.silicon.excursions import ErrorRecord, widening
from furnacewatch.models.silicon.excursions import chances as chances_of
from furnacewatch.models.silicon.forecaster import choose_blend
from furnacewatch.models.silicon.intervals import error_limits
from furnacewatch.models.silicon.online import follow_online
from furnacewatch.models.silicon.process import ProcessAverages
from furnacewatch.models.silicon.requests import LESSON, Requests
from furnacewatch.models.silicon.skill import direction_accuracy, skill


@pytest.mark.parametrize("seed", range(5))
def test_a_summary_is_that_of_the_assays_as_they_then_stood(seed):
    rng, log, reports = np.random.default_rng(seed), AssayLog(), []
    for known in range(HOUR, 80 * HOUR, HOUR):
        sampled = known - int(rng.integers(4)) * HOUR  # late, out of order, and often corrected
        reports.append((sampled, rng.uniform(0.3, 0.6), known, rng.random() > 0.1))
        log.add(sampled, 0, *reports[-1][1:3], trusted=reports[-1][3])
    for now in rng.integers(20, 80, 10) * HOUR:
        latest = {time: (value, ok) for time, value, known, ok in reports if known < now}
        times, values = np.array([(t, v) for t, (v, ok) in sorted(latest.items()) if ok]).T
        summary = log.summarise(np.array([now]))[0]
        level = np.average(values, weights=np.exp((times - times[-1]) / (HOUR / 2)))
        assert summary[assay_log.LEVEL] == pytest.approx(level, rel=1e-4)
        assert summary[assay_log.AGE] == (now - times[-1]) / HOUR
        assert summary[assay_log.GAPS] == pytest.approx(np.diff(times)[:-4:-1] / HOUR)
        lags = summary[assay_log.DEVIATIONS][:6] + summary[assay_log.LEVEL]
        assert lags == pytest.approx(values[:-7:-1])
    times = np.arange(0, 80 * HOUR, HOUR // 4)
    singly = np.vstack([log.summarise(time[None]) for time in times])
    np.testing.assert_array_equal(log.summarise(times), singly)
    assert np.isnan(log.summarise(np.array([HOUR]))).all()


def test_dated_rows_are_found_strictly_before_a_time():
    dated = Dated.blank(3, slot=10)
    times = np.array([1, 5, 12, 25, 26, 31])
    dated.add(times[:4], times[:4])
    dated.add(times[4:], times[4:])
    assert [dated.latest(time, within=20) for time in (12, 13, 32, 99)] == [None, 12, 31, None]


def follow(values, minutes=60):
    values = np.asarray(values, float).reshape(len(values), -1)
    return ProcessAverages.blank(values.shape[1]).follow(
        np.arange(len(values)) * minutes * 60_000, values
    )


def test_moves_depend_on_neither_the_unit_nor_much_on_the_row_spacing():
    wave = np.sin(np.arange(0, 400, 1 / 60) / 5)
    by_minute = follow(100 + wave, minutes=1)[1][59::60]
    hourly = follow(100 + wave.reshape(-1, 60).mean(axis=1))[1]
    assert np.abs(by_minute - hourly)[100:].max() < 0.1
    np.testing.assert_allclose(follow(7 * (100 + wave), minutes=1)[1][59::60], by_minute, atol=1e-6)


def test_zeros_count_on_a_channel_that_often_reads_zero():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.random(200) < 0.5, rng.normal(1000, 10, 200)])
    values[[0, 150], 1] = 0
    cleaned, _ = follow(values)
    assert np.argwhere(np.isnan(cleaned[20:])).tolist() == [[130, 1]]
    assert np.isnan(cleaned[0, 1])


@pytest.mark.parametrize("level", [2000.0, 1e300])
def test_a_lasting_step_is_accepted_and_its_echo_dies_away(level):
    values = np.random.default_rng(0).normal(1000, 10, 600)
    values[200:230] = level
    cleaned, moves = follow(values)
    assert np.flatnonzero(np.isnan(cleaned)).tolist() == [200, 201, 230, 231]
    assert 0.2 < np.abs(moves[400:, 0, 0]).mean() < 1
    assert np.abs(moves[400:, 0, -1]).max() < 1


def test_a_channel_that_comes_to_life_gets_a_new_spread():
    values = np.random.default_rng(0).normal(150, 5, 400)
    values[:200] = 0
    cleaned, moves = follow(values)
    assert not np.isnan(cleaned[230:]).any()
    assert 0.2 < np.abs(moves[300:, 0, 0]).mean() < 1


def test_online_steps_equal_one_river_regression_that_keeps_its_weights():
    rng = np.random.default_rng(0)
    regression = linear_model.LinearRegression(optim.SGD(0.002), intercept_lr=0.0)
    weights, past = np.zeros(15), Dated.blank(4)
    for time in range(100):
        assays, moves = rng.normal(0, 0.05, (1, assay_log.WIDTH)), rng.normal(size=(1, 4))
        assays[0, [assay_log.LEVEL, assay_log.SCALE]] = 0.45, 0.1
        actual = 0.45 + 0.03 * moves[0, 0]
        features = np.append(assays[0, assay_log.DEVIATIONS] / 0.1, 1.5 * moves)
        regression.learn_one(dict(enumerate(features)), actual * 10 - 4.5)
        lesson = Requests(*(np.array([it]) for it in (LESSON, time, time, actual)))
        with past.cells((15,), np.float32) as cells:
            follow_online(lesson, assays, moves, True, weights, cells, np.empty(15), np.empty(1))
    assert weights == pytest.approx([regression.weights[i] for i in range(15)])
    assert weights[11] > 0.05


def test_the_blend_weighs_independent_errors_by_their_precision():
    rng, count = np.random.default_rng(0), 2000
    forecasts = np.full((count, len(CANDIDATES) + 1), np.nan)
    forecasts[:, [ONLINE, RIDGE]] = rng.normal(0, [0.2, 0.1], (count, 2))
    forecasts[-10:, TREES] = 0  # perfect, but with too short a record
    inputs = ForecastInputs(np.ones((count, assay_log.WIDTH)), *np.empty((3, count, 0)))
    examples = Examples(np.arange(count), *np.zeros((2, count)), forecasts, inputs)
    allowed = np.ones(len(CANDIDATES), bool)
    assert choose_blend(examples, allowed) == pytest.approx([0, 0.2, 0.8, 0, 0, 0], abs=0.03)
    assert choose_blend(examples.take(slice(20)), allowed).tolist() == [0, 0.5, 0.5, 0, 0, 0]


@pytest.mark.parametrize("guess", [(-9.0, 9.0), (0.0, 0.0), (5.0, -5.0)])
def test_the_limits_are_those_of_a_sort_whatever_the_guess(guess):
    ring = np.random.default_rng(0).normal(size=120).round(1)  # with ties
    ordered = np.sort(ring.take(range(100, 199), mode="wrap"))
    assert error_limits(ring, 100, 199, 0.05, 9.0, guess) == (ordered[4], ordered[-5])


@pytest.mark.parametrize("count", [19, 99, 500])
def test_ranked_errors_cover_a_skewed_next_one_as_promised(count):
    draws = np.random.default_rng(0).exponential(size=(3000, count + 1)) - 1
    limits = np.array([error_limits(row, 0, count, 0.05, 9.0, (0.0, 0.0)) for row in draws])
    covered = (limits[:, 0] <= draws[:, -1]) & (draws[:, -1] <= limits[:, 1])
    assert covered.mean() == pytest.approx(0.9, abs=0.015)


def test_skill_matches_a_hand_calculation():
    figures = skill(np.array([0.40, 0.50, 0.47, 0.30]), np.array([0.45, 0.52, 0.40, 0.42]))
    assert figures == pytest.approx(
        {"mse": 0.00555, "hit_rate_005": 0.5, "hit_rate_01": 0.75, "trend_accuracy": 1 / 3}
    )
    assert skill(np.empty(0), np.empty(0)) == {}


def test_only_assays_that_moved_count_for_the_direction():
    actual, predicted = np.array([0.50, 0.30, 0.41, 0.46]), np.array([0.41, 0.39, 0.30, 0.38])
    assert direction_accuracy(actual, predicted, np.full(4, 0.4)) == pytest.approx(2 / 3)
    assert direction_accuracy(actual, predicted, actual) is None


def test_long_runs_are_kept_until_they_hold_three_fifths():
    periods = np.array([0, 1, 2, 3, 10, 11, 20, 21, 30, 40])
    assert periods[selection.in_long_runs(periods)].tolist() == [0, 1, 2, 3, 10, 11, 20, 21]
    assert periods[:6][selection.in_long_runs(periods[:6])].tolist() == [0, 1, 2, 3]


def test_the_intervals_are_the_two_fullest_of_ten_bins():
    # The paper's first interval, 0.536 to 0.605, is the fifth bin from 0.26 to 0.95.
    assays = np.array([0.26, 0.95, 0.54, 0.55, 0.60, 0.35, 0.36])
    expected = [[0.536, 0.605], [0.329, 0.398]]
    np.testing.assert_allclose(selection.frequent_intervals(assays), expected)


def test_each_rule_picks_its_assay():
    by_period = [
        [0.9],
        [0.3, 0.52, 0.55],
        [0.9, 0.35],
        [0.9, 0.7],
        [],
        [0.9, 0.51],
        [],
        [0.9],
        [0.5],
    ]
    assay_periods = np.repeat(np.arange(9), [len(group) for group in by_period])
    assays = np.concatenate(by_period)
    clusters, intervals = np.array([0] * 8 + [-1]), np.array([[[0.5, 0.6], [0.32, 0.4]]])
    chosen = selection.choose_assays(np.arange(9), clusters, intervals, assay_periods, assays)
    labels = [assays[pick] if pick >= 0 else None for pick in chosen.assays]
    assert labels == [0.9, 0.52, 0.35, 0.7, 0.51, 0.9, None, 0.9, None]
    assert [selection.RULES[rule] for rule in chosen.rules] == [
        *("only", "first_interval", "second_interval", "nearest", "borrowed"),
        *("only", "none", "only", "rare_cluster"),
    ]


def test_selection_drops_a_rare_cluster_and_narrows_even_pure_noise():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(744, 6))
    rows[100:105] += 40
    assay_periods = np.sort(rng.integers(744, size=1478))
    assays = rng.normal(0.5, 0.1, 1478)
    chosen = selection.select_labels(np.arange(744), rows, assay_periods, assays)
    assert np.flatnonzero(chosen.clusters < 0).tolist() == [100, 101, 102, 103, 104]
    assert assays[chosen.assays[chosen.assays >= 0]].var() < 0.7 * assays.var()


def test_the_chances_of_leaving_a_band_come_true_for_skewed_errors_of_changing_size():
    rng, record, count = np.random.default_rng(0), ErrorRecord(), 6000
    forecasts, sizes = rng.uniform(0.3, 0.6, count), np.repeat([0.1, 0.25, 0.15], count // 3)
    actual = forecasts * np.exp(sizes * (rng.exponential(size=count) - 1))
    chances = np.empty((count, 2))
    for row, time in enumerate(range(0, count * HOUR, HOUR)):
        chances[row] = chances_of(record.cells(), row, time, forecasts[row], 1.0, 0.3, 0.65)
        record.add(time, time + 1, forecasts[row], actual[row], 1.0)
    truths = expon.cdf(np.log([0.3, 0.65] / forecasts[:, None]) / sizes[:, None] + 1)
    truths[:, 1] = 1 - truths[:, 1]
    month = np.convolve(actual < 0.3, np.ones(720) / 720)[:count]
    truths[:, 0] += 0.2 * (month - truths[:, 0])
    assert np.abs(chances - truths)[500:].mean() < 0.02
    assert chances.mean(axis=0) == pytest.approx(truths.mean(axis=0), rel=0.15)
    inputs = ForecastInputs(
        np.ones((3, assay_log.WIDTH)), np.full((3, 8), 0.25), *np.empty((2, 3, 0))
    )
    inputs.assays[1, assay_log.AGE], inputs.moves[2] = 30, -3
    assert widening(inputs) == pytest.approx([1, 3**0.5, (3.1 / 0.35) ** 0.25])
    fresh, stale = (
        chances_of(record.cells(), count, count * HOUR, 0.45, it, 0.0, 0.65)
        for it in widening(inputs)[:2]
    )
    assert fresh[0] == 0 < fresh[1] < stale[1]


def test_the_low_side_leans_on_the_last_months_rate_of_the_assays_that_were_kept():
    record = ErrorRecord()
    for hour in range(1000):
        exact = 0.2 if hour % 4 == 0 or hour < 280 else 0.5
        record.add(hour * HOUR, hour * HOUR, exact, exact, 1.0)

    def low():
        return chances_of(record.cells(), 1000, 1000 * HOUR, 0.5, 1.0, 0.25, 0.65)[0]

    assert low() == pytest.approx(0.2 / 4, abs=0.001)
    record.assays[:] = 0  # as in a store of an earlier release
    assert low() < 0.001


@pytest.mark.parametrize("capacity", [1, 5, 8])
def test_rows_pushed_singly_are_those_added_together(capacity):
    times, singly, together = np.arange(0, 60, 3), *(Dated.blank(capacity, 4) for _ in range(2))
    for time in times.tolist():
        with singly.cells() as cells:
            if (cell := next_cell.py_func(cells, time)) >= 0:
                cells.rows[cell] = 2.0 * time
            numbers = np.arange(*span.py_func(cells, time + 1, 4))
        assert singly.rows.get(numbers).tolist() == singly.rows.last(4).tolist()
    together.add(times, 2.0 * times)
    assert pack(singly) == pack(together)
