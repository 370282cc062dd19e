import gzip
import random
from datetime import datetime, time, timedelta

import numpy as np
import pytest
import xlsxwriter
from numpy import nan
from numpy.testing import assert_array_equal

from benchmarks.resaved import SAME, outcome
from benchmarks.saved_ways import WAYS, NotApplicableError, Sheet, as_text
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables import body, reader
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.daemon.offline.loading import load

T = [f"2026-03-01 08:0{minute}:00" for minute in range(10)]
START = 1772352000000


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(path, FileOptions(**{"kind": "strip", **options}))

    return read


def plant_sheet(with_text):
    rng = random.Random(3)
    start = datetime(2025, 10, 25, 20)  # the night on which Europe's clocks go back
    rows = [
        [
            start + timedelta(minutes=20 * n),
            float(rng.randrange(900, 320_000)),
            None if n % 17 == 5 else rng.gauss(0, 40),
            round(rng.uniform(1, 9), 3),
            *([rng.choice(["Q235", "St3sp; rimmed", '6" bar'])] if with_text else []),
        ]
        for n in range(260)
    ]
    return Sheet(["time", "blast flow", "delta", "si", "grade"][: len(rows[0])], rows)


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_saving_gives_the_clean_result(way, tmp_path):
    sheet, path = plant_sheet(with_text=True), tmp_path / "table"
    try:
        saved = WAYS[way](sheet, path)
    except NotApplicableError:
        sheet = plant_sheet(with_text=False)
        saved = WAYS[way](sheet, path)
    assert outcome(sheet, path, saved) == (SAME, "")


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1.5,2\n3,-4",
        "a,b\r1.5,2\r3,-4\r",
        "a,b,\n1.5,2,\n3,-4,\n",
        "a,b\n1.5,2,\n3,-4,\n",
        ",a,b\n0,1.5,2\n1,3,-4\n",
        "a, b\n1.5, 2\n3, -4\n",
        "a|b\n1.5|2\n3|-4\n",
        "a b\n1,5 2\n3 -4\n",
        "sep=;\na;b\n1,5;2\n3;\u22124\n",
        "Plant,BF1\n\na,b\n[°C],[bar]\n1.5,2\n3,-4\n",
        "# exported today\na,b\n1.5,2\n# a stop\n3,-4\n",
        "a,b\n1.5,2\na,b\n3,-4\n",
        "a,b\n1.5 °C,2 %\n3 °C,-4 %\n",
    ],
)
def test_small_tables(read, content):
    settings, recording = read(content)
    assert list(settings.channels) == ["a", "b"]
    assert recording.rows.values.tolist() == [[1.5, 2], [3, -4]]
    assert recording.rows.times.tolist() == [0, 60_000]


@pytest.mark.parametrize("content", ["  1.5e0   2\n 3 -4\n", "1.5,2\n3,-4\n", "1,5;2\n3;-4\n"])
def test_numbers_without_a_header_keep_their_first_row(read, content):
    settings, recording = read(content)
    assert list(settings.channels) == ["column_1", "column_2"]
    assert recording.rows.values.tolist() == [[1.5, 2], [3, -4]]


@pytest.mark.parametrize("header", ["time,101,102", "time,a,b\n,Stave 1,Stave 2\n,degC,degC"])
def test_numbers_as_names_and_rows_under_the_names(read, header):
    settings, recording = read(f"{header}\n{T[0]},1,2\n{T[1]},3,4\n{T[2]},5,6\n")
    assert list(settings.channels) == header.split("\n")[0].split(",")[1:]
    assert len(recording.rows) == 3
    assert len(recording.notes) == header.count("\n")


@pytest.mark.parametrize("at", [0, 1, 5])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("later,1,2", "no usable time"),
        (",1,2", "no usable time"),
        ("2206-03-01 08:00:00,1,2", "future"),
        (f"{T[9]},1,5,2", "wrong shape"),
        (f"{T[9]},1,5,,2", "wrong shape"),
        (f'{T[9]},"1,",Bad, ,"",2', "wrong shape"),
        ("disk full,1", "no usable time"),
        ('"half a quote,1,2', "no usable time"),
    ],
)
def test_a_bad_row_is_rejected_in_its_place(read, at, line, reason):
    lines = [f"{T[n]},{n},2" for n in range(5)]
    lines.insert(at, line)
    settings, recording = read("\n".join(["time,a,b", *lines]))
    rows = recording.rows
    assert list(settings.channels) == ["a", "b"]
    assert [(reject.offset, reject.reason) for reject in rows.rejects] == [(at, reason)]
    assert rows.positions.tolist() == [n for n in range(6) if n != at]
    assert rows.values[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_separators_at_the_end_of_a_row_are_no_cells(read):
    _, recording = read("a,b\n1,2\n3,4,,,\n5,6\n7,8\n")
    assert recording.rows.values.tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]


def test_what_is_no_reading_is_missing_and_unknown_words_are_told(read):
    cells = ["#DIV/0!", "inf", "3.4e38", "about 5", "1", "2", "3"]
    _, recording = read("a,b\n" + "".join(f"{cell},1\n" for cell in cells))
    assert_array_equal(recording.rows.values[:, 0], [nan, nan, nan, nan, 1, 2, 3])
    assert any("'about 5'" in note for note in recording.notes)


def test_a_column_that_starts_late_and_a_word_far_down(read):
    lines = ["1,"] * 500 + ["2,7.5"] * 500 + ["Bad Input,8"]
    _, recording = read("\n".join(["a,b", *lines]))
    assert_array_equal(recording.rows.values[[0, 999, 1000]], [[1, nan], [2, 7.5], [nan, 8]])


def test_a_comma_that_could_be_either_mark_asks(read):
    content = "a;b\n1,234;5\n2,500;6\n"
    with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
        read(content)
    assert read(content, decimal=",")[1].rows.values[0, 0] == 1.234
    assert read(content, decimal=".")[1].rows.values[0, 0] == 1234


def test_another_column_tells_that_a_point_groups_thousands(read):
    assert read("a;b\n1.234;5,5\n987;6\n")[1].rows.values[:, 0].tolist() == [1234, 987]


def test_date_and_time_of_day_in_two_columns(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "two.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["day", "clock", "a"])
        for row, hour in enumerate([0, 8], 1):
            page.write(row, 0, datetime(2026, 3, 1), book.add_format({"num_format": "d/m/yy"}))
            page.write(row, 1, time(hour), book.add_format({"num_format": "hh:mm"}))
            page.write(row, 2, row)
    text = "day,clock,a\n2026-03-01,00:00:00,1\n2026-03-01,08:00:00,2\n"
    for content in (text, (tmp_path / "two.xlsx").read_bytes()):
        settings, recording = read(content)
        assert recording.rows.times.tolist() == [START - 8 * 3_600_000, START]
        assert (list(settings.channels), settings.categories) == (["a"], [])


def test_only_a_column_named_like_a_time_counts_epochs(read):
    settings, recording = read(f"slab,ts,a\n1772352001,{START},1\n1872352002,{START + 1},2\n")
    assert (settings.time, list(settings.channels)) == ("ts", ["slab", "a"])
    assert recording.rows.times.tolist() == [START, START + 1]


def test_a_stated_format_finds_its_column(read):
    _, recording = read("a,b\n1,08h00 1.3.2026\n", set=["time_format=%Hh%M %d.%m.%Y"])
    assert recording.rows.times.tolist() == [START]


def test_totals_are_left_out_only_at_the_foot(read):
    assert len(read("who,a\n" + "Max,1\nAnna,2\n" * 5)[1].rows) == 10
    assert len(read("who,a\n" + "Bert,1\nAnna,2\n" * 5 + "Total,15\n")[1].rows) == 10


def test_a_stray_nul_does_not_change_the_encoding(read):
    _, recording = read("unit,grade,a\nBF1\0,Stähl,1\nBF1,Stähl,2\n", asset="unit")
    assert (recording.rows.asset_names, recording.rows.texts[0, 0]) == (["BF1"], "Stähl")


def test_listed_channels_are_named_as_written(read):
    settings, _ = read("NO,0101,a\n1,2,3\n4,5,6\n", set=["channels=[NO, 0101]"])
    assert list(settings.channels) == ["NO", "0101"]


def test_names_of_things_stay_text(read):
    content = "Mill,Coil ID,Grade,a\n01,007,304,1\n1,7.0,316L,2\n"
    _, recording = read(content, asset="mill", id="coil_id", grade="GRADE")
    assert recording.rows.asset_names == ["01", "1"]
    assert recording.rows.texts.tolist() == [["007", "304"], ["7", "316L"]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("time,a\n", {}, "no data rows"),
        ("who,what\nme,this\n", {}, "no column of numbers"),
        (random.Random(0).randbytes(3000), {}, "table.csv"),
        (b"PK\x03\x04junk", {}, "not a readable workbook"),
        (b"PAR1\x15junk", {}, "damaged"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-12], {}, "damaged"),
        ("é,b\n1,2\n".encode("cp1252"), {"encoding": "utf-8"}, "not utf-8"),
        ("a,b\n1,2\n", {"encoding": "klingon"}, "not an encoding"),
        ("a,b\n1,2\n", {"sheet": "One"}, "not a workbook"),
        ("blast,b\n1,2\n", {"ignore": ["blest"]}, "did you mean 'blast'"),
        ("a,b\n1,2\n", {"time": "c"}, "no column 'c'"),
        ("a,b\n1,2\n", {"target": ["c"]}, "no column 'c'"),
        ("a,b\n1,x\n", {"set": ["channels=[b]"]}, "holds text"),
        ("a,b\n1,2\n", {"set": ["warmup"]}, "KEY=VALUE"),
        ("a,b\n1,2\n", {"set": ["warmpu=3"]}, "warmpu: unknown setting"),
        ("a,b\n1,2\n", {"set": ["asset=[1]"]}, "asset"),
        ("a,b\n1,2\n", {"kind": "kiln"}, "kind must be"),
        (f"t,b\n{T[0]},2\n", {"set": ["time_format=%d.%m.%Y"]}, "no row can be used"),
        (f"t,b\n{T[0]},2\n", {"set": ["time_format=%Q"]}, "%Q"),
        ("a,b\n1,5,6\n2,7,8\n", {}, "2 names for rows of 3"),
        ("blast flow  top\n1  2\n3  4\n", {}, "3 names for rows of 2"),
        ("a,b\n900 kg,1\n1.2 t,2\n", {}, "mixes the units"),
        (f"t,b\n{T[0]} CST,2\n", {}, "does not read as a time"),
        ("a,b\nx,2\n", {"set": ["time_format=%Y%m%d %H"]}, "--time"),
        ("," * 20_000 + "a\n1\n", {}, "limit"),
    ],
)
def test_a_bad_file_or_option_gets_one_line(read, content, options, message):
    with pytest.raises(InputError, match=message) as raised:
        read(content, **options)
    assert "\n" not in str(raised.value)


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than"):
        read(gzip.compress(b"1,2\n" * 1000))


def test_a_workbook_of_several_tables_asks_for_the_sheet(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for name in ("Rows", "Lab"):
            book.add_worksheet(name).write_column(0, 0, [name, 1, 2, 3, 4, 5])
    content = (tmp_path / "book.xlsx").read_bytes()
    with pytest.raises(InputError, match=r"'Rows', 'Lab'.*--sheet"):
        read(content)
    assert list(read(content, sheet="lab")[0].channels) == ["Lab"]


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(read, tmp_path, seed):
    sheet, rng = plant_sheet(with_text=True), random.Random(seed)
    as_text(Sheet(sheet.names, sheet.rows[:8]), tmp_path / "clean", separator=",;\t"[seed])
    clean, outcomes = (tmp_path / "clean").read_bytes(), set()
    for _ in range(40):
        data = bytearray(clean[: rng.choice([None, rng.randrange(len(clean))])])
        for _ in range(rng.randrange(6)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.randrange(3)] = bytes([rng.choice(b'",;\t\n\r\0 .-9x\xe9')])
        try:
            rows = read(bytes(data))[1].rows
        except InputError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            numbers = sorted([*rows.positions, *(reject.offset for reject in rows.rejects)])
            assert numbers == list(range(len(numbers)))
            assert not np.isinf(rows.values).any()
    assert "read" in outcomes


@pytest.mark.parametrize("seed", range(6))
def test_the_size_of_the_pieces_changes_nothing(read, monkeypatch, seed):
    rng, comma = random.Random(seed), seed % 2
    values = np.random.default_rng(seed).normal(0, 50, (230, 2)).round(2)
    remarks = [rng.choice(["ok", "v1.2", '"a; b"', '"two\nlines"'][: 2 + seed]) for _ in values]
    cells = [[str(value).replace(".", ".,"[comma]) for value in row] for row in values]
    cells[220][1], values[220, 1] = [("Bad Input", nan), ("1 234", 1234), ("", nan)][seed % 3]
    lines = [";".join([remark, *row]) for remark, row in zip(remarks, cells, strict=True)]
    monkeypatch.setattr(body, "PIECE_BYTES", rng.randrange(100, 900))
    rows = read("\n".join(["remark;a;b", *lines[:99], "", *lines[99:], "", ""]))[1].rows
    assert_array_equal(rows.values, values)
    assert rows.texts[:, 0].tolist() == [remark.strip('"') for remark in remarks]


def test_a_point_far_down_a_file_of_decimal_commas_groups_thousands(read):
    lines = ["21.03.2026 08:00;1,5;2"] * 300 + ["21.03.2026 08:00;1.234;2"]
    assert read("\n".join(["time;a;b", *lines]))[1].rows.values[-1].tolist() == [1234, 2]


def test_words_among_compact_times_cost_only_their_rows(read):
    times = ["20260301080000", "N/A", "20260301080100", "20260301080200"]
    _, recording = read("time,a\n" + "".join(f"{time},1\n" for time in times))
    assert (recording.rows.times - recording.rows.times[0]).tolist() == [0, 60_000, 120_000]
