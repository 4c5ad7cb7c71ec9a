import asyncio
import copy
import operator
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agno_port import AgnoState, AgnoStateManager, Overwrite
from agno_port.checkpoint import InMemorySaver, SqliteSaver, upgrade
from agno_port.errors import ConflictError, InvalidUpdateError
from tests import ROOT
from tests.agno_port.workflow.desk import Debate, Desk, on_a_loop


@dataclass
class InPlace(AgnoState):
    ticker: str
    items: Annotated[list[int], operator.iadd] = field(default_factory=lambda: [0])


@pytest.fixture(params=["alone", "saved"])
def manager(request):
    return AgnoStateManager(Desk, saver=InMemorySaver() if request.param == "saved" else None)


@on_a_loop
async def test_updates_go_through_the_reducers_and_are_counted(manager):
    await manager.update_state({"log": ["a"], "total": 2, "ticker": "X", "messages": "你好"}, "first")
    version = await manager.update_state({"log": ["b"], "total": Overwrite(7), "ticker": "Y"}, "second")

    state = await manager.get_state()
    assert (state.log, state.total, state.ticker, state.messages[0].content) == (["a", "b"], 7, "Y", "你好")
    assert (state.state_version, version, list(state.state_timestamps)) == (2, 2, ["first", "second"])


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"tikcer": "X"}, "tikcer"),
        ({"count": "1"}, "count"),
        ({"log": [1]}, "log"),
        ({"log": "text"}, "log"),
        ({"debate": {"count": 1}}, "debate"),
        ({"state_version": 9}, "state_version"),
    ],
)
@on_a_loop
async def test_a_bad_update_is_named_and_changes_nothing(manager, bad, named):
    with pytest.raises(InvalidUpdateError, match=f"'agent'.*'{named}'"):
        await manager.update_state({"total": 1} | bad, "agent")

    state = await manager.get_state()
    assert (state, state.state_version, await manager.get_state_history()) == (Desk(), 0, [])


@on_a_loop
async def test_a_reducer_that_works_in_place_cannot_spoil_a_failed_update():
    manager = AgnoStateManager(InPlace)
    with pytest.raises(ValueError, match="no default for 'ticker'"):
        await manager.get_state()
    await manager.update_state({"ticker": "X", "items": [1]})
    with pytest.raises(InvalidUpdateError):
        await manager.update_state({"items": [2], "ticker": 3})

    assert (await manager.get_state()).items == [0, 1]


@on_a_loop
async def test_no_edit_outside_reaches_the_state(manager):
    manager.add_listener(lambda updates, node: updates["notes"]["seen"].append("listener"))
    notes = {"seen": []}
    await manager.update_state({"notes": notes})

    notes["seen"].append("caller")
    state = await manager.get_state()
    state.notes["seen"].append("reader")
    state.debate.count = 9
    (await manager.get_state_history())[0].updates["notes"]["seen"].append("historian")

    assert await manager.get_state() == Desk(notes={"seen": []})


def test_tasks_and_threads_lose_no_update(manager):
    async def many():
        await asyncio.gather(*(manager.update_state({"total": 1}) for _ in range(40)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: asyncio.run(many()), range(4)))

    state = asyncio.run(manager.get_state())
    assert (state.total, state.state_version) == (160, 160)


_NOTES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, "", "a", "ab"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)
_UPDATES = st.fixed_dictionaries(
    {},
    optional={
        "ticker": st.sampled_from(["", "A", "AB", "B"]),
        "log": st.sampled_from([[], ["a"], Overwrite(["z"])]),
        "debate": st.builds(Debate, st.sampled_from(["", "a", "ab"]), st.integers(0, 1)),
        "notes": st.dictionaries(st.sampled_from("xyz"), _NOTES),
    },
)


@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(_UPDATES, max_size=7))
def test_history_rebuilds_each_earlier_state_exactly(updates):
    async def check():
        manager, before = AgnoStateManager(Desk, max_history_size=4), []
        for update in updates:
            before.append(repr(await manager.get_state()))
            await manager.update_state(copy.deepcopy(update), "node")
        history = await manager.get_state_history()
        assert [repr(entry.previous_state) for entry in history] == before[-4:]
        assert [entry["updates"] for entry in history] == updates[-4:]

    asyncio.run(check())


@on_a_loop
async def test_history_holds_deltas_and_not_states():
    manager = AgnoStateManager(Desk)
    await manager.update_state({"log": ["line"] * 20_000})
    tracemalloc.start()
    for count in range(20):
        await manager.update_state({"log": ["more"], "debate": Debate("x" * (100_000 + count))}, "a")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    # The updates themselves come to 2 MB. Twenty old lists would add 3.2 MB.
    assert held < 2_600_000


@on_a_loop
async def test_history_is_filtered_and_a_reset_forgets_it(manager):
    for node in ("a", "b", "a"):
        await manager.update_state({"log": [node]}, node)
    first, second = await manager.get_state_history("a")
    await manager.reset_state()

    assert (first.previous_state.log, second.previous_state.log) == ([], ["a", "b"])
    assert first.timestamp <= second.timestamp
    assert (await manager.get_state(), await manager.get_state_history()) == (Desk(), [])
    with pytest.raises(ConflictError):
        await manager.update_state({"count": 1}, expected_version=0)


@on_a_loop
async def test_listeners_hear_all_in_order_though_one_fails_and_one_updates(manager, caplog):
    heard = []

    async def echo(updates, node):
        if node == "agent":
            await manager.update_state({"count": 1}, "echo")

    def broken(updates, node):
        raise OSError("disk")

    for listener in (broken, echo, lambda updates, node: heard.append((updates, node))):
        manager.add_listener(listener)
    await manager.update_state({"total": 1}, "agent")
    manager.remove_listener(echo)
    await manager.update_state({"total": 2}, "agent")

    assert heard == [({"total": 1}, "agent"), ({"count": 1}, "echo"), ({"total": 2}, "agent")]
    assert caplog.text.count("OSError: disk") == 3


@on_a_loop
async def test_a_listener_that_answers_itself_is_stopped(caplog):
    manager = AgnoStateManager(Desk)
    manager.add_listener(lambda updates, node: manager.update_state({"total": 1}))

    assert await manager.update_state({"total": 1}) == 1
    assert ((await manager.get_state()).total, "100 more" in caplog.text) == (101, True)


@on_a_loop
async def test_of_rival_versioned_updates_one_wins(manager):
    tries = (manager.update_state({"total": 1}, expected_version=0) for _ in range(5))
    outcomes = await asyncio.gather(*tries, return_exceptions=True)

    assert sorted(type(one).__name__ for one in outcomes) == [*4 * ["ConflictError"], "int"]
    assert (await manager.get_state()).total == 1


@on_a_loop
async def test_an_agent_writes_only_its_partition():
    manager = AgnoStateManager(Desk, partitions={"bull": ["debate", "log"], "bear": ["log"]})
    await manager.update_state({"debate": Debate("up"), "log": ["bull"]}, "bull")
    await manager.update_state({"count": 1}, "clerk")
    for writer, update in (("bear", {"debate": Debate()}), ("bear", {"count": 2}), ("clerk", {"log": []})):
        with pytest.raises(InvalidUpdateError, match=f"'{writer}' may not write '{next(iter(update))}'"):
            await manager.update_state(update, writer)

    assert await manager.get_state() == Desk(debate=Debate("up"), log=["bull"], count=1)
    with pytest.raises(ValueError, match="'debat'"):
        AgnoStateManager(Desk, partitions={"bull": ["debat"]})


@on_a_loop
async def test_nothing_is_written_unless_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await AgnoStateManager(Desk).update_state({"count": 1})

    assert list(tmp_path.iterdir()) == []


@on_a_loop
async def test_a_folder_keeps_the_state_and_its_reset(tmp_path):
    first, second = (AgnoStateManager(Desk, persistence_dir=tmp_path / "状态" / "desk") for _ in range(2))
    await first.update_state({"messages": ["hi"], "debate": Debate("up")}, "a")
    with pytest.raises(TypeError, match="'notes'"):
        await first.update_state({"notes": {"client": object()}, "count": 1})

    assert vars(await second.get_state()) == vars(await first.get_state())
    await second.update_state({"log": ["b"]}, "b")
    with pytest.raises(ConflictError, match="version 2, not 1"):
        await first.update_state({"count": 1}, expected_version=1)
    assert (await first.get_state_history())[0].previous_state == Desk()
    await first.reset_state()
    assert await second.get_state() == Desk()
    first.close(), second.close()


_WRITER = """
import asyncio, dataclasses, operator, sys, typing
from agno_port import AgnoState, AgnoStateManager
from agno_port.checkpoint import SqliteSaver

@dataclasses.dataclass
class Tally(AgnoState):
    total: typing.Annotated[int, operator.add] = 0

async def main():
    manager = AgnoStateManager(Tally, saver=SqliteSaver(sys.argv[1], conflicts=sys.argv[2]), thread_id="t")
    print(flush=True), input()
    for _ in range(25):
        await manager.update_state({"total": 1})

asyncio.run(main())
"""


@pytest.mark.parametrize("policy", ["optimistic", "pessimistic", "merge"])
def test_processes_lose_no_update(tmp_path, policy):
    command, pipe = [sys.executable, "-c", _WRITER, tmp_path / "t.db", policy], subprocess.PIPE
    root = ROOT
    writers = [subprocess.Popen(command, cwd=root, stdin=pipe, stdout=pipe) for _ in range(2)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n"), writer.stdin.flush()

    assert [writer.communicate() and writer.returncode for writer in writers] == [0, 0]
    with SqliteSaver(tmp_path / "t.db") as saver:
        state = asyncio.run(AgnoStateManager(Desk, saver=saver, thread_id="t").get_state())
    assert (state.total, state.state_version) == (50, 50)


@on_a_loop
async def test_a_saved_state_passes_through_its_upgrades():
    @dataclass
    class Newer(AgnoState):
        symbol: str = ""

    upgrade(Newer, from_version=1)(lambda values: values | {"symbol": values["ticker"]})
    saver = InMemorySaver()
    await AgnoStateManager(Desk, saver=saver, thread_id="t").update_state({"ticker": "X"})
    await AgnoStateManager(Newer, saver=saver, thread_id="t").update_state({})

    assert await AgnoStateManager(Newer, saver=saver, thread_id="t").get_state() == Newer("X")
