import json
from base64 import b64encode
from decimal import Decimal

import pytest
from avro.schema import parse
from confluent_kafka.schema_registry import header_schema_id_serializer

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats.decoder import RetryLaterError
from tests.formats.registry import Registry
from tests.formats.shapes import confluent_serializer
from tests.formats.wire import START, Topic, numbered, sent

FIELDS = [{"name": "ts", "type": "long"}, {"name": "a", "type": "double"}]
SCHEMA = {"type": "record", "name": "Row", "fields": FIELDS}
ROW = {"ts": START, "a": 61.5}


def avro(**format):
    return Topic({"preset": "avro", **format}, time="ts")


def test_an_unknown_id_is_rejected_and_asked_for_once(registry):
    good = confluent_serializer(registry.url, FIELDS)(ROW)
    stray = b"\0\0\0\0\x63" + good[5:]
    topic = avro(registry=registry.url).send(stray, good, stray, good[:-1], good + b"x", b"{}")
    assert topic.minutes == [(0, 61.5)]
    assert topic.reasons == ["unknown schema"] * 2 + ["broken Avro"] * 3
    assert [it.detail.split(" than ")[0] for it in topic.rejects[2:4]] == ["shorter", "longer"]
    assert len(registry.requests) == 2


@pytest.mark.parametrize("status", [401, 404, 500])
def test_a_failing_registry_loses_nothing_and_shows_no_password(registry, status):
    records = numbered([None, confluent_serializer(registry.url, FIELDS)(ROW)])
    topic = avro(registry={"url": registry.url, "user": "me", "password": "hush"})
    registry.failure = status
    with pytest.raises(RetryLaterError, match=f"status {status}") as error:
        topic.read(records)
    assert "hush" not in str(error.value)
    registry.failure = None
    assert (topic.read(records).minutes, topic.reasons) == ([(0, 61.5)], ["tombstone"])
    assert registry.requests[-1][1] == f"Basic {b64encode(b'me:hush').decode()}"


def test_an_unreachable_registry_is_to_be_retried():
    with Registry() as stopped:
        record = confluent_serializer(stopped.url, FIELDS)(ROW)
    with pytest.raises(RetryLaterError, match=stopped.url):
        avro(registry=stopped.url).send(record)


def test_the_schema_may_be_named_in_a_header_and_hold_decimals(registry):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 3}
    fields, headers = [FIELDS[0], {"name": "a", "type": decimal}], []
    options = {"schema.id.serializer": header_schema_id_serializer}
    write = confluent_serializer(registry.url, fields, **options)
    record = sent(write(ROW | {"a": Decimal("0.452")}, headers), header_list=headers)
    assert avro(registry=registry.url).send(record).minutes == [(0, 0.452)]


def test_a_schema_may_refer_to_another(registry):
    record = confluent_serializer(registry.url, FIELDS)(ROW)
    outer = {"type": "record", "name": "Outer", "fields": [{"name": "row", "type": "Row"}]}
    references = [{"name": "Row", "subject": "Row", "version": 1}]
    registry.schemas.append(
        registry.schemas[0] | {"id": 2, "schema": json.dumps(outer), "references": references}
    )
    topic = avro(registry=registry.url, each="row").send(b"\0\0\0\0\2" + record[5:])
    assert topic.minutes == [(0, 61.5)]


def test_a_local_file_stands_for_its_id_and_its_fingerprint(registry, tmp_path):
    record = confluent_serializer(registry.url, FIELDS)(ROW)
    (tmp_path / "1.avsc").write_text(json.dumps(SCHEMA))
    single = b"\xc3\x01" + parse(json.dumps(SCHEMA)).fingerprint() + record[5:]
    topic = avro(schemas=str(tmp_path / "1.avsc"))
    topic.send(record, single, b"\xc3\x01otherone" + record[5:])
    assert (topic.minutes, topic.reasons) == ([(0, 61.5)] * 2, ["unknown schema"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        ("{", "no usable Avro schema"),
        (json.dumps(SCHEMA | {"fields": [{"name": "next", "type": ["null", "Row"]}]}), "recursive"),
        (json.dumps({"type": "array", "items": "null"}), "no bytes"),
    ],
)
def test_an_unusable_schema_file_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "s.avsc").write_text(content)
    with pytest.raises(InputError, match=cause) as error:
        avro(schemas=[str(tmp_path / "s.avsc")])
    assert "s.avsc" in str(error.value)
