"""Apps on the functional API, which are compared task by task."""

from tests.corpus.app import App, Edit

essay = App(
    """
    import urllib.request
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.func import entrypoint, task
    from langgraph.types import Command, interrupt
    @task
    def fetch(topic):
        return urllib.request.urlopen(f"{URL}/size?about={topic}").status
    @task
    def score(topic, weight):
        return {"topic": topic, "points": len(topic) * weight, "at": time.time()}
    @task
    def review(scores):
        scores.append("read")
        return interrupt("Publish?")
    @entrypoint(InMemorySaver())
    def write(topics, previous):
        scores = [one.result() for one in [score(topic, 2) for topic in topics]]
        fetch(topics[0]).result()
        is_long = any(one["points"] > 1 for one in scores)
        return entrypoint.final(value=[previous, is_long, review(scores).result()], save=len(topics))
    def main(given):
        q = given["q"]
        thread = {"configurable": {"thread_id": "1"}}
        return [write.invoke(one, thread) for one in ([q, "more"], Command(resume="yes"), [q])][1]
    """,
    target="main",
    wrong={
        "result": Edit("len(topic) * weight", "len(topic) + weight + 1", "task_result.score.points"),
        "argument": Edit("score(topic, 2)", "score(topic, 3)", "task_input.score.weight"),
        "request": Edit("about={topic}", "about={topic}s", "in the task fetch"),
        "saved": Edit("save=len(topics)", "save=0", "writes.__previous__"),
        "called_once_more": Edit("    is_long =", "    score('', 0)\n    is_long =", "the task review"),
    },
    harmless={"by_keyword": Edit("score(topic, 2)", "score(weight=2, topic=topic)")},
)

first_answer = App(
    """
    from langgraph.func import entrypoint, task
    @task
    async def ask(source, seconds):
        await asyncio.sleep(seconds)
        return await shout(source)
    @task
    def shout(text):
        return text.upper()
    @entrypoint()
    async def graph(input):
        pending = [ask("slow", 5), ask(input["q"], 0)]
        answer = await pending[1]
        pending[0].cancel()
        return len(answer)
    """,
    wrong={"inner_result": Edit("text.upper()", "text.title()", "task_result.shout")},
)

best_of_five = App(
    """
    import random, uuid
    from langgraph.func import entrypoint, task
    @tool
    def draw() -> int:
        "Each call gets another answer."
        return os.urandom(1)[0]
    @task
    def sample(number):
        time.sleep(os.urandom(1)[0] / 20_000)
        return draw.invoke({}), random.random(), uuid.uuid4().hex[:6], time.time()
    @entrypoint()
    def graph(input):
        return [one.result() for one in list(map(sample, range(5)))]
    """,
)
