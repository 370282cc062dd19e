import dataclasses
import itertools

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from furnacewatch.connectors.durations import HOUR_MS
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.simulator.fleet import Fleet
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.engine import pool
from furnacewatch.daemon.engine.recording import Recording
from furnacewatch.daemon.monitors.fleet import roster
from furnacewatch.daemon.monitors.fleet.compare import compare
from furnacewatch.daemon.monitors.fleet.model import fit
from furnacewatch.daemon.monitors.plots import all_figures
from furnacewatch.models.fleet.reports import Reports
from tests.monitors.harness import START, Driver, batch_of, replay_arrays


@pytest.fixture
def fleet():
    return Fleet(0, furnaces=16, indicators=40)


def settings(fleet, **changes):
    plain = {"kind": "fleet", "channels": fleet.indicators, "furnaces": fleet.places()}
    return plain | {"method": "pca", "warmup": 800} | changes


def hours(fleet, count, without=()):
    rows = fleet.take(count)
    names = np.array(fleet.names)[rows.furnaces]
    return batch_of(rows.values, rows.times, assets=names).take(~np.isin(names, without))


def started(fleet, without=(), **changes):
    driver = Driver(settings(fleet, **changes))
    return driver, driver.feed(hours(fleet, 100, without))


def groups(verdicts):
    return dict(verdicts["asset", "group"].rows())


def events(driver, name):
    return [(it.asset, it.reason) for it in driver.changes.events if it.event == name]


def incidents(driver, kind):
    return [it for it in driver.changes.incidents.values() if it.finding.kind == kind]


def test_furnaces_are_ranked_among_their_true_peers(fleet):
    fleet.skills[5] = 4
    driver, verdicts = started(fleet, method="best")
    last = verdicts[-16:]
    assert adjusted_rand_score(fleet.groups, last["group"]) == 1
    assert last["rank"][5] == 1
    for _, peers in last.group_by("group"):
        assert sorted(peers["rank"]) == list(range(1, len(peers) + 1))
    assert not incidents(driver, "group_change") + incidents(driver, "rank_fall")


def test_a_change_of_group_is_reported_once_even_across_a_retrain(fleet):
    driver, before = started(fleet)
    fleet.groups[0] = fleet.groups[1]
    driver.command("retrain")
    after = driver.feed(hours(fleet, 80))
    assert events(driver, "retrained")
    assert groups(after) == groups(before) | {"BF01": groups(before)["BF02"]}
    [move] = incidents(driver, "group_change")
    assert (move.asset, move.start, len(move.finding.channels)) == (
        "BF01",
        START + 100 * HOUR_MS,
        5,
    )
    assert move.end is not None
    assert not incidents(driver, "rank_fall")


def test_a_furnace_just_over_a_border_keeps_its_group():
    def rows(place, count):
        values = np.tile([place, 0, 0, 10, 10, 10], count)[:, None] + random.normal(
            size=(6 * count, 9)
        )
        return batch_of(
            values, np.array([next(clock) for _ in values]), assets=list("ABCDEF") * count
        )

    random, clock = np.random.default_rng(0), itertools.count(START, 60_000)
    config = {"kind": "fleet", "channels": list("abcdefghi"), "method": "pca", "learn": False}
    driver = Driver(config | {"warmup": 300})
    before = groups(driver.feed(rows(0, 60)))
    assert groups(driver.feed(rows(5.4, 100))) == before
    assert groups(driver.feed(rows(9, 40)))["A"] == before["D"]


def test_a_fall_is_reported_unless_the_whole_fleet_shares_it(fleet):
    driver, _ = started(fleet, ranking={"fuel_rate": {"better": "lower"}}, fall=1)
    fleet.skills -= 1.5
    driver.feed(hours(fleet, 100))
    assert not incidents(driver, "rank_fall")
    fleet.skills[2] -= 4
    driver.feed(hours(fleet, 40))
    [fall] = incidents(driver, "rank_fall")
    assert (fall.asset, fall.finding.channels) == ("BF03", ["fuel_rate"])


def test_furnaces_of_one_population_are_one_group():
    for seed, indicators in enumerate((10, 20, 40)):
        fleet = Fleet(seed, indicators=indicators, groups=1)
        driver = Driver({"kind": "fleet", "channels": fleet.indicators})
        assert sorted(driver.feed(hours(fleet, 50))["rank"][-24:]) == list(range(1, 25))
        assert "one population" in events(driver, "grouped")[0][1]


def test_the_tail_of_one_lognormal_population_is_no_group():
    config, found = {"kind": "fleet", "channels": list("abcdefghij"), "method": "pca"}, []
    for seed in range(10):
        random = np.random.default_rng(seed)
        levels = np.outer(random.normal(size=24), random.normal(size=10))
        levels = np.exp(levels + 0.3 * random.normal(size=levels.shape))
        values = (levels * random.normal(1, 0.1, (48, 24, 10))).reshape(-1, 10)
        reports = Reports(values, np.tile(np.arange(24), 48), [f"BF{it}" for it in range(24)])
        found.append(len(fit(monitor_settings(config), reports, 0).grouping))
    assert found == [1] * 10


def test_groups_that_have_merged_are_given_up(fleet):
    driver, _ = started(fleet)
    fleet.groups[:] = 0
    assert driver.feed(hours(fleet, 300))["group"][-16:].n_unique() == 1


def test_a_slow_fall_is_reported_and_stands_until_it_is_accepted(fleet):
    driver, _ = started(fleet, learn=False)
    for _ in range(30):
        fleet.skills[2] -= 0.1
        fleet.skills -= 0.05
        driver.feed(hours(fleet, 24))
    driver.feed(hours(fleet, 150))
    [fall] = incidents(driver, "rank_fall")
    assert (fall.asset, fall.end) == ("BF03", None)
    assert fall.start < START + (100 + 20 * 24) * HOUR_MS

    driver.resolve(fall, "new_normal")
    driver.feed(hours(fleet, 60))
    assert [it.end is None for it in incidents(driver, "rank_fall")] == [False]
    driver.command("undo", "BF03", incident=fall.id)
    driver.feed(hours(fleet, 12))
    assert [it.end is None for it in incidents(driver, "rank_fall")] == [False, True]


def test_a_furnace_that_stops_leaves_the_ranking_and_one_that_joins_enters_it(fleet):
    driver, _ = started(fleet, without=["BF16"])
    verdicts = driver.feed(hours(fleet, 60, without=["BF01"]))
    newcomer = verdicts.filter(asset="BF16")
    assert newcomer["state"][0] == "warming_up"
    assert newcomer["group"][-1] == groups(verdicts)[fleet.names[fleet.groups[15]]]
    assert [asset for name in ("joined", "silent") for asset, _ in events(driver, name)] == [
        "BF16",
        "BF01",
    ]
    last = driver.watcher().view()["tables"]["Furnaces"][-1]
    assert (last["furnace"], last["rank"], last["note"]) == ("BF01", None, "Not ranked: silent.")
    assert driver.feed(hours(fleet, 14)).filter(asset="BF01")["rank"][-1] is not None


def test_a_clock_that_runs_ahead_silences_nobody(fleet):
    rows = hours(fleet, 100)
    rows.times[rows.assets == 0] += 20 * HOUR_MS
    driver = Driver(settings(fleet))
    driver.feed(rows)
    assert not events(driver, "silent")


def test_repeated_rows_are_judged_and_not_learned(fleet):
    driver, _ = started(fleet)
    rows = hours(fleet, 2)
    driver.feed(rows)
    assert set(driver.feed(rows)["state"]) == {"monitoring"}
    assert driver.watcher().usable_rows() == 102 * 16


def test_a_kind_of_furnace_not_seen_before_gets_a_new_group_id():
    fleet = Fleet(1, furnaces=16, indicators=40)
    later = [name for name, group in zip(fleet.names, fleet.groups, strict=True) if group == 3]
    driver, before = started(fleet, without=later)
    after = groups(driver.feed(hours(fleet, 250)))
    assert after == groups(before) | dict.fromkeys(later, 4)


def test_falling_indices_start_a_retrain(fleet):
    driver, _ = started(fleet)
    fleet.groups[fleet.groups == 3] = 2
    fleet.groups[fleet.groups == 1] = 2
    verdicts = driver.feed(hours(fleet, 500))
    assert "silhouette" in events(driver, "drift")[0][1]
    assert adjusted_rand_score(fleet.groups, verdicts["group"][-16:]) == 1


def test_a_large_fleet_is_measured_on_twenty_rows_of_each_furnace_unless_told_otherwise():
    def window(**changes):
        fleet = Fleet(0, furnaces=40, indicators=12)
        driver = Driver(settings(fleet, period=24, **changes))
        driver.feed(hours(fleet, 30))
        return driver.watcher().window

    assert (window(warmup=1000, drift={}), window(warmup=1000, drift={"window": 300})) == (800, 300)


def test_a_furnace_is_ranked_at_once_but_has_no_outliers_until_it_has_forty_rows():
    fleet = Fleet(0, furnaces=100, indicators=30)
    driver = Driver(settings(fleet))
    young, older = driver.feed(hours(fleet, 39)), driver.feed(hours(fleet, 3))
    assert young["rank"][-100:].null_count() == 0
    assert young["score"].is_null().all()
    assert not incidents(driver, "outlier")
    assert older["score"][-100:].null_count() == 0


def test_a_grouping_that_fails_its_gate_is_not_published(fleet):
    driver, verdicts = started(fleet, min_silhouette=0.9)
    assert set(verdicts["group"].drop_nulls()) == {1}
    assert "no grouping passed" in events(driver, "grouped")[0][1]
    assert sorted(verdicts["rank"][-16:]) == list(range(1, 17))


def test_levels_and_gaps_worked_by_hand():
    table = {"A": (500, 100, "North"), "B": (520, 300, "North"), "C": (510, 200, "<b>South")}
    rows = batch_of(
        [row[:2] for row in table.values()] * 20,
        texts=[(str(10 * row[1]), row[2]) for row in table.values()] * 20,
        assets=list(table) * 20,
    )
    fields = {"channels": ["fuel_rate", "tonnage"], "site": "works", "volume": "m3"}
    config = {"kind": "fleet", "warmup": 45, "groups": 1, "furnaces": {"A": {"company": "X"}}}
    trends = replay_arrays(config | fields, rows).trends("fleet")
    tables, step = trends.view["tables"], 10 / np.std([500, 510, 520])
    assert [row["furnace"] for row in tables["Furnaces"]] == ["A", "C", "B"]
    sites = {row["site"]: row["score"] for row in tables["Sites"] if row["group"] == "all"}
    assert sites == pytest.approx({"<b>South": 0, "North": (step - 3 * step) / 4}, abs=1e-4)
    assert tables["Volume classes"][0]["volume class"] == "1000 to 2000 m3"
    assert tables["Companies"][0]["furnaces"] == "A"
    assert [(it["gap"], it["best furnace"]) for it in tables["Gaps"]] == [
        (0, "A"),
        (10, "A"),
        (20, "A"),
    ]
    assert [it["largest gaps"] for it in tables["Furnaces"]] == [
        "",
        "fuel_rate 10 too high",
        "fuel_rate 20 too high",
    ]
    places = {it["name"]: (it["value"], it["gap"]) for it in tables["Gaps of sites and companies"]}
    assert (places["North"], places["<b>South"], places["X"]) == ((515, 15), (510, 10), (500, 0))
    assert tables["Sites"][1]["largest gaps"] == "fuel_rate 15 too high"
    assert not any("<b>" in str(figure.to_plotly_json()) for figure in all_figures(trends))


def test_weights_and_directions_decide_the_order():
    rows = batch_of([[1, 1], [2, 2]] * 30, assets=["A", "B"] * 30)
    for weight, best in ((3, "B"), (0.3, "A")):
        ranking = {"x": {"better": "higher", "weight": weight}, "y": {"better": "lower"}}
        config = {"kind": "fleet", "channels": ["x", "y"], "warmup": 40, "ranking": ranking}
        assert replay_arrays(config, rows).verdicts.filter(rank=1)["asset"].unique().item() == best


@pytest.mark.parametrize(
    ("sign", "indicators"),
    [
        (1, ["energy_efficiency", "fuel_utilisation", "GasUtilization (%)", "PCI", "利用系数"]),
        (-1, ["production_cost", "Fuel rate [kg/t]", "coke_rate_kg_thm", "CO2_emissions", "焦比"]),
        (0, ["cost_saving", "coke_strength", "top_gas_co2", "energy_recovered", "coal_moisture"]),
    ],
)
def test_a_direction_is_guessed_only_where_the_name_is_certain(sign, indicators):
    weights = monitor_settings({"kind": "fleet", "channels": indicators}).weights()
    assert weights == (dict.fromkeys(indicators, sign) if sign else {})


def test_the_efficient_and_cheap_furnace_is_best_and_the_guesses_are_shown():
    channels = ["production_cost", "energy_efficiency", "fuel_utilisation", "slag", "daily_output"]
    rows = batch_of([[2700, 80, 44, 1, 900], [2500, 90, 48, 2, 500]] * 30, assets=["A", "B"] * 30)
    replayed = replay_arrays({"kind": "fleet", "channels": channels, "warmup": 40}, rows)
    tables = replayed.trends("fleet").view["tables"]
    assert [(it["furnace"], it["tonnage"]) for it in tables["Furnaces"]] == [("B", 500), ("A", 900)]
    assert [it["better"] for it in tables["Indicators"][:4]] == ["lower", "higher", "higher", None]
    assert replayed.events.filter(event="ranking")["reason"].item().endswith("is better: slag.")


def test_nobody_is_ranked_on_names_that_tell_nothing():
    rows = batch_of([[1, 1], [2, 2]] * 30, assets=["A", "B"] * 30)
    replayed = replay_arrays({"kind": "fleet", "channels": ["x", "y"], "warmup": 40}, rows)
    assert replayed.verdicts["rank"].is_null().all()
    trends = replayed.trends("fleet")
    assert "`ranking` must say" in trends.view["tables"]["Furnaces"][0]["note"]
    assert any("Peer groups" in it.layout.title.text for it in all_figures(trends))


def test_missing_and_constant_indicators_do_no_harm(fleet):
    rows = hours(fleet, 80)
    rows.values[:, 0], rows.values[:, 1] = np.nan, 350
    rows.values[rows.assets == 2, :10] = np.nan
    replayed = replay_arrays(settings(fleet), rows)
    assert adjusted_rand_score(fleet.groups, replayed.verdicts["group"][-16:]) == 1
    tables = replayed.trends("fleet").view["tables"]
    assert tables["Furnaces"][-1]["note"] == "Not ranked: no ranked indicator."
    assert [row["note"] for row in tables["Indicators"][:2]] == ["Constant or missing."] * 2


@pytest.mark.parametrize(
    ("changes", "factor", "reason"),
    [
        ({"warmup": 3, "groups": 4}, 1, "4 groups need at least 30 rows, and there are 3"),
        ({"warmup": 80, "groups": 20}, 1, "20 groups need as many furnaces, and there are 16"),
        ({"warmup": 80}, 0, "every indicator is constant or missing"),
    ],
)
def test_rows_that_allow_no_model_are_explained(fleet, changes, factor, reason):
    driver, rows = Driver(settings(fleet, **changes)), hours(fleet, 6)
    driver.feed(dataclasses.replace(rows, values=rows.values * factor))
    assert events(driver, "fit_failed") == [("fleet", reason)]


def test_a_shorter_history_keeps_the_standings(fleet):
    driver, before = started(fleet, history=100)
    driver.feed(hours(fleet, 50))
    driver.watcher().settings = monitor_settings(settings(fleet, history=10))
    fleet.skills[2] -= 3
    assert groups(driver.feed(hours(fleet, 40))) == groups(before)
    assert len(driver.watcher().training()) == 16 * 96
    assert [it.asset for it in incidents(driver, "rank_fall")] == ["BF03"]


def test_a_full_roster_says_so_once(fleet, monkeypatch):
    monkeypatch.setattr(roster, "MOST_FURNACES", 12)
    driver, verdicts = started(fleet)
    assert [asset for asset, _ in events(driver, "ignored")] == ["BF13"]
    assert verdicts["group"][-16:].null_count() == 4


def test_ranking_an_unknown_indicator_is_refused(fleet):
    with pytest.raises(InputError, match="ranking names 'fuel', which is not a channel"):
        monitor_settings(settings(fleet, ranking={"fuel": {"better": "lower"}}))


def test_compare_shows_both_methods(fleet):
    study = compare(Recording(hours(fleet, 40)), monitor_settings(settings(fleet, max_groups=5)))
    trials = study.tables["Cross-validation"]
    assert set(trials["method"]) == {"pca", "autoencoder"}
    assert trials.filter(pl.col("chosen"))["groups"].item() == 4
    assert adjusted_rand_score(fleet.groups, study.tables["Groups"].sort("furnace")["group"]) == 1


def test_one_row_under_a_mistyped_name_spoils_no_window_and_is_forgotten(fleet):
    driver = started(fleet)[0]
    watcher, row = driver.watcher(), hours(fleet, 1).take(slice(1))
    driver.feed(batch_of(row.values, row.times, assets=["typo"]))
    assert "calinski_harabasz_index" in watcher.measure(watcher.model)

    for day in (11, 12, 200, 201):
        later = hours(fleet, 1)
        driver.feed(dataclasses.replace(later, times=later.times + day * 24 * HOUR_MS))
    assert [asset for asset, _ in events(driver, "left")] == ["typo"]
    assert "typo" not in {gauge.labels.get("asset") for gauge in watcher.gauges()}


def test_stray_names_lock_out_no_furnace_and_cost_none_its_alarms(fleet, monkeypatch):
    monkeypatch.setattr(roster, "MOST_FURNACES", 20)
    monkeypatch.setattr(pool, "_MOST_MEMBERS", 30)
    driver, row = started(fleet, without=["BF16"])[0], hours(fleet, 1).take(slice(1))
    typos = [f"typo{number}" for number in range(40)]
    driver.feed(batch_of(row.values.repeat(40, axis=0), row.times.repeat(40), assets=typos))
    assert driver.pipeline.assets["fleet"].members.alarms.keys() >= set(fleet.names[:15])
    assert groups(driver.feed(hours(fleet, 60)))["BF16"] is not None
