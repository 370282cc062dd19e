"""The traps of particular gateways, and their quality codes."""

from base64 import b64encode

import pytest

from furnacewatch.connectors.formats.quality import BAD, GOOD, UNCERTAIN, grade
from tests.formats.wire import MINUTE, START, Topic, sent

ISO = "2026-03-01T08:00:00.0000000Z"


@pytest.mark.parametrize(
    ("dialect", "good", "uncertain", "bad"),
    [
        (
            "opcua",
            [0, 0xC0, "OK (0x0)", "The operation succeeded. StatusGood (0x0)", {}, "Good", None],
            [0x40900000, {"Code": 1083179008}, {"Symbol": "UncertainLastUsableValue"}],
            [0x80310000, -2144272384, "Good grief (0x80310000)", "BadTimeout", False, [0], 0.5],
        ),
        ("opcda", [192, 216, "192"], [64, 127], [0, 24, 128]),
        ("sparkplug", [192], [], [0, 500, -2147483132]),
        ("ignition", [0, 192, 203], [257, 0x40000100], [516, 770, -2147483132]),
        ("boolean", [True, 1, "true"], [], [False, 0, "false"]),
    ],
)
def test_each_dialect_grades_its_codes(dialect, good, uncertain, bad):
    expected = [GOOD] * len(good) + [UNCERTAIN] * len(uncertain) + [BAD] * len(bad)
    assert [grade(code, dialect) for code in good + uncertain + bad] == expected


@pytest.mark.parametrize("spelling", ["Quality", "quality"])
def test_telegraf_repeating_its_last_value_with_bad_quality_gives_missing_readings(spelling):
    codes = ["OK (0x0)", "Bad (0x80310000)", "Bad (0x80310000)", "OK (0x0)"]
    metrics = [
        {"fields": {"a": 61.5, spelling: code}, "timestamp": START // 1000 + 60 * minute}
        for minute, code in enumerate(codes)
    ]
    topic = Topic("telegraf").send(metrics[0], {"metrics": metrics[1:]}).wait()
    assert topic.minutes == [(0, 61.5), (1, None), (2, None), (3, 61.5)]


def test_a_tag_can_be_put_together_from_fields_and_headers():
    format = {"preset": "telegraf", "tag": "R{tags.row}_{$name}"}
    metric = {"tags": {"row": 7}, "fields": {"temp": 61.5}, "timestamp": START}
    topic = Topic(format, ("R7_temp",), asset="$header.unit")
    topic.send(sent(metric, header_list=[("unit", b"BF2")])).wait()
    assert topic.rows == [(START, "BF2", 61.5)]


@pytest.mark.parametrize("good", [False, True])
@pytest.mark.parametrize("wrap", ["bare", "value", "items"])
def test_a_pi_state_number_is_never_a_temperature(good, wrap):
    def record(name, value):
        event = {"Timestamp": ISO, "Value": value, "Good": good or name == "b"}
        if wrap == "bare":
            return sent(event, name)
        return {
            "Items": [
                {"Name": name, **({"Value": event} if wrap == "value" else {"Items": [event]})}
            ]
        }

    state = {"Name": "I/O Timeout", "Value": 246, "IsSystem": True}
    topic = Topic("pi", ("a", "b")).send(record("a", state), record("b", 246)).wait()
    assert topic.minutes == [(0, None, 246)]


@pytest.mark.parametrize(("uncertain", "value"), [("missing", None), ("use", 4)])
def test_uncertain_readings_are_used_only_on_request(uncertain, value):
    pi = sent({"Timestamp": ISO, "Value": 4, "Good": True, "Questionable": True}, "a")
    opcua = {"Payload": {"a": {"Value": 4, "Status": 0x40900000, "SourceTimestamp": ISO}}}
    for preset, record in (("pi", pi), ("opcua", opcua)):
        topic = Topic({"preset": preset, "uncertain": uncertain}).send(record).wait()
        assert topic.minutes == [(0, value)]


def test_opc_ua_field_encodings_and_messages_without_data():
    payload = {"a": 1, "b": {"Value": {"Type": "Int64", "Body": "2"}}, "c": {"Value": "NaN"}}
    payload |= {"d": {"UaType": 11, "Value": 4}, "Status": {"Value": 0x80000000}}
    topic = Topic("opcua", ("a", "b", "c", "d")).send(
        [{"MessageType": "ua-metadata", "MetaData": {}}],
        {"MessageType": "ua-data", "Messages": [{"MessageType": "ua-keepalive"}]},
        {"MessageType": "ua-data", "Messages": [{"Timestamp": ISO, "Payload": payload}]},
        {"something": "else"},
    )
    assert topic.wait().minutes == [(0, 1, 2, None, 4)]
    assert [(reject.offset, reject.reason) for reject in topic.rejects] == [(3, "wrong shape")]


def test_kepware_readings_count_at_their_own_times():
    values = [{"id": "a", "v": v, "q": True, "t": START + t} for v, t in (("10", 0), (20, 30_000))]
    topic = Topic("kepware").send({"timestamp": START + 5 * MINUTE, "values": values}).wait()
    assert topic.minutes == [(0, 15)]


def test_line_protocol_with_escapes_several_lines_and_no_time():
    lines = (
        '# note\nlab,unit=BF\\ 1 a=3i,grade="Q 235, \\"B\\"" 1772352060000000000\nlab,unit=X a=t\n'
    )
    topic = Topic("influx", asset="unit", texts=("grade",)).send(lines, "lab a=", b"\xff")
    assert topic.rows == [(START + MINUTE, "BF 1", 3, 'Q 235, "B"'), (START, "X", 1, None)]
    assert topic.reasons == ["broken line protocol", "not UTF-8"]


@pytest.mark.parametrize(
    ("written", "value"), [("AcQ=", 0.452), ("/jw=", -0.452), ("?", None), (0.5, 0.5)]
)
def test_connect_decimals_inside_a_debezium_change(written, value):
    si = {"field": "a", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    after = {"field": "after", "type": "struct", "fields": [si | {"parameters": {"scale": "3"}}]}
    schema = {"type": "struct", "fields": [after]}
    topic = Topic("connect", time="at").send(
        {"schema": schema, "payload": {"after": {"at": START * 1000, "a": written}}},
        {"schema": schema, "payload": {"before": {"at": START, "a": written}, "after": None}},
        {"at": START, "a": 1},
    )
    assert topic.minutes == [(0, value), (0, 1)]
    assert topic.reasons == ["wrong shape"]


def test_a_connect_decimal_keeps_its_digits_as_an_id():
    decimal = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    fields = [decimal | {"field": "a", "parameters": {"scale": "0"}}]
    payload = {"at": START, "a": b64encode((10**19 + 1).to_bytes(9)).decode()}
    topic = Topic("connect", (), time="at", texts=("a",))
    topic.send({"schema": {"type": "struct", "fields": fields}, "payload": payload})
    assert topic.minutes == [(0, "10000000000000000001")]
