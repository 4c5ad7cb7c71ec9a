"""Running one LangGraph app on either engine, and comparing what was seen. Works from LangGraph 0.6 on."""

import re
from contextlib import contextmanager
from unittest import mock

from langgraph.pregel._loop import PregelLoop
from langgraph.types import StateSnapshot

from agno_port import takeover
from harness import differences

LANGGRAPH, PORTED = "langgraph", "ported"
THREAD = {"configurable": {"thread_id": "1"}}

_GENERATED_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b")


@contextmanager
def running_on(engine):
    """Graphs compiled in the block are `engine`'s. On ours, entering LangGraph's loop fails the test."""
    if engine == LANGGRAPH:
        yield
        return
    # An agent may swallow an exception, so the loop is watched rather than broken.
    watch = mock.patch.object(PregelLoop, "__init__", autospec=True, side_effect=PregelLoop.__init__)
    with takeover(), watch as entered:
        yield
    assert not entered.called, "LangGraph's loop ran"


def on_both(case):
    """Runs `case()` on each engine, requires the same outcome, and returns it."""
    with running_on(LANGGRAPH):
        expected = case()
    with running_on(PORTED):
        seen = case()
    assert_same(expected, seen)
    return seen


def assert_same(expected, seen):
    found = differences(_numbered(expected, {}), _numbered(seen, {}))
    assert not found, "LangGraph != ported\n" + "\n".join(str(one)[:600] for one in found[:10])


def _numbered(value, numbers):
    """Checkpoint, task and question ids matched one to one, as `differences` matches those of messages."""
    if isinstance(value, _Place):
        return _GENERATED_ID.sub(lambda id: f"<{numbers.setdefault(id[0], len(numbers))}>", value)
    if isinstance(artifact := getattr(value, "artifact", None), dict) and "checkpoint_ns" in artifact:
        place = _numbered(places(artifact["checkpoint_ns"]), numbers)  # where deepagents' sub-agent saved
        return value.model_copy(update={"artifact": artifact | {"checkpoint_ns": place}})
    if type(value) is dict:
        return {key: _numbered(value[key], numbers) for key in sorted(value, key=str)}
    if type(value) in (list, tuple):
        return type(value)(_numbered(item, numbers) for item in value)
    return value


class _Place(str):
    """Text that holds generated ids."""


def places(value):
    """Marks the text in `value`, a namespace, config or metadata, as holding generated ids."""
    if isinstance(value, str):
        return _Place(value)
    if isinstance(value, dict):
        # The keys of a checkpoint map are namespaces, so only their order can be kept.
        is_map = any(_GENERATED_ID.search(key) for key in value)
        return places(sorted(value.items())) if is_map else {key: places(item) for key, item in value.items()}
    return type(value)(map(places, value)) if type(value) in (list, tuple) else value


def described(state):
    """Everything in a snapshot but its time."""
    if not isinstance(state, StateSnapshot):
        return places(state)
    tasks = [
        task._asdict()
        | {"id": places(task.id), "state": described(task.state), "error": task.error and str(task.error)}
        for task in state.tasks
    ]
    addresses = {
        "config": places(state.config),
        "parent_config": places(state.parent_config),
        "metadata": places(state.metadata or {}),
    }
    return {**state._asdict(), **addresses, "tasks": tasks, "created_at": bool(state.created_at)}


def history(graph, config=THREAD):
    """Oldest first."""
    return [described(state) for state in graph.get_state_history(config)][::-1]
