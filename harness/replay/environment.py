"""The environment seam: which variables the app reads, so that a replay needs none of them set."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Collection
from types import FrameType
from typing import Any

from harness.replay.recording import Call, Environment, Recording, SecretShape
from harness.replay.secrets import Secrets, is_secret_variable, with_variables_filled

_NUMBER_OR_SWITCH = re.compile(r"-?\d{1,7}(\.\d+)?|true|false|yes|no|on|off", re.I)
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")
_OPENAI_PREFIX = "sk-"


class EnvironmentWatch:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._read: dict[str, str] = {}
        self._read_by_app: set[str] = set()

    def install(self) -> None:
        mapping: Any = type(os.environ)
        lookup = mapping.__getitem__

        def watched(environ: Any, name: Any) -> Any:
            value = lookup(environ, name)
            if environ is os.environ and name not in self._read_by_app:
                self._note(name, value, sys._getframe(1))
            return value

        mapping.__getitem__ = watched

    def summary(self, model_settings: Collection[str], also_secret: Collection[str]) -> Environment:
        """A value is stored only where it cannot be a secret: a number, a switch, or a model's setting."""
        read, found = self._read.copy(), Environment()
        everything = dict(os.environ.items()) | read
        for name, value in sorted(everything.items()):
            is_secret = is_secret_variable(name, value)
            if name in also_secret or (is_secret and (name in read or value in model_settings)):
                found.secrets[name] = SecretShape(len(value), value.startswith(_OPENAI_PREFIX))
            elif (
                name in read and not is_secret and _is_safe(value, model_settings, name in self._read_by_app)
            ):
                found.values[name] = value
            elif name in self._read_by_app:
                found.not_stored.append(name)
        return found

    def _note(self, name: str, value: str, reader: FrameType | None) -> None:
        while reader is not None and reader.f_globals.get("__name__") in (
            "os",
            "collections.abc",
            "_collections_abc",
        ):
            if reader.f_code.co_name in ("__iter__", "copy"):
                return  # a copy of everything says nothing about what the app needs
            reader = reader.f_back
        self._read[name] = value
        if (
            reader is not None
            and not reader.f_code.co_filename.startswith(_LIBRARIES)
            and not _is_ours(reader)
        ):
            self._read_by_app.add(name)
        if is_secret_variable(name, value):
            self._secrets.add(value, name)


def restore(recorded: Environment, secrets: Secrets, given: Collection[str]) -> None:
    """Recorded settings fill in for unset variables. Stand-ins replace keys, even real ones.

    Those `given` by the scenario stay: a variable such as SORT_KEY only sounds like a secret.
    """
    for name, value in recorded.values.items():
        os.environ.setdefault(name, value)
    for name, shape in recorded.secrets.items():
        filler = hashlib.sha256(name.encode()).hexdigest() * (shape.length // 64 + 1)
        if name not in given:
            os.environ[name] = ((_OPENAI_PREFIX if shape.like_openai else "") + filler)[: shape.length]
        secrets.add(os.environ[name], name)


def with_stand_ins(recorded: Recording) -> list[Call]:
    """The calls, with each answer quoting the restored key where it quoted the real one."""
    keys = {name: os.environ[name] for name in recorded.environment.secrets}
    if not keys:
        return recorded.calls
    calls = []
    for call in recorded.calls:
        response, chunks, error = with_variables_filled([call.response, call.chunks, call.error], keys)
        calls.append(dataclasses.replace(call, response=response, chunks=chunks, error=error))
    return calls


def _is_safe(value: str, model_settings: Collection[str], is_read_by_app: bool) -> bool:
    if _NUMBER_OR_SWITCH.fullmatch(value):
        return is_read_by_app
    return value in model_settings and "@" not in value and "?" not in value  # a URL may hold a login


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("agno_port", "harness")
