"""What the profile monitor says of its past agrees with its verdicts."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.daemon.monitors.profile.figures import over_time, stays_figure
from tests.monitors.harness import MINUTE, START, Driver, batch_of


def test_retired_profiles_keep_their_names_hours_and_stays_through_a_rollback():
    first, second = Wall(1, profiles=3).take(2500), Wall(2, profiles=3).take(2500)
    values = np.vstack([first.values, second.values + 40, first.values[:500]])
    times = START + MINUTE * np.arange(len(values))
    times[1800:] += 23 * 60 * MINUTE
    settings = {"channels": Wall(1).geometry(), "warmup": 600, "half_life": "2h", "clusters": 3}
    driver = Driver({"kind": "profile", **settings})
    verdicts = [driver.feed(batch_of(values[:2500], times[:2500]))]
    driver.command("rename", profile=1, name="Wall-working")
    verdicts.append(driver.feed(batch_of(values[2500:5000], times[2500:5000])))
    retired = {it["id"]: it for it in driver.watcher().view()["past_profiles"]}
    assert (retired[1]["name"], retired[0]["name"]) == ("Wall-working", "No known profile")
    assert retired[1]["description"]
    driver.command("rollback", version=1, model=driver.changes.versions[0].model)
    verdicts.append(driver.feed(batch_of(values[5000:], times[5000:])))

    view, profiles = driver.watcher().view(), pl.concat(verdicts)["profile"].drop_nulls()
    told = {it["id"]: it for it in view["profiles"] + view["past_profiles"] if it["visits"]}
    assert 1 in [it["id"] for it in view["profiles"]]
    minutes = dict(profiles.value_counts().rows())
    assert {id: 60 * it["hours"] for id, it in told.items()} == pytest.approx(minutes, abs=2.01)
    stays = profiles.rle().struct.field("value").to_list()
    assert sum(it["visits"] for it in told.values()) == len(stays) + 1  # the outage splits one
    steps = list(pairwise(stays))
    assert {(it["from"], it["to"]): it["count"] for it in view["transitions"]} == {
        step: steps.count(step) for step in steps
    }
    assert sum(stays_figure(list(told.values()), view["transitions"]).data[0].x) == pytest.approx(
        len(profiles) / 60, abs=0.05
    )


def test_dozens_of_retired_profiles_share_a_lane_and_a_bar_and_lose_no_hour():
    def portrait(id):
        stays = {"hours": float(id), "visits": 1, "mean_stay_hours": float(id), "rank": None}
        return {"id": id, "name": f"P{id}", "description": "", "centre": [1], "share": 1, **stays}

    view = {"channels": ["a"], "noise": [1.0], "transitions": [{"from": 41, "to": 1, "count": 1}]}
    view |= {"profiles": [portrait(41)], "past_profiles": list(map(portrait, range(1, 41)))}
    steps = pl.DataFrame({"time": range(41), "profile": range(1, 42)}).cast({"time": pl.Datetime})
    settings = Driver({"kind": "profile", "channels": ["a"]}).pipeline.settings
    trends = SimpleNamespace(settings=settings, view=view, timeline=steps, series={})
    _, timeline, stays = over_time(trends)
    assert len(timeline.layout.yaxis.ticktext) == len(stays.data[0].x) == 10
    assert sum(len(it.x) for it in timeline.data) == 41
    assert sum(stays.data[0].x) == sum(range(42))
