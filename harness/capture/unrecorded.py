"""Work of a live run that a replay never does."""

from __future__ import annotations

from contextlib import AbstractContextManager

from harness.capture.tape import Tape
from harness.formats.recording import Call
from harness.formats.trace import Place


def unrecorded(tape: Tape) -> AbstractContextManager[None]:
    """What happens within counts as inside a call, and that call is on no tape."""
    return tape.live(Call("function", "", Place([]), {}))
