"""Pages in a real browser. Set FURNACEWATCH_TEST_SCREENSHOTS to a folder to keep pictures."""

import contextlib
import os
import re
from pathlib import Path

from playwright.sync_api import expect

SCREENS = {
    "wall": {"width": 1920, "height": 1080},
    "tablet": {"width": 820, "height": 1180},
    "phone": {"width": 390, "height": 800},
}
CUT_OFF = """() => [
  ...document.querySelectorAll('.lines td, .items td, .figure :not(.xtick) > text'),
].filter((it) => {
  const [own, room] = [it, it.closest('.card')].map((it) => it.getBoundingClientRect());
  return own.width && (own.left < room.left - 1 || own.right > room.right + 1);
}).concat([...document.querySelectorAll('.gtitle')].filter((it) => {
  const legend = it.closest('.figure').querySelector('.legend')?.getBoundingClientRect();
  return legend?.top < it.getBoundingClientRect().bottom;
})).map((it) => it.textContent)"""
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def open_page(browser, url, screen="wall"):
    """Any script error, or anything that the security policy blocks, fails the test."""
    errors = []
    options = {"viewport": SCREENS[screen], "has_touch": screen == "tablet"}
    with contextlib.closing(browser.new_context(base_url=url, **options)) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        yield page
    assert [it for it in errors if not re.search("ERR_CONNECTION| 4(01|09|22) ", it)] == []


def look_at(page, name):
    expect(page.locator("[data-figures]:not([data-state=drawn])")).to_have_count(0)
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), name
    if folder := os.environ.get("FURNACEWATCH_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
