import csv
import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl
import pytest

from furnacewatch.connectors.tables.export import csv_bytes, excel_bytes
from furnacewatch.daemon.offline.report import summary

HOSTILE = "=1+1</script><img src=x onerror=alert(1)>"


def write_wall(path="wall.csv", rows=400, assets=("BF1",), hot="b"):
    values = np.random.default_rng(0).normal(60, 1, (rows, 4)).round(2)
    values[rows - 60 : rows - 40, 1] += 30
    with Path(path).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["when", "unit", "a", hot, "c", "d"])
        for row, cells in enumerate(values):
            time = datetime(2026, 3, 1) + timedelta(minutes=row)
            writer.writerows([time, asset, *cells] for asset in assets)


def read_csv(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_replay_writes_a_verdict_for_each_row_in_input_order(cli):
    write_wall()
    header, *lines = Path("wall.csv").read_text().splitlines()
    Path("back.csv").write_text("\n".join([header, *lines[:0:-1], "soon,BF1,1,2,3,4", lines[0]]))
    for name in ("wall", "back"):
        assert cli("replay", f"{name}.csv", "--out", name, "--set", "warmup=200").code == 0
    forward, backward = read_csv("wall/verdicts.csv"), read_csv("back/verdicts.csv")
    rejected = backward.pop(-2)
    assert backward[::-1] == forward
    assert list(rejected.values())[:5] == ["", "default", "rejected", "", "false"]
    assert "data row 400: 'soon'" in rejected["reason"]
    first = {"time": "2026-03-01T00:00:00Z", "asset": "default", "state": "warming_up", "score": ""}
    assert first.items() <= forward[0].items()
    assert forward[350]["outlier"] == "true"
    assert "b" in {row["channels"].split(";")[0] for row in read_csv("wall/incidents.csv")}
    assert read_csv("wall/events.csv")[0]["event"] == "trained"


def test_replay_offers_the_on_blast_test_until_it_is_given(cli):
    write_wall(hot="blast flow")
    words = ["replay", "wall.csv", "--out", "o", "--set", "warmup=200"]
    assert '--set "running.channel=blast flow" --set running.above=N' in cli(*words).err
    ran = cli(*words, "--set", "running.channel=blast flow", "--set", "running.above=30")
    assert (ran.code, "running" in ran.err) == (0, False)


def test_assets_are_judged_alike_in_any_order_and_a_rejected_row_keeps_its_time(cli):
    write_wall(assets=("BF1", "BF2"))
    header, *lines = Path("wall.csv").read_text().splitlines()
    overlong = "2026-03-02 08:00:00,BF2,1,2,3,4,5"
    Path("apart.csv").write_text("\n".join([header, *lines[::2], overlong, *lines[1::2]]))
    for name in ("wall", "apart"):
        cli("replay", f"{name}.csv", "--out", name, "--asset", "unit", "--set", "warmup=200")
    mixed, apart = read_csv("wall/verdicts.csv"), read_csv("apart/verdicts.csv")
    assert list(apart.pop(400).values())[:3] == ["2026-03-02T08:00:00Z", "BF2", "rejected"]
    assert apart == mixed[::2] + mixed[1::2]
    assert read_csv("apart/incidents.csv") == read_csv("wall/incidents.csv") != []


def test_the_report_draws_offline_and_keeps_names_as_text(cli, browser):
    write_wall(assets=[HOSTILE, *(f"BF{n}" for n in range(9))], hot=HOSTILE + "b")
    assert (
        cli("replay", "wall.csv", "--out", "o", "--asset", "unit", "--set", "warmup=200").code == 0
    )
    assert read_csv("o/verdicts.csv")[0]["asset"] == "'" + HOSTILE
    page, trouble = browser.new_page(), []
    for event in ("pageerror", "dialog", "request"):
        page.on(event, trouble.append)
    page.goto(Path("o/report.html").resolve().as_uri())
    page.get_by_text("Outlier score", exact=True).first.wait_for()
    assert len(trouble) == 1  # the page itself
    assert page.locator("details").count() == 8
    assert page.locator("img").count() == 0
    buttons = page.locator(".modebar-btn").evaluate_all("all => all.map(it => it.dataset.title)")
    assert set(buttons) == {"Download plot as a PNG", "Zoom", "Pan", "Reset axes"}
    assert HOSTILE in page.locator("table").first.inner_text()


def test_a_report_that_cannot_list_every_incident_keeps_the_severe_ones(cli, monkeypatch):
    monkeypatch.setattr(summary, "LISTED_ROWS", 1)
    write_wall()
    rule = "rules={warm: {when: a > 0, severity: high, advice: Walk the stave.}}"
    cli("replay", "wall.csv", "--out", "o", "--set", "warmup=200", "--set", rule)
    assert (
        max(read_csv("o/incidents.csv"), key=lambda it: float(it["peak_score"]))["kind"] != "rule"
    )
    listed = Path("o/report.html").read_text().split('id="incidents"')[1].split('id="events"')[0]
    assert "Walk the stave." in listed


def test_a_short_file_says_why_nothing_was_scored(cli):
    write_wall(rows=100)
    done = cli("replay", "wall.csv", "--out", "o")
    assert done.code == 0
    assert "--set warmup" in done.err
    assert "--asset" in done.err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["none.csv", "--out", "o"], "none.csv: No such file"),
        ([".", "--out", "o"], "Is a directory"),
        (["events.csv", "--out", "events.csv"], "cannot write"),
        (["events.csv", "--out", "."], "would replace events.csv"),
        (["events.csv", "--out", "o", "--set", "drift.dbi=much"], "drift.dbi"),
        (["events.csv", "--out", "o", "--monitor", "wall"], "--config"),
    ],
)
def test_a_bad_call_gets_one_line_and_loses_nothing(cli, arguments, said):
    write_wall("events.csv", rows=70)
    before = Path("events.csv").read_bytes()
    done = cli("replay", *arguments, "--ignore", "unit")
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert said in done.err
    assert Path("events.csv").read_bytes() == before


def test_a_config_gives_the_settings_and_flags_override_them(cli):
    write_wall()
    wall = {"kind": "profile", "asset": "UNIT", "channels": ["A", "b"], "warmup": 9000}
    Path("c.yaml").write_text(json.dumps({"monitors": {"wall": wall, "other": wall}}))
    call = ["replay", "wall.csv", "--out", "o", "--config", "c.yaml"]
    assert "--monitor" in cli(*call).err
    done = cli(*call, "--monitor", "wall", "--set", "warmup=200", "--set", "channels.b.high=80")
    assert "200 warming_up" in done.out
    assert read_csv("o/verdicts.csv")[0]["asset"] == "BF1"


def test_compare_prints_its_study_and_replay_exports_a_kinds_tables(cli):
    rng = np.random.default_rng(1)
    grades = rng.integers(3, size=240)
    coils = pl.DataFrame(rng.normal(size=(240, 3)) + 9 * np.eye(3)[grades], list("abc"))
    coils.with_columns(steel=grades).write_csv("coils.csv")
    options = ["coils.csv", "--kind", "strip", "--grade", "steel", "--out", "o"]
    compared = cli("compare", *options)
    assert compared.code == 0
    assert "Plotly.newPlot" in Path("o/compare.html").read_text()
    assert all(name in compared.out for name in fastexcel.read_excel("o/compare.xlsx").sheet_names)
    assert cli("replay", *options, "--set", "warmup=150").code == 0
    assert fastexcel.read_excel("o/tables.xlsx").load_sheet(0).height


def test_exports_keep_numbers_and_disarm_formulas():
    table = pl.DataFrame(
        {
            "=name": ["=A1", " +2", "@x", "-5", "-cmd", "{=A1}"],
            "value": [-1.5, float("nan"), None, 2, 3, 4],
            "time": [datetime(2026, 3, 1, 8, 0, 0, 250_000, tzinfo=UTC)] * 6,
        }
    )
    lines = csv_bytes(table).decode().splitlines()
    assert lines[:2] == ["'=name,value,time", "'=A1,-1.5,2026-03-01T08:00:00.250Z"]
    assert [re.split(",2026", line)[0] for line in lines[2:6]] == [
        *("' +2,", "'@x,", "-5,2.0", "'-cmd,3.0")
    ]
    book = fastexcel.read_excel(excel_bytes({"a/b": table, "a:b": table}))
    back = book.load_sheet(1).to_polars()
    assert back["=name"].to_list() == table["=name"].to_list()
    assert back["value"].to_list() == [-1.5, None, None, 2, 3, 4]


def test_exports_keep_text_that_looks_like_markup_or_hides_a_formula():
    table = pl.DataFrame({"a": ["<r>&</r>", "a;=1+1;b", "b; -2", "_x0041_"]})
    assert csv_bytes(table).decode().splitlines()[2:4] == ["a;'=1+1;b", "b; -2"]
    assert fastexcel.read_excel(excel_bytes({"a": table})).load_sheet(0).to_polars().equals(table)


@pytest.mark.parametrize("said", ["a={b: [hush}", "a:hush", "a hush", "=hush", "a=[!!int hush]"])
def test_a_broken_setting_is_not_echoed_since_it_may_be_a_password(cli, said):
    write_wall("events.csv", rows=70)
    done = cli("replay", "events.csv", "--out", "o", "--set", said)
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert "--set" in done.err
    assert "hush" not in done.err


def test_a_second_replay_removes_only_the_first_ones_tables(cli):
    def replay(rows):
        write_wall(rows=rows)
        settings = ["--set", "warmup=200", "--set", "drift.window=50"]
        assert cli("replay", "wall.csv", "--out", "out", *settings).code == 0
        return {path.name for path in Path("out").iterdir()}

    assert "quality.csv" in replay(400)
    Path("out/scored.csv").write_text("time,asset\n")
    assert {"scored.csv", "quality.csv"} & replay(20) == {"scored.csv"}
    replay(400)
    Path("out/quality.csv").write_text("an engineer's own notes")
    assert "quality.csv" in replay(20)


@pytest.mark.parametrize("way", ["csv", "parquet", "xlsx", "long"])
def test_names_that_polars_takes_for_patterns_are_names_like_any_other(cli, way):
    write_wall(hot="^a.*$")
    names = ["^when$", "^unit$", "a", "^a.*$", "*", "d"]
    table = pl.read_csv("wall.csv", new_columns=list("tuabcd"))
    if way == "long":
        table = table.unpivot(index=["t", "u"], variable_name="tag")
        table = table.with_columns(pl.col("tag").replace(list("abcd"), names[2:]))
    table.columns = [*names[:2], "tag", "value"] if way == "long" else names
    save = {"parquet": table.write_parquet, "xlsx": lambda it: it.write(excel_bytes({"a": table}))}
    with Path("wall").open("wb") as file:
        save.get(way, table.write_csv)(file)
    settings = ["warmup=200", "running.channel=*", "running.above=30", "channels.^a.*$.high=80"]
    flags = [word for it in settings for word in ("--set", it)]
    ran = cli("replay", "wall", "--out", "o", "--asset", "^unit$", *flags)
    assert ran.code == 0, ran.err
    assert "^a.*$" in {row["channels"] for row in read_csv("o/incidents.csv")}


def test_replay_of_a_wide_table_has_no_decoder_to_compile(tmp_path):
    write_wall(tmp_path / "wall.csv")
    code = """import sys
from furnacewatch.daemon.offline import loading, what_if
from furnacewatch.daemon.offline.report import outputs, summary
loading.load(sys.argv[1])[1].rows
sys.exit("furnacewatch.connectors.formats.compiled" in sys.modules)"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "wall.csv"], check=True)
