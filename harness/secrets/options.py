"""Keeping what the user typed into `--input`, `--turns` and `--config` fit to commit."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Collection
from typing import Any

from harness.secrets.detection import in_credentials, is_secret_option
from harness.secrets.marks import marks_in, placeholder, variable_of
from harness.secrets.places import is_secret_number
from harness.secrets.scrubber import Secrets
from harness.values.freeze import freeze


def with_secrets_named(options: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    """`options` with each secret replaced by the name of a variable, which is set for the live run."""
    fields = learn_secrets(options, secrets)

    def replace(field: str, text: str) -> str:
        def name(key: str) -> str:
            return _held_by_a_variable(fields.setdefault(key, field), key)

        (named,) = secrets.scrub({field: text}, name).values()
        return str(named)

    return {name: _map_texts(replace, name, value) for name, value in options.items()}


def learn_secrets(options: dict[str, Any], secrets: Secrets) -> dict[str, str]:
    """A copy may come before the field that gives it away, so all are learnt first. Gives their fields."""
    fields: dict[str, str] = {}  # by the secret, the one that its variable is named after

    def learn(field: str, text: str) -> str:
        for key in in_credentials(text) if is_secret_option(field, text) else ():
            secrets.add(key)
            fields.setdefault(key, field)
        return text

    _map_texts(learn, "", options)
    secrets.scrub(freeze(options))
    return fields


def named_marks(options: dict[str, Any], taken: Collection[str]) -> dict[str, str]:
    """For each numbered mark in scrubbed `options`, that of a variable which is not among `taken`."""
    variables: dict[str, str] = {}

    def name(field: str, text: str) -> str:
        for mark in sorted(marks_in(text) - variables.keys()):
            if not variable_of(mark):
                names = (_variable_for(field) + "_" * count for count in itertools.count())
                variables[mark] = next(one for one in names if one not in (*taken, *variables.values()))
        return text

    _map_texts(name, "", options)
    return {mark: placeholder(variable) for mark, variable in variables.items()}


def _variable_for(field: str) -> str:
    return "AGNO_PORT_" + re.sub(r"\W", "_", field, flags=re.ASCII).upper()


def _map_texts(change: Callable[[str, str], str], field: str, value: Any) -> Any:
    """`change` is told the name of the field that each text is in."""
    if isinstance(value, dict):
        return {change("name", key): _map_texts(change, key, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(change, field, item) for item in value]
    if type(value) is int and is_secret_number(field, value):
        value = str(value)  # a variable can hold only text
    return change(field, value) if isinstance(value, str) else value


def _held_by_a_variable(field: str, value: str) -> str:
    variable = _variable_for(field)
    while os.environ.setdefault(variable, value) != value:
        variable += "_"
    return placeholder(variable)
