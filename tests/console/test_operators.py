"""Two operators at one console: Ann in the browser, and Bo through the same routes."""

import pytest
from playwright.sync_api import expect

from furnacewatch.connectors.store import schema
from furnacewatch.connectors.store.accounts import sessions
from furnacewatch.daemon.console.accounts import Accounts
from tests.console.browsing import CUT_OFF, SCREENS, look_at, open_page
from tests.console.plant import API, Site
from tests.monitors.harness import START

PASSWORD = "correct horse"


@pytest.fixture(scope="module")
def bo(tmp_path_factory):
    site = Site(f"sqlite:///{tmp_path_factory.mktemp('site')}/store.db", require_login=True).learn()
    for name in ("ann", "bo"):
        Accounts(site.store).add_user(name, "operator", PASSWORD)
    with site.serving():
        site.post("/login", name="bo", password=PASSWORD).raise_for_status()
        yield site


@pytest.fixture(scope="module")
def session(browser, bo):
    with open_page(browser, bo.url) as page:
        yield page


@pytest.fixture
def ann(session):
    session.set_viewport_size(SCREENS["wall"])
    if not session.request.get(f"{API}/me").ok:
        session.request.post(f"{API}/login", data={"name": "ann", "password": PASSWORD})
    return session


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def refresh(page):
    """Sooner than the page's own next turn."""
    page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def count(site, asset, status):
    return site.get("/inspections", asset=asset, status=status)["total"]


def test_a_finding_outlives_a_colleague_s_outcome_and_no_control_moves_in(ann, bo):
    bo.queue({"id": "shared"})
    ann.goto("/queue/shared")
    ann.get_by_label("What you found").fill("A cracked pipe.")
    place = middle(button(ann, "Acknowledge"))
    bo.post("/inspections/shared/resolve", outcome="false_alarm")
    refresh(ann)
    expect(ann.locator("#about")).to_contain_text("by bo")
    expect(ann.get_by_label("What you found")).to_have_value("A cracked pipe.")
    assert middle(button(ann, "Acknowledge")) == place
    look_at(ann, "resolved-by-a-colleague")
    ann.mouse.click(*place)
    button(ann, "Save as a comment").click()
    expect(ann.locator("#history q")).to_have_text("A cracked pipe.")
    expect(ann.get_by_label("What you found")).to_have_value("")
    with ann.expect_event("dialog") as asked:
        ann.once("dialog", lambda question: question.dismiss())
        button(ann, "Undo the outcome").click()
    assert "“false alarm”" in asked.value.message
    assert [it["action"] for it in bo.get("/inspections/shared")["trail"]] == ["resolve", "comment"]


def test_what_was_typed_outlives_the_login_and_no_page_outlives_the_logout(ann, bo):
    bo.queue({"id": "expiry"})
    ann.goto("/log")
    ann.goto("/queue/expiry")
    ann.get_by_label("Sensor fault").check()
    ann.get_by_label("What you found").fill("A loose wire.")
    with bo.store.write() as connection:
        connection.execute(sessions.delete().filter_by(name="ann"))
    button(ann, "Resolve").click()
    ann.get_by_label("Password").fill(PASSWORD)
    ann.get_by_label("Name").fill("ann")
    button(ann, "Log in").click()
    expect(ann.get_by_label("What you found")).to_have_value("A loose wire.")
    expect(ann.get_by_label("Sensor fault")).to_be_checked()
    assert ann.request.get("/log").headers["cache-control"] == "no-store"
    button(ann, "Log out ann").click()
    ann.wait_for_url("**/login")
    assert ann.evaluate("() => sessionStorage.length") == 0
    for _ in range(2):
        ann.go_back()
        expect(ann.get_by_label("Password")).to_be_visible()


def test_a_click_never_reaches_an_item_that_slid_under_the_pointer(ann, bo):
    bo.queue(*({"id": f"slide{n}", "asset": "slide"} for n in range(4)))
    ann.goto("/queue?show=open&asset=slide")
    rows, place = ann.locator("#items tbody tr"), middle(ann.locator("#items button").first)
    ann.mouse.click(*place)
    expect(rows).to_have_count(3)
    for action in (ann.mouse.down, ann.mouse.up):  # the second half of a slow double-click
        action(click_count=2)
    ann.mouse.click(*place)
    expect(ann.locator("#toast")).to_contain_text("nothing was done")
    assert count(bo, "slide", "open") == 3

    ann.reload()
    ann.mouse.move(place[0] + 10, place[1])
    bo.post("/inspections/slide2/acknowledge")
    refresh(ann)
    expect(rows).to_have_count(2)
    ann.wait_for_timeout(1100)  # a resting pointer is guarded for longer than a moving one
    ann.mouse.click(place[0] + 10, place[1])
    expect(ann.locator("#toast")).to_contain_text("nothing was done")
    assert count(bo, "slide", "open") == 2
    ann.mouse.click(place[0] + 10, place[1])
    expect(rows).to_have_count(1)


def test_a_bulk_action_takes_all_pages_outlives_the_page_and_is_undone(ann, bo):
    bo.queue(*({"id": f"f{n}", "asset": "flood", "start": START + n} for n in range(120)))
    ann.goto("/queue?asset=flood")
    ann.get_by_role("link", name="Flood of 120 items").click()
    ann.get_by_label("Select all").check()
    expect(ann.locator("#picked b")).to_have_text("50 of 120 selected")
    button(ann, "Select all 120").click()
    expect(ann.locator("#picked b")).to_have_text("120 of 120 selected")
    look_at(ann, "selection")
    bo.post("/inspections/f0/shelve", reason="Bo's own.")
    ann.get_by_label("Reason", exact=True).fill("Gateway fault.")
    with bo.store.write(), ann.expect_request("**/bulk/shelve"):  # the store is busy
        button(ann, "Shelve for 8 h").click()
        ann.goto("/log")
    ann.goto("/queue?show=shelved&asset=flood")
    expect(ann.locator("#receipt")).to_contain_text("Shelved 119 of 120 items")
    expect(ann.locator("#items tbody tr").first).to_contain_text("by ann: Gateway fault.")
    look_at(ann, "shelved")
    ann.once("dialog", lambda question: question.accept())
    button(ann, "Undo").click()
    expect(ann.locator("#toast")).to_have_text("Done for 119 of 119.")
    assert (count(bo, "flood", "open"), count(bo, "flood", "shelved")) == (119, 1)


def test_a_blank_or_late_action_changes_nothing_and_says_why(ann, bo):
    bo.queue({"id": "late", "assignee": "B crew"})
    ann.goto("/queue/late")
    ann.get_by_label("Assignee").fill(" ")
    button(ann, "Assign").click()
    expect(ann.locator("#toast")).to_have_text("Assignee must not be blank")
    ann.get_by_label("Reason to shelve").fill("Mine.")

    def bo_is_first(route):
        bo.post("/inspections/late/shelve", reason="His.")
        route.continue_()

    ann.route("**/shelve", bo_is_first, times=1)
    button(ann, "Shelve").click()
    expect(ann.locator("#toast")).to_contain_text("has shelved it until")
    expect(button(ann, "Shelve")).to_be_disabled()
    expect(ann.get_by_label("Reason to shelve")).to_have_value("Mine.")
    assert bo.get("/inspections/late")["assignee"] == "B crew"
    button(ann, "Unassign").click()
    expect(ann.locator("#about")).to_contain_text("Nobody")


def test_a_profile_s_name_box_shows_what_is_stored_or_says_that_it_does_not(ann, bo):
    profiles = bo.get("/monitors/wall/state")["view"]["profiles"]

    def stored(name):
        renamed = [it | {"name": name} if it["id"] == 1 else it for it in profiles]
        bo.amend(schema.views.c.view, profiles=renamed)
        refresh(ann)

    ann.goto("/monitors/wall")
    box, mark = ann.get_by_label("Name of profile 1"), ann.locator("#name-1 ~ .unsent")
    box.focus()
    stored("Bo's")
    expect(box).to_have_value("Bo's")
    expect(mark).to_be_hidden()
    box.fill("Ann's")
    expect(mark).to_be_visible()
    stored("Bo's second")
    expect(mark).to_have_text("Not saved. Its name is Bo's second.")
    expect(box).to_have_value("Ann's")
    look_at(ann, "unsaved-name")
    stored("Ann's")
    expect(mark).to_be_hidden()
    stored(long := "A very long name for a profile, " * 2 + "indeed")
    expect(box).to_have_value(long)


def test_on_a_phone_a_cell_opens_its_trend_in_view_and_nothing_is_cut_off(ann, bo):
    bo.queue({"id": "phone"})
    bo.post("/inspections/phone/shelve", reason="A fitter comes on Monday, with a new stave.")
    ann.set_viewport_size(SCREENS["phone"])
    ann.goto("/monitors/wall")
    ann.locator(".wall .figure .point").nth(5).click(force=True)
    ann.wait_for_url("**#sensor")
    look_at(ann, "sensor")
    expect(ann.locator(".figures.single .figure")).to_be_in_viewport(ratio=0.99)
    assert ann.evaluate(CUT_OFF) == []
    for path in ("/log", "/log?show=events", "/models/wall"):
        ann.goto(path)
        look_at(ann, "phone" + path.replace("/", "-"))
        assert ann.evaluate(CUT_OFF) == [], path
