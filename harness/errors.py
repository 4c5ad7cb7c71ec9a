"""The errors that end a command without a verdict."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class BadInput(Exception):
    """Wrong usage or an unreadable file. The message names the file and the cause."""


class InternalError(Exception):
    """A fault of agno-port's own in a child process, which must not be taken for the app's."""


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    cause = (
        "unknown key"
        if problem["type"] == "extra_forbidden"
        else problem["msg"].removeprefix("Value error, ")
    )
    return f"{where}: {cause}" if where else cause
