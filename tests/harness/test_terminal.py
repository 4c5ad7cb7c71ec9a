import contextlib
import io

from harness import terminal


def test_text_that_the_output_cannot_encode_is_escaped():
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with contextlib.redirect_stdout(pipe):
        terminal.say("café 买")

    assert pipe.buffer.getvalue().decode("cp1252").strip() == r"café \u4e70"
