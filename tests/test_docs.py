"""The manual is complete, its links lead somewhere, and its longer examples run."""

import importlib
import re
import subprocess
import sys

import pytest

from harness.formats.scenario import Settings
from tests import ROOT
from tests.manual import PAGES, blocks, section
from tests.test_public_surface import MODULES, SINGLE_NAMES


def test_the_engine_example_runs_without_langgraph_or_langchain():
    (example,) = blocks(PAGES["engine.md"], "python")
    blocked = "import sys\nsys.modules.update(langgraph=None, langchain_core=None)\n"
    run = subprocess.run([sys.executable, "-c", blocked + example], cwd=ROOT, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr


def test_the_workflow_examples_run():
    text = section("workflows.md", "Workflows") + section("workflows.md", "Metrics")
    examples = "".join(blocks(text, "python"))
    run = subprocess.run([sys.executable, "-c", examples], cwd=ROOT, capture_output=True, text=True)

    assert (run.returncode, "assert" in examples) == (0, True), run.stderr


@pytest.mark.parametrize("module", [*MODULES, *SINGLE_NAMES])
def test_every_public_name_is_documented(module):
    names = SINGLE_NAMES.get(module) or importlib.import_module(module).__all__
    text = PAGES["engine.md"] if module == "agno_port" else "".join(PAGES.values())

    assert [name for name in names if not re.search(rf"[`. ]{name}[`(]", text)] == []


def test_every_command_and_option_is_in_the_reference():
    surface = (ROOT / "tests" / "public_surface.txt").read_text(encoding="utf-8")
    missing = [
        (command, option)
        for command, option in re.findall(r"^(agno-port [a-z ]+?)( --.*)?$", surface, re.MULTILINE)
        if not re.search(rf"^{command}\b.*{option.strip()}\b", PAGES["reference.md"], re.MULTILINE)
    ]

    assert missing == []


def test_every_setting_is_in_the_reference():
    keys = [field.alias or name for name, field in Settings.model_fields.items()]

    assert [key for key in keys if f"`{key}`" not in section("reference.md", "scenario.toml")] == []


def test_the_readme_lists_every_page():
    assert {"README.md", *re.findall(r"\(docs/(\w+\.md)\)", section("README.md", "Documentation"))} == set(
        PAGES
    )


def headings_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_within_the_manual_leads_somewhere():
    links = [
        (page, *link)
        for pattern in ("*.md", "docs/*.md", "reports/*.md")
        for page in ROOT.glob(pattern)
        for link in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8"))
    ]
    broken = [
        (page.name, path, heading)
        for page, path, heading in links
        for target in [page.parent / path if path else page]
        if not target.exists() or (heading and heading not in headings_of(target))
    ]

    assert links and broken == []
