"""Everyday apps of mixed kinds, each with one wrong port."""

from tests.corpus.app import App, Edit

class_tool = App(
    """
    import requests
    from langchain_core.tools import BaseTool
    from pydantic import PrivateAttr
    class Search(BaseTool):
        name: str = "search"
        description: str = "Search."
        _session: Any = PrivateAttr()
        def __init__(self, region):
            super().__init__()
            self._session = requests.Session()
            self._session.headers["X-Region"] = region
        def _run(self, query: str):
            return self._session.get(URL + "/quote", params={"q": query}).json()["name"]
    search = Search("eu")
    def work(state):
        return {"out": search.invoke(state["q"])}
    """,
    wrong={"edited": Edit('Search("eu")', 'Search("us")', "x-region")},
)

closure_client = App(
    '''
    import httpx
    def make(client):
        @tool
        def lookup(q: str) -> str:
            """Look up."""
            return client.get("/quote", params={"q": q}).text
        return lookup
    lookup = make(httpx.Client(base_url=URL, params={"lang": "en"}))
    def work(state):
        return {"out": lookup.invoke(state["q"])}
    ''',
    wrong={"edited": Edit('"lang": "en"', '"lang": "fr"', "request.query.lang")},
)

template_file = App(
    '''
    @tool
    def draft(name: str) -> str:
        """Draft."""
        return (Path(__file__).parent / "mail.txt").read_text().format(name=name)
    def work(state):
        return {"out": draft.invoke(state["q"])}
    ''',
    files={"mail.txt": "Dear {name}, pay in 30 days."},
    wrong={"edited": Edit("30 days", "3 days", "mail.txt", "mail.txt")},
)

lazy_import = App(
    '''
    @tool
    def price(n: int) -> str:
        """Price."""
        from pricing import total
        return str(total(n))
    def work(state):
        return {"out": price.invoke({"n": 3})}
    ''',
    files={
        "pricing.py": 'from decimal import Decimal\nVAT = Decimal("1.19")\ndef total(n): return n * VAT\n'
    },
    wrong={"edited": Edit('"1.19"', '"1.07"', "returns something else", "pricing.py")},
)

sqlite_commit = App(
    """
    def work(state):
        db = sqlite3.connect("orders.db")
        db.execute("create table if not exists orders"
                   "(id integer primary key, item text, at text default current_timestamp)")
        db.executemany("insert into orders(item) values (?)", [(state["q"],), ("tea",)])
        db.commit()
        db.close()
        return {"out": "saved"}
    """,
    wrong={"edited": Edit("db.commit()", "pass", "written_rows")},
)

sqlalchemy_tool = App(
    '''
    from sqlalchemy import create_engine
    from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
    class Base(DeclarativeBase): pass
    class Ticket(Base):
        __tablename__ = "tickets"
        id: Mapped[int] = mapped_column(primary_key=True)
        title: Mapped[str]
        status: Mapped[str] = mapped_column(default="open")
    engine = create_engine("sqlite:///tickets.db")
    Base.metadata.create_all(engine)
    @tool
    def file_ticket(title: str) -> str:
        """File."""
        with Session(engine) as s:
            s.add(Ticket(title=title))
            s.commit()
        return "filed"
    def work(state):
        return {"out": file_ticket.invoke(state["q"])}
    ''',
    needs=("sqlalchemy",),
    wrong={"edited": Edit('default="open"', 'default="closed"', "other files or rows")},
)

csv_export = App(
    """
    import csv, tempfile, shutil
    def work(state):
        with tempfile.TemporaryDirectory() as d:
            p = Path(d) / "r.csv"
            with p.open("w", newline="") as f:
                csv.writer(f, delimiter=",").writerows([["q", "n"], [state["q"], 1]])
            os.makedirs("exports", exist_ok=True)
            shutil.move(p, "exports/report.csv")
        return {"out": "ok"}
    """,
    wrong={"edited": Edit('delimiter=","', 'delimiter=";"', "report.csv")},
)

zip_report = App(
    """
    import zipfile
    def work(state):
        with zipfile.ZipFile("report.zip", "w", zipfile.ZIP_DEFLATED) as z:
            z.writestr("answer.txt", "approved: " + state["q"])
        return {"out": "report.zip"}
    """,
    wrong={"edited": Edit("approved: ", "rejected: ", "report.zip")},
)

stamped_audit = App(
    """
    import logging
    from datetime import datetime
    log = logging.getLogger("audit")
    log.setLevel(logging.INFO)
    h = logging.FileHandler(f"audit-{datetime.now():%Y%m%d-%H%M%S}.log")
    h.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(h)
    def work(state):
        log.info("refund of %d for %s", 25, state["q"])
        return {"out": "ok"}
    """,
    wrong={"edited": Edit(", 25,", ", 250,", "written_files")},
)

approval_tool = App(
    '''
    import httpx
    from langgraph.types import interrupt, Command
    from langgraph.checkpoint.memory import InMemorySaver
    @tool
    def pay(cents: int) -> str:
        """Pay."""
        answer = interrupt({"pay": cents})
        if answer != "yes":
            return "cancelled"
        httpx.post(URL + "/charge/info", json={"cents": cents})
        return "paid"
    def work(state):
        return {"out": pay.invoke({"cents": 5})}
    graph = chain(work).compile(checkpointer=InMemorySaver())
    def main(q):
        c = {"configurable": {"thread_id": "t"}}
        graph.invoke({"q": "x"}, c)
        return graph.invoke(Command(resume="no"), c)
    ''',
    target="main",
    wrong={"edited": Edit('if answer != "yes"', "if not answer", "/charge/info")},
)

async_saver = App(
    """
    import uuid
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    async def work(state):
        return {"log": [state["q"]]}
    async def main(q):
        async with AsyncSqliteSaver.from_conn_string("chat.db") as saver:
            g = chain(work).compile(checkpointer=saver)
            c = {"configurable": {"thread_id": str(uuid.uuid4())}}
            await g.ainvoke({"q": "a"}, c)
            return await g.ainvoke({"q": "b"}, c)
    """,
    target="main",
    wrong={"edited": Edit('"chat.db"', '":memory:"', "is_durable")},
)

async_order = App(
    """
    import httpx
    async def work(state):
        async with httpx.AsyncClient(base_url=URL) as c:
            await asyncio.gather(*(c.get(f"/stock/{i}/info") for i in range(3)))
            await c.post("/reserve/info"); await c.post("/charge/info")
        return {"out": "done"}
    """,
    wrong={
        "edited": Edit(
            'await c.post("/reserve/info"); await c.post("/charge/info")',
            'await asyncio.gather(c.post("/reserve/info"), c.post("/charge/info"))',
            "does not wait",
        )
    },
)

pool_in_tool = App(
    '''
    import requests
    from concurrent.futures import ThreadPoolExecutor
    from functools import partial
    def fetch(page, size):
        return requests.get(URL + "/quote", params={"page": page, "size": size}).status_code
    get = partial(fetch, size=10)
    @tool
    def crawl(n: int) -> list:
        """Crawl."""
        with ThreadPoolExecutor(3) as p:
            return list(p.map(get, range(n)))
    def work(state):
        return {"out": crawl.invoke({"n": 4})}
    ''',
    wrong={"edited": Edit("size=10", "size=1", "request.query.size")},
)

stream_print = App(
    """
    from langchain_anthropic import ChatAnthropic
    llm = ChatAnthropic(model="claude-x", base_url=URL, api_key="sk-test-0123456789abcdef")
    def work(state):
        return {"out": llm.invoke(state["q"]).text}
    graph = chain(work).compile()
    def main(q):
        t = time.perf_counter()
        for chunk, meta in graph.stream({"q": "hi"}, stream_mode="messages"):
            print(chunk.text, end="", flush=True)
        print(f"\\nFinished in {time.perf_counter() - t:.2f}s")
    """,
    target="main",
    wrong={"edited": Edit("print(chunk.text,", "print(chunk.text.upper(),", "stdout")},
)

subgraph_send = App(
    '''
    from langgraph.types import Send
    class Sub(TypedDict, total=False):
        item: str
        log: Annotated[list, operator.add]
    import re
    WORD = re.compile(r"[a-z]+")
    @tool
    def words(text: str) -> list:
        """Words."""
        return WORD.findall(text)
    def split(s):
        return {"log": words.invoke(s["item"])}
    sub = chain(split, state=Sub).compile()
    graph = (StateGraph(State).add_node("sub", sub)
        .add_conditional_edges(START, lambda s: [Send("sub", {"item": t}) for t in ("Ab cd", "Ef gh")])
        .compile())
    ''',
    wrong={"edited": Edit('r"[a-z]+")', 'r"[a-z]+", re.I)', "answer[0]")},
)

callback_audit = App(
    '''
    from langchain_core.callbacks import BaseCallbackHandler
    class Audit(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, *, run_id, **kw):
            with open("audit.jsonl", "a") as f:
                entry = {"run": str(run_id), "at": time.time(), "tool": serialized["name"]}
                f.write(json.dumps({**entry, "input": input_str}) + "\\n")
    @tool
    def shout(t: str) -> str:
        """Shout."""
        return t.upper()
    def work(state):
        return {"out": shout.invoke(state["q"])}
    graph = chain(work).compile().with_config(callbacks=[Audit()])
    ''',
    wrong={"edited": Edit('"input": input_str', '"input": None', "audit.jsonl")},
)

agent_schema = App(
    '''
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from pydantic import BaseModel, field_validator
    class Args(BaseModel):
        city: str = "Paris"
        @field_validator("city")
        @classmethod
        def clean(cls, v):
            return v.strip()
    @tool(args_schema=Args)
    def weather(city: str = "Paris") -> str:
        """Weather."""
        return f"sunny in {city}"
    model = ChatOpenAI(model="gpt-x", base_url=URL, api_key="sk-test-0123456789abcdef")
    agent = create_agent(model, [weather])
    def work(state):
        r = agent.invoke({"messages": [("user", state["q"])]})
        return {"out": r["messages"][-1].content, "log": [weather.invoke({"city": " Oslo "})]}
    ''',
    wrong={"edited": Edit("v.strip()", "v.strip()[:2]", "request.args.city")},
)

env_default = App(
    '''
    import httpx
    os.environ.setdefault("SHOP_CURRENCY", "EUR")
    @tool
    def charge(n: int) -> int:
        """Charge."""
        return httpx.post(URL + "/info", json={"n": n, "currency": os.getenv("SHOP_CURRENCY")}).status_code
    def work(state):
        return {"out": charge.invoke({"n": 4})}
    ''',
    wrong={"edited": Edit('"EUR"', '"USD"', "request.json.currency")},
)

tenacity_tool = App(
    '''
    import httpx
    from tenacity import retry, stop_after_attempt
    @retry(stop=stop_after_attempt(3), reraise=True)
    def fetch():
        return httpx.get(URL + "/busy").raise_for_status()
    @tool
    def status(q: str) -> str:
        """Status."""
        try:
            return fetch().text
        except httpx.HTTPStatusError as e:
            return f"down: {e.response.status_code}"
    def work(state):
        return {"out": status.invoke(state["q"])}
    ''',
    wrong={"edited": Edit("attempt(3)", "attempt(1)", "was not made")},
)

store_tool = App(
    '''
    import uuid
    from langgraph.store.memory import InMemoryStore
    from langgraph.config import get_store
    @tool
    def remember(fact: str) -> str:
        """Remember."""
        get_store().put(("users", "ann"), str(uuid.uuid4()), {"fact": fact})
        return "ok"
    def save(state):
        return {"log": [remember.invoke(state["q"])]}
    def recall(state):
        return {"out": [i.value for i in get_store().search(("users", "ann"))]}
    graph = chain(save, recall).compile(store=InMemoryStore())
    ''',
    wrong={"edited": Edit('put(("users", "ann")', 'put(("users", "bob")', "namespace")},
)

pandas_tool = App(
    '''
    import pandas as pd
    df = pd.DataFrame({"shop": ["a", "b"] * 100, "sales": range(200)})
    df.loc[100, "sales"] = 7
    @tool
    def total(shop: str) -> int:
        """Total."""
        return int(df[df.shop == shop].sales.sum())
    def work(state):
        return {"out": total.invoke("a")}
    ''',
    needs=("pandas",),
    wrong={"edited": Edit('"sales"] = 7', '"sales"] = 9000', "returns something else")},
)

cleanup = App(
    """
    def work(state):
        Path("inbox").mkdir(exist_ok=True)
        p = Path("inbox/token.txt")
        p.write_text("note " + state["q"])
        p.chmod(0o600)
        return {"out": p.name}
    """,
    wrong={"edited": Edit("0o600", "0o666", "mode")},
)

urllib_idempotent = App(
    '''
    import urllib.request, uuid, threading
    from datetime import datetime, timedelta, timezone
    def notify(q):
        due = datetime.now(timezone.utc) + timedelta(days=30)
        body = json.dumps({"q": q, "due": due.isoformat()}).encode()
        urllib.request.urlopen(urllib.request.Request(URL + "/info", body,
            {"Idempotency-Key": str(uuid.uuid4()), "Content-Type": "application/json"})).read()
    @tool
    def invoice(q: str) -> str:
        """Invoice."""
        t = threading.Thread(target=notify, args=(q,))
        t.start(); t.join()
        return "sent"
    def work(state):
        return {"out": invoice.invoke(state["q"])}
    ''',
    wrong={"edited": Edit("days=30", "days=3", "request.json.due")},
)

dispatch_graph = App(
    '''
    from dataclasses import dataclass
    from functools import lru_cache
    from langgraph.func import entrypoint, task
    from langgraph.config import get_stream_writer
    @dataclass(frozen=True)
    class Settings:
        limit: int = 3
    @lru_cache
    def settings():
        return Settings()
    @tool
    async def top(q: str) -> list:
        """Top."""
        get_stream_writer()({"progress": "searching"})
        return list(range(10))[:settings().limit]
    async def find(state):
        return {"out": await top.ainvoke(state["q"])}
    flow = chain(find).compile()
    async def main(q):
        return [c async for c in flow.astream({"q": "hi"}, stream_mode=["custom", "values"])]
    ''',
    target="main",
    wrong={"edited": Edit("limit: int = 3", "limit: int = 5", "answer[3]")},
)
