"""Each format's text for a stored result: an old one, one with every measurement, and a changed prompt."""

from pathlib import Path

import pytest

from harness.report import junit, markdown, model
from harness.report.outline import of_scenario, outline
from tests.gold import assert_gold

HERE = Path(__file__).parent


def page_sections(report):
    """The words of the page's charts and tables, without its markup."""
    page, lines = outline(report), []
    own = (of_scenario(entry, page) for entry in page.entries)
    for section in filter(None, (page.gains, *own, page.tested, page.risks, page.runs, page.method)):
        lines += [
            f"## {section.title or 'Under the steps'}",
            *(" ".join([line.text, *line.names]) for line in section.lines),
        ]
        for chart in section.charts:
            lines += [f"### {chart.title}", *[chart.note] * bool(chart.note)]
            for group in chart.groups:
                said = (part for bar in group.bars for part in (bar.label, bar.value, bar.detail))
                lines.append(" | ".join(filter(None, (group.label, *said, group.note))))
        for table in section.tables:
            cells = ([one.text + f" ({one.detail})" * bool(one.detail) for one in row] for row in table.rows)
            lines += [" | ".join(row).rstrip() for row in (table.headings, *cells)]
    return "\n".join(lines)


@pytest.mark.parametrize("result", ["version_1", "measured", "changed"])
@pytest.mark.parametrize(
    ("suffix", "render"), [("md", markdown.render), ("xml", junit.render), ("txt", page_sections)]
)
def test_a_stored_result_is_rendered_as_in_its_gold_file(result, suffix, render):
    assert_gold(render(model.load(HERE / f"{result}.json")), HERE / "gold" / f"{result}.{suffix}")
