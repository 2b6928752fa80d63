"""Reads a page in a browser. With SCREENSHOTS set to a folder, each state is saved there."""

import base64
import os
from pathlib import Path


def text(browser, selector):
    script = "return document.querySelector(arguments[0])?.innerText ?? ''"
    return browser.execute_script(script, selector)


def assert_fits(browser, state):
    """Nothing pokes out sideways, and charts can be read."""
    width, needed, smallest = browser.execute_script(
        """const sizes = [...document.querySelectorAll("svg text")].map(
             (one) => parseFloat(getComputedStyle(one).fontSize) * one.getScreenCTM().a);
           return [innerWidth, document.documentElement.scrollWidth, Math.min(99, ...sizes)]"""
    )
    if folder := os.environ.get("SCREENSHOTS"):
        window = browser.current_window_handle
        picture = browser.browsing_context.capture_screenshot(context=window, origin="document")
        path = Path(folder) / f"{state}-{browser.name}-{width}.png"
        path.write_bytes(base64.b64decode(picture))
    assert needed <= width and smallest >= 11
