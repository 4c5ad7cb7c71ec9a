"""What a template imports ahead of the measuring processes that fork from it."""

from __future__ import annotations

import contextlib
import importlib
import sys

_FLAME_GRAPH_TEMPLATES = ("base.html", "flamegraph.html", "assets/vendor/bootstrap.min.css")


def preload() -> None:
    """A tool that fails here is left to the measuring process, which says why."""
    for module in ("harness.measure.child", "harness.measure.sides"):
        importlib.import_module(module)
    with contextlib.suppress(Exception):
        importlib.import_module("pytest_benchmark.plugin")
        for plugin in importlib.import_module("_pytest.config").default_plugins:
            importlib.import_module(f"_pytest.{plugin}")
    with contextlib.suppress(Exception):
        importlib.import_module("memray.reporters.flamegraph")
        pages = importlib.import_module("memray.reporters.templates").get_render_environment()
        for page in _FLAME_GRAPH_TEMPLATES:
            pages.get_template(page)
    # Some apps act differently if they find these loaded. With their parts in place, they load again at once.
    for package in ("pytest", "memray"):
        sys.modules.pop(package, None)
