"""Which recorded call answers a request, and what a miss shows."""

import re

import pytest

from harness.capture.player import MatchOptions, Player
from harness.capture.tape import Codec, Request
from harness.formats.ledger import ReplayError
from harness.formats.recording import Call
from harness.formats.trace import Place
from harness.secrets.scrubber import Secrets
from harness.values.frozen import map_text

HERE = Place([0, 1, 0, 0], 1, "plan", "0/plan#0")


def recorded(text, answer, place=HERE, name="search"):
    return Call("tool", name, place, {"args": {"query": text}}, response=answer)


def player_of(*calls, place=HERE, **options):
    return Player(list(calls), Secrets({}), lambda: place, MatchOptions(**options))


def without_times(content):
    return map_text(content, lambda text: re.sub(r"\d\d:\d\d", "<t>", text))


def ask(player, text):
    return player.call(Request("tool", "search", {"args": {"query": text}}, Codec()), pytest.fail)


def test_a_miss_shows_the_most_similar_request():
    texts = ["weather in Oslo today", "贵州茅台 earnings for 2024", "NVDA earnings for 2024"]
    player = player_of(*(recorded(text, None) for text in texts))
    with pytest.raises(ReplayError):
        ask(player, "贵州茅台 earnings for 2025")

    miss, *unused = player.ledger()
    assert miss.nearest["args"]["query"] == texts[1]
    assert [(problem.kind, problem.place) for problem in unused] == [("unused", HERE)] * 3


@pytest.mark.parametrize("asked", [1.0, True, "1"])
def test_a_value_of_another_type_is_a_miss(asked):
    with pytest.raises(ReplayError):
        ask(player_of(recorded([1], "one")), [asked])


def test_the_tasks_label_breaks_a_tie_where_the_address_would_mislead():
    other = Place(HERE.address, 1, "review", "0/review#0")
    moved = Place([0, 5, 0, 0], 5, "plan", HERE.task)

    assert ask(player_of(recorded("q", "theirs", other), recorded("q", "mine", moved)), "q") == "mine"


def test_the_address_breaks_a_tie_in_a_recording_without_labels():
    first, second = (recorded("q", task, Place([0, 1, task, 0])) for task in (1, 0))

    assert ask(player_of(first, second), "q") == 0


def test_a_mask_applies_to_both_requests_and_hides_nothing_else():
    player = player_of(recorded("buy at 09:15", "ok"), recorded("hold at 09:16", "ok"), mask=without_times)

    assert ask(player, "buy at 17:40") == "ok"
    with pytest.raises(ReplayError):
        ask(player, "sell at 17:41")


def test_a_lenient_replay_answers_a_miss_from_its_own_task_only():
    elsewhere = recorded("prices at 3", "theirs", Place([0, 2, 0, 0], 2, "other", "0/other#0"))
    player = player_of(
        recorded("news at 1", "news"), recorded("prices at 1", "prices"), elsewhere, answers_misses=True
    )

    assert [ask(player, "prices at 2"), ask(player, "news at 2")] == ["prices", "news"]
    with pytest.raises(ReplayError):
        ask(player, "prices at 4")
    pairs = [(problem.request["args"], problem.nearest["args"]) for problem in player.ledger()[:2]]
    assert pairs == [({"query": f"{what} at 2"}, {"query": f"{what} at 1"}) for what in ("prices", "news")]


def test_an_answer_that_cannot_be_rebuilt_is_in_the_ledger():
    player = player_of(recorded("q", {"$": "dataclass:Gone", "$module": "nowhere"}))
    with pytest.raises(ReplayError):
        ask(player, "q")

    assert ["Gone" in problem.summary for problem in player.ledger()] == [True]


def conversation(clock, answers):
    calls = [{"type": "tool_call", "args": {}, "id": id} for id in ("first", "second")]
    filler = [{"role": "human", "content": str(number)} for number in range(20)]
    return [clock, *calls, *filler, {"$": "message:ToolMessage", "content": clock, "tool_call_id": answers}]


def test_noise_in_a_long_history_hides_no_broken_link():
    player = player_of(*[recorded(conversation("09:15", "first"), "ok")] * 2, mask=without_times)

    assert ask(player, conversation("17:40", "first")) == "ok"
    with pytest.raises(ReplayError):
        ask(player, conversation("17:40", "second"))


def test_a_miss_never_sorts_after_the_unused_call_that_it_explains():
    player = player_of(recorded("ann", "ok"), place=Place([0, 1, 0, 1], 1, "plan", HERE.task))
    with pytest.raises(ReplayError):
        ask(player, "eve")

    assert [(problem.kind, problem.place) for problem in player.ledger()] == [
        ("missed", HERE),
        ("unused", HERE),
    ]
