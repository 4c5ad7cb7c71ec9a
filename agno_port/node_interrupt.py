"""The way to pause that came before `interrupt()`."""

from __future__ import annotations

from typing import Any

from agno_port.compat import interop
from agno_port.errors import GraphInterrupt
from agno_port.results import Interrupt


class NodeInterrupt(GraphInterrupt):
    """Raise it to pause and show `value`. It takes no resume value: the node simply runs again."""

    def __init__(self, value: Any, id: str | None = None) -> None:
        raised = Interrupt(value) if id is None else Interrupt(value, id)
        super().__init__([interop.current().export(raised)])
