"""Ports that stop waiting, and apps whose own order varies."""

from tests.corpus.app import App, Edit

SWAPPED, RACING = "comes before", "does not wait for"
SHOP = """
    import httpx, queue, threading
    from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, as_completed, wait
    from langchain_core.runnables import RunnableLambda

    def jitter():
        return os.urandom(1)[0] / 50_000

    client = httpx.Client()

    def post(what):
        time.sleep(jitter())
        return client.post(f"{URL}/{what}/size").status_code

    async def apost(what):
        await asyncio.sleep(jitter())
        return await asyncio.to_thread(post, what)

    def approve(state):
        return {"out": "approved"}

    approval = chain(approve).compile()
"""

approval_in_a_tool = App(
    SHOP
    + """
    @tool
    def review(order: str) -> str:
        \"""Ask the approval graph.\"""
        return approval.invoke({"q": order})["out"]

    CALL = {"name": "review", "args": {"order": "7"}, "id": "call_1", "type": "tool_call"}

    def work(state):
        review.invoke(CALL); post("charge")
    """,
    wrong={
        "first": Edit('review.invoke(CALL); post("charge")', 'post("charge"); review.invoke(CALL)', SWAPPED),
        "beside": Edit(
            'review.invoke(CALL); post("charge")',
            "with ThreadPoolExecutor() as pool:\n"
            '        pool.submit(review.invoke, CALL); time.sleep(0.05); post("charge")',
            RACING,
        ),
    },
    harmless={
        "in_a_pool": Edit(
            "review.invoke(CALL);", "ThreadPoolExecutor().submit(review.invoke, CALL).result();"
        )
    },
)

threads = App(
    SHOP
    + """
    def work(state):
        worker = threading.Thread(target=post, args=["approve"])
        worker.start()
        worker.join(); post("charge")
        with ThreadPoolExecutor() as pool:
            for item in "abc":
                pool.submit(post, f"reserve-{item}")
        post("ship")
        with ThreadPoolExecutor() as pool:
            job = pool.submit(post, "print")
            job.result(); post("mail")
    """,
    wrong={
        "joins_late": Edit('worker.join(); post("charge")', 'post("charge"); worker.join()', RACING),
        "inside_the_pool": Edit('    post("ship")', '        post("ship")', RACING),
        "sleeps": Edit("job.result();", "time.sleep(0.05);", RACING),
    },
    harmless={"no_threads": Edit('pool.submit(post, f"reserve-{item}")', 'post(f"reserve-{item}")')},
)

gathers = App(
    SHOP
    + """
    async def quote(item):
        await apost(f"ask-{item}"); await apost(f"hold-{item}")

    async def work(state):
        await asyncio.gather(*map(quote, "abc"))
        await apost("approve"); await apost("charge")
        async with asyncio.TaskGroup() as group:
            group.create_task(apost("pack"))
        await asyncio.wait_for(asyncio.shield(apost("ship")), 30)
        await asyncio.wait([asyncio.create_task(apost("mail"))])
        await apost("close")
    """,
    wrong={
        "swapped": Edit(
            'apost("approve"); await apost("charge")', 'apost("charge"); await apost("approve")', SWAPPED
        ),
        "gathered": Edit(
            'await apost("approve"); await apost("charge")',
            'await asyncio.gather(apost("approve"), apost("charge"))',
            RACING,
        ),
        "in_a_branch": Edit(
            'apost(f"ask-{item}"); await apost(f"hold-{item}")',
            'apost(f"hold-{item}"); await apost(f"ask-{item}")',
            SWAPPED,
        ),
        "inside_the_group": Edit("    await asyncio.wait_for", "        await asyncio.wait_for", RACING),
    },
    harmless={"a_task": Edit('await apost("approve");', 'await asyncio.create_task(apost("approve"));')},
)

awaited_graph = App(
    SHOP
    + """
    async def main(given):
        await asyncio.to_thread(approval.invoke, given); post("charge")
        await asyncio.gather(*(approval.ainvoke({"q": q}) for q in "abc"))
        await approval.ainvoke({"q": "last"})
    """,
    target="main",
    wrong={
        "first": Edit(
            'await asyncio.to_thread(approval.invoke, given); post("charge")',
            'post("charge"); await asyncio.to_thread(approval.invoke, given)',
            SWAPPED,
        ),
        "all_at_once": Edit(
            'for q in "abc"))\n    await approval.ainvoke({"q": "last"})',
            'for q in [*"abc", "last"]))',
            RACING,
        ),
    },
)

as_they_complete = App(
    SHOP
    + """
    def first(state):
        with ThreadPoolExecutor() as pool:
            jobs = {pool.submit(post, f"ask-{item}"): item for item in "abc"}
            for job in as_completed(jobs):
                job.result(); post(f"hold-{jobs[job]}"); post(f"pay-{jobs[job]}"); post("progress")
            post("done")
            jobs = {pool.submit(post, f"pack-{item}"): item for item in "abc"}
            while jobs:
                for job in wait(jobs, return_when=FIRST_COMPLETED).done:
                    job.result(); post(f"ship-{jobs.pop(job)}")

    async def named(item):
        await apost(f"fetch-{item}")
        return item

    async def second(state):
        for one in asyncio.as_completed([named(item) for item in "abc"]):
            await apost(f"file-{await one}")
        await apost("filed")

    graph = chain(first, second).compile()
    """,
    wrong={
        "in_a_round": Edit(
            'post(f"hold-{jobs[job]}"); post(f"pay-{jobs[job]}")',
            'post(f"pay-{jobs[job]}"); post(f"hold-{jobs[job]}")',
            SWAPPED,
        )
    },
)

queues = App(
    SHOP
    + """
    def serve(orders):
        while (item := orders.get()) is not None:
            post(f"hold-{item}"); post("log")
            orders.task_done()

    def work(state):
        orders, answers, ready = queue.Queue(), queue.Queue(), threading.Event()
        workers = [threading.Thread(target=serve, args=[orders]) for _ in range(3)]
        for worker in workers:
            worker.start()
        for item in "abcde":
            orders.put(item)
        orders.join(); post("held")
        for worker in workers:
            orders.put(None)
        threading.Thread(target=lambda: answers.put(post("approve"))).start()
        answers.get(); post("charge")
        threading.Thread(target=lambda: (post("pack"), ready.set())).start()
        ready.wait(); post("ship")
    """,
    wrong={
        "before_the_answer": Edit('answers.get(); post("charge")', 'post("charge"); answers.get()', RACING),
        "before_the_event": Edit('ready.wait(); post("ship")', 'post("ship"); ready.wait()', RACING),
        "before_the_workers": Edit('orders.join(); post("held")', 'post("held"); orders.join()', RACING),
    },
)

async_queue = App(
    SHOP
    + """
    async def work(state):
        found = asyncio.Queue()

        async def search(item):
            await apost(f"search-{item}")
            await found.put(item)

        tasks = [asyncio.create_task(search(item)) for item in "abc"]
        for _ in tasks:
            await apost(f"save-{await asyncio.wait_for(found.get(), 30)}")
        await apost("done")
    """
)

batches = App(
    SHOP
    + """
    def work(state):
        step = RunnableLambda(lambda item: [post(f"ask-{item}"), post(f"hold-{item}")])
        step.batch(list("abc")); post("charge")
        for index, _ in step.batch_as_completed(list("def")):
            post(f"note-{index}")
    """,
    wrong={
        "first": Edit(
            'step.batch(list("abc")); post("charge")', 'post("charge"); step.batch(list("abc"))', SWAPPED
        )
    },
)

parallel_tools = App(
    SHOP
    + """
    from langchain_core.messages import AIMessage
    from langgraph.graph import MessagesState
    from langgraph.prebuilt import ToolNode

    @tool
    def review(order: str) -> str:
        \"""Review.\"""
        post(f"open-{order}")
        answer = approval.invoke({"q": order})["out"]
        post(f"close-{order}")
        return answer

    def plan(state):
        calls = [{"name": "review", "args": {"order": order}, "id": order} for order in "abc"]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    def finish(state):
        post("finish")

    graph = chain(plan, state=MessagesState).add_node("tools", ToolNode([review])).add_node(finish)
    graph = graph.add_edge("plan", "tools").add_edge("tools", "finish").compile()
    """
)

in_the_background = App(
    SHOP
    + """
    pending = []

    async def note(state):
        pending.append(asyncio.create_task(apost("log")))

    async def pay(state):
        await apost("charge")

    async def main(given):
        await chain(note, pay).compile().ainvoke(given)
        pending.append(asyncio.create_task(apost("log-again")))
        await approval.ainvoke(given)
        await approval.ainvoke({"q": "more"})
        await asyncio.gather(*pending)
    """,
    target="main",
)

reader_of_parallel_nodes = App(
    SHOP
    + """
    def main(given):
        builder = StateGraph(State)
        for name in "abc":
            builder.add_node(name, lambda state, name=name: {"log": [post(name)]}).add_edge(START, name)
        for update in builder.compile().stream(given):
            post(f"show-{next(iter(update))}")
        post("end")
    """,
    target="main",
)

tasks_of_a_node = App(
    SHOP
    + """
    from langgraph.func import task

    @task
    def ask(what):
        return post(what) + post(f"{what}-again")

    @task
    async def aask(what):
        return await apost(what)

    def first(state):
        post("open")
        ask("approve").result(); post("charge")

    async def second(state):
        await apost("reopen")
        await asyncio.gather(aask("pack"), aask("label")); await apost("ship")

    def main(given):
        chain(first).compile().invoke(given)
        asyncio.run(chain(second).compile().ainvoke(given))
    """,
    target="main",
    wrong={
        "late_result": Edit(
            'ask("approve").result(); post("charge")',
            'job = ask("approve"); post("charge"); job.result()',
            RACING,
        )
    },
)


shared_work = App(
    SHOP
    + """
    from multiprocessing.pool import ThreadPool
    from langgraph.types import Send

    lock, tokens = threading.Lock(), []

    def fetch(item):
        post(f"open-{item}")
        with lock:
            tokens or tokens.append(post("login"))
        post(f"fetch-{item}")

    def drain(items):
        while True:
            try:
                item = items.pop()
            except IndexError:
                return
            post(f"pack-{item}"); post(f"ship-{item}")

    def work(state):
        items = list("abcde")
        with ThreadPoolExecutor(3) as pool:
            for _ in range(3):
                pool.submit(drain, items)
        with ThreadPool(2) as pool:
            pool.map(post, ["x", "y", "z", "w"], 1)
        threading.Thread(target=post, args=["log"]).start()
        post("done")

    def rest(state):
        for thread in threading.enumerate():
            if thread.name.endswith("(post)"):
                thread.join()

    graph = chain(work).add_node(fetch).add_node(rest).add_edge("fetch", "rest")
    graph = graph.add_conditional_edges("work", lambda _: [Send("fetch", item) for item in "abc"]).compile()
    """
)

wait_inside_a_tool = App(
    SHOP
    + """
    import anyio

    jobs = []

    @tool
    def status() -> int:
        \"""Wait for the upload.\"""
        return jobs[0].result()

    async def work(state):
        with ThreadPoolExecutor() as pool:
            jobs.append(pool.submit(post, "upload"))
            status.invoke({}); post("report")
        async with anyio.create_task_group() as group:
            for item in "abc":
                group.start_soon(anyio.to_thread.run_sync, post, item)
        done, _ = await asyncio.wait([asyncio.create_task(apost(item), name=item) for item in "def"])
        for task in done:
            await apost(f"after-{task.get_name()}")

    async def main(given):
        builder = chain(work)
        for name in "gh":
            builder.add_node(name, lambda state, name=name: {"log": [post(name)]}).add_edge("work", name)
        async for event in builder.compile().astream_events(given):
            if event["event"] == "on_chain_end" and event["name"] in "gh":
                await apost(f"show-{event['name']}")
    """,
    target="main",
)
