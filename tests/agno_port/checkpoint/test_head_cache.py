"""What a saver remembers of a thread never differs from what a new saver would read."""

import gc
import sqlite3
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from ormsgpack import packb, unpackb

from agno_port import START, MessagesState, StateGraph
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.checkpoint.backends.base import Backend
from agno_port.checkpoint.codec import stored_values
from agno_port.checkpoint.codec.fingerprints import fingerprint
from agno_port.checkpoint.codec.plain import to_plain
from agno_port.checkpoint.codec.stored_values import StoredValue
from agno_port.checkpoint.log import maintenance
from tests.agno_port.checkpoint.graphs import THREAD, chain


def chat(saver, node=lambda state: {"messages": [AIMessage(f"answer {len(state['messages'])}")]}):
    return chain(saver, node, schema=MessagesState)


def say(graph, text="hello", thread=THREAD):
    return graph.invoke({"messages": [HumanMessage(text, additional_kwargs={"seen": []})]}, thread)


def texts(values):
    return [message.content for message in values["messages"]]


def calls_of(saver, monkeypatch):
    calls = []
    for name in Backend.__abstractmethods__:
        method = getattr(saver.backend, name)
        monkeypatch.setattr(saver.backend, name, lambda *a, n=name, m=method: calls.append(n) or m(*a))
    return calls


def test_a_warm_turn_reads_only_the_stamp_and_decodes_only_what_is_new(open_saver, monkeypatch):
    graph, other = chat(saver := open_saver()), chat(open_saver())
    for _ in range(25):
        say(graph)
    calls, decoded, decode = calls_of(saver, monkeypatch), [], stored_values.columns_in
    monkeypatch.setattr(stored_values, "columns_in", lambda trees: decoded.extend(trees) or decode(trees))

    assert len(say(graph)["messages"]) == 52
    assert calls == ["extent", "write", "write"] and len(decoded) == 2
    say(other, "from another worker")
    del calls[:], decoded[:]
    assert texts(say(graph))[-4:] == ["from another worker", "answer 53", "hello", "answer 55"]
    assert calls.count("checkpoints") == 1 and len(decoded) == 4


def test_nothing_that_a_caller_holds_is_shared_with_a_later_run():
    held = []

    def reply(state):
        for message in held:
            message.content = "edited"
            message.additional_kwargs.setdefault("seen", []).append(1)
            message.model_fields_set.clear()
        return {"messages": [AIMessage("answer")]}

    graph = chat(InMemorySaver(), reply)
    for _ in range(3):
        held += say(graph)["messages"] + graph.get_state(THREAD).values["messages"]
    messages = graph.get_state(THREAD).values["messages"]

    assert [one.content for one in messages] == ["hello", "answer"] * 3
    assert [one.additional_kwargs for one in messages] == [{"seen": []}, {}] * 3
    assert all("content" in one.model_fields_set for one in messages)


def test_a_thread_that_was_deleted_or_rewritten_elsewhere_is_read_again(open_saver):
    graph, other = chat(open_saver()), chat(saver := open_saver())
    say(graph, "first life")
    saver.delete_thread("t")
    say(other, "my card is 4111")
    assert texts(graph.get_state(THREAD).values) == ["my card is 4111", "answer 1"]

    def redacted(entry):
        return entry._replace(
            data=saver.envelope.wrap(saver.envelope.unwrap(entry.data).replace(b"4111", b"****"))
        )

    say(graph)
    maintenance.rewrite(saver.backend, "t", lambda entries: list(map(redacted, entries)))
    say(other)
    assert texts(say(graph))[0] == "my card is ****"


def test_a_database_that_went_back_in_time_is_read_again(tmp_path):
    path = tmp_path / "threads.db"
    with SqliteSaver(path) as saver, SqliteSaver(path) as other:
        graph, backup, database = chat(saver), sqlite3.connect(":memory:"), sqlite3.connect(path)
        say(graph, "kept")
        database.backup(backup)
        say(graph, "lost")
        backup.backup(database)
        database.close()
        say(chat(other), "instead")
        say(chat(other), "and more")

        assert texts(say(graph))[::2] == ["kept", "instead", "and more", "hello"]


@pytest.mark.parametrize("mib", [0, 0.5])
def test_the_cache_keeps_to_its_limit(tmp_path, mib):
    with SqliteSaver(tmp_path / "threads.db", cache_mib=mib) as saver:
        say(graph := chat(saver))
        tracemalloc.start()
        for number in range(40):
            say(graph, "x" * 50_000, thread := {"configurable": {"thread_id": number}})
            assert len(graph.get_state(thread).values["messages"]) == 2
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()

    assert mib * 2**20 / 2 <= held < (mib + 0.1) * 2**20


def test_the_input_is_saved_although_its_reducer_fails_and_before_a_router_runs(open_saver):
    graph, seen = chat(open_saver()), []
    with pytest.raises(ValueError, match="no message has that id"):
        graph.invoke({"messages": [RemoveMessage("unknown")]}, THREAD)
    reader = chat(open_saver())
    assert [one.metadata["source"] for one in reader.get_state_history(THREAD)] == ["input"]

    routed = StateGraph(MessagesState).add_node("node0", lambda state: None)
    routed.add_conditional_edges(START, lambda _: seen.append(reader.get_state(THREAD).metadata) or "node0")
    say(routed.compile(open_saver()))
    assert (seen[0]["source"], seen[0]["step"]) == ("input", 0)


def test_a_signal_during_a_runs_first_write_leaves_no_gap_in_the_log(tmp_path, monkeypatch):
    def stopped(*arguments):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with SqliteSaver(tmp_path / "threads.db") as saver:
        say(graph := chat(saver), "first")
        monkeypatch.setattr(saver.backend, "write", stopped)
        with pytest.raises(KeyboardInterrupt):
            say(graph, "second")
    with SqliteSaver(tmp_path / "threads.db") as saver:
        assert texts(chat(saver).invoke(None, THREAD)) == ["first", "answer 1", "second", "answer 3"]


class Own(AIMessage):
    mood: str = "calm"


def edited(message):
    message.additional_kwargs["late"] = 1  # a field that was never set
    return message


MESSAGES = st.sampled_from(
    [
        HumanMessage("价格 \u00a1$ 。$"),
        AIMessage("", tool_calls=[{"name": "t", "args": {"n": 1.0, "b": True}, "id": "1"}], name=None),
        ToolMessage([{"type": "text", "text": "x"}], tool_call_id="1"),
        ToolMessage("x", tool_call_id="1", artifact=bytearray(b"x")),
        ToolMessage("x", tool_call_id="1", artifact={"$": (1, 2)}),
        AIMessage("x", undeclared=[1]),
        edited(AIMessage("x")),
        Own("x"),
        {"role": "user"},
        {"$unset": None, "at": (1, 2)},
    ]
)


def spelt_out(items):
    """All that `repr` shows of messages, which takes it a millisecond for each."""
    return repr([one if type(one) is dict else (type(one), vars(one), one.model_extra) for one in items])


@settings(max_examples=150, deadline=None)
@given(st.lists(st.tuples(MESSAGES, st.integers(1, 40)), max_size=5))
def test_a_list_that_grew_in_any_steps_decodes_exactly(steps):
    stored, expected = StoredValue.of([]), []
    for message, count in steps:
        stored, expected = (
            stored.extended(unpackb(packb(to_plain([message] * count)))),
            expected + [message] * count,
        )
        decoded = stored.decoded()
        assert repr(to_plain(decoded)) == repr(to_plain(expected))
        assert type(decoded) is list and spelt_out(decoded) == spelt_out(expected)
        assert stored.size == sum(len(packb(unpackb(block.packed))) for block in stored.blocks)
        for block in stored.blocks:
            items = block.decoded(is_lenient=False)
            assert block.fingerprint_of(items) == fingerprint(items)
