"""The player that serves prepared answers."""

import pytest

from harness.capture.errors import freeze_error
from harness.capture.tape import Codec, Request
from harness.formats.ledger import ReplayError
from harness.formats.recording import Call
from harness.formats.trace import Place
from harness.measure.prepared import PreparedPlayer
from harness.secrets.scrubber import Secrets


def call(city="Oslo", address=(0, 1, 0, 0), **fields):
    return Call("tool", "weather", Place(list(address), 1, "node"), {"args": {"city": city}}, **fields)


def ask(player, city):
    return player.call(Request("tool", "weather", {"args": {"city": city}}, Codec()), pytest.fail)


@pytest.fixture
def player():
    calls = [call("Oslo", response=["rain"]), call("Rome", response=["sun"])]
    player = PreparedPlayer(calls, Secrets({}), lambda: Place([0]))
    ask(player, "Oslo")
    ask(player, "Rome")
    player.prepare_round()
    return player


def test_calls_that_arrive_in_another_order_get_their_own_answers(player):
    assert [ask(player, "Rome"), ask(player, "Oslo")] == [["sun"], ["rain"]]
    assert player.ledger() == []


def test_a_round_cannot_spoil_the_answers_of_the_next(player):
    ask(player, "Oslo").append("changed")
    player.prepare_round()
    assert ask(player, "Oslo") == ["rain"]


def test_a_call_left_out_is_in_the_ledger(player):
    ask(player, "Oslo")
    assert [problem.kind for problem in player.ledger()] == ["unused"]


def test_an_extra_call_is_in_the_ledger_even_if_the_app_swallows_the_error(player):
    ask(player, "Oslo")
    ask(player, "Rome")
    with pytest.raises(ReplayError):
        ask(player, "Oslo")
    assert [problem.kind for problem in player.ledger()] == ["missed"]


def test_the_audit_matches_requests_in_full_again(player):
    player.match_in_full(player.rehearsed_calls(), lambda: Place([0]))
    assert ask(player, "Rome") == ["sun"]
    with pytest.raises(ReplayError, match="not in the recording"):
        ask(player, "Paris")


def test_a_recorded_error_is_raised_in_every_round():
    player = PreparedPlayer([call(error=freeze_error(KeyError("down")))], Secrets({}), lambda: Place([0]))
    for _ in range(3):
        with pytest.raises(KeyError, match="down"):
            ask(player, "Oslo")
        assert player.ledger() == []
        player.prepare_round()
