import operator
from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, Optional

import pytest
from typing_extensions import TypedDict

from tests.agno_port.arms import Raised, check, gives, outcome, raises, returns

INVALID = Raised("InvalidUpdateError")


def schema(**keys):
    return TypedDict("Schema", keys)


def pair(left, right):
    return [left, right]


@gives({"items": [], "product": 0, "total": 5})
def test_plain_keys_start_absent_and_reducer_keys_start_empty(arm):
    keys = schema(
        plain=int,
        items=Annotated[Sequence[str], operator.add],
        product=Annotated[int, operator.mul],
        total=Annotated[int, operator.add],
    )
    return arm.invoke(arm.graph("> a", keys, a=returns({"total": 3})), {"product": 7, "total": 2})


@pytest.mark.parametrize("kind", [Optional[int], int | str, Any])  # noqa: UP045
def test_a_reducer_key_with_no_empty_value_stores_its_first_write(kind):
    def case(arm):
        keys = schema(k=Annotated[kind, pair], x=int)
        idle, writing = (arm.graph("> a", keys, a=returns(update)) for update in (None, {"k": 2}))
        wrapped = arm.invoke(idle, {"k": arm.Overwrite(1)})["k"]
        return [arm.invoke(idle, {"x": 1}), arm.invoke(writing, {"k": 1}), wrapped == arm.Overwrite(1)]

    check(case, [{"x": 1}, {"k": [1, 2]}, True])


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (Annotated[int, "note", operator.add], 3),
        (Annotated[int, operator.add, "note"], 2),
        (NotRequired[Annotated[int, operator.add]], 3),
        (Annotated[NotRequired[int], operator.add], 3),
        (Optional[Annotated[int, operator.add]], 2),  # noqa: UP045
        (Annotated[int, lambda only: only], Raised(ValueError)),
        (Annotated[int, max], Raised(ValueError)),
    ],
)
def test_where_an_annotation_holds_a_reducer(hint, expected):
    check(
        lambda arm: arm.invoke(arm.graph("> a", schema(k=hint), a=returns({"k": 2})), {"k": 1})["k"], expected
    )


@gives([{"a": {"x": 1}}, {"b": {"x": 1}}, INVALID])
def test_equal_writes_to_a_plain_key_conflict_after_they_are_streamed(arm):
    *updates, last = arm.stream(arm.graph("> a, > b", a=returns({"x": 1}), b=returns({"x": 1})), {})
    return [*sorted(updates, key=repr), last]


@raises("InvalidUpdateError")
def test_one_node_can_conflict_with_itself(arm):
    return arm.log(arm.graph("> a", a=returns([arm.Command(update={"x": 1}), {"x": 2}])))


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda arm: arm.Overwrite(["only"]),
        lambda arm: {"__overwrite__": ["only"]},
        lambda arm: {"type": "__overwrite__", "value": ["only"]},
    ],
)
def test_an_overwrite_beats_every_other_write_of_its_step(overwrite):
    def case(arm):
        node = returns({"log": overwrite(arm)})
        plain = arm.invoke(arm.graph("> a", a=returns({"x": overwrite(arm)})), {})["x"]
        twice = outcome(arm.log, arm.graph("> a, > b", a=node, b=node))
        return [arm.log(arm.graph("> a, > b, > c", b=node)), twice, plain == overwrite(arm)]

    check(case, [["only"], INVALID, True])


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"unknown": 1}, {"x": 1, "k": []}),
        (None, {"x": 1, "k": []}),
        ({}, {"x": 1, "k": []}),
        ({"x": None, "k": None}, {"x": None, "k": [[], None]}),
        (5, INVALID),
        ("text", INVALID),
        ([], INVALID),
        ([{"x": 2}], INVALID),
    ],
)
def test_what_a_return_value_writes(result, expected):
    keys = schema(x=int, k=Annotated[list, pair])
    check(lambda arm: arm.invoke(arm.graph("> a", keys, a=returns(result)), {"x": 1, "other": 2}), expected)


@gives([1, 2, 3])
def test_a_list_of_commands_and_dicts_applies_in_order(arm):
    return arm.log(
        arm.graph("> a", a=returns([{"log": [1]}, arm.Command(update={"log": [2]}), {"log": [3]}]))
    )


@gives([None, Raised("EmptyInputError")])
def test_a_run_that_writes_nothing_returns_none_and_needs_an_input(arm):
    graph = arm.compile(arm.graph("> a", a=returns(None)))
    return [arm.invoke(graph, {}), outcome(arm.invoke, graph, None)]


@pytest.mark.parametrize("channel", ["EphemeralValue", "AnyValue"])
def test_short_lived_keys_are_visible_for_one_step(channel):
    def case(arm):
        def look(state):
            return {"log": [state.get("k")]}

        keys = schema(k=Annotated[int, getattr(arm, channel)], log=Annotated[list, operator.add])
        return arm.invoke(arm.graph("> a b c", keys, a=returns({"k": 1}), b=look, c=look), {})

    check(case, {"log": [1, None]})


@gives([{"step": [1, 2, 3], "all": [1, 2, 3]}, {"all": [1, 2, 3, 4]}])
def test_topics_flatten_lists_and_may_accumulate(arm):
    keys = schema(step=Annotated[list, arm.Topic(int)], all=Annotated[list, arm.Topic(int, accumulate=True)])
    a, b = returns({"step": [1, 2], "all": [1, 2]}), returns({"step": 3, "all": 3})
    graph = arm.graph("> a c, > b", keys, a=a, b=b, c=returns({"all": 4}))
    return arm.stream(graph, {}, stream_mode="values")


@gives({"k": 1})
def test_an_untracked_value_is_returned(arm):
    keys = schema(k=Annotated[int, arm.UntrackedValue])
    return arm.invoke(arm.graph("> a b", keys, a=returns({"k": 1}), b=returns(None)), {})


@gives([[[]], [["a"], ["b"]], [["c"]]])
def test_a_delta_reducer_gets_all_writes_of_a_step_at_once(arm):
    channel = arm.DeltaChannel(lambda value, writes: [*value, list(writes)])
    return arm.log(arm.graph("> a c, > b", schema(log=Annotated[list, channel])))
