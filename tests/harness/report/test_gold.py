"""Each format's text for a stored result: one that diverged, and one with every measurement."""

from pathlib import Path

import pytest

from harness.report import junit, markdown, model
from harness.report.outline import details
from tests.gold import assert_gold

HERE = Path(__file__).parent


def page_sections(report):
    """The words of the page's tables, without its markup."""
    lines = []
    for section in details(report):
        lines += [f"## {section.title}", *section.notes]
        for table in section.tables:
            lines += [f"### {table.title or ''}".rstrip(), " | ".join(table.headings)]
            cells = (
                [cell.text + f" ({cell.detail})" * bool(cell.detail) for cell in row] for row in table.rows
            )
            lines += [" | ".join(row).rstrip() for row in cells]
    return "\n".join(lines)


@pytest.mark.parametrize("result", ["version_1", "measured"])
@pytest.mark.parametrize(
    ("suffix", "render"), [("md", markdown.render), ("xml", junit.render), ("txt", page_sections)]
)
def test_a_stored_result_is_rendered_as_in_its_gold_file(result, suffix, render):
    assert_gold(render(model.load(HERE / f"{result}.json")), HERE / "gold" / f"{result}.{suffix}")
