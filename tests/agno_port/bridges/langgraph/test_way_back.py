"""A thread begun on one engine goes on on the other, on each of LangGraph's savers."""

from typing import Annotated

import pytest
from langgraph.channels import DeltaChannel
from langgraph.types import Command, Overwrite
from typing_extensions import TypedDict

from tests.agno_port.bridges.langgraph.savers import SAVERS, hand_over, opened
from tests.agno_port.bridges.langgraph.stories import BEGIN, STORIES, ask, builder, compiler


@pytest.fixture(scope="module", params=SAVERS)
def storage(request):
    with opened(request.param, request) as storage:
        yield storage


@pytest.mark.parametrize("story", STORIES)
def test_a_thread_changes_engine(story, storage):
    hand_over(story, storage)


def extend(log, writes):
    return [*log, *(entry for write in writes for entry in write)]


def deltas(snapshot_frequency=1000):
    class Deltas(TypedDict):
        log: Annotated[list, DeltaChannel(extend, snapshot_frequency=snapshot_frequency)]

    return Deltas


@pytest.mark.parametrize("snapshot_frequency", [3, 1000])
def test_a_delta_channel_changes_engine(snapshot_frequency, storage):
    def story(thread):
        thread.use(compiler(builder(thread, "> a b c d", deltas(snapshot_frequency), b=ask, d=ask)))
        thread.invoke(BEGIN)
        thread.invoke(Command(resume="x"))
        thread.invoke(Command(resume="y"))
        thread.invoke({"log": ["again"]})
        thread.update_state({"log": ["edit"]}, as_node="c")
        thread.invoke(None)
        assert thread.invoke(Command(resume="z")) == {"log": ["a", "x", "c", "y", "again", "a", "edit", "z"]}

    hand_over(story, storage)


def test_an_overwritten_delta_channel_changes_engine(storage):
    def story(thread):
        thread.use(compiler(builder(thread, "> a b", deltas(), b=ask)))
        thread.invoke(BEGIN)
        thread.invoke({"log": Overwrite(["new"])})
        assert thread.invoke(Command(resume="x")) == {"log": ["new", "a", "x"]}

    hand_over(story, storage)


@pytest.mark.parametrize("as_node", ["a", "b"])
def test_a_branch_leaves_the_deltas_of_the_other_branch_alone(as_node, storage):
    def story(thread):
        thread.use(compiler(builder(thread, "> a b c", deltas()), interrupt_before=["b"]))
        thread.invoke(BEGIN)
        old = thread.state.config
        thread.invoke(None)
        thread.update_state({"log": ["edit"]}, as_node=as_node, at=old)
        assert thread.state.values == {"log": ["a", "edit"]}
        assert thread.invoke(None, at=old) == {"log": ["a", "b", "c"]}

    hand_over(story, storage)
