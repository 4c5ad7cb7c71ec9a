"""Compression and deltas, each against its inverse."""

import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from agno_port.streams import apply_deltas, compress, decompress, state_deltas
from tests.agno_port.streams.sources import CUTS, PROPERTY, cut, through


def test_each_chunk_decodes_on_arrival_and_gains_from_earlier_ones():
    chunks = [f"第{number}条：the market closed higher on strong earnings.\r\n" for number in range(20)]
    wire = through(compress, chunks)
    receiver = zstandard.ZstdDecompressor().decompressobj()
    assert [receiver.decompress(data).decode() for data in wire] == [*chunks, ""]
    assert receiver.eof
    assert len(b"".join(wire)) < len("".join(chunks).encode()) / 2


@PROPERTY
@given(st.lists(st.text(max_size=20), max_size=5), CUTS)
def test_decompression_does_not_depend_on_how_the_bytes_were_cut(chunks, places):
    wire = b"".join(through(compress, [bytes([byte]) for byte in "".join(chunks).encode()]))
    assert "".join(through(decompress, cut(wire * 2, places), text=True)) == "".join(chunks) * 2


def test_a_small_input_that_expands_greatly_comes_out_in_pieces():
    sizes = list(map(len, through(decompress, [zstandard.compress(bytes(12 << 20))])))
    assert sum(sizes) == 12 << 20
    assert max(sizes) < 6 << 20


def test_a_cut_or_damaged_stream_is_an_error():
    wire = through(compress, ["some text"])
    with pytest.raises(ValueError, match="cut short"):
        through(decompress, wire[:-1])
    with pytest.raises(ValueError, match="damaged"):
        through(decompress, [wire[0].replace(b"some", b"same"), wire[1]])


def test_a_delta_holds_only_what_changed():
    first = {"log": ["a"], "debate": {"text": "多", "round": 1}, "same": float("nan"), "gone": 0}
    second = {"log": ["a", "b"], "debate": {"text": "多空", "round": True}, "same": float("nan")}
    assert [delta["changes"] for delta in through(state_deltas, [first, second, second])[1:]] == [
        [
            ["remove", ["gone"]],
            ["append", ["log"], ["b"]],
            ["append", ["debate", "text"], "空"],
            ["set", ["debate", "round"], True],
        ],
        [],
    ]


def test_changes_in_place_are_seen_and_do_not_reach_earlier_states():
    def states():
        state = {"messages": [AIMessage("a")]}
        yield state
        state["messages"].append(AIMessage("b"))
        yield state
        state["messages"][0].content = "edited"
        yield state

    rebuilt = through(apply_deltas, through(state_deltas, states()))
    contents = [[message.content for message in state["messages"]] for state in rebuilt]
    assert contents == [["a"], ["a", "b"], ["edited", "b"]]


def test_one_list_under_two_keys_grows_once_in_each():
    states = [{"a": (shared := [1]), "b": shared}, {"a": [1, 2], "b": [1]}]
    assert through(apply_deltas, through(state_deltas, states)) == states


KEYS = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, 0, 1, True, 1.0, "", "a", "a好"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)


@PROPERTY
@given(st.lists(st.dictionaries(KEYS, VALUES), min_size=2, max_size=4))
def test_states_survive_as_deltas_through_json(states):
    rebuilt = through(apply_deltas, json.loads(json.dumps(through(state_deltas, states))))
    assert json.dumps(rebuilt, sort_keys=True) == json.dumps(states, sort_keys=True)


def test_a_lost_or_foreign_delta_is_an_error():
    first, _, third = through(state_deltas, [{"a": "x"}, {"a": "xy"}, {"a": "xyz"}])
    with pytest.raises(ValueError, match="lost or repeated"):
        through(apply_deltas, [first, third])
    with pytest.raises(ValueError, match="version 1"):
        through(apply_deltas, [first | {"version": 2}])
    with pytest.raises(ValueError, match="does not fit"):
        through(apply_deltas, [third | {"index": 0}])
