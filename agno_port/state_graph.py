"""The builder that users start from."""

from __future__ import annotations

import os
from types import GenericAlias
from typing import Any, Self

from agno_port.checkpoint.saver import Saver
from agno_port.compat import interop
from agno_port.compiled import CompiledGraph
from agno_port.graph.builder import GraphBuilder
from agno_port.graph.plan import Plan


class StateGraph(GraphBuilder):
    """A graph of nodes that read one shared state and return updates to it."""

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)

    def validate(self, interrupt: Any = None) -> Self:
        """Raise what `compile` would, given these nodes to pause at."""
        CompiledGraph(Plan(self._with_defaults()), interrupt_before=interrupt)
        return self

    def compile(
        self,
        checkpointer: Any = None,
        *,
        cache: Any = None,
        store: Any = None,
        interrupt_before: Any = None,
        interrupt_after: Any = None,
        debug: bool = False,
        name: str | None = None,
        transformers: Any = None,
        strict: bool = False,
        overlap: str | os.PathLike[str] | None = None,
    ) -> CompiledGraph:
        """Check the graph and freeze it. Later changes to the builder do not reach the result.

        With `strict`, an unknown key, an unknown route or a write of the wrong type is an error.
        `overlap` is the file of a plan from `agno-port overlap`, whose stages then run side by side.
        """
        if checkpointer not in (None, True, False) and not isinstance(
            interop.current().adopt(checkpointer), Saver
        ):
            raise TypeError(
                f"Invalid checkpointer: expected a saver or a boolean, got {type(checkpointer).__name__}"
            )
        graph = CompiledGraph(
            Plan(self._with_defaults()),
            name=name,
            store=store,
            checkpointer=checkpointer,
            cache=cache,
            interrupt_before=interrupt_before,
            interrupt_after=interrupt_after,
            debug=debug,
        )
        if transformers:
            graph.stream_transformers = transformers
        if overlap is not None:
            graph = graph._overlapping(overlap)
        return graph._strictly() if strict else graph
