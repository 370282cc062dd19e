"""Scanning JSON changes the speed, and never a result."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from furnacewatch.connectors.formats import documents
from furnacewatch.connectors.formats.base import Refusals
from furnacewatch.connectors.formats.columns import Column
from furnacewatch.connectors.formats.encodings import influx_json
from furnacewatch.connectors.formats.settings import Format
from tests.formats.shapes import encode, wall_rows
from tests.formats.wire import MINUTE, START, Topic, numbered, poll, sent

KEYS = ["a", "b", "炉顶", "a name of more than sixteen bytes", 'q"\\']
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_infinity=False)
SCALARS |= st.decimals(-1000, 1000, places=2).map(float) | st.sampled_from([*KEYS, "", "1.5"])
VALUES = st.recursive(
    SCALARS,
    lambda it: st.lists(it, max_size=3) | st.dictionaries(st.sampled_from(KEYS), it, max_size=3),
    max_leaves=8,
)
STYLES = [{"separators": (",", ":")}, {"indent": "\t"}, {"ensure_ascii": False}]


@pytest.fixture(autouse=True, scope="module")
def _scan_even_one_record():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "_WORTH_A_SCAN", 0)
        yield


def all_about(column, depth=2):
    """What each way of looking at a column gives."""
    texts = column.convert(lambda it: np.array([repr(cell) for cell in it.cells], object))
    arrays = column.numbers(), column.matrix(KEYS), column.gaps(), texts
    seen = [column.cells, column.has_gaps, *(it.tolist() for it in arrays)]
    if depth:
        (items, owners), (entries, rows, keys) = column.items(), column.entries()
        inner = [items, entries, column.field("a").filled(column), column.field_or_self("b")]
        seen += [owners.tolist(), rows.tolist(), keys.cells]
        seen += [all_about(it, depth - 1) for it in inner]
    return seen


def check_against_the_library(preset, payloads):
    """Returns whether they were scanned."""
    reader, records = documents.Documents(Format(preset=preset)), poll(numbered(payloads))
    fast = reader.read(records, faults := Refusals(), range(len(payloads)))
    slow = reader.read_singly(records, expected := Refusals())
    assert faults.rejects(records) == expected.rejects(records)
    assert fast.records.tolist() == slow.records.tolist()
    assert repr(all_about(fast.items)) == repr(all_about(slow.items))
    return type(fast.items) is not Column


@settings(deadline=None, derandomize=True, max_examples=150)
@given(st.lists(VALUES, min_size=1, max_size=3), st.sampled_from(STYLES))
def test_any_json_is_scanned_as_the_library_reads_it(values, style):
    payloads = [json.dumps(it, **style).encode() for it in values]
    assert check_against_the_library("tags", [*payloads, b"{", None, b"[1,]"])


@pytest.mark.parametrize(
    ("preset", "sound"),
    [
        ("tags", b'{"a": [1.5,-20,{"b":true},[]],"b":"x\\u00b0","d":{},"c":[null,false,1e3]}'),
        ("json", b'{"a":"\xc2\xb0C","b":[NaN, 0.1234567890123456789,-0]}'),
        (
            "influx",
            'w,f=B\\=1,b\\,=x a=6.5,b=-2,炉=1e3,n=7i,q="O K",t=true 17\nw a=0 1\n'.encode(),
        ),
    ],
)
def test_a_damaged_record_fares_as_with_the_library(preset, sound, monkeypatch):
    monkeypatch.setitem(globals(), "all_about", lambda column: column.cells)
    assert check_against_the_library(preset, [sound])
    for place in range(len(sound) + 1):
        for damage in (b"", *(bytes([it]) for it in b',:= "\\#-+.e0i[]{}\xb0\t\r\n\0')):
            for cut in (0, 1):
                damaged = sound[:place] + damage + sound[place + cut :]
                check_against_the_library(preset, [damaged, sound])


@pytest.mark.parametrize(
    ("preset", "payload"),
    [
        ("tags", b'{"a":1,"b":2,"a":3}'),
        ("tags", b'{"a":{"a":1},"a":3}'),
        ("tags", b'{"a":1,"\\u0061":2}'),
        ("tags", b'{"a":"\\ud800"}'),
        ("tags", b"[" * 100 + b"]" * 100),
        ("tags", b"[9007199254740992,9007199254740993,0.30000000000000004,-0.0,1e999]"),
        ("tags", json.dumps([str(it) for it in range(3000)]).encode()),
        ("influx", b"w a=1,b=2,a=3 7"),
        ("influx", b"w,name=x,fields=y a=-0,b=-0i 7"),
        ("influx", b"w a=1 %d" % 2**63),
        ("influx", b"w a=%di 7" % 2**63),
        ("influx", b"w a=%d 7" % 2**70),
    ],
    ids=lambda it: str(it)[:30],
)
def test_an_odd_record_is_read_as_the_library_reads_it(preset, payload):
    check_against_the_library(preset, [payload])


@pytest.mark.parametrize(
    "shape",
    ["telegraf", "telegraf-influx", "telegraf-rows", "kepware", "opcua", "pi", "umh-classic"],
)
def test_a_gateway_gives_the_same_rows_either_way(shape, monkeypatch):
    rows = wall_rows(40)
    monitor, records = encode(shape, rows)
    scanned = Topic(channels=tuple(rows[0][2]), **monitor).read(records, 100).wait()
    monkeypatch.setattr(documents, "_WORTH_A_SCAN", 2**40)
    plain = Topic(channels=tuple(rows[0][2]), **monitor).read(records, 100).wait()
    assert (scanned.rows, scanned.rejects, len(plain.rows)) == (plain.rows, [], len(rows))


def reading(minute=0, **more):
    return {"tag": "a", "ts": START + minute * MINUTE, "value": 1.5} | more


def test_a_field_that_turns_up_later_is_read():
    format = {"preset": "tags", "quality": "status.q", "dialect": "opcua"}
    topic = Topic(format).send(reading(0)).send(reading(1))
    for minute in (2, 3):
        topic.send(reading(minute, status={"q": {"Code": None, "Symbol": "BadTimeout"}}))
    assert topic.wait().minutes == [(0, 1.5), (1, 1.5), (2, None), (3, None)]


def test_a_null_is_never_taken_for_an_absent_step():
    topic = Topic({"preset": "tags", "each": "after?"})
    for minute in range(3):
        topic.send(reading(minute)).send(reading(minute, after=None))
    assert (len(topic.wait().rows), topic.reasons) == (3, ["wrong shape"] * 3)


def test_a_long_whole_number_names_an_asset_exactly_beside_fractions():
    topic = Topic("tags", asset="unit").send(reading(unit=1.5)).send(reading(unit=2**60 + 1))
    assert [asset for _, asset, _ in topic.wait().rows] == ["1.5", str(2**60 + 1)]


@pytest.mark.parametrize("size", [1, 4])
def test_text_that_is_not_utf8_matters_only_in_a_name(size):
    written = b'{"values": [{"id": "%s", "unit": "\xb0C", "v": 1, "t": %d}], "bf": "%s"}'
    names = [(b"a", b"1"), (b"a", b"2"), (b"\xb0", b"3"), (b"a", b"\xb0")]
    records = numbered([written % (tag, START, asset) for tag, asset in names])
    topic = Topic("kepware", asset="bf").read(records, size).wait()
    assert (topic.rows, topic.reasons) == ([(START, "1", 1), (START, "2", 1)], ["not UTF-8"] * 2)


def test_a_poll_may_be_read_in_any_pieces(monkeypatch):
    monkeypatch.setattr(documents, "_PIECE_BYTES", 100)
    records = [sent({"timestamp_ms": START, "value": n}, f"BF{n}.a") for n in range(9)]
    records[5].payload = b"{"
    tags = Topic({"preset": "umh", "pattern": "{asset}.{channel}"}).send(*records).wait()
    rows = Topic(channels=("value",), time="timestamp_ms", asset="$key").send(*records)
    for topic, suffix in ((tags, ""), (rows, ".a")):
        assert topic.rows == [(START, f"BF{n}{suffix}", n) for n in range(9) if n != 5]
        assert [reject.offset for reject in topic.rejects] == [5]


@pytest.mark.parametrize("line", [b"m a=1 1", b"m a=1 ", b"m a=1", b"m,a=b a=1 1"])
def test_the_shortest_lines_fit_the_room_that_is_made_for_their_json(line):
    data, ends = documents.joined([line])
    written, _ = influx_json.as_json(data, ends)
    assert len(written) <= influx_json._GROWTH * len(data)
