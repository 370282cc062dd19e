import json
import subprocess
import sys
from base64 import b64encode
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import jsonschema
import numpy as np
import polars as pl
import pytest
import yaml

from furnacewatch.connectors.kafka.sample import sample
from furnacewatch.connectors.store.migrate import prepare
from furnacewatch.daemon.cli.stores import opened_store
from furnacewatch.daemon.config.loading import load_config, monitor_settings
from furnacewatch.daemon.connect import draft, names, topics
from furnacewatch.daemon.console.accounts import Accounts
from furnacewatch.daemon.offline.file_options import FileOptions
from tests.formats import wire
from tests.formats.registry import Registry
from tests.formats.shapes import SHAPES, encode, wall_rows
from tests.servers.process import free_port, wait_until

ROWS = wall_rows(40)
CONFIG = Path("config.yaml")
START = 1_772_352_000_000


def plain_rows(count=60):
    return [
        {
            "ts": START + 60_000 * n,
            "furnace": "BF1",
            "seq": n,
            "blast_flow": 4000 + n % 7,
            "top": n % 5,
        }
        for n in range(count)
    ]


def started(cli, kafka, rows, *options, partitions=1, **producing):
    topic = kafka.create_topic(partitions)
    kafka.produce(topic, rows, **producing)
    made = cli("init", "--topic", topic, "--bootstrap", kafka.bootstrap, *options)
    assert made.code == 0, made.err
    return topic


def edit(old, new):
    text = CONFIG.read_text()
    assert old in text
    CONFIG.write_text(text.replace(old, new))


@pytest.mark.parametrize("shape", SHAPES)
def test_init_alone_reads_every_shape_as_it_was_sent(cli, kafka, shape):
    with Registry() as registry:
        given, records = encode(shape, ROWS, registry.url)
        keys = iter([record.key() for record in records])
        needs = ["--set", f"format.registry={registry.url}"] * (
            "registry" in given.get("format", "")
        )
        payloads = [record.payload for record in records]
        topic = started(cli, kafka, payloads, *needs, partitions=2, key=lambda _: next(keys))
        config = load_config(CONFIG)
        monitor = config.monitors["profile"]
        found = sample(config.kafka_properties(), topic, 2, wait=0)
        rows, rejects = topics.decode(monitor.format, monitor.layout(), found)
    assert rejects == []
    read = [(time.timestamp() * 1000, *rest) for time, *rest in rows.sort("time", "asset").rows()]
    assert read[:70] == [(time, asset, *cells.values()) for time, asset, cells in ROWS[:70]]
    assert {channel.angle for channel in monitor.channels.values()} == {0, 90, 180, 270}


def test_check_fails_for_a_console_that_run_would_refuse(cli, kafka):
    started(cli, kafka, plain_rows())
    edit("http: {", "http: {require_login: true, ")
    checked = cli("check")
    assert checked.code == 1
    assert "there are no accounts" in checked.out
    with opened_store(CONFIG) as store:
        prepare(store)
        Accounts(store).add_user("ann", "admin", "a long password")
    assert cli("check").code == 0


def test_init_then_check_with_the_on_blast_test_switched_on(cli, kafka):
    started(cli, kafka, plain_rows())
    edit("# running:", "running:")
    monitor = load_config(CONFIG).monitors["profile"]
    assert (monitor.time, monitor.asset) == ("ts", "furnace")
    assert list(monitor.channels) == ["blast_flow", "top"]
    assert (monitor.running.channel, monitor.running.above) == ("blast_flow", 2000)
    checked = cli("check")
    assert checked.code == 0
    assert "60 rows of 'BF1'" in checked.out
    assert "2026-03-01 08:59:00" in checked.out
    assert "above 2000 in 60 of 60" in checked.out
    assert not Path("furnacewatch.db").exists()


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        ("top]", "topp]", 0, "no reading of 'topp'; did you mean 'top'?"),
        ("time: ts", "time: when", 1, "60 rejected as no usable time (no time in 'when')"),
        ("kind: profile", "kind: profile\n    format: kepware", 1, "another format"),
        ("topic: ", "topic: x", 1, "does not exist; did you mean"),
        ("sqlite:///", "sqlite:///nowhere/", 1, "the folder nowhere does not exist"),
        ("sqlite:///furnacewatch.db", "sqlite:///config.yaml", 1, "not a database"),
    ],
)
def test_check_says_why(cli, kafka, old, new, code, said):
    started(cli, kafka, plain_rows())
    edit(old, new)
    checked = cli("check")
    assert said in checked.out
    assert checked.code == code


def test_check_finds_an_asset_on_two_partitions(cli, kafka):
    started(cli, kafka, plain_rows(), partitions=2, key=lambda row: str(row["seq"]))
    assert "'BF1' on several partitions" in cli("check").out


def test_labels_get_their_own_time_field(cli, kafka):
    lab = kafka.create_topic(1)
    kafka.produce(lab, [{"sampled": "2026-03-01T08:10:00Z", "furnace": "BF1", "si": 0.45}])
    options = ["--kind", "silicon", "--target", "si", "--set", f"labels.topic={lab}"]
    started(cli, kafka, plain_rows(), *options)
    assert load_config(CONFIG).monitors["silicon"].labels.time == "sampled"
    assert "0.45" in cli("check").out


@pytest.mark.parametrize(
    ("records", "said"),
    [([], "is empty"), ([b"plain words"], "no known format"), ([b"\0\0\0\0\1ab"], "Avro")],
)
def test_init_says_why_it_cannot_read_a_topic(cli, kafka, records, said):
    topic = kafka.create_topic(1)
    kafka.produce(topic, records)
    made = cli("init", "--topic", topic, "--bootstrap", kafka.bootstrap, "--wait", 0)
    assert (made.code, made.err.count("\n")) == (2, 1)
    assert said in made.err
    assert not CONFIG.exists()


def test_init_maps_an_unknown_gateway_with_an_array_of_readings(cli, kafka):
    def message(time, asset, cells):
        readings = [{"name": n, "value": v, "q": v is not None} for n, v in cells.items()]
        return {"meta": {"seq": 7, "sent": time, "furnace": asset}, "readings": readings}

    started(cli, kafka, [message(*row) for row in ROWS])
    monitor = load_config(CONFIG).monitors["profile"]
    format = monitor.format
    assert (format.each, format.time, format.dialect) == ("readings", ("meta.sent",), "boolean")
    assert (monitor.asset, len(monitor.channels)) == ("meta.furnace", 8)


def test_init_names_the_flag_for_local_times_that_lie_ahead(cli, kafka):
    local, topic = datetime.now(ZoneInfo("Asia/Shanghai")), kafka.create_topic(1)
    kafka.produce(topic, [{"time": f"{local:%Y-%m-%d %H:%M:%S}", "top": 3.5}])
    command = ["init", "--topic", topic, "--bootstrap", kafka.bootstrap]
    refused = cli(*command).err
    assert "8.0 hours ahead" in refused
    assert "--set timezone=Asia/Shanghai" in refused
    assert cli(*command, "--set", "timezone=Asia/Shanghai").code == 0


def test_init_logs_in_to_a_registry_and_shows_no_password(cli, kafka, monkeypatch):
    monkeypatch.setenv("LOGIN", "hush$HOME")
    with Registry() as registry:
        topic = kafka.create_topic(1)
        kafka.produce(topic, [it.payload for it in encode("avro", ROWS, registry.url)[1]])
        command = ["init", "--topic", topic, "--bootstrap", kafka.bootstrap]
        in_url = cli(
            *command, "--set", f"format.registry={registry.url.replace('//', '//a:hush@')}"
        )
        login = [f"url={registry.url}", "user=me", "password=${LOGIN}"]
        command += [f"--set=format.registry.{it}" for it in login]
        registry.failure = 500
        failed = cli(*command)
        registry.failure = None
        made = cli(*command)
    assert [(it.code, it.err.count("\n")) for it in (in_url, failed)] == [(2, 1)] * 2
    assert registry.requests[-1][1] == f"Basic {b64encode(b'me:hush$HOME').decode()}"
    assert "export it as REGISTRY_PASSWORD" in made.out + made.err
    assert "hush" not in in_url.err + failed.err + made.err + CONFIG.read_text()


def test_init_from_a_file_keeps_secrets_out_and_replaces_nothing(cli, monkeypatch):
    rows = "".join(f"2026-03-01 08:0{n // 2},BF{n % 2},{n},1\n" for n in range(8))
    Path("rows.csv").write_text("When,Unit,a: b,no\n" + rows)
    broker = f"127.0.0.1:{free_port()}"
    assert (
        cli("init", "rows.csv", "--bootstrap", broker, "--kafka", "sasl.password=hunter2").code == 0
    )
    assert "hunter2" not in CONFIG.read_text()
    monkeypatch.setenv("KAFKA_SASL_PASSWORD", "hunter2")
    monitor = load_config(CONFIG).monitors["profile"]
    assert (monitor.time, monitor.asset, list(monitor.channels)) == ("When", "Unit", ["a: b", "no"])
    assert "--force" in cli("init", "rows.csv").err
    checked = cli("check")
    assert checked.code == 1
    assert f"Kafka at {broker} is unreachable" in checked.out


@pytest.mark.parametrize(
    ("tags", "pattern"),
    [
        (["BF1.PLC1.T1", "BF2.PLC1.T2"], "{asset}.PLC1.{channel}"),
        (["[default]Iron/BF2/R07_S03"], "[default]Iron/{asset}/{channel}"),
        (["BF1_L06_A", "BF2_L07_A"], "{asset}_{channel}"),
        ([f"{a}.T{n}" for a in ("Anna", "Berta") for n in range(8)], "{asset}.{channel}"),
        ([f"{a}.T{n}" for a in ("Row1", "Row2") for n in range(8)], None),
        (["Staves.T1", "Blast.Flow"], None),
        (["L06_A", "L07_A"], None),
        (["BFG.Flow", "Hot.Metal"], None),
    ],
)
def test_a_tag_is_split_only_where_a_part_names_an_asset(tags, pattern):
    assert names.tag_pattern(tags) == pattern


def test_a_grid_needs_every_sensor():
    wall = [f"R{level}_S{sector:02}" for level in (9, 10) for sector in range(1, 5)]
    grid = {"name": "R{level}_S{sector}", "levels": "9..10", "sectors": "01..04"}
    assert names.find_grid([*wall, "blast"]) == grid
    assert names.find_grid(wall[1:]) is None
    assert names.find_grid([f"R{n}_{side}" for n in (1, 2) for side in "ENSW"])["sectors"] == [
        *"NESW"
    ]
    assert names.find_grid([f"R{n}_S{m}" for n in range(50) for m in range(50)]) is None
    assert names.find_grid([f"TI_{n}" for n in range(100, 140)]) is None


@pytest.mark.parametrize(
    ("monitor", "valid"),
    [
        ("{kind: profile, format: kepware, channels: [a], drift: {dbi: 0.4}, hold: 3d}", True),
        ("{kind: silicon, channels: {a: null, b: {high: 3}}, horizon: 60m}", True),
        ("{kind: profile, horizon: 60m}", False),
        ("{kind: kiln}", False),
    ],
)
def test_the_schema_knows_each_kinds_settings(cli, monitor, valid):
    config = yaml.safe_load(f"{{kafka: {{linger.ms: 5}}, monitors: {{m: {monitor}}}}}")
    assert jsonschema.Draft202012Validator(json.loads(cli("schema").out)).is_valid(config) == valid


def test_from_an_unknown_topic_and_a_history_file_to_scored_verdicts(cli, kafka):
    rows = wall_rows(400)
    history = [
        {"TagName": f"{asset}.PLC1.{name}", "Time": time, "Value": value}
        for time, asset, cells in rows[:600]
        for name, value in cells.items()
    ]
    pl.DataFrame(history).write_csv("history.csv")
    output, (_, live) = kafka.create_topic(1), encode("kepware", rows[600:])
    options = ["--set", f"output={output}", "--set", "warmup=200"]
    started(cli, kafka, [record.payload for record in live], *options)
    edit("port: 8750", "port: 0")
    assert cli("check").code == 0
    seeded = cli("replay", "history.csv", "--config", CONFIG, "--out", "o", "--seed-store")
    assert "start with a model: 2" in seeded.out
    with subprocess.Popen([sys.executable, "-m", "furnacewatch.daemon", "run"]) as daemon:
        try:
            wait_until(lambda: len(kafka.read_all(output)) >= 150, "verdicts", 120)
        finally:
            daemon.terminate()
    verdicts = kafka.read_json(output)
    assert {verdict["state"] for verdict in verdicts} == {"monitoring"}
    assert {verdict["asset"] for verdict in verdicts} == {"BF1", "BF2"}


def test_init_passes_over_text_that_is_not_utf8_as_the_daemon_does(monkeypatch):
    written = b'{"values": [{"id": "%s", "unit": "\xb0C", "\xb0": 1, "v": 1, "t": %d}]}'
    records = wire.numbered([written % (tag, wire.START) for tag in (b"a", b"b", b"\xb0")])
    monkeypatch.setattr(draft, "_sample", lambda *_: wire.poll(records))
    drafted = draft.from_topic({}, "plant", FileOptions(set=["format.preset=kepware"]), 0)
    assert list(drafted.fields["channels"]) == ["a", "b"]


def drafted(monkeypatch, records):
    """The settings that `init` writes for these records, and the rows and rejects of `check`."""
    found = wire.poll(wire.numbered(records))
    monkeypatch.setattr(topics, "reach", lambda *_: None)
    monkeypatch.setattr(topics, "partitions_of", lambda *_: 1)
    monkeypatch.setattr(draft, "sample", lambda *_, **__: found)
    settings = monitor_settings(draft.from_topic({}, "plant", FileOptions(), 0).fields)
    return settings, *topics.decode(settings.format, settings.layout(), found)


@pytest.mark.parametrize(
    ("case", "count", "rejected", "column", "values"),
    [
        ("one-bad-line", 11, 1, "north", [61, 62, 63] * 3 + [61, 63]),
        ("quality-as-tag", 10, 0, "north", [61 + n / 10 if n != 7 else None for n in range(10)]),
        ("null-source-time", 10, 0, "north", [61 + n / 10 for n in range(10)]),
        ("heartbeat", 20, 0, "setpoint", [1150] * 20),
    ],
)
def test_init_reads_each_awkward_sample(monkeypatch, case, count, rejected, column, values):
    lines = Path(wire.__file__).with_name("cases").joinpath(f"{case}.jsonl").read_text()
    _, rows, rejects = drafted(monkeypatch, list(map(json.loads, lines.splitlines())))
    assert (len(rows), len(rejects), rows[column].to_list()) == (count, rejected, values)


@pytest.mark.parametrize(("scan", "chance"), [(1, 0.3), (1, 0.1), (5, 0.3), (5, 1), (60, 1)])
def test_init_finds_the_scan_of_tags_that_are_reported_by_exception(monkeypatch, scan, chance):
    changes = np.argwhere(np.random.default_rng(0).random((300, 6)) < chance).tolist()
    records = [
        {"tag": f"T{tag}", "ts": START + n * scan * 60_000, "value": n} for n, tag in changes
    ]
    settings, rows, _ = drafted(monkeypatch, records)
    assert settings.format.every == timedelta(minutes=scan)
    assert rows["T0"].count() > 0.9 * len(rows)


def test_init_takes_json_behind_a_schema_id_for_json(monkeypatch):
    records = [b"\0\0\0\0\7" + json.dumps(row).encode() for row in plain_rows()]
    settings, rows, rejects = drafted(monkeypatch, records)
    assert (settings.format.preset, len(rows), rejects) == ("json", 60, [])


def test_check_tells_of_readings_that_come_after_their_frames(cli, kafka):
    minutes = [*range(30), 3.5, 4.5]
    started(cli, kafka, [{"tag": "a", "ts": START + n * 60_000, "value": n} for n in minutes])
    assert "2 rows came after their frames had closed" in cli("check").out
