"""Each call gets its recorded answer whenever it comes, so a swap leaves no mark on the state."""

import pytest

from tests.harness.project import Project

APP = '''
import asyncio
from concurrent.futures import ThreadPoolExecutor
from langchain_core.tools import tool
from outside import ask, chain

@tool
def buy() -> str:
    """Place the order."""
    return ask("buy")

@tool
def balance() -> str:
    """Read the balance."""
    return ask("balance")

def desk(way, *tools):
    def in_turn(state):
        return {"notes": sorted(one.invoke({}) for one in tools)}

    async def awaited(state):
        return {"notes": sorted([await one.ainvoke({}) for one in tools])}

    def on_threads(state, workers=2):
        with ThreadPoolExecutor(workers) as pool:
            return {"notes": sorted(pool.map(lambda one: one.invoke({}), tools))}

    def one_worker(state):
        return on_threads(state, 1)

    return chain(locals()[way])

for way in ("in_turn", "awaited", "one_worker", "on_threads"):
    globals().update({way: desk(way, buy, balance), f"{way}_swapped": desk(way, balance, buy)})
'''


@pytest.mark.parametrize(
    ("way", "status"),
    [("in_turn", "diverged"), ("awaited", "diverged"), ("one_worker", "diverged"), ("on_threads", "parity")],
)
def test_calls_made_in_turn_must_keep_their_order(tmp_path, way, status):
    project = Project(tmp_path)
    project.write("app.py", APP)
    project.record(f"app:{way}", input={"notes": []})
    verdict = project.judge(f"app:{way}_swapped")

    assert (project.judge().status, verdict.status) == ("parity", status)
    alone = [
        project.run("check", "s", "--against", "recorded", "--candidate", f"app:{name}").code
        for name in (way, f"{way}_swapped")
    ]
    assert alone == [0, verdict.status.exit_code]
    if verdict.finding:
        assert verdict.finding.place.node == way
        assert "call to the tool balance comes before its call to the tool buy" in verdict.finding.summary


# Ports that do all that the original does, but at another time.


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checkout"), "checkout", "checkout_on_agno")
    project.record("checkout:build", "--turns", '[{"resume": true}]', input={"item": "vase"})
    for name in ("until_the_question", "errands"):
        project.record(f"checkout:{name}", input={"item": "vase"}, out=name)
    return project


@pytest.mark.parametrize(
    ("port", "scenario"),
    [
        ("checkout:swaps_those_at_once", "errands"),
        ("checkout_on_agno:waits_under_a_lock", "s"),
        ("checkout_on_agno:until_the_question", "until_the_question"),
    ],
)
def test_a_right_port_has_parity(project, port, scenario):
    verdict = project.judge(port, scenario)
    assert (verdict.status, verdict.finding) == ("parity", None)


@pytest.mark.parametrize(
    ("port", "scenario", "node", "words"),
    [
        ("checkout:swaps_those_in_turn", "errands", None, "comes before its run of the graph with reserve"),
        (
            "checkout:charges_first",
            "s",
            "pack",
            "earlier than the original, which does so in step 4, node pay",
        ),
        ("checkout_on_agno:charges_first", "s", "charge", "before a pause"),
        ("checkout_on_agno:packs_first", "s", "reserve", "calls first, in node reserve"),
        ("checkout_on_agno:packs_while_reserving", "s", "pack", "beside reserve"),
        ("checkout_on_agno:loses_an_update", "s", "freight, goods", "at the same time, cost is"),
        ("checkout_on_agno:loses_an_awaited_update", "s", "freight, goods", "at the same time, cost is"),
        ("checkout_on_agno:keeps_nothing", "until_the_question", "label, pay", "has_db"),
        ("checkout_on_agno:mislabels", "until_the_question", "label, pay", "saved state.note"),
        ("checkout_on_agno:asks_about_another_step", "until_the_question", "label, pay", "thread.next"),
    ],
)
def test_a_wrong_port_is_caught(project, port, scenario, node, words):
    verdict = project.judge(port, scenario)
    assert (verdict.status, verdict.finding.place.node) == ("diverged", node), verdict.finding
    assert words in " ".join(map(str, vars(verdict.finding).values()))
