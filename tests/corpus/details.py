"""What reaches a call besides its request: headers, credentials, a model's fields, and the run's config."""

from tests.corpus.app import App, Edit

KEYS = {"LIVE_API_KEY": "made-up-live-1234567", "TEST_API_KEY": "made-up-test-7654321"}
OTHER_SECRET = "gets another secret"

headers = App(
    """
    import httpx, requests, secrets

    live, test = os.environ["LIVE_API_KEY"], os.environ["TEST_API_KEY"]

    def work(state):
        sent = {"X-Tenant": "acme", "Authorization": "Bearer " + live, "X-Nonce": secrets.token_hex(16)}
        requests.post(URL + "/charge/info", json={"cents": 5}, headers=sent, cookies={"region": "eu"})
        httpx.get(URL + "/filings/info", headers={"User-Agent": "desk/1.0"}, auth=("ann", "s3cr3t-in-code"))
        return {}
    """,
    environ=KEYS,
    wrong={
        "tenant": Edit('"acme"', '"globex"', "globex"),
        "other_key": Edit('"Bearer " + live', '"Bearer " + test', "<secret:TEST_API_KEY>"),
        "no_login": Edit('"Authorization": "Bearer " + live, ', "", "headers.authorization"),
        "added": Edit("sent = {", 'sent = {"X-Dry-Run": "1", ', "x-dry-run"),
        "no_cookie": Edit(', cookies={"region": "eu"}', "", "headers.cookie"),
        "cookie": Edit('"eu"', '"us"', OTHER_SECRET, needs_baseline=True),
        "password": Edit("s3cr3t-in-code", "0ther-in-code", OTHER_SECRET, needs_baseline=True),
        "user_agent": Edit('headers={"User-Agent": "desk/1.0"}, ', "", "user-agent"),
    },
    harmless={
        "httpx": Edit("requests.post", "httpx.post"),
        "requests": Edit("httpx.get", "requests.get"),
        "upgraded": Edit("live, test =", 'requests.utils.__version__ = "9.0.1"\nlive, test ='),
    },
)

aws = App(
    """
    import boto3

    db = boto3.client("dynamodb", endpoint_url=URL + "/info", region_name="eu-west-1")

    def work(state):
        db.describe_table(TableName="orders")
        return {}
    """,
    environ={"AWS_ACCESS_KEY_ID": "MADEUP0KEY1ID234567", "AWS_SECRET_ACCESS_KEY": "made-up-secret-1234567"},
    needs=("boto3",),
    wrong={"operation": Edit("describe_table", "delete_table", "DeleteTable")},
)

sdk = App(
    """
    import openai

    client = openai.OpenAI(base_url=URL, api_key="not-needed", organization="research")

    def work(state):
        return {"out": client.embeddings.create(model="embedder", input="a").data[0].embedding}
    """,
    needs=("openai",),
    wrong={"organization": Edit('"research"', '"sales"', "openai-organization")},
    harmless={
        "other_machine": Edit("client = ", 'import platform\nplatform.machine = lambda: "arm64"\nclient = ')
    },
)

headers_inside_a_tool = App(
    """
    import httpx, secrets

    live, test = os.environ["LIVE_API_KEY"], os.environ["TEST_API_KEY"]

    @tool
    def pay(cents: int) -> str:
        \"""Pay.\"""
        sent = {"X-Tenant": "acme", "X-Api-Key": live, "X-Request-Id": secrets.token_hex(16)}
        return httpx.post(URL + "/info", json={"cents": cents}, headers=sent).text

    def work(state):
        return {"out": pay.invoke({"cents": 5})}
    """,
    environ=KEYS,
    wrong={
        "tenant": Edit('"acme"', '"globex"', "is sent other headers"),
        "key": Edit('Key": live', 'Key": test', "<secret:TEST_API_KEY>"),
    },
    harmless={"rewritten": Edit('{"cents": cents}', "dict(cents=cents)")},
)

key_in_a_tools_code = App(
    """
    import httpx

    KEY = "in-code-1234"

    @tool
    def pay(cents: int) -> str:
        \"""Pay.\"""
        sent = {"X-Api-Key": KEY, "Authorization": "Bearer inline-5678"}
        return httpx.post(URL + "/info", json={"cents": cents}, headers=sent).text

    def work(state):
        return {"out": pay.invoke({"cents": 5})}
    """,
    wrong={
        "constant": Edit("in-code-1234", "in-code-4321", "at headers.x-api-key", needs_baseline=True),
        "inline": Edit("inline-5678", "inline-8765", "at headers.authorization", needs_baseline=True),
    },
    harmless={"rewritten": Edit('{"cents": cents}', "dict(cents=cents)")},
)

embedder = App(
    """
    from langchain_openai import OpenAIEmbeddings

    live, test = os.environ["LIVE_API_KEY"], os.environ["TEST_API_KEY"]
    embedder = OpenAIEmbeddings(base_url=URL + "/eu", api_key=live, check_embedding_ctx_length=False)

    def work(state):
        return {"out": embedder.embed_query("a")}
    """,
    environ=KEYS,
    needs=("langchain_openai",),
    wrong={
        "endpoint": Edit('"/eu"', '"/us"', "connection.endpoint"),
        "key": Edit("api_key=live", "api_key=test", "connection.credential"),
        "field": Edit("api_key=live", 'api_key=live, default_query={"tier": "free"}', "connection.query"),
    },
    harmless={"default_spelt_out": Edit("api_key=live", "api_key=live, chunk_size=1000")},
)

model_fields = App(
    """
    from langchain_core.language_models import FakeListChatModel

    class Model(FakeListChatModel):
        deployment: str = "large"
        cache_folder: Path = Path(__file__).parent / "cache"

    model = Model(responses=["a", "b"])

    def work(state):
        return {"out": [model.invoke(text).content for text in "xyz"]}
    """,
    wrong={
        "default": Edit('"large"', '"small"', "model.deployment"),
        "given": Edit('"b"])', '"b"], error_on_chunk_number=3)', "model.error_on_chunk_number"),
        "set_later": Edit("    return {", '    model.deployment = "small"\n    return {', "model.deployment"),
    },
    harmless={
        "upgraded": Edit(
            "class Model(",
            "_init = FakeListChatModel.model_post_init\n"
            'FakeListChatModel.model_post_init = lambda self, _: vars(self).update(profile={"new": 1})\n'
            "class Model(",
        )
    },
)

model_config = App(
    """
    import secrets
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.language_models import FakeListChatModel

    class Audit(BaseCallbackHandler):
        pass

    model = FakeListChatModel(responses=["ok"], callbacks=[Audit()])

    async def work(state):
        metadata = {"team": "a", "at": secrets.token_hex(4)}
        config = {"tags": ["billing"], "run_name": "draft", "metadata": metadata}
        return {"out": [chunk.content async for chunk in model.astream("hi", config)]}
    """,
    wrong={
        "callback": Edit(", callbacks=[Audit()]", "", "config.callbacks"),
        "tag": Edit('["billing"]', "[]", "config.tags"),
        "run_name": Edit('"draft"', '"final"', "config.run_name"),
        "metadata": Edit('"team": "a", ', "", "config.metadata.team"),
    },
    harmless={"bound": Edit('model.astream("hi", config)', 'model.with_config(config).astream("hi")')},
)

tool_config = App(
    """
    from langgraph.config import get_config

    class Prices:
        def __init__(self, rate):
            self.rate = rate

    @tool
    def quote(item: str) -> str:
        \"""Quote.\"""
        settings = get_config()["configurable"]
        return f"{settings['user']} pays {settings['prices'].rate}"

    def work(state):
        return {"out": quote.invoke("tea")}

    def main(_):
        return chain(work).compile().invoke({}, {"configurable": {"user": "ann", "prices": Prices(2)}})
    """,
    target="main",
    wrong={
        "user": Edit('"ann"', '"bob"', "config.configurable.user"),
        "dropped": Edit('"user": "ann", ', "", "config.configurable.user"),
        "object": Edit("Prices(2)", "Prices(3)", "returns something else"),
    },
)

session = App(
    """
    import aiohttp

    async def work(state):
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as client:
            await client.get(URL + "/quote")
            token = (await (await client.post(URL + "/login")).json())["access_token"]
            await client.post(URL + "/info", json={"cents": 5}, headers={"Authorization": f"Bearer {token}"})
        return {}
    """,
    needs=("aiohttp",),
    wrong={
        "no_cookies": Edit("aiohttp.CookieJar(unsafe=True)", "aiohttp.DummyCookieJar()", "headers.cookie"),
        "other_token": Edit("{token}", "expired-1234", "headers.authorization"),
    },
)

idempotent_post = App(
    """
    import httpx, uuid
    def work(state):
        return {"out": httpx.post(URL + "/size", headers={"Idempotency-Key": "order-1"}).status_code}
    """,
    wrong={"new_each_time": Edit('"order-1"', "str(uuid.uuid4())", "idempotency-key")},
)
