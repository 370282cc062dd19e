"""A fleet's tables, Plant's search and a coil's item, in a real browser."""

import numpy as np
from playwright.sync_api import expect

from furnacewatch.connectors.simulator.fleet import Fleet
from furnacewatch.connectors.store import schema
from tests.console.browsing import look_at, open_page
from tests.console.plant import Site
from tests.monitors.coils import NAMED, mill_with_an_odd_coil
from tests.monitors.harness import Driver, batch_of

FLEET = Fleet(0, furnaces=16, indicators=30)
GROUP = {"kind": "fleet", "topic": "kpis", "asset": "furnace", "channels": FLEET.indicators}
GROUP |= {"furnaces": FLEET.places(), "warmup": 600, "method": "pca"}


def test_the_history_of_a_furnace_that_the_fleet_never_had_is_not_found(tmp_path):
    driver, rows = Driver(GROUP), Fleet(0, 3, len(FLEET.indicators), 1).take(5)
    driver.feed(batch_of(rows.values, rows.times, assets=np.array(FLEET.names)[rows.furnaces]))
    site = Site(f"sqlite:///{tmp_path}/store.db", {"group": GROUP}).keep("group", driver, "fleet")
    with site.serving():
        asked = ({"asset": name} for name in ("BF01", "BF99"))
        answers = [site.http.get("/api/v1/monitors/group/history", params=it) for it in asked]
    assert [it.status_code for it in answers] == [200, 404]


def test_a_fleets_furnace_is_found_and_its_tables_are_whole_sorted_and_searched(browser, tmp_path):
    driver, rows = Driver(GROUP), FLEET.take(45)
    driver.feed(batch_of(rows.values, rows.times, assets=np.array(FLEET.names)[rows.furnaces]))
    tables = driver.watcher().view()["tables"]
    site = Site(f"sqlite:///{tmp_path}/store.db", {"group": GROUP}).keep("group", driver, "fleet")
    with site.serving(), open_page(browser, site.url) as page:
        page.goto("/")
        page.get_by_label("Find an asset").fill("bf16")
        page.keyboard.press("Enter")
        page.get_by_text("Includes BF16").click()
        gaps = page.locator("section", has=page.get_by_role("heading", name="Gaps", exact=True))
        lines, search = gaps.locator("tbody tr"), gaps.get_by_label("Search this table")
        expect(search).to_have_value("bf16")
        search.fill("")
        expect(lines).to_have_count(160)
        assert set(lines.locator("td:nth-child(2)").all_inner_texts()) == set(FLEET.names)

        search.fill("iron_cost")
        for _ in range(2):
            gaps.get_by_role("button", name="Value").click()
        costs = [it for it in tables["Gaps"] if it["indicator"] == "iron_cost"]
        order = [it["furnace"] for it in sorted(costs, key=lambda it: -it["value"])]
        expect(lines.locator("td:nth-child(2)")).to_have_text(order)

        costs[0] |= {"furnace": "Dearest", "value": 10_000.0}  # as text, it would sort last
        site.amend(schema.views.c.view, tables=tables)
        expect(lines.first).to_contain_text("Dearest")
        expect(gaps.locator("output")).to_have_text("16 of 160 rows")
        expect(search).to_have_value("iron_cost")
        look_at(page, "fleet-tables")


def test_a_flagged_coil_is_worked_from_the_queue_in_plant_time(browser, tmp_path):
    driver, _ = mill_with_an_odd_coil()
    mill = {"wall": NAMED | {"topic": "coils"}}
    site = Site(f"sqlite:///{tmp_path}/store.db", mill, timezone="Asia/Shanghai")
    with site.keep("wall", driver, "default").serving(), open_page(browser, site.url) as page:
        page.goto("/monitors/wall")
        listed = page.locator("section", has_text="Coils to test").locator("tbody tr")
        expect(listed).to_contain_text("2026-03-02 00:20")  # 16:20 in UTC
        expect(listed).to_contain_text("Unlike any other coil")
        page.get_by_role("link", name="Coil test").click()
        expect(page.locator("#evidence th").nth(2)).to_have_text("Usual for SPHC")
        expect(page.locator("#evidence td").first).to_have_text("S")
        page.get_by_label("The coil failed its test").check()
        look_at(page, "coil-test")
        page.get_by_role("button", name="Resolve").click()
        expect(page.locator("#status")).to_contain_text("Resolved")
        [told] = site.commands()
    driver.command(told.action, **told.details)
    assert driver.watcher().view()["tables"]["Coils to test"][0]["result"] == "failed"
