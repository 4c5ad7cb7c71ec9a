import contextlib
import io

from harness import terminal


def test_text_that_the_output_cannot_encode_is_escaped():
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with contextlib.redirect_stdout(pipe):
        terminal.say("café 买")

    assert pipe.buffer.getvalue().decode("cp1252").strip() == r"café \u4e70"


def test_text_cannot_turn_a_line_around(capsys):
    terminal.say("a\u202eb\u2066c")

    assert capsys.readouterr().out.strip() == r"a\u202eb\u2066c"
