import pytest

from agno_port import Command, interrupt
from agno_port.checkpoint import InMemorySaver
from agno_port.errors import ConflictError
from tests.agno_port.checkpoint.graphs import THREAD, chain, history, loop, stored_bytes

LONG = ["long enough to be referred to " * 10]


@pytest.mark.parametrize("keep", [1, 3, 100])
def test_the_newest_checkpoints_stay_as_they_were(keep):
    saver = InMemorySaver()
    graph = loop(saver, lambda state: {"log": [state.get("count")]}, 5)
    graph.invoke({"log": LONG}, THREAD)
    fork = graph.update_state(list(graph.get_state_history(THREAD))[-3].config, {"log": ["forked"]})
    graph.invoke(None, fork, interrupt_after=["count"])
    before, size = history(graph), stored_bytes(saver)

    saver.prune(["t", "unknown"], keep=keep)

    assert history(graph) == before[:keep] and saver.list_threads() == ["t"]
    assert (stored_bytes(saver) < size / 2) == (keep < len(before))
    assert graph.invoke(None, THREAD)["log"] == [*LONG, None, "forked", 1, 2, 3, 4]


def test_a_paused_subgraph_stays_and_finished_ones_go():
    saver, ran = InMemorySaver(), []
    asking = chain(None, lambda state: ran.append("before"), lambda state: {"value": interrupt("?")})
    graph = chain(saver, chain(None, lambda state: {"count": 1}), chain(None, asking))
    graph.invoke({"log": LONG}, THREAD)

    saver.prune("t")

    namespaces = {entry.namespace.partition(":")[0] for entry in saver.backend.dump("t")[1]}
    assert namespaces == {"", "node1"}
    assert graph.invoke(Command(resume="yes"), THREAD)["value"] == "yes" and ran == ["before"]


def test_a_subgraph_keeps_its_own_memory():
    saver = InMemorySaver()
    child = chain(True, lambda state: {"log": ["child"]})
    graph = chain(saver, lambda state: {"count": len(child.invoke({"log": []})["log"])})
    graph.invoke({"log": []}, THREAD)

    saver.prune("t")

    assert graph.invoke({"log": []}, THREAD)["count"] == 2


def test_a_leased_thread_is_left_alone():
    saver = InMemorySaver(conflicts="pessimistic")

    def prune(state):
        with pytest.raises(ConflictError, match="in use"):
            saver.prune("t")
        return {"log": ["went on"]}

    assert chain(saver, prune).invoke({"log": []}, THREAD) == {"log": ["went on"]}
