"""Errors, tracebacks, cookies and uploads of HTTP clients."""

from tests.corpus.app import App, Edit

NOT_RECORDED = "is not in the recording"
OTHER_VALUE = "out"

# Errors that a skipped body raised.

retried_by_default = App(
    """
    import httpx
    from langgraph.types import RetryPolicy

    paths = iter(["/busy", "/quote"])

    @tool
    def quote() -> str:
        \"""Quote.\"""
        return httpx.get(URL + next(paths)).raise_for_status().json()["name"]

    def fetch(state):
        return {"out": quote.invoke({})}

    policy = RetryPolicy(initial_interval=0.001, jitter=False)
    graph = StateGraph(State).add_node(fetch, retry_policy=policy).add_edge(START, "fetch").compile()
    """,
    wrong={"no_retry": Edit(", retry_policy=policy", "", "HTTPStatusError")},
)

responses_in_errors = App(
    """
    import httpx, requests, urllib.error, urllib.request

    KEY = {"X-Api-Key": "made-up-key-0123456789", "X-Tenant": "north"}

    @tool
    def get(by: str) -> str:
        \"""Get.\"""
        if by == "urllib":
            urllib.request.urlopen(urllib.request.Request(URL + "/busy", headers=KEY))
        (httpx if by == "httpx" else requests).post(URL + "/busy", json=[1], headers=KEY).raise_for_status()

    def work(state):
        log = []
        for by in ("httpx", "requests", "urllib"):
            try:
                get.invoke(by)
            except (httpx.HTTPStatusError, requests.HTTPError) as error:
                got, sent = error.response, error.request
                log += [got.status_code, got.json(), got.headers["retry-after"], str(got.url), bool(got)]
                log += [sent.method, str(sent.url), sent.headers["x-tenant"], got.request.method, error]
            except urllib.error.HTTPError as error:
                with error:
                    log += [error.code, error.reason, error.headers["retry-after"], error.read(), error]
        return {"log": log}
    """,
    wrong={"other_field": Edit('got.headers["retry-after"]', "got.text", "log")},
)

aiohttp_error = App(
    """
    import aiohttp

    @tool
    async def get() -> str:
        \"""Get.\"""
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.get(URL + "/busy")

    async def work(state):
        try:
            await get.ainvoke({})
        except aiohttp.ClientResponseError as error:
            asked = error.request_info
            return {"out": [error.status, error.headers["retry-after"], asked.url.path, str(error), error]}
    """,
    needs=("aiohttp",),
)

errors_of_sdks = App(
    """
    import anthropic, openai
    from langchain_openai import ChatOpenAI

    SETTINGS = {"base_url": URL + "/busy", "api_key": "made-up-key-0123456789", "max_retries": 0}

    @tool
    def ask() -> str:
        \"""Ask.\"""
        anthropic.Anthropic(**SETTINGS).messages.create(model="m", max_tokens=1, messages=[])

    def work(state):
        log = []
        for call in (lambda: ChatOpenAI(model="m", **SETTINGS).invoke("hi"), lambda: ask.invoke({})):
            try:
                call()
            except (openai.APIStatusError, anthropic.APIStatusError) as error:
                got = error.response
                log += [error.status_code, error.body, got.headers["retry-after"], got.json()]
                log += [error.request.url.path, type(error.__context__).__name__]
        return {"log": log}
    """,
    needs=("anthropic", "langchain_openai"),
)

causes = App(
    """
    import pydantic, requests

    class Order(pydantic.BaseModel):
        cents: int

    @tool
    def fail(how: str) -> str:
        \"""Fail.\"""
        try:
            if how == "group":
                raise ExceptionGroup("both", [KeyError("a"), OSError(2, "gone", "b.txt")])
            if how == "invalid":
                Order(cents="many")
            requests.get(URL + "/missing").json()
        except requests.JSONDecodeError as error:
            if how == "cause":
                raise LookupError("no JSON") from error
            raise LookupError("no JSON")

    def work(state):
        log = []
        for how in ("cause", "context", "group", "invalid"):
            try:
                try:
                    raise ZeroDivisionError
                except ZeroDivisionError:
                    fail.invoke(how)
            except LookupError as error:
                log += [repr(error.__cause__), error.__context__.pos, error.__suppress_context__]
            except ExceptionGroup as group:
                log += [repr(group.subgroup(KeyError)), group.exceptions[1].filename]
            except pydantic.ValidationError as error:
                log += [error.errors(), str(error)]
        return {"log": log}
    """
)

# Tracebacks.

traceback_in_state_and_prompt = App(
    """
    import traceback
    from langchain_core.language_models import FakeListChatModel

    @tool
    def divide(by: int) -> float:
        \"""Divide.\"""
        try:
            return 1 / by
        except ZeroDivisionError as error:
            raise ValueError("cannot divide") from error

    def work(state):
        try:
            divide.invoke({"by": 0})
        except ValueError as error:
            text, last = traceback.format_exc(), traceback.extract_tb(error.__traceback__)[-1]
            answer = FakeListChatModel(responses=["sorry"]).invoke("Explain: " + text[-300:])
            return {"out": [text, text[:200], last.name, last.lineno, answer.content]}
    """,
    harmless={"lines_moved": Edit("def work(state):", "\n\n# Moved down.\ndef work(state):")},
)

traceback_through_an_engine = App(
    """
    import io, logging, traceback

    def parse(state):
        raise KeyError("price")

    inner = chain(parse).compile()

    def work(state):
        logger, kept = logging.Logger("app"), io.StringIO()
        logger.addHandler(logging.StreamHandler(kept))
        try:
            inner.invoke({"q": "x"})
        except Exception as error:
            logger.exception("failed")
            return {"out": [kept.getvalue(), error]}
    """,
)

tracebacks_of_parallel_tools = App(
    """
    import traceback
    from langchain_core.messages import AIMessage
    from langgraph.graph import MessagesState
    from langgraph.prebuilt import ToolNode

    @tool
    def slow() -> str:
        \"""Fail late.\"""
        time.sleep(0.03)
        raise ValueError("late")

    @tool
    def quick() -> str:
        \"""Fail at once.\"""
        raise ValueError("early")

    def ask(state):
        calls = [{"name": name, "args": {}, "id": name} for name in ("slow", "quick")]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    def explain(error: ValueError) -> str:
        return "".join(traceback.format_exception(error))

    tools = ToolNode([slow, quick], handle_tool_errors=explain)
    graph = chain(ask, state=MessagesState).add_node(tools).add_edge("ask", "tools").compile()
    """
)

traceback_of_a_node = App(
    """
    import traceback

    def work(state):
        try:
            raise KeyError("price")
        except Exception:
            return {"out": traceback.format_exc()}
    """,
    wrong={
        "other_class": Edit("KeyError", "LookupError", OTHER_VALUE),
        "other_message": Edit('"price"', '"cost"', OTHER_VALUE),
    },
)

error_of_an_engine = App(
    """
    import traceback
    from langgraph.errors import GraphRecursionError

    def again(state):
        return {}

    endless = chain(again).add_edge("again", "again").compile()

    def work(state):
        try:
            endless.invoke({"q": "x"}, {"recursion_limit": 2})
        except GraphRecursionError as error:
            return {"out": [traceback.format_exc(), str(error)]}
    """
)

# Cookies.

login = App(
    """
    import httpx, requests

    def work(state):
        log = []
        for session in (requests.Session(), httpx.Client()):
            token = session.post(URL + "/session").headers["x-session-id"]
            form = {"csrf": session.cookies["csrftoken"]}
            account = session.post(URL + "/account", data=form, headers={"X-Session-Id": token})
            log += [account.json(), session.cookies["lang"], session.cookies["sid"], token]
        return {"log": log}
    """,
    wrong={"other_cookie": Edit('cookies["csrftoken"]', 'cookies["sid"]', "request.form.csrf")},
)

login_by_other_clients = App(
    """
    import aiohttp, urllib.request
    from curl_cffi import requests

    async def work(state):
        opener = urllib.request.build_opener(cookies := urllib.request.HTTPCookieProcessor())
        opener.open(URL + "/session").read()
        curl = requests.Session()
        curl.get(URL + "/session")
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
            await (await session.get(URL + "/session")).read()
            account = await (await session.get(URL + "/account")).json()
            jars = [{one.key: one.value for one in session.cookie_jar}, dict(curl.cookies)]
        return {"out": [account, *jars, {one.name: one.value for one in cookies.cookiejar}]}
    """,
    needs=("aiohttp", "curl_cffi"),
)

# Uploads.

S3 = """
    import io, boto3
    from boto3.s3.transfer import TransferConfig
    from botocore.config import Config

    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    keys = {"aws_access_key_id": "made-up-id-0000", "aws_secret_access_key": "made-up-secret-0000"}
    config = Config(retries={"total_max_attempts": 1})
    s3 = boto3.client("s3", endpoint_url=URL, region_name="us-east-1", config=config, **keys)
"""

s3_objects = App(
    S3
    + """
    @tool
    def fetch(key: str) -> str:
        \"""Fetch.\"""
        return s3.get_object(Bucket="reports", Key=key)["Body"].read().decode()

    def work(state):
        put = s3.put_object(Bucket="reports", Key="object", Body=io.BytesIO(b"report"))
        try:
            fetch.invoke("absent")
        except s3.exceptions.NoSuchKey as error:
            code = error.response["Error"]["Code"]
        return {"out": [put["ETag"], code, s3.get_object(Bucket="reports", Key="object")["Body"].read()]}
    """,
    needs=("boto3",),
    wrong={"other_bytes": Edit('b"report"', 'b"draft"', "request.body")},
)

s3_transfers = App(
    S3
    + """
    def work(state):
        in_parts, sent, got = TransferConfig(multipart_threshold=4, multipart_chunksize=4), [], io.BytesIO()
        s3.upload_fileobj(io.BytesIO(b"a report"), "reports", "object", Config=in_parts, Callback=sent.append)
        s3.download_fileobj("reports", "object", got, Config=in_parts)
        return {"out": [got.getvalue(), sent]}
    """,
    needs=("boto3",),
)

equal_but_for_a_header = App(
    """
    import httpx

    def work(state):
        for action in ("approve", "charge"):
            httpx.post(URL + "/info", headers={"X-Action": action})
        return {}
    """,
    wrong={"swapped": Edit('"approve", "charge"', '"charge", "approve"', "headers")},
)

aiohttp_middleware = App(
    """
    import aiohttp

    async def work(state):
        log = []

        async def retry(request, send):
            request.headers["X-Attempt"] = "1"
            log.append((response := await send(request)).status)
            if response.status == 503:
                request.url = request.url.with_path("/moved")
                response = await send(request)
            return response

        trace = aiohttp.TraceConfig()
        for name in ("request_start", "connection_create_end", "request_redirect", "request_end"):
            async def note(session, context, params, name=name):
                log.append([name, time.time()])
            getattr(trace, "on_" + name).append(note)
        async with aiohttp.ClientSession(middlewares=[retry], trace_configs=[trace]) as session:
            return {"out": await (await session.get(URL + "/busy")).text(), "log": log}
    """,
    needs=("aiohttp",),
    wrong={"other_path": Edit('"/moved"', '"/info"', NOT_RECORDED)},
)

aiohttp_uploads = App(
    """
    import aiohttp, io

    async def lines():
        for number in range(3):
            yield f"{number} at {time.time()}".encode()

    async def work(state):
        form = aiohttp.FormData({"kind": "scan"})
        form.add_field("file", io.BytesIO(b"\\xff\\x00"), filename="a.bin")
        outer, inner = aiohttp.MultipartWriter(), aiohttp.MultipartWriter()
        inner.append_json({"a": 1})
        outer.append(inner)
        async with aiohttp.ClientSession() as session:
            options = [{"data": form}, {"data": outer}, {"data": lines(), "expect100": True}]
            return {"out": [await (await session.post(URL + "/size", **one)).json() for one in options]}
    """,
    needs=("aiohttp",),
    wrong={"other_name": Edit("a.bin", "b.bin", "request.body")},
)

multipart_forms = App(
    """
    import httpx, io, requests

    async def work(state):
        def form():
            return {"data": {"kind": "scan"}, "files": {"file": ("a.bin", io.BytesIO(b"\\xff\\x00"))}}

        async with httpx.AsyncClient() as client:
            got = [requests.post(URL + "/size", **form()), httpx.post(URL + "/size", **form())]
            got.append(await client.post(URL + "/size", **form()))
        return {"out": [one.json() for one in got]}
    """,
    wrong={"other_field": Edit('"scan"', '"photo"', "request.body")},
)

upload_to_a_second_server = App(
    """
    import aiohttp, httpx, requests

    def lines():
        yield f"at {time.time():.0f}".encode()

    async def alines():
        yield b"one line"

    async def work(state):
        log = []
        for post in (requests.post, lambda url, body: httpx.post(url, content=body)):
            body = lines()
            try:
                post(DEAD, body)
            except (requests.ConnectionError, httpx.ConnectError) as error:
                log += [str(error), post(URL + "/size", body).json()]
                assert log[-1] == 13, "the first attempt has used up the body"
        async with aiohttp.ClientSession() as session:
            try:
                await session.post(DEAD, data=(body := alines()))
            except aiohttp.ClientConnectorError as error:
                log += [error.port, error.os_error.errno]
                log.append(await (await session.post(URL + "/size", data=body)).json())
        return {"log": log}
    """,
    needs=("aiohttp",),
)

upload_that_fails_or_is_sent_again = App(
    """
    import aiohttp, httpx, io, requests

    def lines():
        yield b"one"
        raise LookupError("the source is gone")

    async def alines():
        yield b"one"
        raise LookupError("the source is gone")

    async def work(state):
        log = []
        for post in (requests.post, lambda url, body: httpx.post(url, content=body)):
            try:
                post(URL + "/size", lines())
            except LookupError as error:
                log.append(str(error))
        file = io.BytesIO(b"a report")
        log += [requests.post(URL + "/moved_for_good", file).json(), file.tell()]
        async with aiohttp.ClientSession() as session:
            log.append(await (await session.post(URL + "/moved_for_good", data=io.BytesIO(b"abc"))).json())
            for url, body in ((URL + "/size", alines()), (URL + "/silent", None)):
                try:
                    await session.post(url, data=body, timeout=aiohttp.ClientTimeout(total=0.05))
                except (aiohttp.ClientError, TimeoutError) as error:
                    log.append([type(error).__name__, type(error.__cause__).__name__])
        return {"log": log}
    """,
    needs=("aiohttp",),
)

# Models that are called in their own way.

adapter_subclass = App(
    """
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.prompts import ChatPromptTemplate

    class Adapter(BaseChatModel):
        _llm_type = "adapter"

        def invoke(self, input, config=None, **options):
            return self._generate(input, **options).generations[0].message

        def _generate(self, messages, stop=None, run_manager=None):
            last = self._convert_input(messages).to_messages()[-1]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("echo " + last.content))])

    def work(state):
        prompts = [ChatPromptTemplate([("user", "hi {q}")]).invoke(state), "text", [("user", "pair")]]
        return {"out": [Adapter().invoke(prompt).content for prompt in prompts]}
    """,
    wrong={"other_prompt": Edit("hi {q}", "bye {q}", "request.messages")},
)
