"""Apps that print, write files and rows, and keep threads."""

from tests.corpus.app import App, Edit

PRINTED, FILES, ROWS = "something else is printed", "other files are written", "other rows are written"
THREADS = "threads are saved or deleted in another way"
MODES, DATABASE = "a file gets other permissions", "threads are saved in another database"

# `secrets` is never replayed, so it stands for whatever a library makes anew in each run.
timed_advice = App(
    """
    import secrets
    def work(state):
        print("thinking about", state["q"])
        return {"out": "BUY"}
    def rest(state):
        return {}
    def main(given):
        result = chain(work, rest).compile().invoke(given)
        print(f"took 0.{secrets.randbelow(10**9)} s: {result['out']}")
        print("done")
        return result
    """,
    target="main",
    wrong={
        "other_word": Edit("{result['out']}", "SELL", PRINTED),
        "added_line": Edit('print("done")', 'print("done"); print("debug")', PRINTED),
        "lost_line": Edit('print("thinking about", state["q"])', "pass", "node work: " + PRINTED),
    },
    harmless={"one_write": Edit('print("done")', 'import sys; sys.stdout.write("done\\n")')},
)

prints_its_messages = App(
    """
    from langchain_core.messages import AIMessage
    from langgraph.graph import MessagesState
    def answer(state):
        return {"messages": [AIMessage("hello")]}
    def main(given):
        result = chain(answer, state=MessagesState).compile().invoke({"messages": [given["q"]]})
        print(result)
        result["messages"][-1].pretty_print()
        return result
    """,
    target="main",
    wrong={"other_message": Edit("[-1].pretty", "[0].pretty", PRINTED)},
)

debugged = App(
    """
    def counting(old, new):
        print("merging")
        return old + new
    class Counted(TypedDict, total=False):
        q: str
        log: Annotated[list, counting]
    def route(state):
        print("routing")
        return END
    def work(state):
        return {"log": [1]}
    graph = chain(work, state=Counted).add_conditional_edges("work", route).compile(debug=True)
    """,
    harmless={"quiet": Edit("debug=True", "")},
)

parallel_logs = App(
    """
    import secrets
    from concurrent.futures import ThreadPoolExecutor
    def note(text):
        time.sleep(secrets.randbelow(10) / 1000)
        print("noted", text)
        with open("run.log", "a") as log:
            log.write(text + "\\n")
    def left(state):
        with ThreadPoolExecutor() as pool:
            list(pool.map(note, "abc"))
        return {"log": ["left"]}
    def right(state):
        note("right")
        return {"log": ["right"]}
    def main(given):
        builder = StateGraph(State).add_node(left).add_node(right)
        for update in builder.add_edge(START, "left").add_edge(START, "right").compile().stream(given):
            print(update)
    """,
    target="main",
    wrong={"lost_entry": Edit('"abc"', '"ab"', "something else is printed")},
)

report_beside_itself = App(
    """
    import tempfile
    HERE = Path(__file__).parent
    def work(state):
        with tempfile.NamedTemporaryFile("w", dir=HERE, delete=False) as draft:
            json.dump({"advice": "BUY"}, draft)
        os.replace(draft.name, HERE / "report.json")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "scratch").write_text(folder)
        print("saved", HERE / "report.json")
        return {}
    """,
    wrong={
        "other_content": Edit('"BUY"', '"SELL"', FILES),
        "other_name": Edit('name, HERE / "report.json"', 'name, HERE / "draft.json"', FILES),
        "one_more": Edit("    return {}", '    Path("debug.txt").write_text("x")\n    return {}', FILES),
    },
    harmless={"moved": Edit("import tempfile", "import tempfile  # now in another folder")},
)

stamped_files = App(
    """
    import logging, secrets
    def work(state):
        Path(f"order-{secrets.randbelow(10**9)}.txt").write_text("2 teas")
        logging.basicConfig(filename="audit.log", format="%(asctime)s %(message)s")
        logging.warning("ordered %s", "tea")
        return {}
    """,
    files={"audit.log": "earlier\n"},
    wrong={
        "other_order": Edit("2 teas", "20 teas", FILES),
        "other_entry": Edit('"tea")', '"coffee")', FILES),
        "overwrites": Edit('filename="audit.log"', 'filename="audit.log", filemode="w"', FILES),
    },
)

tidies_up = App(
    """
    def work(state):
        Path("lock").unlink(missing_ok=True)
        return {}
    """,
    files={"lock": "held"},
    wrong={"keeps_it": Edit('Path("lock").unlink(missing_ok=True)', "pass", FILES)},
)

orders = App(
    """
    import secrets
    def work(state):
        db = sqlite3.connect("shop.db")
        db.execute("create table if not exists orders(ref, cents)")
        db.execute("insert into orders values (?, ?)", (secrets.randbelow(10**9), 500))
        db.execute("update orders set cents = cents * 2")
        db.commit()
        return {}
    """,
    wrong={
        "other_amount": Edit("500", "50000", ROWS),
        "no_commit": Edit("db.commit()", "pass", ROWS),
        "other_database": Edit("shop.db", "test.db", ROWS),
    },
)

user_threads = App(
    """
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.sqlite import SqliteSaver
    def work(state):
        return {"log": [state["q"]]}
    def main(given):
        saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
        saver.delete_thread("left")
        return chain(work).compile(saver).invoke(given, {"configurable": {"thread_id": "user-" + given["q"]}})
    """,
    target="main",
    needs=("langgraph.checkpoint.sqlite",),
    wrong={
        "one_for_all": Edit('"user-" + given["q"]', '"default"', THREADS),
        "in_memory": Edit("saver = Sql", "saver = InMemorySaver() or Sql", THREADS),
        "sqlite_in_memory": Edit('"threads.db"', '":memory:"', THREADS),
        "other_file": Edit('"threads.db"', '"chats.db"', DATABASE),
        "no_deletion": Edit('saver.delete_thread("left")', "pass", THREADS),
    },
    harmless={
        "our_saver": Edit(
            'saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))',
            'from agno_port.checkpoint import SqliteSaver; saver = SqliteSaver("threads.db")',
        )
    },
)

drawn_thread = App(
    """
    import uuid
    from langgraph.checkpoint.memory import InMemorySaver
    def work(state):
        return {"log": [state["q"]]}
    async def main(given):
        saver, thread = InMemorySaver(), str(uuid.uuid4())
        result = await chain(work).compile(saver).ainvoke(given, {"configurable": {"thread_id": thread}})
        await saver.adelete_thread(thread)
        return result
    """,
    target="main",
    wrong={
        "fixed": Edit("str(uuid.uuid4())", '"1"', THREADS),
        "deletes_another": Edit("adelete_thread(thread)", "adelete_thread(thread[1:])", THREADS),
    },
    harmless={
        "our_saver": Edit("langgraph.checkpoint.memory", "agno_port.checkpoint"),
        "sync": Edit("await saver.adelete_thread", "saver.delete_thread"),
    },
)

durable_graph = App(
    """
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.sqlite import SqliteSaver
    def work(state):
        return {"log": [state["q"]]}
    graph = chain(work).compile(SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False)))
    """,
    needs=("langgraph.checkpoint.sqlite",),
    wrong={
        "in_memory": Edit("compile(Sql", "compile(InMemorySaver() or Sql", THREADS),
        "other_file": Edit('"threads.db"', '"chats.db"', DATABASE),
    },
)

async_saver = App(
    """
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    def work(state):
        return {"log": [state["q"]]}
    async def main(given):
        async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
            return await chain(work).compile(saver).ainvoke(given, {"configurable": {"thread_id": 7}})
    """,
    target="main",
    needs=("langgraph.checkpoint.sqlite",),
    wrong={"other_file": Edit('"threads.db"', '"chats.db"', DATABASE)},
    harmless={"full_path": Edit('"threads.db"', 'os.path.abspath("threads.db")')},
)

opened_saver = App(
    """
    from langgraph.checkpoint.sqlite import SqliteSaver
    def work(state):
        return {"log": [state["q"]]}
    def main(given):
        with SqliteSaver.from_conn_string(":memory:") as saver:
            return chain(work).compile(saver).invoke(given, {"configurable": {"thread_id": 7}})
    """,
    target="main",
    needs=("langgraph.checkpoint.sqlite",),
    harmless={"our_saver": Edit("langgraph.checkpoint.sqlite", "agno_port.checkpoint")},
)

inner_thread = App(
    """
    from langgraph.checkpoint.memory import InMemorySaver
    def remember(state):
        return {"log": [state["q"]]}
    helper = chain(remember).compile(InMemorySaver())
    def work(state):
        return helper.invoke(state, {"configurable": {"thread_id": "notes-" + state["q"]}})
    """,
    wrong={"one_for_all": Edit('"notes-" + state["q"]', '"notes"', THREADS)},
)

archives = App(
    """
    import gzip, pickle, secrets, zipfile
    LOG = open("open.log", "w")
    def work(state):
        LOG.write("started\\n")
        with zipfile.ZipFile("sheet.xlsx", "w", zipfile.ZIP_DEFLATED) as sheet:
            sheet.writestr("cells.xml", "<c>500</c>")
        Path("dump.gz").write_bytes(gzip.compress(b"all rows"))
        Path("cache.bin").write_bytes(bytes(8) + os.urandom(200))
        return {}
    """,
    wrong={
        "other_cell": Edit("500", "501", FILES),
        "other_dump": Edit("all rows", "no rows", FILES),
        "not_flushed_yet": Edit("started", "stopped", FILES),
    },
)

prints_what_the_engine_gives = App(
    """
    import traceback
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt
    def ask(state):
        print("asking", object())
        return {"out": interrupt("sure?")}
    def fail(state):
        raise ValueError("no stock")
    def spin(state):
        return {}
    def main(given):
        graph, config = chain(ask, fail).compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
        print(graph.invoke(given, config))
        print(graph.get_state(config))
        try:
            graph.invoke(Command(resume="yes"), config)
        except ValueError:
            print(traceback.format_exc())
        try:
            chain(spin).add_edge("spin", "spin").compile().invoke(given, {"recursion_limit": 2})
        except RecursionError as error:
            print("gave up:", error)
    """,
    target="main",
    wrong={"other_excuse": Edit("gave up:", "done:", PRINTED)},
    harmless={"moved": Edit("import traceback", "\n\nimport traceback")},
)

streams_tokens = App(
    """
    from langchain_core.language_models import GenericFakeChatModel
    def work(state):
        return {"out": GenericFakeChatModel(messages=iter(["buy more tea"])).invoke(state["q"]).content}
    async def main(given):
        async for event in chain(work).compile().astream_events(given):
            if event["event"] == "on_chat_model_stream":
                print(event["data"]["chunk"].content, end="", flush=True)
        print()
    """,
    target="main",
    wrong={"a_line_each": Edit('end="", ', "", PRINTED)},
)

batches = App(
    """
    from langgraph.checkpoint.memory import InMemorySaver
    def work(state):
        print("serving", state["q"])
        return {}
    def main(given):
        configs = [{"configurable": {"thread_id": name}} for name in "abc"]
        return chain(work).compile(InMemorySaver()).batch([{"q": name} for name in "abc"], configs)
    """,
    target="main",
    wrong={"other_threads": Edit('"thread_id": name', '"thread_id": name * 2', THREADS)},
)

compressed = App(
    """
    import bz2, gzip, lzma, secrets, tarfile, zstandard
    def work(state):
        Path("ref").write_text(secrets.token_hex())
        Path("unsteady").write_bytes(b"PAR1" + secrets.token_bytes())
        with tarfile.open("e.tgz", "w:gz") as archive:
            member = tarfile.TarInfo("9 teas")
            member.mtime = secrets.randbits(30)
            archive.addfile(member)
        Path("a.bz2").write_bytes(bz2.compress(b"5 teas"))
        Path("b.xz").write_bytes(lzma.compress(gzip.compress(b"6 teas")))
        Path("c.zst").write_bytes(zstandard.compress(b"first") + zstandard.compress(b"7 teas"))
        Path("d.gz").write_bytes(gzip.compress(bytes(2 << 20) + b"8 teas", mtime=0))  # too long to store
        return {}
    """,
    needs=("zstandard",),
    wrong={
        name: Edit(f"{count} teas", "no teas", FILES, needs_baseline=name == "only_bytes")
        for count, name in enumerate(("bz2", "nested", "zstd", "only_bytes", "tar"), 5)
    },
)

parquet = App(
    """
    import secrets, pyarrow, pyarrow.parquet
    def work(state):
        table = pyarrow.table({"ref": [secrets.token_hex()], "cents": [500]})
        pyarrow.parquet.write_table(table, "orders.parquet")
        return {}
    """,
    needs=("pyarrow",),
    wrong={"other_amount": Edit("500", "501", FILES)},
)

private_files = App(
    """
    import shutil, tempfile
    def work(state):
        os.close(os.open("key", os.O_WRONLY | os.O_CREAT, 0o600))
        descriptor, draft = tempfile.mkstemp(dir=".")
        os.replace(draft, "settings")
        before = os.umask(0o077)
        os.mkdir("vault")
        os.umask(before)
        os.fchmod(os.open("run.sh", os.O_RDONLY), os.stat("run.sh").st_mode | 0o100)
        Path("copy.sh").touch()
        shutil.copymode("run.sh", "copy.sh")
        return {}
    """,
    files={"run.sh": ""},
    wrong={
        "open_to_all": Edit(", 0o600", ", 0o666", MODES),
        "plain_write": Edit(
            'os.replace(draft, "settings")', 'os.remove(draft), open("settings", "w")', MODES
        ),
        "no_umask": Edit("0o077", "0o002", MODES),
        "not_executable": Edit("| 0o100", "", MODES),
        "not_copied": Edit('shutil.copymode("run.sh", "copy.sh")', "pass", MODES),
    },
    harmless={"chmod": Edit(", 0o600))", ')), os.chmod("key", 0o600)')},
)

GIVEN = "a file has other content when it is read by the tool send"
files_for_a_tool = App(
    """
    import secrets, tempfile
    @tool
    def send(folder: str) -> str:
        "Send the letters."
        return str(len([path.read_text() for path in (*Path(folder).iterdir(), Path("note"))]))
    def work(state):
        Path("note").write_text("urgent")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "letter").write_text(f"pay 5 teas, ref {secrets.token_hex()}")
            sent = send.invoke(folder)
        os.remove("note")
        return {"out": sent}
    """,
    wrong={
        "temporary": Edit("5 teas", "50 teas", GIVEN, needs_baseline=True),
        "removed_later": Edit('"urgent"', '"late"', GIVEN, needs_baseline=True),
    },
)
