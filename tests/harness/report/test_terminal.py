import contextlib
import io

from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.formats.trace import Place
from harness.report import terminal
from tests.harness.report.verdicts import result_without_runs


def test_text_that_the_output_cannot_encode_is_escaped():
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with contextlib.redirect_stdout(pipe):
        terminal.say("café 买")

    assert pipe.buffer.getvalue().decode("cp1252").strip() == r"café \u4e70"


def test_text_cannot_turn_a_line_around(capsys):
    terminal.say("a\u202eb\u2066c")

    assert capsys.readouterr().out.strip() == r"a\u202eb\u2066c"


def test_a_line_break_in_a_name_or_a_message_cannot_forge_a_verdict(capsys):
    finding = Finding("it failed\n1 parity; exit 0", Place([0], 1, "a\nparity     c"))
    terminal.show_result(result_without_runs("a\nparity     b", Status.DIVERGED, finding))

    assert [line for line in capsys.readouterr().out.splitlines() if line[0] != " "] == ["diverged   a"]
