"""Headless Chromium. As a command, this retakes the README's screenshot: `INDEX.html OUT.png`."""

import contextlib
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests import quick

CHROMIUM = shutil.which("chromium")
FIRST_SCREEN = {"width": 1280, "height": 800}

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def chromium():
    quick.skip()
    assert CHROMIUM, "chromium is not on PATH"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET) as browser,
    ):
        yield browser


if __name__ == "__main__":
    source, picture = sys.argv[1:]
    with chromium() as browser:
        tab = browser.new_page(viewport=FIRST_SCREEN, device_scale_factor=0.8)  # as wide as a README
        tab.goto(Path(source).resolve().as_uri())
        tab.screenshot(path=picture)
