"""The fast lanes of each encoding give what the libraries give, or leave it to them."""

import json
import shutil
from io import BytesIO
from pathlib import Path

import fastavro
from hypothesis import given, settings
from hypothesis import strategies as st

from furnacewatch.connectors.formats import compiled
from furnacewatch.connectors.formats.encodings.avro_columns import FlatSchema
from furnacewatch.connectors.formats.encodings.sparkplug import PAYLOAD, Metrics
from furnacewatch.connectors.formats.encodings.sparkplug_floats import read_floats
from furnacewatch.connectors.formats.template import Template

FIELDS = {
    "ts": ({"type": "long", "logicalType": "timestamp-millis"}, st.integers(0, 2**41)),
    "asset": (["string", "null"], st.none() | st.text(max_size=4)),
    "a": (["null", "double"], st.none() | st.floats()),
    "b": ("float", st.floats(width=32)),
    "count": ("long", st.integers(-(2**61), 2**61)),
    "on": (["null", "boolean"], st.none() | st.booleans()),
    "mode": ({"type": "enum", "name": "Mode", "symbols": ["A", "B"]}, st.sampled_from("AB")),
    "raw": ("bytes", st.binary(max_size=3)),
}
SCHEMA = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Row",
        "fields": [{"name": name, "type": kind} for name, (kind, _) in FIELDS.items()],
    }
)
ROWS = st.fixed_dictionaries({name: values for name, (_, values) in FIELDS.items()})


def written(row):
    fastavro.schemaless_writer(body := BytesIO(), SCHEMA, row)
    return body.getvalue()


@settings(deadline=None, derandomize=True, max_examples=200)
@given(st.lists(ROWS, min_size=1, max_size=3), st.integers(0, 40), st.binary(max_size=2))
def test_flat_avro_is_read_as_fastavro_reads_it(rows, place, damage):
    sound = [written(row) for row in rows]
    damaged = [sound[0][:place] + damage + sound[0][place + 1 :], *sound]
    assert FlatSchema(SCHEMA).read(sound, 0) is not None
    for payloads in (sound, damaged):
        if objects := FlatSchema(SCHEMA).read(payloads, 0):
            bodies = [BytesIO(it) for it in payloads]
            assert repr(objects.cells) == repr(
                [fastavro.schemaless_reader(it, SCHEMA) for it in bodies]
            )
            assert not any(it.read() for it in bodies)


@settings(deadline=None, derandomize=True, max_examples=1000)
@given(
    st.decimals(-(10**9), 10**9, places=6) | st.floats(allow_nan=False, allow_infinity=False),
    st.integers(0, 80),
    st.integers(0, 2),
    st.text(',: "\\-+.e09nul{}°\t\n\0', max_size=2),
)
def test_a_record_like_the_sample_is_read_as_json_is(number, place, cut, damage):
    sample = '{"ts": 1772352000000, "asset": "高炉1", "a": 0.5, "x": "y", "b": null, "n": -12}'
    template = Template(sample.encode(), ["a", "b", "ts"], ["asset"])
    damaged = sample[:place] + damage + sample[place + cut :]
    payloads = [
        it.encode() for it in (damaged, sample.replace("0.5", str(number)), sample, damaged)
    ]
    fits, numbers, (assets,) = template.read(payloads)
    assert fits[2]
    assert fits[1] or isinstance(number, float) or len(str(number)) > 16
    for row in fits.nonzero()[0]:
        read = json.loads(payloads[row])
        expected = [float("nan" if read[it] is None else read[it]) for it in ("a", "b", "ts")]
        assert (repr(numbers[row].tolist()), assets[row]) == (repr(expected), read["asset"])


@settings(deadline=None, derandomize=True, max_examples=1000)
@given(st.sampled_from([0, 9000, 9900, 10_000, 10_001]), st.integers(0, 45), st.binary(max_size=2))
def test_sparkplug_floats_are_read_as_protobuf_reads_them(stamp, place, damage):
    metrics = [
        {"alias": 300, "double_value": 61.5},
        {"alias": 0, "float_value": 0.1, "datatype": 9},
    ]
    sound = PAYLOAD(timestamp=10_000, metrics=[it | {"timestamp": stamp} for it in metrics])
    sound = sound.SerializeToString()
    payloads = [sound[:place] + damage + sound[place + 1 :], sound]
    spans, aliases, stamps, values = (it.tolist() for it in read_floats(payloads, 500))
    assert bool(spans[1][0]) == (stamp in (0, 9900, 10_000))
    for payload, (sent, earliest, first, stop) in zip(payloads, spans, strict=True):
        if sent:
            read, own = Metrics(payload), slice(first, stop)
            times = read.times(read.stamp, 500)
            assert (sent, earliest, stamps[own]) == (read.stamp, min(times), times)
            assert repr((aliases[own], values[own])) == repr((read["alias"], read.values([0, 0])))


def test_an_upgrade_of_any_file_that_a_loop_draws_on_renames_it_in_the_cache(tmp_path, monkeypatch):
    copy = shutil.copytree(Path(compiled.__file__).parent, tmp_path / "formats")
    (tmp_path / "durations.py").touch()
    monkeypatch.setattr(compiled, "__file__", str(copy / "compiled.py"))
    monkeypatch.setattr(compiled, "_fingerprint", compiled._fingerprint.__wrapped__)
    names = set()
    for changed in ("limits.py", "assembly/waiting.py", "encodings/binary.py", "../durations.py"):
        (copy / changed).write_text("CHANGED = True")
        names.add(compiled.compiled(lambda: 0).py_func.__qualname__)
    assert len(names) == 4
