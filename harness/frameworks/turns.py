"""Running a graph for several turns on one new thread."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agno_port import checkpoint, either
from harness.frameworks.langgraph.classes import BaseCheckpointSaver, InMemorySaver, Pregel, as_lent
from harness.versions import has_langgraph

if TYPE_CHECKING or has_langgraph():
    from langgraph.types import Command  # both engines take this one
else:
    from agno_port import Command

_THREAD = "scenario"


def on_a_thread(config: dict[str, Any]) -> dict[str, Any]:
    return {**config, "configurable": {"thread_id": _THREAD, **config.get("configurable", {})}}


async def converse(
    graph: Any,
    input: Any,
    turns: list[dict[str, Any]],
    config: dict[str, Any],
    *,
    is_async: bool,
    context: dict[str, Any] | None = None,
) -> Any:
    """The result of the input and of each turn; that of an edit is the state it leaves."""
    # A graph made for a server has no saver and is lent one. A port that has lost its own must not pass.
    has_own_saver = bool(graph.checkpointer)
    saver = _empty_saver_for(graph)
    graph = graph.copy({"checkpointer": saver if has_own_saver else as_lent(saver)})
    results = await _take_turns(graph, [{"input": input}, *turns], on_a_thread(config), is_async, context)
    return {"has_own_saver": has_own_saver, "turns": results}


def _empty_saver_for(graph: Any) -> Any:
    """Of the kind that the graph has, so that values are saved as they would be; never the user's own."""
    if isinstance(graph.checkpointer, BaseCheckpointSaver):
        return InMemorySaver(serde=graph.checkpointer.serde)
    return (
        InMemorySaver()
        if isinstance(graph, Pregel) and not graph.checkpointer
        else checkpoint.InMemorySaver()
    )


async def _take_turns(
    graph: Any, turns: list[dict[str, Any]], config: dict[str, Any], is_async: bool, context: Any
) -> list[Any]:
    async def call(method: str, *arguments: Any, **options: Any) -> Any:
        return await either.call(is_async, graph, method, *arguments, **options)

    results = []
    for turn in turns:
        if "update" in turn:
            await call("update_state", config, turn["update"], turn.get("as_node"))
            state = await call("get_state", config)
            results.append({"values": state.values, "next": list(state.next)})
            continue
        input = turn.get("input")
        if "resume" in turn:
            input = Command(resume=turn["resume"])
        elif "answers" in turn:
            questions = (await call("get_state", config)).interrupts
            if len(questions) != len(turn["answers"]):
                raise ValueError(
                    f"the turn has {len(turn['answers'])} answers, but {len(questions)} questions are open"
                )
            input = Command(
                resume={asked.id: answer for asked, answer in zip(questions, turn["answers"], strict=True)}
            )
        results.append(await call("invoke", input, config, context=context))
    return results
