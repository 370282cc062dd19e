import zlib

import numpy as np
import pytest
from pysparkplug import DataType, DBirth, DData, DDeath, Metric, NBirth, NDeath
from pysparkplug._protobuf import Payload

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats.assembly import births
from furnacewatch.connectors.formats.assembly.metrics import Gathered
from tests.formats.wire import MINUTE, START, Topic, interleaved, numbered, released_snapshot, sent


def record(kind, payload, partition=0, **more):
    topic = f"spBv1.0/Iron/{kind}/BF2" + ("/Staves" if kind[0] == "D" else "")
    encoded = payload.encode(include_dtypes="DATA" not in kind)
    return sent(encoded, topic, partition, **more)


def birth(minute, datatype=DataType.FLOAT, partition=0, **values):
    """Aliases count from 0 in the order given."""
    time = START + minute * MINUTE
    metrics = tuple(
        Metric(time, name, datatype, value=value, alias=alias)
        for alias, (name, value) in enumerate(values.items())
    )
    return record("DBIRTH", DBirth(time, 1, metrics), partition)


def data(minute, value, datatype=DataType.FLOAT, age=0, **more):
    time = START + minute * MINUTE
    metric = Metric(time - age * MINUTE, None, datatype, value=value, alias=0, **more)
    return record("DDATA", DData(time, 2, (metric,)))


def session(number):
    return Metric(START, "bdSeq", DataType.INT64, value=number)


def test_data_before_its_birth_is_rejected_and_later_data_is_read():
    early = data(0, 5.0)
    topic = Topic("sparkplug").send(early, birth(1, a=1.0), data(2, 2.0)).wait()
    assert topic.minutes == [(1, 1), (2, 2)]
    assert [(r.reason, r.offset, r.payload) for r in topic.rejects] == [
        ("unknown alias", 0, early.payload)
    ]


def test_data_waits_for_a_birth_on_a_slower_partition():
    topic = Topic("sparkplug", partitions=2).send(*(data(n, float(n)) for n in range(1, 20)))
    topic.restart().send(birth(0, partition=1, a=0.0)).wait()
    assert (topic.minutes, topic.rejects) == ([(n, n) for n in range(20)], [])


def test_aliases_outlive_a_restart_and_change_with_a_rebirth():
    topic = Topic("sparkplug", ("a", "b")).send(birth(0, a=1.0, b=2.0)).wait().restart()
    topic.send(data(1, 3.0), birth(2, b=4.0, a=5.0), data(3, 6.0)).wait()
    assert topic.minutes == [(0, 1, 2), (1, 3, 2), (2, 5, 4), (3, 5, 6)]


def test_a_released_snapshot_gives_its_aliases_and_its_waiting_message():
    topic = Topic("sparkplug")
    topic.start(released_snapshot("sparkplug"))
    topic.ends[0] = 2
    assert topic.send(data(2, -3, DataType.INT16)).wait().minutes == [(1, -2), (2, -3)]


def test_late_data_is_not_read_with_the_aliases_of_a_later_birth():
    topic = Topic("sparkplug", ("a", "b")).send(birth(0, a=1.0), birth(2, b=2.0)).wait()
    topic.send(data(1, 99.0), data(3, 3.0)).wait()
    assert topic.minutes[-1] == (3, 1, 3)
    assert "unknown alias" in topic.reasons


@pytest.mark.parametrize(
    "datatype", [DataType.INT8, DataType.INT16, DataType.INT32, DataType.INT64]
)
def test_negative_integers_take_their_type_from_the_birth(datatype):
    topic = Topic("sparkplug").send(birth(0, datatype, a=-1), data(1, -100, datatype)).wait()
    assert topic.minutes == [(0, -1), (1, -100)]


@pytest.mark.parametrize(("code", "value"), [(192, 2), (0, None), (500, None), (0x80000204, None)])
def test_the_quality_property_counts(code, value):
    message = data(1, 2.0)
    payload = Payload.FromString(message.payload)
    payload.metrics[0].properties.keys.append("Quality")
    payload.metrics[0].properties.values.add(type=3, int_value=code)
    message.payload = payload.SerializeToString()
    assert Topic("sparkplug").send(birth(0, a=1.0), message).wait().minutes[1] == (1, value)


def test_historical_data_does_not_replace_the_present_value():
    topic = Topic("sparkplug").send(birth(0, a=1.0)).wait()
    topic.send(data(1, 99.0, age=30, is_historical=True)).wait()
    assert (topic.minutes, topic.backfilled) == ([(0, 1), (1, 1)], [(-29, 99)])


@pytest.mark.parametrize(("death", "value"), [("device", None), ("node", None), ("stale", 1)])
def test_a_death_makes_the_tags_missing_unless_it_is_of_an_earlier_session(death, value):
    time = START + MINUTE
    deaths = {
        "device": record("DDEATH", DDeath(time, 2)),
        "node": record("NDEATH", NDeath(START, session(7)), time=time),
        "stale": record("NDEATH", NDeath(START, session(6)), time=time),
    }
    node = record("NBIRTH", NBirth(START, 0, (session(7),)))
    topic = Topic("sparkplug").send(birth(0, a=1.0), node, deaths[death]).wait()
    assert topic.minutes == [(0, 1), (1, value)]


def test_the_topic_may_be_in_a_header_and_commands_are_passed_over():
    born = birth(0, a=1.0)
    format = {"preset": "sparkplug", "mqtt_topic": "$header.mqtt", "tag": "{device}/{name}"}
    topics = [born.key(), b"spBv1.0/Iron/DCMD/BF2/Staves", b"spBv1.0/STATE/host", b"plant/other"]
    topic = Topic(format, ("Staves/a",), asset="node")
    topic.send(*(sent(born.payload, header_list=[("mqtt", name)]) for name in topics)).wait()
    assert (topic.rows, topic.reasons) == ([(START, "BF2", 1)], ["broken Sparkplug"])


def test_births_past_the_limit_are_refused_and_a_rebirth_takes_no_more_room(monkeypatch):
    monkeypatch.setattr(births, "MAX_ALIASES", 2)
    topic = Topic("sparkplug").send(*(birth(n, a=1.0, b=1.0) for n in range(5))).wait()
    assert topic.reasons == []
    assert topic.send(birth(5, a=1.0, b=1.0, c=1.0)).wait().reasons == ["oversized"]


def test_an_asset_that_sparkplug_does_not_have_is_named():
    with pytest.raises(InputError, match="group, node, device"):
        Topic("sparkplug", asset="asset")


def test_metrics_of_any_mix_keep_their_own_values():
    kinds = [DataType.FLOAT, DataType.INT16, DataType.STRING, DataType.BOOLEAN, DataType.DOUBLE]

    def metrics(time, values, named):
        return tuple(
            Metric(time, name if name in named else None, kind, value=value, alias=alias)
            for alias, (name, kind, value) in enumerate(zip("abcde", kinds, values, strict=True))
        )

    born = DBirth(START, 1, metrics(START, [0.5, -300, "7.5", True, 2.0], "abcde"))
    later = DData(START + MINUTE, 2, metrics(START + MINUTE, [None, -2, "x", False, 3.0], "c"))
    topic = Topic("sparkplug", tuple("abcde")).send(record("DBIRTH", born), record("DDATA", later))
    assert topic.wait().minutes == [(0, 0.5, -300, 7.5, 1, 2), (1, None, -2, None, 0, 3)]


def at_device(message, node, device):
    kind = message.record_key.split("/")[2]
    message.record_key = f"spBv1.0/Iron/{kind}/{node}" + f"/{device}" * (kind[0] == "D")
    return message


@pytest.mark.parametrize("asset", ["node", "device"])
def test_history_sent_device_after_device_is_not_late(asset):
    topic = Topic("sparkplug", asset=asset)
    for name in "XY":
        story = [birth(0, a=0.0), *(data(n, float(n)) for n in range(1, 30))]
        topic.send(*(at_device(it, name if asset == "node" else "N", name) for it in story))
    rows = [(START + n * MINUTE, name, n) for n in range(30) for name in "XY"]
    assert (sorted(topic.wait().rows), topic.backfill, topic.rejects) == (rows, [], [])


@pytest.mark.parametrize("seed", range(6))
def test_a_nodes_death_reaches_devices_that_keep_their_own_time_in_any_order(seed):
    def node(kind, minute):
        made = NBirth(START, 0, (session(7),)) if kind == "NBIRTH" else NDeath(START, session(7))
        return at_device(record(kind, made, 2, time=START + minute * MINUTE), "N", "")

    story = [at_device(birth(0, a=1.0, partition=n), "N", "XY"[n]) for n in range(2)]
    records = numbered([node("NBIRTH", 0), *story, node("NDEATH", 2)])
    topic = Topic("sparkplug", asset="device", partitions=3)
    for message in interleaved(records, np.random.default_rng(seed)):
        topic.read([message]).restart()
    assert [value for *_, value in topic.wait().rows] == [1, 1, 1, 1, None, None]


def test_a_device_that_falls_silent_is_held_no_longer_than_any_other():
    topic = Topic({"preset": "sparkplug", "hold": "3m"}, ("a", "b")).send(birth(0, a=0.0, b=7.0))
    topic.send(*(data(n, 1.0) for n in (2, 4, 6, *range(20, 26)))).wait()
    assert [(n, b) for n, _, b in topic.minutes] == [(n, 7) for n in (*range(9), *range(20, 26))]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (zlib.compress(bytes(5 << 20)), "oversized"),
        (zlib.compress(b"x" * 99)[:-6], "broken Sparkplug"),
    ],
    ids=["too large", "cut short"],
)
def test_a_compressed_payload_that_cannot_be_used_is_counted(body, reason):
    payload = Payload(uuid="SPBV1.0_COMPRESSED", body=body).SerializeToString()
    assert Topic("sparkplug").send(sent(payload, "spBv1.0/Iron/NDATA/BF2")).reasons == [reason]


@pytest.mark.parametrize("death", ["DDEATH", "NDEATH"])
def test_json_without_a_birth_is_held_and_ends_with_a_death(death):
    def message(kind, minute, **values):
        metrics = [{"name": name, "value": value} for name, value in values.items()]
        topic = {"edgeNodeId": "BF2", "type": kind} | ({"deviceId": "S"} if kind[0] == "D" else {})
        time = START + minute * MINUTE
        return sent({"topic": topic, "payload": {"timestamp": time, "metrics": metrics}}, time=time)

    format = {"preset": "sparkplug-json", "tag": "{topic.deviceId}.{name}"}
    topic = Topic(format, ("S.a",), asset="topic.edgeNodeId").send(message("DDATA", 0, a=1))
    topic.send(*(message("DDATA", n, b=2) for n in range(1, 30)), message(death, 30)).wait()
    assert (topic.minutes, topic.rejects) == ([*((n, 1) for n in range(30)), (30, None)], [])


def test_json_with_paths_of_the_users_own_is_read_by_those():
    topic = Topic({"preset": "sparkplug-json", "value": "v"}, asset="$key")
    topic.send(sent({"payload": {"timestamp": START, "metrics": [{"name": "a", "v": 3}]}}, "BF2"))
    assert topic.wait().rows == [(START, "BF2", 3)]


@pytest.mark.parametrize("seed", range(8))
def test_recovery_repeats_every_row_and_reject_of_devices_with_late_and_old_metrics(seed):
    rng, story = np.random.default_rng(seed), []
    for step in range(300):
        minute = step // 3 - int(rng.choice([0, 9], p=[0.9, 0.1]))
        age, chance = int(rng.choice([0, 0, 1, 30])), rng.random()
        message = data(minute, float(step), age=age, is_historical=age > 1)
        if chance < 0.1:
            message = birth(minute, a=-1.0, b=float(step))
        elif chance < 0.13:
            message = record("NDEATH", NDeath(START, session(7)), time=START + minute * MINUTE)
        message.partition = int(rng.integers(3))
        story.append(at_device(message, "N", "XY"[rng.integers(2)]))
    records = numbered(story)
    live, again = (Topic("sparkplug", ("a", "b"), asset="device", partitions=3) for _ in range(2))
    snapshot = live.decoder.snapshot()
    for first in range(0, len(records), 10):
        live.read(records[first : first + 10])
        live.wait(float(rng.choice([0, 3, 100])), {p for p in range(3) if rng.random() < 0.8})
    live.wait()

    again.start(snapshot, live.marks)
    records = interleaved(records, rng)
    again.read(records[:50], size=7).restart().read(records[50:], int(rng.choice([1, 400])))
    for asset in "XY":
        assert [it for it in again.sequence if it[0] == asset] == [
            it for it in live.sequence if it[0] == asset
        ]
    assert set(again.rejects) == set(live.rejects)
    assert live.backfill


def test_runs_of_aliased_floats_give_the_rows_and_rejects_that_protobuf_does(monkeypatch):
    chance, records = np.random.default_rng(0), []
    for step in range(600):  # three messages a frame; `c` stands only by its renewals
        time = START + step * MINUTE // 3
        aliases = chance.choice([0, 1, 3, 9], 2, p=[0.5, 0.3, 0.18, 0.02]).tolist()
        sends = tuple(Metric(time, None, DataType.FLOAT, value=step, alias=it) for it in aliases)
        records += [birth(step // 3, a=1.0, b=2.0, c=3.0, other=4.0)] * (step % 450 == 0)
        records.append(record("DDATA", DData(time, 2, sends)))

    def read(size):
        topic = Topic("sparkplug", ("a", "b", "c")).read(numbered(records), size).wait()
        return topic.rows, topic.sequence, topic.rejects

    rows, _, rejects = fast = read(250)
    monkeypatch.setattr(Gathered, "add_floats", lambda _, start, *_rest: start)
    assert fast == read(7)
    assert rejects
    assert [row[-1] for row in rows] == [3] * 200
