import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from furnacewatch.connectors.batch import Layout
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats import limits
from furnacewatch.connectors.formats.rows import RowDecoder
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.stamps import Stamps
from furnacewatch.connectors.formats.wide import WideDecoder
from tests.formats.wire import MINUTE, START, Topic, numbered, sent

HOUR = 60 * MINUTE


def wide(**more):
    return Topic(**{"time": "ts", "asset": "asset"} | more)


def row(ts=START, asset="BF1", a=1.5, **more):
    return {"ts": ts, "asset": asset, "a": a, **more}


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b'{"ts": 1772352000000, "asset"', "broken JSON"),
        (json.dumps(row()) * 2, "broken JSON"),
        (b'{"x":' + b"[" * 200_000, "broken JSON"),
        (b'{"ts": 1772352000000, "asset": "\\ud800"}', "broken JSON"),
        (b'{"ts": 1772352000000, "asset": "\xb8\xdf\xc2\xaf"}', "not UTF-8"),
        (b"", "empty"),
        (None, "tombstone"),
        (row(note="x" * limits.MAX_RECORD_BYTES), "oversized"),
        (b"42", "wrong shape"),
        (b"null", "wrong shape"),
        ({"asset": "BF1", "a": 1}, "no usable time"),
        (row(ts="yesterday"), "no usable time"),
        (row(ts="0001-01-01T00:00:00Z"), "no usable time"),
        (row(ts=-5), "no usable time"),
        (row(ts=True), "no usable time"),
        (row(ts=1e300), "no usable time"),
        (row(ts="2999-01-01T00:00:00Z"), "future"),
        (row(asset=None), "no asset"),
        (row(asset=["BF1"]), "no asset"),
        (row(asset="x" * 300), "no asset"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_record_is_rejected_and_its_neighbours_are_not(payload, reason):
    topic = wide().send(row(a=1), payload, row(a=2))
    assert topic.rows == [(START, "BF1", 1), (START, "BF1", 2)]
    (reject,) = topic.rejects
    assert (reject.reason, reject.offset, reject.payload) == (reason, 1, sent(payload).payload)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[(text, 61.5) for text in ("61.5", '"61.5"', '" 61.5 "', "6.15e1")],
        ("true", 1),
        *[(text, None) for text in ("null", "NaN", "-Infinity", '"inf"', "3.4e38", "1e999")],
        *[(text, None) for text in ('"Bad Input"', '""', "[1]", '{"Value": 246}', "9" * 400)],
    ],
)
def test_a_value_is_a_sound_number_or_missing(written, value):
    topic = wide().send(f'{{"ts": {START}, "asset": "BF1", "a": {written}}}')
    assert topic.rows == [(START, "BF1", value)]


@pytest.mark.parametrize(
    ("written", "settings"),
    [
        (1772352000.123, {}),
        (1772352000123, {}),
        (1772352000123999, {}),
        (1772352000123000000, {}),
        ("1772352000123", {}),
        ("2026-03-01T08:00:00.1230000Z", {}),
        ("2026-03-01T16:00:00.123+08:00", {"timezone": "Europe/Berlin"}),
        ("2026-03-01 09:00:00.123", {"timezone": "Europe/Berlin"}),
        ("01.03.26 08:00:00,123", {"time_format": "%d.%m.%y %H:%M:%S,%f"}),
        (1772352000123000, {"time_format": "us"}),
    ],
)
def test_times_in_every_unit_and_spelling(written, settings):
    assert wide(**settings).send(row(ts=written)).rows[0][0] == START + 123


def test_a_stated_unit_is_not_second_guessed():
    assert wide(time_format="ms").send(row(ts=60_000)).rows[0][0] == 60_000


def test_without_a_time_field_the_kafka_timestamp_counts():
    topic = Topic(time_format="s").send(sent({"a": 1}, time=START + 7))
    assert topic.rows == [(START + 7, "default", 1)]


def test_a_future_stamp_moves_no_clock_but_a_fast_stream_runs_on_across_a_restart():
    now = int(time.time() * 1000)
    topic = wide().send(row(now + 8 * HOUR), row(now + MINUTE), row(now + 8 * HOUR))
    assert topic.reasons == ["future", "future"]
    topic.send(*(row(now + HOUR // 2 + hours * HOUR) for hours in range(100))).restart()
    topic.send(row(now + 100 * HOUR), row(now + 100 * HOUR, "BF2"))
    assert (len(topic.rows), topic.reasons) == (102, ["future"] * 3)


def test_assets_past_the_limit_are_refused_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ASSETS", 2)
    topic = wide().send(*(row(asset=name) for name in (1, "2", "3", 2.0)))
    assert [asset for _, asset, _ in topic.rows] == ["1", "2", "2"]
    assert topic.reasons == ["too many assets"]


def test_dotted_names_are_keys_or_paths_and_texts_stay_text():
    topic = wide(channels=("t.a", "温度"), texts=("grade", "slab"))
    topic.send(row(**{"t.a": 1, "温度": 2, "slab": 17}), row(t={"a": 3}, grade="Q235"))
    assert [cells[2:] for cells in topic.rows] == [(1, 2, None, "17"), (3, None, "Q235", None)]


def test_an_array_of_rows_gives_each_and_inherits_the_asset():
    topic = wide(format={"each": "data.rows"})
    topic.send({"asset": "BF1", "data": {"rows": [{"ts": START, "a": 1}, {"ts": START + 1}]}})
    assert topic.rows == [(START, "BF1", 1), (START + 1, "BF1", None)]


@pytest.mark.parametrize("seed", range(5))
def test_the_fast_lane_agrees_with_the_general_way(seed):
    rng = np.random.default_rng(seed)
    odd = [None, True, "7", " 7", "null", "nan", "1_0", "x", "", [], {}, 1e31, 2**70, -0.0]
    odd += [START // 1000, str(START), "2026-03-01T08:00:00Z"]

    def record():
        cells = row(START + int(rng.integers(1000)), b=2, grade="Q", extra=[1])
        keys = [str(key) for key in rng.permutation(list(cells)) if rng.random() < 0.95]
        return {k: odd[rng.integers(len(odd))] if rng.random() < 0.1 else cells[k] for k in keys}

    records = numbered(record() for _ in range(1000))
    texts = ("grade",) * (seed % 2)
    fast, general = (wide(channels=("a", "b"), texts=texts) for _ in range(2))
    general.decoder = RowDecoder(Format(), Layout("ts", "asset", ("a", "b"), texts))
    assert isinstance(fast.decoder, WideDecoder)
    assert fast.read(records, size=10 * seed + 1).rows == general.read(records).rows
    assert fast.reasons == general.reasons


@pytest.mark.parametrize("shuffled", [0, 0.3, 1])
@pytest.mark.parametrize("size", [1, 7, 60])
def test_the_order_of_many_keys_and_the_unread_ones_change_nothing(shuffled, size):
    rng = np.random.default_rng(size)
    names = [f"T{number}" for number in range(300)] + ["", "单位", 'a"b', "T1.unit"]
    values = rng.normal(size=(60, len(names))).round(2)
    payloads = []
    for number, cells in enumerate(values.tolist()):
        pairs = [("ts", START + number), ("asset", "BF1"), *zip(names, cells, strict=True)]
        order = rng.permutation(len(pairs)) if rng.random() < shuffled else range(len(pairs))
        payloads.append(json.dumps(dict(pairs[at] for at in order)).encode())
    payloads[30] = payloads[30][:-1] + b', "unit": "\xb0C"}'
    topic = wide(channels=names[:300:2]).read(numbered(payloads), size)
    expected = [(START + at, "BF1", *cells[:300:2]) for at, cells in enumerate(values.tolist())]
    assert (topic.rows, topic.rejects) == (expected, [])


@pytest.mark.parametrize(("step", "lost"), [(2, 13), (24, 2), (7 * 24, 2)])
@pytest.mark.parametrize("poll", [1, 7, 100])
def test_a_fast_stream_with_long_steps_gets_past_the_wall_clock(step, lost, poll):
    now = int(time.time() * 1000)
    rows, topic = [row(now + n * step * HOUR) for n in range(-5, 45)], wide()
    for start in range(0, len(rows), poll):
        topic.send(*rows[start : start + poll]).restart()
    assert lost - 1 <= len(topic.rejects) <= lost
    assert [reject.offset for reject in topic.rejects] == list(range(6, 6 + len(topic.rejects)))


@pytest.mark.parametrize("hours", [range(2, 14), range(8760, 8860), [5, 100], [5, 6, 9000, 9030]])
def test_a_wrong_clock_is_not_taken_for_a_fast_stream(hours):
    now = int(time.time() * 1000)
    topic = wide().send(row(now), *(row(now + ahead * HOUR) for ahead in hours))
    assert topic.reasons == ["future"] * len(hours)


def test_a_pattern_means_the_same_on_a_topic_as_in_a_file():
    zulu = Layout("ts", None, (), (), "%d.%m.%Y %H:%MZ", "Asia/Shanghai")
    assert Stamps(zulu).read(["01.03.2026 08:00Z"]).tolist() == [START]
    for pattern in ("%Y-%m-%d %H:%m", "%Y-%m-%d %H:%M %Z"):
        with pytest.raises(InputError, match="time_format"):
            Stamps(Layout("ts", None, (), (), pattern))


@pytest.mark.parametrize("cell", [f"{START}\0", "2026-03-01T08:00:00Z\0\0", START - 0.0002])
def test_a_time_reads_the_same_whatever_is_beside_it(cell):
    stamps = Stamps(Layout(None, None, ()))
    assert [stamps.read([cell, other])[0] for other in (cell, None, 0)] == [START] * 3


@pytest.mark.parametrize("size", [1, 2])
def test_a_unit_in_latin1_is_passed_over_from_the_first_flat_row_on(size):
    written = b'{"ts": "2026-03-01T08:0%d:00Z", "unit": "\xb0C", "a": 1}'
    topic = Topic(time="ts").read(numbered([written % 0, written % 1]), size)
    assert (topic.minutes, topic.reasons) == ([(0, 1), (1, 1)], [])


@pytest.mark.parametrize("format", ["json", "telegraf-rows", "tags", "sparkplug-json"])
@pytest.mark.parametrize("size", [1, 1000])
def test_the_kafka_timestamp_tells_the_two_hours_of_a_clock_change_apart(format, size):
    def record(time):
        local = f"{datetime.fromtimestamp(time // 1000, ZoneInfo('Europe/Berlin')):%F %T}"
        metrics = [{"name": "a", "value": 1}]
        body = {"a": 1, "fields": {"a": 1}} if format == "telegraf-rows" else {"a": 1}
        body |= {"tag": "a", "value": 1, "timestamp": local}
        if format == "sparkplug-json":
            body = {"payload": {"timestamp": local, "metrics": metrics}}
        return sent(body, time=time + 20_000)

    midnight = 1_761_429_600_000  # of 26 October 2025 in Berlin
    times = [midnight + MINUTE * minute for minute in range(300)]
    topic = Topic(format, time="timestamp", timezone="Europe/Berlin")
    assert [row[0] for row in topic.read(numbered(map(record, times)), size).wait().rows] == times


@pytest.mark.parametrize(
    ("written", "delay"), [("02:30:00+02:00", 60), ("02:30:00", 25), ("02:30:00", 600)]
)
def test_a_stated_offset_or_a_distant_kafka_timestamp_leaves_the_first_hour(written, delay):
    first = 1_761_438_600_000
    record = sent({"ts": f"2025-10-26T{written}", "a": 1}, time=first + delay * MINUTE)
    assert Topic(time="ts", timezone="Europe/Berlin").send(record).rows == [(first, "default", 1)]
