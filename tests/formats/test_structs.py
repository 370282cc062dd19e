"""Structs change the speed of single tags, and never a result."""

import pytest

from furnacewatch.connectors.formats import documents
from furnacewatch.connectors.formats.base import Refusals
from furnacewatch.connectors.formats.columns import Node
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.structs import reading_documents
from tests.formats.wire import MINUTE, START, Topic, numbered, poll, sent


def reading(minute=0, **more):
    return {"tag": "a", "ts": START + minute * MINUTE, "value": 1.5} | more


def test_records_come_as_structs_once_their_shape_is_known_and_beside_broken_ones():
    reader = reading_documents(Format(preset="tags"), ["tag", "ts", "value"])

    def kinds(*records):
        return reader.read(poll(numbered(records)), Refusals()).items.kinds

    assert kinds(reading()) == {dict}
    assert kinds(reading(), b"{", None, reading(value=float("nan"))) == {Node}
    assert kinds(reading(value="2")) == {dict}
    assert kinds(reading(value="2"), reading()) == {Node}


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
