import re
import subprocess
import sys
from pathlib import Path

import agno_port

ROOT = Path(__file__).parents[1]
ENGINE_PAGE = (ROOT / "docs" / "engine.md").read_text(encoding="utf-8")


def test_the_engine_example_runs_without_langgraph_or_langchain():
    example = re.search(r"```python\n(.*?)```", ENGINE_PAGE, re.DOTALL)[1]
    blocked = "import sys\nsys.modules.update(langgraph=None, langchain_core=None)\n"
    run = subprocess.run([sys.executable, "-c", blocked + example], cwd=ROOT, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr


def test_the_workflow_examples_run():
    page = (ROOT / "docs" / "workflow.md").read_text(encoding="utf-8")
    examples = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    run = subprocess.run([sys.executable, "-c", examples], cwd=ROOT, capture_output=True, text=True)

    assert (run.returncode, "assert" in examples) == (0, True), run.stderr


def test_every_public_name_is_documented():
    assert [name for name in agno_port.__all__ if f"`{name}`" not in ENGINE_PAGE] == []


def headings_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_within_the_manual_leads_somewhere():
    links = [
        (page, *link)
        for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
        for link in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8"))
    ]
    broken = [
        (page.name, path, heading)
        for page, path, heading in links
        for target in [page.parent / path if path else page]
        if not target.exists() or (heading and heading not in headings_of(target))
    ]

    assert (len(links) > 100, broken) == (True, [])
