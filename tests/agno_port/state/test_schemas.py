import operator
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from pydantic import BaseModel
from typing_extensions import TypedDict

from tests.agno_port.arms import State, check, gives, raises, returns


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str


class Whole(Question, Answer):
    notes: str


class Private(TypedDict):
    secret: str


class Model(BaseModel):
    x: int = 0
    note: str | None = None
    total: Annotated[int, operator.add] = 10
    log: Annotated[list, operator.add] = []


@dataclass
class Data:
    x: int = 0
    note: str | None = None
    total: Annotated[int, operator.add] = 10
    log: Annotated[list, operator.add] = field(default_factory=list)


@gives(
    [
        {"answer": "question"},
        [{"a": {"answer": "question"}}],
        [{"a": {"answer": "question", "notes": "n"}}],
        [{"question": "q"}, {"question": "q", "answer": "question", "notes": "n"}],
    ]
)
def test_input_and_output_schemas_filter_invoke_but_not_stream(arm):
    builder = arm.StateGraph(Whole, input_schema=Question, output_schema=Answer)
    graph = arm.compile(arm.graph("> a", builder, a=lambda state: {"answer": " ".join(state), "notes": "n"}))
    input = {"question": "q", "notes": "dropped"}
    return [
        arm.invoke(graph, input),
        arm.invoke(graph, input, stream_mode="updates"),
        arm.stream(graph, input),
        arm.stream(graph, input, stream_mode="values"),
    ]


@gives([{"log": [{"secret": "s"}], "x": 1}, {"a": {"secret": "s"}}])
def test_an_annotated_node_reads_only_its_own_keys_which_any_node_may_write(arm):
    def b(state: Private):
        return {"log": [state]}

    graph = arm.compile(arm.graph("> a b", a=returns({"secret": "s"}), b=b))
    return [arm.invoke(graph, {"x": 1}), arm.stream(graph, {"x": 1})[0]]


@raises(ValueError)
def test_two_schemas_cannot_give_a_key_different_reducers(arm):
    other = TypedDict("Other", {"log": Annotated[list, operator.or_]})  # noqa: UP013
    return arm.StateGraph(State).add_node("a", returns(None), input_schema=other)


@raises("ValidationError")
def test_an_invalid_write_fails_when_a_model_state_is_next_read(arm):
    graph = arm.graph("> a b", Model, a=returns({"x": "bad"}))
    return arm.invoke(graph, {})


@gives({"x": "bad", "total": 0, "log": []})
def test_a_last_nodes_invalid_write_is_returned(arm):
    return arm.invoke(arm.graph("> a", Model, a=returns({"x": "bad"})), {})


@gives({"x": "1", "total": 0, "log": [1]})
def test_nodes_read_coerced_values_but_the_result_is_raw(arm):
    return arm.invoke(arm.graph("> a", Model, a=lambda state: {"log": [state.x]}), {"x": "1"})


@pytest.mark.parametrize("kind", [Model, Data])
def test_a_reducer_fields_default_counts_only_on_an_instance(kind):
    def case(arm):
        graph = arm.compile(arm.graph("> a", kind, a=lambda state: {"log": [type(state), state.total]}))
        return [arm.invoke(graph, input)["log"] for input in ({}, kind())]

    check(case, [[kind, 0], [kind, 10]])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Model, {"x": 0, "total": 20, "log": [1, 1]}),
        (Data, {"x": 0, "note": None, "total": 20, "log": [1, 1]}),
    ],
)
def test_an_instance_writes_all_its_fields(kind, expected):
    check(lambda arm: arm.invoke(arm.graph("> a", kind, a=lambda state: state), kind(log=[1])), expected)


@gives([{"b": 2}, [1, 2], [{"a": [2]}]])
def test_a_schema_without_fields_is_one_value(arm):
    items = arm.compile(arm.graph("> a", Annotated[list, operator.add], a=returns([2])))
    replaced = arm.invoke(arm.graph("> a", dict, a=returns({"b": 2})), {"a": 1})
    return [replaced, arm.invoke(items, [1]), arm.stream(items, [1])]
