"""The seam for the shell that LangChain's `ShellToolMiddleware` keeps open.

Its tool is captured like any other, but the middleware also runs commands as an agent starts and ends. So
each command is a call, and a replay starts no shell.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from harness.capture.tape import Codec, Request, Tape
from harness.patching.registry import patch
from harness.patching.wrapping import when_imported, wrap_method


def install(tape: Tape, *, is_offline: bool) -> None:
    def execute(run: Callable[..., Any], session: Any, command: str, **options: Any) -> Any:
        request = Request("function", "shell", {"args": {"command": command, **options}}, Codec())
        return tape.call(request, lambda: run(session, command, **options))

    def on_import(module: Any) -> None:
        wrap_method(module.ShellSession, "execute", execute)
        if is_offline:
            patch(module.ShellSession, "start", lambda session: None)

    when_imported("langchain.agents.middleware.shell_tool", on_import)
