"""The series of single sensors, and their bound."""

from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from furnacewatch.connectors.store.database import Store
from furnacewatch.daemon.config.loading import Config, validate
from furnacewatch.daemon.live.metrics import Exporter
from furnacewatch.daemon.live.sensors import SensorValues
from furnacewatch.daemon.live.status import AssetStatus, Status

WALL = {"kind": "profile", "channels": {"a": {"level": 6, "angle": 22.5}, "b": {}}}


def test_assets_with_a_model_get_the_series_that_the_bound_allows(tmp_path):
    config = validate(Config, {"monitors": {"wall": WALL}, "exported_sensors": 5})
    warming = {"channels": ["b", "a"], "actual": [None, 61.5]}
    views = dict.fromkeys(("A1", "A2", "A3"), warming) | {"BF1": warming | {"deviation": [1, -2]}}
    status, idle = Status(1), AssetStatus(*[0] * 10, {}, [])
    for asset, view in views.items():
        status.assets["wall", asset], status.sensors["wall", asset] = (
            idle,
            SensorValues.of(view, [*"ab"]),
        )
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store:
        text = Exporter(config, store, status).scrape().decode()
    found = {it.name: it.samples for it in text_string_to_metric_families(text)}
    placed = {"monitor": "wall", "channel": "a", "level": "6", "angle": "22.5"}
    assert [(it.labels, it.value) for it in found["furnacewatch_sensor_reading"]] == [
        (placed | {"asset": "BF1"}, 61.5),
        (placed | {"asset": "A1"}, 61.5),
    ]
    assert [it.value for it in found["furnacewatch_sensor_deviation"]] == [-2, 1]
    assert found["furnacewatch_sensors_left_out"][0].value == 4
