"""Reads a page in a browser. With SCREENSHOTS set to a folder, each state is saved there."""

import base64
import os
from pathlib import Path

from support.pipeline import wait_for


def text(browser, selector):
    script = "return document.querySelector(arguments[0])?.innerText ?? ''"
    return browser.execute_script(script, selector)


def shows(browser, selector, words):
    wait_for(lambda: words in text(browser, selector), seconds=60)


def predict(browser, **typed):
    for name, value in typed.items():
        (field := browser.find_element("name", name)).clear()
        field.send_keys(value)
    browser.find_element("css selector", "#profile button").click()


def assert_fits(browser, state):
    """Nothing pokes out sideways, and charts can be read."""
    width, needed, smallest = browser.execute_script(
        """const sizes = [...document.querySelectorAll("svg text")].map(
             (one) => parseFloat(getComputedStyle(one).fontSize) * one.getScreenCTM().a);
           return [innerWidth, document.documentElement.scrollWidth, Math.min(99, ...sizes)]"""
    )
    cut_off = """return Object.values(window.Chart?.instances ?? {}).flatMap((chart) =>
                   chart.scales.y.getLabelItems().filter(({ label, options }) =>
                     chart.ctx.measureText(label).width > options.translation[0] + 1))"""
    if folder := os.environ.get("SCREENSHOTS"):
        window = browser.current_window_handle
        picture = browser.browsing_context.capture_screenshot(context=window, origin="document")
        path = Path(folder) / f"{state}-{browser.name}-{width}.png"
        path.write_bytes(base64.b64decode(picture))
    assert needed <= width and smallest >= 11 and not browser.execute_script(cut_off)
