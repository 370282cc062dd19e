import json

import numpy as np
import pytest
from sklearn.decomposition import PCA

from furnacewatch.connectors.durations import HOUR_MS as HOUR
from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.connectors.simulator.wall import KPIS, Wall
from furnacewatch.daemon.config.settings import Channel
from furnacewatch.daemon.monitors.profile.meaning import StayLog, describe, portray, rank
from furnacewatch.models.core_indicators import core_scores

WALL = {name: Channel(**place) for name, place in Wall().geometry().items()}
LEVELS, ANGLES = np.array([(at.level, at.angle) for at in WALL.values()]).T


@pytest.mark.parametrize(
    ("offsets", "words"),
    [
        (
            6.0 * np.isin(LEVELS, [6, 7, 8, 10]) - 5.0 * (LEVELS == 13),
            "Hot at levels 6-8, 10 (+6); cold at level 13 (-5)",
        ),
        (3 * np.cos(np.radians(ANGLES - 350)), "Hotter on the 350° side"),
        (4.0 * (np.arange(32) == 5), "High L07_B (+4)"),
        (np.full(32, np.nan), "Close to the usual values"),
    ],
)
def test_a_profile_is_described_from_the_geometry(offsets, words):
    assert describe(offsets[None], np.ones(32), WALL) == [words]


def test_without_geometry_the_channels_are_named():
    channels = dict.fromkeys(["flow", "top", "still"], Channel())
    (words,) = describe(np.array([[-25_040.0, 3, 0]]), np.array([1000.0, 1, 0]), channels)
    assert words == "High top (+3); low flow (-25000)"


def test_stays_transitions_and_late_kpis_are_kept():
    history = StayLog()
    for hour, profile in [(0, 1), (2, 2), (3, None), (9, 1), (13, 2)]:
        history.enter(profile, hour * HOUR)
    for hour, coke in [(0, 300), (0.5, 310), (2, 400), (5, 999), (-1, 999), (10, np.nan)]:
        history.credit(int(hour * HOUR), {"coke": coke})
    history.rename(2, " Wall-working ")
    history = unpack(pack(history), StayLog)
    view = portray(history, [1, 2], np.zeros((2, 32)), [0.7, 0.3], np.ones(32), WALL, 14 * HOUR)
    first, second = json.loads(json.dumps(view, allow_nan=False))["profiles"]
    assert (first["hours"], first["visits"], first["mean_stay_hours"]) == (6, 2, 3)
    assert (first["kpis"], first["kpi_hours"], first["rank"]) == ({"coke": 305}, 1, None)
    assert (second["name"], second["hours"]) == ("Wall-working", 2)
    assert view["transitions"] == [{"from": 1, "to": 2, "count": 2}]


def test_the_history_is_bounded():
    history, sizes = StayLog(), []
    for hour in range(6000):
        history.enter(hour // 10 + hour % 2, hour * HOUR)
        history.credit(hour * HOUR, {"coke": 1.0})
        if hour % 3000 == 2999:
            history.retire(dict.fromkeys(range(1, hour // 10), "Hot"), [hour // 10 + 1])
            sizes.append(len(pack(history)))
    assert sizes[1] < 1.1 * sizes[0]
    assert sum(stays.millis for stays in history.stays.values()) == 5999 * HOUR


def test_core_scores_equal_a_pca_of_the_oriented_kpis():
    random = np.random.default_rng(0)
    kpis = random.normal(size=(200, 5)) @ random.normal(size=(5, 5))
    rising = np.array([False, True, False, True, False])
    oriented = (kpis - kpis.mean(axis=0)) / kpis.std(axis=0) * np.where(rising, 1, -1)
    pca = PCA(3).fit(oriented)
    weights = pca.explained_variance_ * np.sign(pca.components_.sum(axis=1))
    expected = pca.transform(oriented) @ weights / pca.explained_variance_.sum()
    padded = np.c_[kpis, np.full(200, 0.1), np.full(200, np.nan)]
    assert core_scores(padded, np.r_[rising, True, True]) == pytest.approx(expected)


def test_simulated_profiles_are_ranked_by_their_true_merit():
    wall, history = Wall(8, profiles=4), StayLog()
    chunk = wall.take(20_000)
    for row in range(0, 20_000, 30):
        history.enter(int(chunk.profiles[row]) + 1, int(chunk.times[row]))
        history.credit(int(chunk.times[row]), dict(zip(KPIS, chunk.kpis[row], strict=True)))
    standings = rank(history.kpi_hours, range(1, 5))
    assert [standings[profile + 1]["rank"] for profile in np.argsort(-wall.merits)] == [1, 2, 3, 4]
