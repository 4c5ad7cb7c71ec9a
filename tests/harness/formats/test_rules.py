import datetime
import re

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from harness.compare.comparison import CompareOptions, Comparison
from harness.compare.noise import noise_in
from harness.errors import BadInput
from harness.formats import scenario
from harness.formats.ledger import Problem
from harness.formats.outcome import Outcome
from harness.formats.recording import Call
from harness.formats.rules import Masks, Rule
from harness.formats.trace import Place, Run, Step, Task, Trace
from harness.values.freeze import freeze
from harness.values.ids import UUID

ONE, TWO = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"


def trace(state, node="node", error=None):
    task = Task(node, {}, writes=freeze(state), error=error)
    return Trace("", [Run("graph", "langgraph", [node], {}, [Step(1, [task], freeze(state))])])


def agree(left, right, *rules):
    left, right = (side if isinstance(side, Trace) else trace(side) for side in (left, right))
    return Comparison(left, right, CompareOptions([Rule(**rule) for rule in rules])).first_mismatch() is None


def answering(call):
    calls = [{"name": "tool", "args": {}, "id": id} for id in (ONE, TWO)]
    return {"messages": [AIMessage("", tool_calls=calls), ToolMessage("done", tool_call_id=call)]}


@pytest.mark.parametrize(
    ("rule", "left", "same", "other"),
    [
        ({"path": "a", "ignore": True}, {"a": 1, "b": {"a": 1}}, {"b": {"a": 1}}, {"a": 1, "b": {"a": 2}}),
        ({"path": "m[*].t", "ignore": True}, {"m": [{"t": 1}]}, {"m": [{"t": 2}]}, {"m": [{"t": 1}] * 2}),
        ({"path": "m.t", "ignore": True}, {"m": ({"t": 1},)}, {"m": ({"t": 2},)}, {"m": [{"t": 1}]}),
        (
            {"path": "*.t", "ignore": True},
            {"a": {"t": 1}, "t": 1},
            {"a": {"t": 2}, "t": 1},
            {"a": {}, "t": 2},
        ),
        (
            {"path": "**.t", "ignore": True},
            {"a": {"b": {"t": 1}}, "t": 1},
            {"a": {"b": {}}},
            {"a": {"c": {}}},
        ),
        ({"path": 'a["x.y"]', "ignore": True}, {"a": {"x.y": 1}}, {"a": {"x.y": 2}}, {"a": {"x": {"y": 1}}}),
        (
            {"path": "耗时.市场 分析", "ignore": True},
            {"耗时": {"市场 分析": 1}},
            {"耗时": {}},
            {"耗时": {"新闻": 1}},
        ),
        ({"path": "a.1", "ignore": True}, {"a": {1: 1, 2: 2}}, {"a": {1: 5, 2: 2}}, {"a": {1: 1, 2: 5}}),
        ({"pattern": r"took (\d+)"}, {"a": "took 1, 5"}, {"a": "took 22, 5"}, {"a": "took 1, 6"}),
        ({"pattern": r"\w+ (\d+)"}, {"a": "BUY 1"}, {"a": "BUY 2"}, {"a": "SELL 1"}),
        ({"pattern": r"\d", "path": "a"}, {"a": "1", "b": "1"}, {"a": "2", "b": "1"}, {"a": "1", "b": "2"}),
        ({"pattern": r"t\d"}, {"t1": 1, "t2": 2}, {"t3": 1, "t4": 2}, {"t3": 5, "t4": 2}),
        ({"pattern": UUID}, answering(ONE), answering(ONE), answering(TWO)),
        ({"pattern": r"\d+"}, answering(ONE), answering(ONE), answering(TWO)),
        ({"tolerance": 0.01}, {"a": [1.0], "b": "x"}, {"a": [1.001], "b": "x"}, {"a": [1.001], "b": "y"}),
        ({"tolerance": 0.01}, {"a": 1000}, {"a": 1000}, {"a": 1001}),
        (
            {"tolerance": 0.01, "path": "a"},
            {"a": 1.0, "b": 1.0},
            {"a": 1.001, "b": 1.0},
            {"a": 1.0, "b": 1.001},
        ),
        ({"path": "a", "unordered": True}, {"a": [1, 1, 2]}, {"a": [2, 1, 1]}, {"a": [1, 2, 2]}),
        ({"path": "a", "unordered": True}, {"a": [[1, 2], [3]]}, {"a": [[3], [1, 2]]}, {"a": [[2, 1], [3]]}),
    ],
)
def test_a_rule_hides_what_it_names_and_no_more(rule, left, same, other):
    assert agree(left, same, rule)
    assert not agree(left, other, rule)


@pytest.mark.parametrize("kind", [{"ignore": True}, {"pattern": r"\d"}, {"unordered": True}])
@pytest.mark.parametrize(
    ("place", "in_a_state", "in_a_request"),
    [
        ({"path": "messages"}, True, False),
        ({"path": "**.messages"}, True, False),
        ({"request": "messages"}, False, True),
    ],
)
def test_a_rule_is_for_the_state_or_for_requests(kind, place, in_a_state, in_a_request):
    left, right, masks = {"messages": ["1", "2"]}, {"messages": ["2", "1"]}, Masks([Rule(**kind, **place)])

    assert agree(left, right, kind | place) is in_a_state
    assert (masks.request(left) == masks.request(right)) is in_a_request


@pytest.mark.parametrize(
    ("kind", "key", "live", "replayed", "proposed"),
    [
        ("tool", "args", {"pid": 41}, {"pid": 42}, [Rule(request="args.pid", ignore=True)]),
        ("tool", "args", {"host": "north"}, {"host": "south"}, [Rule(request="args", ignore=True)]),
        ("model", "messages", ["BUY"], ["SELL"], []),
    ],
)
def test_a_request_that_a_rule_for_the_state_once_covered_gets_its_own(kind, key, live, replayed, proposed):
    missed = Problem("missed", Place([]), "", {key: replayed}, {key: live})
    options, calls = CompareOptions([Rule(path=key, ignore=True)]), [Call(kind, "", Place([]), {key: live})]
    noise = noise_in(trace({}), Outcome(trace({}), problems=[missed]), options, calls)

    assert (noise.rules, noise.covers_all) == (proposed, bool(proposed))


def test_unordered_messages_are_matched_whatever_their_ids():
    left = {"m": [AIMessage("a", id="1"), AIMessage("b", id="2")]}
    right = {"m": [AIMessage("b", id="3"), AIMessage("a", id="4")]}

    assert agree(left, right, {"path": "m", "unordered": True}) and not agree(left, right)


def test_a_value_that_cannot_be_compared_needs_a_rule():
    state = {"client": (item for item in ())}

    assert not agree(state, state) and agree(state, state, {"path": "client", "ignore": True})


def test_no_rule_reaches_a_route_or_the_class_of_an_error():
    everything = [{"pattern": r"\w+"}, {"path": "raises", "ignore": True}]

    def failing(name, message):
        return trace({}, error={"raises": name, "message": message})

    assert agree(failing("KeyError", "a"), failing("KeyError", "b"), *everything)
    assert not agree(failing("KeyError", "a"), failing("ValueError", "a"), *everything)
    assert not agree(failing("KeyError", "a"), failing("KeyError", "b"), {"path": "message", "ignore": True})
    assert not agree(trace({}, "buy"), trace({}, "sell"), *everything)


@pytest.mark.parametrize(
    ("live", "replayed", "next_week", "wrong"),
    [
        (
            "At 2026-05-01T10:00:00.123: BUY",
            "At 2026-05-01T10:00:07: BUY",
            "At 2026-05-08T09:00:00: BUY",
            "SELL",
        ),
        ("2026-05-01 10:00:00 BUY", "2026-05-01 10:00:01 BUY", "2026-06-01 11:00:01 BUY", "SELL"),
        ("<BUY at 0x7f3a2c10>", "<BUY at 0x7f00aa20>", "<BUY at 0x7faaaaaa>", "SELL"),
        ("BUY, took 0.5s", "BUY, took 1e-05s", "BUY, took 12s", "SELL"),
        (f"BUY order {ONE}", f"BUY order {TWO}", f"BUY order {ONE[::-1][:8]}{ONE[8:]}", "SELL"),
        ("BUY /tmp/tmpa_b3x9zq/x", "BUY /tmp/tmp0k2jjjjj/x", "BUY /tmp/tmpzzzzzzzz/x", "SELL"),
    ],
)
def test_a_proposed_pattern_covers_later_noise_but_not_the_words(live, replayed, next_week, wrong):
    noise = noise_in(trace({"text": live}), Outcome(trace({"text": replayed})), CompareOptions())
    rules = [rule.model_dump(exclude_defaults=True) for rule in noise.rules]

    assert noise.covers_all and agree({"text": live}, {"text": next_week}, *rules)
    assert not agree({"text": live}, {"text": replayed.replace("BUY", wrong)}, *rules)


@pytest.mark.parametrize(
    ("live", "replayed"),
    [
        ("BUY", "SELL"),
        ("BUY at 10:00:00", "SELL at 10:00:01"),
        (True, False),
        (None, ""),
        ([{"value": 41}, {"value": "BUY"}], [{"value": 42}, {"value": "BUY"}]),
        ([datetime.datetime(2026, 5, 1), "BUY"], [datetime.datetime(2026, 5, 2), "BUY"]),
    ],
)
def test_what_may_be_the_answer_gets_no_proposal(live, replayed):
    noise = noise_in(trace({"a": live}), Outcome(trace({"a": replayed})), CompareOptions())

    assert (noise.rules, noise.covers_all) == ([], False)


def test_a_proposed_pattern_does_not_reach_into_a_longer_word():
    noise = noise_in(
        trace({"text": "id 41, bid 900"}), Outcome(trace({"text": "id 42, bid 900"})), CompareOptions()
    )
    rules = [rule.model_dump(exclude_defaults=True) for rule in noise.rules]

    assert noise.covers_all and not agree({"text": "id 41, bid 900"}, {"text": "id 43, bid 100"}, *rules)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("ignore = true", "need a path"),
        ("path = 'a'", "a rule has one of"),
        ("path = 'a'\nignore = true\nunordered = true", "a rule has one of"),
        ("path = '**'\nignore = true", "at least one key"),
        ("path = 'a[2]'\nignore = true", "as [*]"),
        ("path = 'a'\nrequest = 'a'\nignore = true", "one rule for each"),
        ("request = 'a'\ntolerance = 0.1", "a tolerance cannot apply"),
        ("pattern = '('", "not a regular expression"),
        ("pattern = '.*'", "matches empty text"),
        ("tolerance = 5.0", "less than 1"),
        ("ignored = true", "unknown key"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(tmp_path, rule, words):
    with pytest.raises(BadInput, match=rf"scenario\.toml: rules\.0.*{re.escape(words)}"):
        scenario.parse(tmp_path, f"target = 'app:graph'\n[[rules]]\n{rule}")
