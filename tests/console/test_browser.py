"""The console in a real browser, mostly on the demo."""

import httpx
import pytest
from playwright.sync_api import expect

from furnacewatch.daemon.console.accounts import Accounts
from furnacewatch.daemon.live.demo import feeds
from tests.console.browsing import CUT_OFF, SCREENS, look_at, open_page
from tests.console.demo import started_demo
from tests.console.plant import Site
from tests.servers.process import wait_until

MONITORS = {feed.name: feed.settings for feed in feeds(0)}
PAGES = ["/", "/queue", "/models", "/models/wall", "/handover", "/log", "/log?show=rejects"]
PAGES += [f"/monitors/{name}" for name in MONITORS]
HOTTEST_CELL = """() => {
  const colours = document.querySelector('.wall .figure')?._fullData?.[0].customdata;
  return colours && Math.max(...colours) > 8 && colours.indexOf(Math.max(...colours)) + 1;
}"""


@pytest.fixture(scope="module", autouse=True)
def demo_address(tmp_path_factory):
    """The demo rushes through its first days while the tests that need none run."""
    with started_demo(tmp_path_factory.mktemp("demo")) as address:
        yield address


@pytest.fixture
def demo(demo_address):
    return demo_address()


def visit(browser, url, paths, label):
    cut_off = []
    with open_page(browser, url, "tablet") as page:
        for number, path in enumerate(paths):
            page.set_viewport_size(SCREENS["phone"])
            assert page.goto(path).ok, path
            look_at(page, f"{label}-phone-{number}")
            cut_off += page.evaluate(CUT_OFF)
            for screen in ("wall", "tablet"):
                page.set_viewport_size(SCREENS[screen])
                look_at(page, f"{label}-{screen}-{number}")
    assert cut_off == []


def test_every_page_when_empty(browser, tmp_path):
    with Site(f"sqlite:///{tmp_path}/store.db", MONITORS).serving() as site:
        visit(browser, site.url, PAGES, "empty")


def test_login_work_on_several_items_and_a_lost_connection(browser, tmp_path):
    site = Site(f"sqlite:///{tmp_path}/store.db", require_login=True)
    Accounts(site.store).add_user("ann", "operator", "correct horse")
    with open_page(browser, site.url, "tablet") as page:
        with site.serving():
            page.goto("/queue")
            page.get_by_label("Name").fill("ann")
            for password in ("wrong", "correct horse"):
                page.get_by_label("Password").fill(password)
                page.get_by_role("button", name="Log in").click()
                expect(page.locator("#toast" if password == "wrong" else "#items")).to_be_visible()
            site.queue({"id": "a"}, {"id": "b"})
            page.get_by_label("Select all").check()
            look_at(page, "selected")
            page.set_viewport_size(SCREENS["phone"])
            look_at(page, "phone")
            button = page.locator("#items button").first.bounding_box()
            assert button["x"] + button["width"] < SCREENS["phone"]["width"]
            site.change("a", severity=2)  # what is ticked must follow what is shown
            expect(page.locator("#items .badge.high")).to_be_visible()
            page.locator("#picked").get_by_role("button", name="Acknowledge").click()
            expect(page.locator("tr.acknowledged")).to_have_count(2)
            with page.expect_download() as download:
                page.get_by_role("link", name="CSV").click()
            assert download.value.path().read_text().count("acknowledged") == 2
        expect(page.locator("#lost")).to_be_visible()
        look_at(page, "lost")
        page.evaluate("() => scrollTo(0, 0)")
        banner, bar = (page.locator(it).bounding_box() for it in ("#lost", ".bar"))
        assert banner["y"] >= bar["y"] + bar["height"]
        with site.serving():
            expect(page.locator("#lost")).to_be_hidden()


def test_the_handover_prints_without_controls(browser, tmp_path):
    with Site(f"sqlite:///{tmp_path}/store.db").learn().serving() as site:
        site.queue({"id": "a", "severity": 2}, {"id": "b"})
        site.post("/inspections/b/shelve", reason="A fitter comes on Monday.")
        with open_page(browser, site.url, "tablet") as page:
            page.emulate_media(media="print")
            page.goto("/handover?until=2026-03-01T23:00&hours=24")
            look_at(page, "printed")
            expect(page.get_by_text("Taken over by")).to_be_visible()
            expect(page.get_by_role("button")).to_have_count(0)


def test_a_hot_stave_is_found_on_the_map_and_accepted(browser, demo):
    with open_page(browser, demo) as page:
        page.goto("/")
        page.locator(".asset", has_text="BF1 wall").click()
        wait_until(lambda: page.evaluate(HOTTEST_CELL), "a hot stave on the map", 90)
        hottest = page.evaluate(HOTTEST_CELL)
        look_at(page, "furnace")
        page.locator(".wall .figure .point").nth(hottest - 1).click(force=True)
        expect(page.locator("#sensor")).to_be_visible()
        page.locator("#items tr", has_text="ongoing").get_by_role("link", name="Hot spot").click()
        look_at(page, "incident")
        page.get_by_label("What you found").fill("<b>skull</b> lost")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("#status")).to_have_text("Acknowledged")
        page.get_by_label("New normal").check()
        page.get_by_role("button", name="Resolve").click()
        expect(page.locator("#status")).to_have_text("Resolved: new normal")
        expect(page.locator("#history q")).to_have_text("<b>skull</b> lost")
        expect(page.locator("#record")).to_contain_text("new normal for incident")
        expect(page.locator("#record")).not_to_contain_text("nothing changed")


def test_a_profile_is_renamed_and_its_model_pinned(browser, demo):
    with open_page(browser, demo) as page:
        page.goto("/monitors/wall?asset=BF2")
        page.locator(".rename [name=name]").first.fill("<i>Calm</i>")
        page.keyboard.press("Enter")
        state = "/api/v1/monitors/wall/state?asset=BF2"
        wait_until(lambda: "Calm" in page.request.get(state).text(), "the new name", 60)
        page.reload()  # sooner than the trends' next turn
        expect(page.locator(".legendtext", has_text="<i>Calm</i>")).to_be_visible()
        page.goto("/models/wall?asset=BF2")
        page.get_by_role("button", name="Pin", exact=True).click()
        expect(page.get_by_role("button", name="Unpin")).to_be_enabled()


def test_every_page_when_full(browser, demo):
    items = httpx.get(f"{demo}/api/v1/inspections", trust_env=False, timeout=60).json()["items"]
    visit(
        browser,
        demo,
        [*PAGES, *{it["monitor"]: f"/queue/{it['id']}" for it in items}.values()],
        "full",
    )
