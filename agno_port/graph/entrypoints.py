"""The blueprint of an `@entrypoint`: one node, which takes the run's input itself and writes two keys."""

from __future__ import annotations

from typing import Any

from agno_port.compat.constants import PREVIOUS
from agno_port.control import END
from agno_port.graph.blueprint import Blueprint, NodeSpec
from agno_port.state.channels import LastValue
from agno_port.state.updates import Write


def blueprint_of(name: str, node: NodeSpec, output: Any, saved: Any, context_schema: Any) -> Blueprint:
    """`output` and `saved` are the types of what it returns, and of the next run's `previous`."""
    blueprint = Blueprint(dict, node.input_schema, output, context_schema, entrypoint=name)
    blueprint.channels = {END: LastValue(output), PREVIOUS: LastValue(saved)}
    blueprint.nodes = {name: node}
    return blueprint


def writes_of(result: Any) -> list[Write]:
    # By its name, since it may be LangGraph's class or ours.
    if any(kind.__qualname__ == "entrypoint.final" for kind in type(result).__mro__):
        return [(END, result.value), (PREVIOUS, result.save)]
    return [(END, result), (PREVIOUS, result)]
