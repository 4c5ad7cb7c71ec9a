"""The same awkward requests through every HTTP client. Each node notes what it saw."""

import asyncio
import gzip
import http.client
import io
import json
import os
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import openai
import requests
import urllib3
from langchain_core.tools import tool
from outside import chain

SITE, DEAD, KEY = os.environ["SITE"], os.environ["DEAD"], os.environ["VENDOR_API_KEY"]
SESSION, SDK = requests.Session(), openai.OpenAI(max_retries=0)
SAID, SECRET = ({"X-Said": value.encode()} for value in ("né", os.environ["VENDOR_PASSWORD"]))
ACCENTED = [f"{SITE}/accented?{charset}" for charset in ("utf-8", "latin-1")]
HI = {"model": "scripted", "messages": [{"role": "user", "content": "你好"}]}


def failure(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return type(error).__name__


async def afailure(awaitable):
    try:
        await awaitable
    except Exception as error:
        return type(error).__name__


def in_step(lines):
    """The site sends its second line only after the acknowledgement."""
    first = next(lines)
    urllib.request.urlopen(f"{SITE}/ack").close()
    return [str(line) for line in (first, *lines)]


async def ain_step(lines):
    first = await anext(lines)
    urllib.request.urlopen(f"{SITE}/ack").close()
    return [str(first), *[str(line) async for line in lines]]


def head_of(response):
    reason = response.reason_phrase if hasattr(response, "reason_phrase") else response.reason
    return ascii([reason, list(response.headers.items())])


def like_requests(client, headers=dict, **follow):
    quote, moved = (
        client.get(f"{SITE}/quote", params={"s": "茅台", "apikey": KEY}),
        client.get(f"{SITE}/moved", **follow),
    )
    return {
        "quote": [quote.json(), quote.headers["x-page"], quote.status_code],
        "moved": [moved.text, str(moved.url).removeprefix(SITE), [hop.status_code for hop in moved.history]],
        "accented": [head_of(client.get(url, headers=headers(SAID))) for url in ACCENTED],
        "password": len(client.get(ACCENTED[0], headers=headers(SECRET)).headers["x-said"]) > 8,
        "binary": client.get(f"{SITE}/binary").content.hex(),
        "posted": [
            client.post(f"{SITE}/size", **body).json() > 0 for body in ({"json": HI}, {"data": {"a": "b"}})
        ],
        "head": client.head(f"{SITE}/binary").headers["content-length"],
        "missing": failure(client.get(f"{SITE}/missing").raise_for_status),
        "refused": client.get(f"{SITE}/refused", headers={"X-Api-Key": KEY}).text == f"bad key {KEY}",
        "dead": failure(client.get, DEAD),
        "broken": failure(client.get, f"{SITE}/broken"),
        "silent": failure(client.get, f"{SITE}/silent", timeout=0.1),
    }


def by_requests(state):
    facts = like_requests(SESSION)
    facts["events"] = in_step(SESSION.get(f"{SITE}/events", stream=True).iter_content(None))
    with SESSION.get(f"{SITE}/endless", stream=True) as endless:
        facts["endless"] = str(next(endless.iter_content(None)))
    facts["upload"] = SESSION.post(f"{SITE}/size", files={"f": io.BytesIO(b"\xff\x00")}).json()
    facts["generated"] = SESSION.post(f"{SITE}/size", data=iter([b"ab", b"c"])).json()
    token = SESSION.get(f"{SITE}/login").json()["access_token"]
    facts["with_token"] = SESSION.get(f"{SITE}/gbk", params={"t": token}).text
    with ThreadPoolExecutor(8) as pool:
        facts["threads"] = list(
            pool.map(lambda n: requests.post(f"{SITE}/size", data="x" * n).json(), range(16))
        )
    facts["urllib3"] = urllib3.PoolManager().request("GET", f"{SITE}/quote").json()
    facts["proxied"] = requests.get(f"{DEAD}/gbk", proxies={"http": SITE}).text
    return {"notes": [{"requests": facts}]}


def by_urllib(state):
    open_url = urllib.request.urlopen
    moved, raw = open_url(f"{SITE}/moved"), http.client.HTTPConnection(SITE.removeprefix("http://"))
    facts = {
        "quote": json.loads(gzip.decompress(open_url(f"{SITE}/quote").read())),
        "moved": [moved.read().decode("gbk"), moved.url.removeprefix(SITE), moved.version],
        "accented": [head_of(open_url(url)) for url in ACCENTED],
        "missing": failure(open_url, f"{SITE}/missing"),
        "dead": failure(open_url, DEAD),
        "broken": failure(open_url(f"{SITE}/broken").read),
        "silent": failure(open_url, f"{SITE}/silent", timeout=0.1),
        "events": in_step(iter(open_url(f"{SITE}/events"))),
        "raw": [
            raw.request("POST", "/size", body) or raw.getresponse().read().decode() for body in ("a", "bb")
        ],
    }
    with open_url(f"{SITE}/endless") as endless:
        facts["endless"] = str(endless.readline())
    return {"notes": [{"urllib": facts}]}


async def by_httpx(state):
    notes = []
    for library in (httpx, httpx2):
        client = library.Client()
        facts = like_requests(client, follow_redirects=True)
        with client.stream("GET", f"{SITE}/events") as response:
            facts["events"] = in_step(response.iter_lines())
        with client.stream("GET", f"{SITE}/endless") as response:
            facts["endless"] = next(response.iter_lines())
        async with library.AsyncClient() as client:
            facts["aquote"] = (await client.get(f"{SITE}/quote")).json()
            facts["adead"] = await afailure(client.get(DEAD))
            facts["cancelled"] = await afailure(asyncio.wait_for(client.get(f"{SITE}/silent"), 0.2))
            async with client.stream("GET", f"{SITE}/events") as response:
                facts["aevents"] = await ain_step(response.aiter_lines())
        notes.append({library.__name__: facts})
    return {"notes": [*notes, {"zstd": httpx.get(f"{SITE}/zstd").text}]}


async def by_aiohttp(state):
    import aiohttp

    async with aiohttp.ClientSession(SITE) as session:
        quote, moved = await session.get("/quote", params={"apikey": KEY}), await session.get("/moved")
        form = aiohttp.FormData({"f": io.BytesIO(b"\xff")})
        facts = {
            "quote": [await quote.json(), quote.headers["x-page"]],
            "moved": [await moved.text(), moved.url.path, [hop.status for hop in moved.history]],
            "binary": (await (await session.get("/binary")).read()).hex(),
            "posted": [
                await (await session.post("/size", **b)).json() > 0 for b in ({"json": HI}, {"data": form})
            ],
            "empty": await (await session.head("/binary")).text(),
            "missing": await afailure(session.get("/missing", raise_for_status=True)),
            "broken": await afailure(read_all(session, "/broken")),
            "events": await ain_step(aiter((await session.get("/events")).content)),
        }
        async with session.get("/endless") as endless:
            facts["endless"] = str(await endless.content.readline())
        async with session.post("/moved#part", data="a", headers={"X-Said": "né"}) as last:
            asked = [hop.request_info for hop in (*last.history, last)]
            facts["asked"] = [[one.method, one.real_url.path, ascii(one.headers)] for one in asked]
        facts["released"] = [last.closed, await afailure(last.read()), dict(last.cookies), last.charset]
    async with aiohttp.ClientSession(response_class=type("Own", (aiohttp.ClientResponse,), {})) as session:
        accented = [await session.get(url) for url in ACCENTED]
        facts["accented"] = [head_of(response) for response in accented]
        facts["raw"] = [type(accented[0]).__name__, ascii(accented[0].raw_headers)]
        facts["read_early"] = await (await session.get(f"{SITE}/gbk", middlewares=[read_early])).text()
        try:
            await session.get(DEAD)
        except aiohttp.ClientConnectionError as error:
            facts["dead"] = type(error).__name__
    return {"notes": [{"aiohttp": facts}]}


async def read_early(request, send):
    response = await send(request)
    await response.read()
    return response


async def read_all(session, path):
    return await (await session.get(path)).read()


async def by_curl(state):
    import curl_cffi
    from curl_cffi import requests as curl_requests

    session = curl_requests.Session(impersonate="chrome")
    facts = like_requests(session, lambda headers: curl_requests.Headers(headers, encoding="utf-8"))
    facts["events"] = in_step(session.get(f"{SITE}/events", stream=True).iter_content())
    with session.stream("GET", f"{SITE}/endless") as endless:
        facts["endless"] = str(next(endless.iter_content())[:10])
    facts["dead_stream"] = failure(session.get, DEAD, stream=True)
    async with curl_requests.AsyncSession() as session:
        facts["aquote"] = (await session.get(f"{SITE}/quote")).json()
        facts["adead"] = await afailure(session.get(DEAD))
        facts["aevents"] = await ain_step((await session.get(f"{SITE}/events", stream=True)).aiter_content())
        async with session.stream("GET", f"{SITE}/endless") as endless:
            facts["aendless"] = str((await anext(endless.aiter_content()))[:10])
    curl, body = curl_cffi.Curl(), io.BytesIO()
    curl.setopt(curl_cffi.CurlOpt.URL, f"{SITE}/quote")
    curl.setopt(curl_cffi.CurlOpt.WRITEDATA, body)
    curl.perform()
    facts["raw"] = [
        json.loads(gzip.decompress(body.getvalue())),
        curl.getinfo(curl_cffi.CurlInfo.RESPONSE_CODE),
    ]
    return {"notes": [{"curl": facts}]}


async def by_sdk(state):
    facts = {
        "whole": SDK.chat.completions.create(**HI).choices[0].message.content,
        "stream": [
            chunk.choices[0].delta.content for chunk in SDK.chat.completions.create(**HI, stream=True)
        ],
        "vector": SDK.with_options(base_url=SITE).embeddings.create(model="e", input="a").data[0].embedding,
    }
    async with openai.AsyncOpenAI(http_client=httpx.AsyncClient()) as on_httpx:
        chunks = await on_httpx.chat.completions.create(**HI, stream=True)
        facts["astream"] = [chunk.choices[0].delta.content async for chunk in chunks]
    return {"notes": [{"sdk": facts}]}


@tool
def page() -> str:
    """Uses HTTP inside a captured call."""
    return requests.get(f"{SITE}/gbk?from=tool").text


def by_tool(state):
    return {"notes": [{"tool": page.invoke({})}]}


graph = chain(by_requests, by_urllib, by_httpx, by_aiohttp, by_curl, by_sdk, by_tool)

if __name__ == "__main__":
    json.dump(asyncio.run(graph.compile().ainvoke({"notes": []})), sys.stdout)
