import subprocess
from pathlib import Path

import pytest

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.kafka import properties
from furnacewatch.daemon.config.loading import Config, load_config, validate
from tests.daemon_process import COMMAND

CONTRACT = """
kafka: {bootstrap.servers: "localhost:9092", group.id: furnacewatch}
store: sqlite:///furnacewatch.db
http: {host: 127.0.0.1, port: 8750}
monitors:
  wall:
    kind: profile
    topic: plant.thermocouples
    output: furnacewatch.wall
    time: ts
    asset: asset
    channels: [L06_A, L06_B]
    warmup: 1000
  hot_metal:
    kind: silicon
    topic: plant.process
    time: ts
    asset: asset
    channels: [blast_temp, coal_rate]
    labels: {topic: plant.assays, target: si}
  slabs:
    kind: caster
    topic: plant.slabs
    time: ts
    asset: asset
    id: slab
    channels: [speed]
    categories: [grade]
    labels: {topic: plant.defects, target: defect}
"""


def load(tmp_path, text):
    file = tmp_path / "config.yaml"
    file.write_text(text, encoding="utf-8")
    config = load_config(file)
    config.require_streams()
    return config


def test_three_kinds_need_no_other_setting(tmp_path):
    monitors = load(tmp_path, CONTRACT).monitors
    assert monitors["wall"].layout().channels == ("L06_A", "L06_B")
    assert monitors["slabs"].label_layout().texts == ("slab",)


def test_the_shipped_config_is_valid():
    load_config(Path(__file__).parents[2] / "config.yaml").require_streams()


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(tmp_path, "\ufeff" + CONTRACT.replace("\n", "\r\n")) == load(tmp_path, CONTRACT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("warmup:", "warm_up:", "monitors.wall.warm_up: unknown setting"),
        ("warmup: 1000", "warmup: soon", "monitors.wall.warmup: Input should be a valid integer"),
        ("warmup: 1000", "drift: {dbl: 1}", "monitors.wall.drift.dbl: unknown setting"),
        ("warmup: 1000", "label_delay: 5", "label_delay: 5 is not a duration"),
        ("warmup: 1000", "timezone: Mars", "timezone: 'Mars' is not a time zone"),
        ("warmup: 1000", "topic: other", "line 13: topic is set twice"),
        ("kind: profile", "kind: wall", "monitors.wall: kind must be one of profile"),
        ("L06_B]", "ts]", "'ts' is a channel, and also the time"),
        ("L06_B]", "L06_B", r"line 13: expected ',' or '\]'"),
        ("furnacewatch.wall", "plant.slabs", "would write to plant.slabs, which is an input"),
        ("    topic: plant.process\n", "", "monitors.hot_metal.topic: required"),
        ("topic: plant.assays, ", "", "monitors.hot_metal.labels.topic: required"),
        ("///furnacewatch.db", "///${NOT_SET}", "line 3: the environment variable NOT_SET"),
        ("furnacewatch}", "*hunter2}", "line 2: found undefined alias: put the value in quotes$"),
        ("store:", "snapshot_interval: 0\nstore:", "snapshot_interval: Input should be greater"),
        ("warmup: 1000", "warmup: 2026-13-45", "warmup: Input should be a valid integer"),
        ("store:", "stores:", "stores: unknown setting"),
        (CONTRACT, "[" * 5000, "nested too deeply"),
        (CONTRACT, "", "expected settings"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CONTRACT.replace(old, new))


def test_secrets_come_from_the_environment_and_stay_out_of_reprs(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss: {word}")
    config = load(
        tmp_path, CONTRACT.replace("group.id: furnacewatch", 'sasl.password: "${SECRET}"')
    )
    assert config.kafka_properties()["sasl.password"] == "p@ss: {word}"
    assert "p@ss" not in repr(config) + config.model_dump_json()


def test_kafka_properties_that_could_lose_records_are_refused():
    properties.check({"enable.auto.commit": "false", "auto.offset.reset": "earliest"})
    with pytest.raises(InputError, match=r"kafka\.enable\.auto\.commit: cannot be changed"):
        properties.check({"enable.auto.commit": "true"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("warmup:", "warm_up:", "unknown setting"),
        ("group.id", "grup.id", '"grup.id"'),
        ("///furnacewatch.db", "///missing/furnacewatch.db", "the folder missing does not exist"),
        ("///furnacewatch.db", "///config.yaml", "file is not a database"),
        ("sqlite:///furnacewatch.db", "postgresql://u:top@secret@127.0.0.1/db", "as %40"),
        ("http:", "scale_out: true\nhttp:", "store must be postgresql"),
    ],
)
def test_run_answers_a_bad_config_with_one_line_and_exit_2(tmp_path, old, new, message):
    (tmp_path / "config.yaml").write_text(CONTRACT.replace(old, new))
    done = subprocess.run(
        [*COMMAND, "run"], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert message in done.stderr


@pytest.mark.parametrize("channels", ["[NO, 1.10, 0101]", "{NO: {level: 6}, 1.10: , 0101: }"])
def test_names_and_passwords_are_taken_as_written(tmp_path, channels):
    text = CONTRACT.replace("[L06_A, L06_B]", channels).replace("[grade]", "[ON]")
    config = load(tmp_path, text.replace("group.id: furnacewatch", "sasl.password: 0123456"))
    assert list(config.monitors["wall"].channels) == ["NO", "1.10", "0101"]
    assert config.monitors["slabs"].categories == ["ON"]
    assert config.kafka_properties()["sasl.password"] == "0123456"


def test_a_grid_the_on_blast_channel_and_a_registry_login_are_taken_as_written(tmp_path):
    text = """
    kafka: {bootstrap.servers: kafka.example}
    monitors:
      wall:
        kind: profile
        topic: wall
        running: {channel: 0101, above: 1}
        format:
          grid: {name: "T{level}{sector}", levels: [07, 08], sectors: [N, NO]}
          registry: {url: "https://registry.example", user: 007, password: 0123456}
    """
    wall = load(tmp_path, text).monitors["wall"]
    assert wall.layout().channels == ("T07N", "T07NO", "T08N", "T08NO", "0101")
    login = wall.format.registry
    assert (login.user, login.password.get_secret_value()) == ("007", "0123456")


def test_stale_after_must_name_a_monitor():
    document = {"http": {"stale_after": {"wal": "5m"}}, "monitors": {"wall": {"kind": "profile"}}}
    with pytest.raises(InputError, match="stale_after: there is no monitor wal"):
        validate(Config, document)
