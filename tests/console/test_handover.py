"""The handover in a flood, and the clock of its files."""

import io
import re
from datetime import datetime

import polars as pl

from furnacewatch.connectors.store import schema
from furnacewatch.daemon.console.api import handover
from tests.console.plant import API, Site
from tests.monitors.harness import MINUTE, START

SHIFT = {"until": "2026-03-01T15:00:00Z"}


def sheet(site, path, name, **query):
    book = site.http.get(f"{API}/export/{path}.xlsx", params=query).raise_for_status()
    return pl.read_excel(io.BytesIO(book.content), sheet_name=name)


def test_a_shelved_flood_pushes_nothing_off_the_page_or_the_files(site):
    flood = [f"f{n}" for n in range(60)]
    site.queue(*({"id": id, "severity": 2} for id in flood), {"id": "odd"}, {"id": "found"})
    site.queue({"id": "other", "asset": "BF2", "summary": "A second furnace."})
    site.post("/inspections/found/resolve", outcome="confirmed", comment="A cracked pipe.")
    site.post("/inspections/other/shelve", reason="Fitter on Monday.")
    site.post("/inspections/odd/shelve", reason="Not the flood's cause.")
    site.post("/bulk/shelve", items=dict.fromkeys(flood[:30]), reason="Gateway fault.")
    for id in flood[30:]:
        site.post(f"/inspections/{id}/shelve", reason="Gateway fault.")

    told = site.get("/handover", group_floods=True)
    assert {it["id"] for it in told["shelved"]} == {"odd", "other"}
    assert [it["items"] for it in told["floods"]["shelved"]] == [60]
    assert [it["items"] for it in told["actions"]] == [60, 1, 1, 1]
    written = ["A cracked pipe.", "Fitter on Monday.", "Gateway fault.", "A second furnace."]
    for path in ("/handover", f"{API}/export/handover.csv"):
        text = site.http.get(path).text
        assert [it for it in written if it not in text] == []
    assert "Flood of 60 items on BF1" in site.http.get("/handover").text
    assert len(sheet(site, "handover", "Shelved")) == 62
    assert len(sheet(site, "handover", "Actions")) == 63


def test_the_most_severe_are_listed_and_the_rest_are_counted(site, monkeypatch):
    monkeypatch.setattr(handover, "_LISTED", 5)
    high = {"severity": 2, "outcome": "confirmed", "resolved_at": START}
    site.queue(*({"id": f"h{n}", "start": START + 20 * MINUTE * n} | high for n in range(8)))
    site.queue({"id": "low"})
    told = site.get("/handover", group_floods=True, **SHIFT)
    assert ([it["severity"] for it in told["began"]], told["left_out"]["began"]) == (
        ["high"] * 5,
        4,
    )
    assert "4 more are not listed" in site.http.get("/handover?until=2026-03-01T15:00").text
    assert len(sheet(site, "handover", "Began", **SHIFT)) == 9


def test_pages_and_workbooks_are_in_plant_time_and_csv_is_in_utc(tmp_path):
    with Site(f"sqlite:///{tmp_path}/store.db", timezone="Asia/Shanghai").learn().serving() as site:
        site.queue({"id": "a", "asset": "BF7"})
        until = site.post("/inspections/a/shelve", reason="later").json()["shelved_until"]
        until = datetime.fromisoformat(until)
        local = f"until {until.astimezone(site.config.http.timezone):%Y-%m-%d %H:%M} Asia/Shanghai"
        for path in ("/queue/a", "/log", "/handover"):
            page = site.http.get(path).text
            assert (local in page, re.search(r"\bUTC", page)) == (True, None), path
        assert sheet(site, "handover", "Actions")["detail"].to_list() == [local]
        for table in (
            sheet(site, "handover", "Shelved"),
            sheet(site, "inspections", "Inspections", asset="BF7"),
        ):
            assert str(table["start (Asia/Shanghai)"].item()) == "2026-03-01 16:00:00"
        assets = sheet(site, "handover", "Assets now")
        assert str(assets["last_time (Asia/Shanghai)"].item()) == "2026-03-02 06:59:00"
        tables = {"Text": [{"time": "2026-03-01T08:00:00Z"}], "Number": [{"time": START}]}
        site.amend(schema.views.c.view, tables=tables)
        assert site.http.get("/monitors/wall").text.count("<td>2026-03-01 16:00</td>") == 2
        for name in tables:
            table = sheet(site, "monitors/wall/tables", name)
            assert str(table["time (Asia/Shanghai)"].item()) == "2026-03-01 16:00:00"
        text = site.http.get(f"{API}/export/handover.csv").text
        for wanted in ("Assets now", "2026-03-01T08:00:00Z", f"{until:%H:%M} UTC"):
            assert wanted in text
        site.post("/monitors/wall/maintenance", reason="new stave", hours=2)
        assert re.search(r"whole asset until .{16} Asia/Shanghai", site.http.get("/log").text)
