"""Ids, times and temporary paths that libraries make."""

from tests.corpus.app import App, Edit

ASK = """
    from langchain_core.language_models import FakeListChatModel

    def ask(prompt, answer="ok"):
        return FakeListChatModel(responses=[answer]).invoke(prompt).content
"""

vector_store = App(
    ASK
    + """
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from langchain_core.vectorstores import InMemoryVectorStore

    index = InMemoryVectorStore.from_texts(["tea", "coffee"], DeterministicFakeEmbedding(size=4))

    def work(state):
        added = index.add_texts(["milk", "sugar"])
        found = index.as_retriever().invoke(state["q"])
        return {"out": found, "log": [added[0], ask(f"Cite {found}")]}
    """,
    needs=("numpy",),
    wrong={"other_id": Edit("added[0]", "added[1]", "writes.log[0]")},
)
store_items = App(
    ASK
    + """
    from langgraph.store.memory import InMemoryStore

    def work(state, store):
        store.put(("ann",), "drink", {"likes": "tea"})
        time.sleep(0.001)
        store.put(("ann",), "food", {"likes": "rice"})
        answer = ask(f"Memories: {store.search(('ann',))}")
        return {"out": answer, "log": [store.get(("ann",), "food").updated_at]}

    graph = chain(work).compile(store=InMemoryStore())
    """,
    wrong={"other_time": Edit('"food").updated_at', '"drink").updated_at', "writes.log[0]")},
    harmless={"our_store": Edit("from langgraph.store.memory", "from agno_port.store")},
)
temporary_paths = App(
    ASK
    + """
    import tempfile

    @tool
    def count(path: str) -> dict:
        "Count words."
        return {"path": path, "words": len(Path(path).read_text().split())}

    def work(state):
        with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile("w", suffix=".md") as draft:
            final = Path(folder, "final.md")
            final.write_text("two words")
            counted = count.invoke({"path": str(final)})
            text = Path(counted["path"]).read_text()
            return {"out": [final, Path(draft.name).name, text], "log": [ask(f"Review {draft.name}")]}
    """,
    wrong={"other_path": Edit("Review {draft.name}", "Review {folder}", "is not in the recording")},
)
shell_middleware = App(
    """
    from langchain.agents import create_agent
    from langchain.agents.middleware import ShellToolMiddleware
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Model(GenericFakeChatModel):
        def bind_tools(self, *args, **kwargs):
            return self

    def main(given):
        call = {"name": "shell", "args": {"command": "cat greeting; pwd"}, "id": "c1"}
        model = Model(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("done")]))
        shell = ShellToolMiddleware(startup_commands="echo hi > greeting")
        return create_agent(model, middleware=[shell]).invoke({"messages": [given["q"]]})
    """,
    "main",
    needs=("langchain.agents.middleware.shell_tool",),
    wrong={"other_startup": Edit("echo hi", "echo bye", "request.args.command")},
)
temporary_files_of_tools = App(
    """
    import tempfile

    @tool
    def render(folder: str) -> str:
        "Render a page into the folder."
        Path(folder, "page.txt").write_text("page")
        return "done"

    @tool
    def download() -> str:
        "Save a copy."
        with tempfile.NamedTemporaryFile("w", delete=False) as file:
            file.write("copy")
        return file.name

    def work(state):
        with tempfile.TemporaryDirectory() as folder:
            render.invoke({"folder": folder})
            pages = [page.read_text() for page in Path(folder).iterdir()]
        copy = Path(download.invoke({}))
        pages.append(copy.read_text())
        copy.unlink()
        return {"out": pages}
    """
)
checkpoint_ids = App(
    """
    from langchain_core.language_models import FakeListChatModel
    from langgraph.checkpoint.memory import InMemorySaver

    def work(state):
        return {"out": FakeListChatModel(responses=["ok"]).invoke("hi").id}

    def main(given):
        graph, thread = chain(work).compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
        graph.invoke(given, thread)
        history = list(graph.get_state_history(thread))
        return history, f"saved as {history[0].config['configurable']['checkpoint_id']}"
    """,
    "main",
    wrong={"other_checkpoint": Edit("history[0]", "history[1]", "<checkpoint 1>")},
)
library_time = App(
    ASK
    + """
    import sysconfig

    # As if it were installed.
    stamps = {"__name__": "stamps"}
    source = Path("stamps.txt").read_text()
    exec(compile(source, os.path.join(sysconfig.get_path("purelib"), "stamps.py"), "exec"), stamps)

    def work(state):
        first, second = stamps["stamp"](), stamps["stamp"]()
        return {"out": first, "log": [ask(f"It is {second}")]}
    """,
    files={
        "stamps.txt": """
        import time
        from time import time as now

        def stamp():
            return [time.time(), now(), time.time_ns(), time.strftime("%X")]
        """
    },
    wrong={"other_time": Edit('"out": first', '"out": second', "writes.out[0]")},
)
