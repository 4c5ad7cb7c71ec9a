"""Starting replays as forks of a template process."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import select
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

# Python and LangGraph read these as they start, so a template serves only those who agree on them.
_READ_AT_IMPORT = ("PYTHON", "LANGGRAPH_")
# Slow to import, and these classes read their settings only when a model is made.
_LIBRARIES_BY_MODEL = {
    "ChatOpenAI": ("langchain_openai", "openai.resources"),
    "ChatAnthropic": ("langchain_anthropic",),
}

_templates: dict[object, subprocess.Popen[bytes]] = {}


class NoTemplate(Exception):
    """The template process has died."""


def libraries_behind(models: Sequence[str]) -> list[str]:
    """What to load ahead for a recording of these models."""
    classes = {model.partition(" ")[0] for model in models}
    return [name for cls, names in _LIBRARIES_BY_MODEL.items() if cls in classes for name in names]


def run_forked(
    command: Sequence[str], environ: Mapping[str, str], files: Mapping[str, Path], timeout: float
) -> int | None:
    """The exit status of a fork of the template that `command` starts; None if it ran out of time."""
    key = (*command, *(entry for entry in sorted(environ.items()) if entry[0].startswith(_READ_AT_IMPORT)))
    if key not in _templates or _templates[key].poll() is not None:
        _templates[key] = _start(command, environ)
    template = _templates[key]
    assert template.stdin is not None and template.stdout is not None
    order = {"cwd": os.getcwd(), "environ": environ, **{name: str(path) for name, path in files.items()}}
    try:
        template.stdin.write(json.dumps(order).encode() + b"\n")
        fork = int(template.stdout.readline())
        try:
            has_ended = bool(select.select([template.stdout], [], [], timeout)[0])
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(fork, signal.SIGKILL)  # with whatever the app started
            status = int(template.stdout.readline())
    except (BrokenPipeError, ValueError) as error:
        raise NoTemplate from error
    return status if has_ended else None


def _start(command: Sequence[str], environ: Mapping[str, str]) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    template = subprocess.Popen(command, env=environ, stdin=pipe, stdout=pipe, bufsize=0, process_group=0)
    atexit.register(_stop, template)
    return template


def _stop(template: subprocess.Popen[bytes]) -> None:
    with template:
        template.kill()
