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

    def on_threads(state):
        with ThreadPoolExecutor(1) as pool:
            return {"notes": sorted(pool.map(lambda one: one.invoke({}), tools))}

    return chain(locals()[way])

for way in ("in_turn", "awaited", "on_threads"):
    globals().update({way: desk(way, buy, balance), f"{way}_swapped": desk(way, balance, buy)})
'''


@pytest.mark.parametrize(
    ("way", "status"), [("in_turn", "diverged"), ("awaited", "diverged"), ("on_threads", "parity")]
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
        assert "call to balance comes before one to buy" in verdict.finding.summary
