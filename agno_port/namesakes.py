"""The function that rebuilds a pickled `Command`, `Send` or policy. Pickles name it, so it cannot move."""

from typing import Any


def blank(kind: Any, *arguments: Any) -> Any:
    return kind.__new__(kind, *arguments)
