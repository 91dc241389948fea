"""The parts of the cache view, for the tests that look at it."""

import re

from playwright.sync_api import Locator, Page


def requests(page: Page) -> Locator:
    return page.locator("#requests > li")


def conversations(page: Page) -> Locator:
    return page.locator("#cached-conversations > li")


def tile(page: Page, name: str) -> Locator:
    return page.locator("#totals > div", has=page.locator("dt", has_text=name)).locator("dd")


def ids_in(rows: Locator) -> list[int]:
    return [int(re.search(r"#(\d+)", text)[1]) for text in rows.locator(".origin").all_inner_texts()]


def look_again(page: Page) -> None:
    """Has the page poll now, as it does when its tab comes to the front."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
