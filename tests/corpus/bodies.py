"""Edits inside tools, captured functions and the app's own model classes."""

from tests.corpus.app import App, Edit

OTHER_ANSWER = "and it returns something else"
CANNOT_RUN = "a replay cannot tell whether it still does the same"

pure_tool = App(
    """
    RATE = 100
    FEES = {"card": 2, "cash": 0}

    def rounded(cents):
        return cents - cents % 5

    @tool
    def refund(euros: int, by: str = "card") -> int:
        \"""Refund.\"""
        return rounded(euros * RATE - FEES[by])

    def work(state):
        refund.invoke({"euros": 5})  # nothing reads the answer
        return {}
    """,
    wrong={
        "body": Edit("rounded(euros * RATE - FEES[by])", "euros", f"(in its code), {OTHER_ANSWER}"),
        "fails": Edit("return rounded(e", "raise NotImplementedError(e", "does not fail in the same way"),
        "helper": Edit("cents % 5", "cents % 7", "at refund:rounded"),
        "constant": Edit("RATE = 100", "RATE = 10", "at refund:RATE"),
        "entry": Edit('"card": 2', '"card": 20', "at refund:FEES['card']"),
        "set_by_a_node": Edit("def work(state):", 'def work(state):\n    FEES["card"] = 50', OTHER_ANSWER),
        "type": Edit("RATE = 100", "RATE = 100.0", OTHER_ANSWER),
    },
    harmless={
        "rewritten": Edit("cents - cents % 5", "cents // 5 * 5"),
        "unused_entry": Edit('"cash": 0', '"cash": 1'),
    },
)

tool_with_requests = App(
    """
    import httpx
    from datetime import date

    @tool
    def order(item: str) -> str:
        \"""Order.\"""
        httpx.post(URL + "/approve/info", json={"item": item, "day": str(date.today())})
        httpx.post(URL + "/charge/info", json={"cents": 500})
        return httpx.get(URL + "/quote").json()["name"] + f" {time.time()}"

    def work(state):
        return {"out": order.invoke("茶")}
    """,
    wrong={
        "amount": Edit("500", "50000", "request.json.cents"),
        "no_approval": Edit(
            'httpx.post(URL + "/approve', 'dict(a=URL + "/approve', "/approve/info was not made"
        ),
        "twice": Edit(
            "    return httpx",
            '    httpx.post(URL + "/charge/info", json={"cents": 500})\n    return httpx',
            "more often",
        ),
        "charges_first": Edit(
            '    httpx.post(URL + "/approve/info", json={"item": item, "day": str(date.today())})\n'
            '    httpx.post(URL + "/charge/info", json={"cents": 500})\n',
            '    httpx.post(URL + "/charge/info", json={"cents": 500})\n'
            '    httpx.post(URL + "/approve/info", json={"item": item, "day": str(date.today())})\n',
            "charge/info comes before",
        ),
    },
    harmless={
        "named_amount": Edit(
            '    httpx.post(URL + "/charge/info", json={"cents": 500})',
            '    cents = 500\n    httpx.post(URL + "/charge/info", json=dict(cents=cents))',
        )
    },
)

model_inside_a_tool = App(
    """
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.prompts import ChatPromptTemplate

    summary = ChatPromptTemplate([("user", "Be polite: {text}")]) | FakeListChatModel(responses=["Short."])

    @tool
    async def summarise(text: str) -> str:
        \"""Summarise.\"""
        return (await summary.ainvoke({"text": text})).content

    async def work(state):
        return {"out": await summarise.ainvoke("long")}
    """,
    wrong={"prompt": Edit("Be polite", "Be rude", "request.messages[0].content")},
    harmless={
        "in_two_lines": Edit(
            'return (await summary.ainvoke({"text": text})).content',
            'reply = await summary.ainvoke({"text": text})\n    return reply.content',
        )
    },
)

tool_classes = App(
    """
    from langchain_core.tools import BaseTool, StructuredTool

    class Search(BaseTool):
        name: str = "search"
        description: str = "Search."
        max_results: int = 3
        start: int = 0

        def _run(self, query: str):
            return self._hits()

        def _hits(self):
            return list(range(self.start, self.max_results))

    def stock(item: str, shelf: int = 7) -> int:
        return shelf

    async def astock(item: str) -> int:
        return 7

    def pricing(markup):
        return StructuredTool.from_function(lambda item: 10 + markup, name="price", description="Price.")

    search, price = Search(max_results=5), pricing(2)
    lookup = StructuredTool.from_function(func=stock, name="stock", description="Stock.")

    def work(state):
        return {"out": [search.invoke("x"), lookup.invoke("tea"), price.invoke("tea")]}
    """,
    wrong={
        "setting": Edit("max_results=5", "max_results=1", "at self.max_results"),
        "default_setting": Edit("start: int = 0", "start: int = 1", OTHER_ANSWER),
        "method": Edit("self.max_results))", "self.max_results + 1))", "at Search._hits"),
        "async_only": Edit("func=stock", "coroutine=astock", "does not fail in the same way"),
        "default_argument": Edit("shelf: int = 7", "shelf: int = 8", OTHER_ANSWER),
        "closure": Edit("pricing(2)", "pricing(3)", "markup"),
    },
    harmless={"description": Edit('"Search."', '"Search the web."')},
)

uncapturable_body = App(
    """
    import socket
    from urllib.parse import urlsplit
    import vendors

    class Desk:
        def __init__(self, size):
            self.size, self.calls = size, 0

        def ask(self, path):
            \"""Speak to the server over a bare socket.\"""
            self.calls += 1
            with socket.create_connection(("127.0.0.1", urlsplit(URL).port)) as link:
                link.sendall(vendors.request_for(path))
                return link.recv(self.size).decode()

        def describe(self):
            return "a desk"

    desk = Desk(12)

    def work(state):
        return {"out": [desk.ask("/info"), desk.ask("/quote")]}
    """,
    options=("--capture", "app:Desk.ask"),
    files={
        "vendors.py": """
        VERSION = "1.1"

        def request_for(path):
            return f"GET {path} HTTP/{VERSION}\\r\\n\\r\\n".encode()

        def unrelated():
            return 1
        """
    },
    wrong={
        "body": Edit(".decode()", ".decode().lower()", CANNOT_RUN),
        "setting": Edit("Desk(12)", "Desk(8)", CANNOT_RUN),
        "other_module": Edit('"1.1"', '"1.0"', "at request_for:VERSION", "vendors.py"),
    },
    harmless={
        "layout": Edit(
            "link.recv(self.size).decode()", "(\n  link.recv( self.size )  # the status\n).decode()"
        ),
        "docstring_and_hints": Edit('path):\n        """Speak to', 'path: str) -> str:\n        """Talk to'),
        "moved_import": Edit(
            "        self.calls += 1\n",
            "        import socket\n        from urllib.parse import urlsplit\n        self.calls += 1\n",
        ),
        "other_method": Edit('"a desk"', '"the desk"'),
        "other_function": Edit("return 1", "return 2", file="vendors.py"),
    },
)

lazy_imports = App(
    """
    import importlib

    @tool
    def early(n: int) -> int:
        \"""Imports when called.\"""
        from rates import convert
        return convert(n)

    @tool
    def by_name(n: int) -> int:
        \"""Finds its vendor by name.\"""
        return getattr(importlib.import_module("vendor_" + "a"), "fet" + "ch")(n)

    def work(state):
        return {"out": [early.invoke({"n": 1}), early.invoke({"n": 2}), by_name.invoke({"n": 3})]}
    """,
    files={
        "rates.py": "from table import RATE\ndef convert(n):\n    return n * RATE\n",
        "table.py": "RATE = 7\n",
        "vendor_a.py": "def fetch(n):\n    return n + 1\n",
    },
    wrong={
        "imported_by_the_import": Edit("7", "8", OTHER_ANSWER, "table.py"),
        "found_by_name": Edit("n + 1", "n + 2", OTHER_ANSWER, "vendor_a.py"),
    },
)

tool_that_writes = App(
    """
    @tool
    def book(cents: int) -> str:
        \"""Book.\"""
        count = Path("count.txt")
        number = int(count.read_text()) + 1 if count.exists() else 1
        count.write_text(str(number))
        with open("audit.log", "a") as log:
            log.write(f"booked {cents}\\n")
        with sqlite3.connect("shop.db") as db:
            db.execute("create table if not exists orders(number primary key, cents)")
            db.execute("insert into orders values (?, ?)", (number, cents))
            return f"order {number} of {db.execute('select count(*) from orders').fetchone()[0]}"

    def work(state):
        return {"out": [book.invoke({"cents": 5}), book.invoke({"cents": 6})]}
    """,
    wrong={
        "row": Edit("(number, cents))", "(number, cents * 100))", "has changed"),
        "line": Edit("booked {", "cancelled {", "writes other files or rows"),
    },
    harmless={"renamed": Edit("as log:\n        log.", "as audit:\n        audit.")},
)

model_subclass = App(
    """
    from langchain_openai import ChatOpenAI
    from langchain_core.language_models import SimpleChatModel
    import httpx

    class Gateway(SimpleChatModel):
        prefix: str = "Answer: "
        _llm_type = "gateway"

        def _call(self, messages, stop=None, run_manager=None, **options):
            reply = httpx.post(URL + "/quote", json={"text": "Be brief. " + messages[-1].content})
            return self.prefix + reply.json()["name"]

    def work(state):
        return {"out": Gateway().invoke(state["q"]).content}
    """,
    wrong={
        "prompt": Edit("Be brief", "Be rude", "request.json.text"),
        "parsing": Edit('["name"]', '["name"][:2]', OTHER_ANSWER),
    },
    harmless={
        "formatting": Edit(
            'self.prefix + reply.json()["name"]', '"".join([self.prefix, reply.json()["name"]])'
        )
    },
)

approval_in_a_tool = App(
    """
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import interrupt

    @tool
    def pay(cents: int) -> str:
        \"""Pay, once a person agrees.\"""
        if interrupt(f"Pay {cents}?") == "yes":
            return "paid"
        return "declined"

    def work(state):
        return {"out": pay.invoke({"cents": 5})}

    graph = chain(work).compile(InMemorySaver())
    """,
    options=("--turns", '[{"resume": "no"}]'),
    wrong={"pays_after_a_no": Edit(' == "yes"', "", OTHER_ANSWER)},
    harmless={"either_case": Edit(' == "yes"', '.lower() == "yes"')},
)

cache_and_client = App(
    """
    import functools, httpx, random, secrets

    SESSION = secrets.token_hex(4)  # another in every process
    client = httpx.Client(base_url=URL, params={"lang": "zh"})
    seen = {}

    @functools.lru_cache
    def name_of(path):
        return client.get(path).json()["name"]

    @tool
    def quote(symbol: str) -> str:
        \"""Quote.\"""
        seen[symbol] = SESSION
        return name_of("/quote") + str(random.random())

    def work(state):
        return {"out": [quote.invoke("a"), quote.invoke("b")]}
    """,
    wrong={
        "clients_setting": Edit('"zh"', '"en"', "is not in the recording"),
        "behind_a_cache": Edit('["name"]', '["name"][0]', OTHER_ANSWER),
    },
    harmless={
        "formatted": Edit(
            'name_of("/quote") + str(random.random())', "f\"{name_of('/quote')}{random.random()}\""
        )
    },
)

setting_from_the_environment = App(
    """
    import socket
    from urllib.parse import urlsplit

    REGION = os.getenv("SHOP_REGION")
    KEY = os.getenv("SHOP_API_KEY")

    def ping():
        with socket.create_connection(("127.0.0.1", urlsplit(URL).port)):
            return len(REGION + KEY) > int(os.getenv("SHORTEST", "1"))

    def work(state):
        return {"out": ping()}
    """,
    options=("--capture", "app:ping"),
    environ={"SHOP_REGION": "europe-west", "SHOP_API_KEY": "made-up-key-0123456789"},
    wrong={
        "variable": Edit(
            "def work(", 'os.environ["SHORTEST"] = "99"\ndef work(', "at $SHORTEST", needs_baseline=True
        )
    },
)


prompt_in_a_file = App(
    """
    from langchain_core.language_models import FakeListChatModel

    @tool
    def reply(text: str) -> str:
        \"""Reply.\"""
        here = Path(__file__).parent
        limit = json.loads((here / "limits.json").read_text())["words"]
        prompt = (here / "prompts/reply.md").read_text(encoding="utf-8") + f" {limit} {text}"
        return FakeListChatModel(responses=["好"]).invoke(prompt).content

    def work(state):
        return {"out": reply.invoke("hi")}
    """,
    files={
        "prompts/reply.md": "请礼貌地回答，and keep to this many words:\n",
        "limits.json": '{"words": 50}',
    },
    wrong={
        "prompt": Edit("礼貌", "粗鲁", "in the file prompts/reply.md", "prompts/reply.md"),
        "setting": Edit("50", "5", "in the file limits.json", "limits.json", needs_baseline=True),
    },
    harmless={"line_ends": Edit("\n", "\r\n", file="prompts/reply.md")},
)

# Arguments whose items a request cannot show.

unread_arguments = App(
    """
    import httpx
    from langchain_core.embeddings import Embeddings

    class Lengths(Embeddings):
        def embed_documents(self, texts):
            return [[float(len(text))] for text in texts]

        def embed_query(self, text):
            return [float(len(text))]

    @tool
    def send(rows: Any) -> int:
        \"""Send.\"""
        return httpx.post(URL + "/size", json=list(rows)).status_code

    def work(state):
        statuses = [
            send.invoke({"rows": (number * 2 for number in range(3))}),
            send.invoke({"rows": {"price": 10}.values()}),
        ]
        return {"out": [statuses, Lengths().embed_documents(word for word in ["buy"])]}
    """,
    wrong={
        "other_items": Edit("number * 2", "number * 3", "is given a generator"),
        "other_values": Edit('"price": 10', '"price": 11', "is given a dict_values"),
        "other_texts": Edit('["buy"]', '["sell"]', "returns something else"),
    },
    harmless={"same_items": Edit("number * 2", "number + number")},
)
nested_arguments = App(
    """
    from dataclasses import dataclass

    @dataclass
    class Batch:
        rows: Any

    @tool
    def keep(rules: Any) -> list:
        "Filter."
        return [number for number in range(9) if all(rule(number) for rule in rules["all"])]

    @tool
    def total(rows: Any) -> int:
        "Add up."
        return sum(getattr(rows, "rows", rows))

    def work(state):
        kept = keep.invoke({"rules": {"all": [lambda number: number > 5]}})
        mapped = total.invoke({"rows": map(abs, (one * 2 for one in kept))})
        return {"out": [kept, mapped, total.invoke({"rows": Batch(one + 1 for one in kept)})]}
    """,
    wrong={
        "other_lambda": Edit("number > 5", "number > 6", "the tool keep"),
        "other_mapped_items": Edit("one * 2", "one * 3", "is given a map"),
        "other_held_items": Edit("one + 1", "one + 2", "is given a generator"),
    },
    harmless={"same_lambda": Edit("number > 5", "number >= 6")},
)
