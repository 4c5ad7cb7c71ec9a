"""Work of a live run that a replay never does."""

from __future__ import annotations

from contextlib import AbstractContextManager

from harness.replay.recording import Call
from harness.replay.tape import Tape
from harness.trace import Place


def unrecorded(tape: Tape) -> AbstractContextManager[None]:
    """What happens within counts as inside a call, and that call is on no tape."""
    return tape.live(Call("function", "", Place([]), {}))
