"""Drives the system's Chromium with Playwright."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True, "color_scheme": "dark"}
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
DEVICES = {"phone": PHONE, "desktop": DESKTOP}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """The scope is the module, since Playwright's event loop would break a later test's `asyncio.run`."""
    if not (executable := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser):
    """Open a URL on a device. Fail the test on a script error or a Content-Security-Policy violation."""
    contexts, errors = [], []

    def open_url(url, device=DESKTOP):
        contexts.append(browser.new_context(**device, timezone_id="Asia/Tokyo"))  # the zone of no farm
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.goto(url)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert errors == []


def call_in_thread(function, *arguments):
    """Call a function that uses `asyncio.run`, which cannot share a thread with Playwright."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
