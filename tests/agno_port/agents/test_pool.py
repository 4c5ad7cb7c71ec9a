import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agno_port.agents import AgentPool

PATIENCE = 20


def test_tasks_on_several_loops_share_one_warmed_build():
    asked, events = threading.Barrier(4), []

    def factory():
        asked.wait(PATIENCE)
        events.append("built")
        return object()

    async def warm(agent):
        events.append("warmed")

    async def ask():
        tasks = [asyncio.create_task(pool.get("a")) for _ in range(5)]
        await asyncio.sleep(0)
        await asyncio.to_thread(asked.wait, PATIENCE)
        return await asyncio.gather(*tasks)

    pool = AgentPool()
    pool.register("a", factory, warm_up=warm)
    with ThreadPoolExecutor(3) as threads:
        given = [agent for agents in threads.map(lambda _: asyncio.run(ask()), range(3)) for agent in agents]

    assert (len(given), len(set(given)), events) == (15, 1, ["built", "warmed"])


def test_warming_builds_side_by_side_and_a_failure_is_not_kept():
    together, attempts = threading.Barrier(2), []

    def sound():
        together.wait(PATIENCE)
        attempts.append("sound")

    def flaky():
        attempts.append("flaky")
        if attempts.count("flaky") == 1:
            together.wait(PATIENCE)
            raise ConnectionError("not yet")
        return "ready"

    pool = AgentPool({"flaky": flaky, "sound": sound})
    with pytest.raises(ConnectionError, match="not yet"):
        asyncio.run(pool.warm_up())
    asyncio.run(pool.warm_up())

    assert asyncio.run(pool.get("flaky")) == "ready"
    assert sorted(attempts) == ["flaky", "flaky", "sound"]


def test_a_cancelled_request_leaves_the_build_to_the_others():
    async def main():
        started, release, builds = asyncio.Event(), asyncio.Event(), []

        async def factory():
            builds.append(1)
            started.set()
            await release.wait()
            return "agent"

        pool = AgentPool({"a": factory})
        first, second = (asyncio.create_task(pool.get("a")) for _ in range(2))
        await started.wait()
        first.cancel()
        await asyncio.wait([first])
        release.set()
        assert (await second, builds) == ("agent", [1])

    asyncio.run(main())


def test_a_build_that_ends_with_its_loop_starts_again():
    waits = [True, False]

    async def factory():
        if waits.pop(0):
            await asyncio.Event().wait()
        return "agent"

    pool = AgentPool({"a": factory})
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(pool.get("a"), 0.01))

    assert asyncio.run(pool.get("a")) == "agent"


def test_factories_may_use_each_other_but_not_in_a_circle():
    pool = AgentPool({"base": lambda: 1, "top": lambda: pool.get("base")})
    pool.register("hen", lambda: pool.get("egg"))
    pool.register("egg", lambda: pool.get("hen"))

    assert asyncio.run(pool.get("top")) == 1
    with pytest.raises(RuntimeError, match="needs it in turn"):
        asyncio.run(asyncio.wait_for(pool.warm_up("hen", "egg"), PATIENCE))
    with pytest.raises(KeyError, match="no agent 'cock'"):
        asyncio.run(pool.get("cock"))
    with pytest.raises(ValueError, match="already"):
        pool.register("hen", object)
