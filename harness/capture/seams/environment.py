"""The environment seam: which variables the app reads, so that a replay needs none of them set."""

from __future__ import annotations

import copy
import dataclasses
import functools
import hashlib
import io
import os
import re
import sys
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path
from types import FrameType
from typing import Any

from dotenv import dotenv_values

from harness.formats.recording import Body, Effect, Environment, Recording, SecretShape, with_inner_calls
from harness.formats.trace import FileState
from harness.patching.frames import is_app, module_of
from harness.patching.registry import patch, patched
from harness.secrets import marks
from harness.secrets.detection import looks_like_a_key
from harness.secrets.places import secret_url_parts, url_part_name
from harness.secrets.scrubber import Secrets

_NUMBER_OR_SWITCH = re.compile(r"-?\d{1,7}(\.\d+)?|true|false|yes|no|on|off", re.I)
_PROVIDER = re.compile(r"^[a-z_-]{2,24}[:/]")  # as in openai:gpt-5, of which a model keeps only the end
_MAPPING_MODULES = ("os", "collections.abc", "_collections_abc")
_OPENAI_PREFIX = "sk-"
_SHORTEST_KEY = 20
_CHOSEN_BY_A_PERSON = re.compile(r"PASS|PWD", re.I)
_PLAIN_LOOKUP = type(os.environ).__getitem__


class EnvironmentWatch:
    """Notes which variables are read and by whom, and tells the scrubber of those that hold secrets."""

    def __init__(self, secrets: Secrets, root: Path) -> None:
        self._secrets = secrets
        self._in_dotenv_file = in_dotenv_file(root)
        self._read: dict[str, str] = {}
        self._read_by_app: set[str] = set()
        self._set_by_app: set[str] = set()

    def install(self, stand_ins: Collection[str] = ()) -> None:
        """Watch `os.environ`. No .env file replaces the variables named in `stand_ins`."""
        mapping: Any = type(os.environ)
        lookup, assign = mapping.__getitem__, mapping.__setitem__

        def watched_lookup(environ: Any, name: Any) -> Any:
            value = lookup(environ, name)
            if environ is os.environ and name not in self._read_by_app:
                self._note(name, value, sys._getframe(1))
            return value

        def watched_assign(environ: Any, name: Any, value: Any) -> None:
            if environ is os.environ and isinstance(name, str) and isinstance(value, str):
                if module_of(sys._getframe(1)).startswith("dotenv"):
                    self._set_by_app.discard(name)
                    self._secrets.add_variables({name: value})
                    if name in stand_ins:
                        return
                elif self._secrets.is_secret_variable(name, value):
                    # What a run computes must not read the same whatever it is, as a variable's name would.
                    self._set_by_app.add(name)
                    self._secrets.add(value)
            assign(environ, name, value)

        patch(mapping, "__getitem__", watched_lookup)
        patch(mapping, "__setitem__", watched_assign)

    def paused(self) -> AbstractContextManager[None]:
        """Meanwhile, variables are read at full speed and unseen."""
        return patched(type(os.environ), "__getitem__", _PLAIN_LOOKUP)

    def with_secrets(self, secrets: Secrets) -> EnvironmentWatch:
        """What has been read so far, for a run that knows further secrets."""
        twin = copy.copy(self)
        twin._secrets = secrets
        return twin

    def values_of(self, names: Collection[str]) -> list[str]:
        return [self._read[name] for name in names]

    def summary(
        self, model_settings: Collection[str], models: Collection[str], also_secret: Collection[str]
    ) -> Environment:
        """What a recording stores. It has values only for numbers, switches and a model's settings."""
        read, found = self._read.copy(), Environment()
        everything = self._in_dotenv_file | dict(os.environ.items()) | read | self._secrets.by_variable()
        urls = {
            name: url
            for name, url in self._secrets.urls().items()
            if name in read or marks.variables_named_in(url) & set(also_secret)
        }
        also_secret = {*also_secret, *marks.variables_named_in(list(urls.values()))}
        model_names = {word for description in models for word in description.split()}
        for name, value in sorted(everything.items()):
            # pydantic-settings copies all variables unseen. Another field of a model may be a short key.
            is_used = name in read or "://" in value or _names_a_model(value, model_names)
            is_secret = self._secrets.is_secret_variable(name, value)
            if name in urls:
                found.secrets[name], found.values[name] = SecretShape(), urls[name]
            elif name in also_secret or (is_secret and (name in read or value in model_settings)):
                found.secrets[name] = _shape_of(name, value)
                if (mark := self._secrets.mark_of(value)) and mark != marks.placeholder(name):
                    found.values[name] = mark  # it shares its value, or the app set it
            elif is_used and not is_secret and self._is_safe(name, value, model_settings):
                found.values[name] = value
            elif name in self._read_by_app:
                found.not_stored.append(name)
        return found

    def _is_safe(self, name: str, value: str, model_settings: Collection[str]) -> bool:
        if _NUMBER_OR_SWITCH.fullmatch(value):
            is_safe = name in self._read_by_app
        else:
            is_a_setting = value in model_settings or _names_a_model(value, model_settings)
            is_safe = is_a_setting and "@" not in value and "?" not in value  # a URL's login
        return is_safe and self._secrets.scrub(value) == value

    def _note(self, name: str, value: str, reader: FrameType | None) -> None:
        while reader is not None and module_of(reader) in _MAPPING_MODULES:
            if reader.f_code.co_name in ("__iter__", "copy"):
                return  # a copy of everything says nothing about what the app needs
            reader = reader.f_back
        is_new, self._read[name] = self._read.get(name) != value, value
        if reader is not None and is_app(reader):
            self._read_by_app.add(name)
        if is_new and name not in self._set_by_app:
            self._secrets.add_variable(name, value)


def _shape_of(name: str, value: str) -> SecretShape:
    """A vendor's keys all have one length. That of a password would help to guess it."""
    if len(value) >= _SHORTEST_KEY and looks_like_a_key(value) and not _CHOSEN_BY_A_PERSON.search(name):
        return SecretShape(len(value), value.startswith(_OPENAI_PREFIX))
    return SecretShape(like_openai=value.startswith(_OPENAI_PREFIX))


def _names_a_model(value: str, model_settings: Collection[str]) -> bool:
    name = _PROVIDER.sub("", value)
    return bool(name) and name in model_settings


def in_dotenv_file(root: Path) -> dict[str, str]:
    """An app may read the file without setting a variable, as pydantic-settings does."""
    try:
        text = (root / ".env").read_text(encoding="utf-8-sig", errors="replace")
    except OSError:  # there is none, or it is a virtual environment
        return {}
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}


def restore(recorded: Recording, secrets: Secrets, given: Collection[str]) -> None:
    """Recorded settings fill in for unset variables. Stand-ins replace keys, even real ones.

    Those `given` by the scenario stay: a variable such as SORT_KEY only sounds like a secret.
    Each answer in the recording now quotes a stand-in where it quoted a secret.
    """
    variables, stand_ins = recorded.environment, {}
    for name, value in variables.values.items():
        if name not in variables.secrets:
            os.environ.setdefault(name, value)
    urls = {
        name: value
        for name, value in variables.values.items()
        if name in variables.secrets and not marks.MARK.fullmatch(value)
    }
    kept = {name: os.environ[name] for name in given}
    for name in urls.keys() & given:
        for index, (start, end) in enumerate(secret_url_parts(name, kept[name])):
            kept[url_part_name(name, index)] = kept[name][start:end]
    for name, shape in variables.secrets.items():
        if name not in urls:
            mark = variables.values.get(name, marks.placeholder(name))
            stand_ins[mark] = os.environ[name] = kept[name] if name in kept else _stand_in(mark, shape)
            secrets.add_stand_in(stand_ins[mark], mark)

    stand_in_for = functools.partial(_stand_in_among, stand_ins, secrets)
    for name in urls.keys() - given:
        os.environ[name] = marks.filled(urls[name], stand_in_for)
    _fill_marks(recorded, stand_in_for)


def restore_for_a_renewal(recorded: Recording, secrets: Secrets) -> None:
    """The variables stay as they are, so an answer quotes a stand-in only for a secret that none holds."""
    variables, environ = recorded.environment, os.environ.copy()
    for name in variables.secrets.keys() & environ.keys():  # some were known as secrets only by their use
        if name not in variables.values:
            secrets.add(environ[name], name)
        elif name not in secrets.urls() and not marks.MARK.fullmatch(variables.values[name]):
            secrets.add_setting(name, environ[name], {name: environ[name]})
    known = {marks.placeholder(name): value for name, value in secrets.by_variable().items()}
    _fill_marks(recorded, functools.partial(_stand_in_among, known, secrets))


def _stand_in_among(stand_ins: dict[str, str], secrets: Secrets, mark: str) -> str:
    if mark not in stand_ins:
        stand_ins[mark] = _stand_in(mark, SecretShape())
        secrets.add_stand_in(stand_ins[mark], mark)
    return stand_ins[mark]


def _fill_marks(recorded: Recording, value_of: Callable[[str], str | None]) -> None:
    """Give the answers in a recording a value where they quoted a secret."""

    def filled(effect: Effect) -> Effect:
        value, answer = marks.filled([effect.value, effect.answer], value_of)
        return dataclasses.replace(effect, value=value, answer=answer)

    def filled_file(file: FileState) -> FileState:
        path, text, entries = marks.filled([file.path, file.text, file.entries], value_of)
        return dataclasses.replace(file, path=path, text=text, entries=entries)

    calls = with_inner_calls(recorded.calls)
    answers = marks.filled([[call.response, call.chunks, call.error] for call in calls], value_of)
    for call, answer in zip(calls, answers, strict=True):
        call.response, call.chunks, call.error = answer
        call.effects, call.files = list(map(filled, call.effects)), list(map(filled_file, call.files))
    holders: list[Recording | Body] = [recorded, *filter(None, (call.body for call in calls))]
    for holder in holders:
        holder.files = list(map(filled_file, holder.files))
        for query in (query for database in holder.databases for query in database.queries):
            query.rows = marks.filled(query.rows, value_of)


def _stand_in(mark: str, shape: SecretShape) -> str:
    filler = hashlib.sha256((marks.variable_of(mark) or mark).encode()).hexdigest() * (shape.length // 64 + 1)
    return ((_OPENAI_PREFIX if shape.like_openai else "") + filler)[: shape.length]
