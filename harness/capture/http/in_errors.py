"""The requests, responses and headers that a client's error holds, as data and back.

A request keeps the names of its credentials but not their values, and neither message keeps a length or a
digest of its body, which would confirm a guess at a secret in it. The app may read a response's body only
after it has caught the error, so that is stored when the run is over.
"""

from __future__ import annotations

import datetime
import io
import sys
from collections.abc import Callable, Iterable
from typing import Any

from harness.capture.details.headers import DIGEST, may_be_a_credential
from harness.capture.http import bodies, messages, on_http_client
from harness.patching.wrapping import signature_of
from harness.values.frozen import Frozen
from harness.values.thaw import CannotRebuild

Later = Callable[[Callable[[], None]], None]
Stored = dict[str, Frozen]

_WITHHELD = "<not stored>"
# By a class's package and name: the module that has it, and what kind of thing it is.
_KINDS = {
    **{(name, "Request"): (name, "httpx request") for name in ("httpx", "httpx2")},
    **{(name, "Response"): (name, "httpx response") for name in ("httpx", "httpx2")},
    **{(name, "Headers"): (name, "httpx headers") for name in ("httpx", "httpx2")},
    ("requests", "PreparedRequest"): ("requests", "requests request"),
    ("requests", "Response"): ("requests", "requests response"),
    ("aiohttp", "RequestInfo"): ("aiohttp", "aiohttp request"),
    ("aiohttp", "ConnectionKey"): ("aiohttp", "aiohttp address"),
    ("multidict", "CIMultiDictProxy"): ("multidict", "aiohttp headers"),
    ("yarl", "URL"): ("yarl", "aiohttp url"),
    ("http", "HTTPMessage"): ("http.client", "urllib headers"),
    ("http", "HTTPResponse"): ("io", "urllib body"),
    ("_io", "BytesIO"): ("io", "urllib body"),
}


def store(value: Any, later: Later) -> Stored | None:
    """None unless `value` is one of a client's."""
    names = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(value).__mro__)
    if (known := next((_KINDS[name] for name in names if name in _KINDS), None)) is None:
        return None
    module, kind = known
    stored: Stored = {"module": module, "kind": kind}
    if kind.endswith("request"):
        stored |= {"method": value.method, "url": str(value.url), "headers": _lines(value.headers)}
        stored |= _body(vars(value).get("_content") if "httpx" in kind else getattr(value, "body", None))
    elif kind.endswith("response"):
        stored |= _head(value, later)
        later(lambda: stored.update(_body(vars(value).get("_content"))))
    elif kind.endswith("address"):  # without its proxy's login
        stored["address"] = {"host": value.host, "port": value.port, "is_ssl": value.is_ssl}
    elif kind == "urllib body":
        rest = on_http_client.rest_of(value)
        later(lambda: stored.update(_body(rest())))
    else:
        stored |= {"url": str(value)} if kind.endswith("url") else {"headers": _lines(value)}
    return stored


def _head(response: Any, later: Later) -> Stored:
    held = vars(response)
    request = held.get("_request") or held.get("request")
    stored = {
        "status": response.status_code,
        "reason": getattr(response, "reason_phrase", held.get("reason")),
        "headers": _lines(response.headers),
        "request": request and store(request, later),
        "history": [store(earlier, later) for earlier in response.history],
    }
    if elapsed := held.get("_elapsed") or held.get("elapsed"):
        stored["seconds"] = elapsed.total_seconds()
    return stored | {name: held[name] for name in ("url", "encoding") if name in held}


def _lines(headers: Any) -> list[str]:
    pairs = headers.multi_items() if hasattr(headers, "multi_items") else headers
    return [
        f"{name}: {_WITHHELD if _is_withheld(name.lower()) else value}"
        for name, value in messages.header_pairs(pairs)
        if name.lower() != "content-length"
    ]


def _is_withheld(name: str) -> bool:
    return may_be_a_credential(name) or bool(DIGEST.search(name))


def _body(content: Any) -> Stored:
    if isinstance(content, str):
        return {"text": content}
    return bodies.store([content], "", "") if isinstance(content, bytes) else {}


def rebuild(stored: Stored) -> Any:
    module, kind = stored["module"], stored["kind"]
    if (module, kind) not in _KINDS.values() or module not in sys.modules:
        raise CannotRebuild(
            f"its error holds a {kind}, and {module} is not loaded; import it before the call"
        )
    library: Any = sys.modules[module]
    headers = [line.partition(": ")[::2] for line in stored.get("headers", ())]
    body = b"".join(bodies.rebuild(stored, is_whole=True)) if "body" in stored else stored.get("text")
    match kind:
        case "httpx request":
            return library.Request(stored["method"], stored["url"], headers=_raw(headers), content=body)
        case "httpx response":
            # The body is stored unpacked, so the headers come only once it has been read.
            response = library.Response(stored["status"], content=body)
            response.headers = library.Headers([*_raw(headers), *response.headers.raw])
            response.extensions["reason_phrase"] = stored["reason"].encode()
            return _with_the_rest(response, stored)
        case "httpx headers":
            return library.Headers(_raw(headers))
        case "requests request":
            request = library.PreparedRequest()
            request.method, request.url, request.body = stored["method"], stored["url"], body
            request.headers = library.structures.CaseInsensitiveDict(headers)
            return request
        case "requests response":
            response = library.Response()
            response.status_code, response._content = stored["status"], body or b""
            response.reason, response.url, response.encoding = map(stored.get, ("reason", "url", "encoding"))
            response.headers.update(headers)
            response._content_consumed = True
            return _with_the_rest(response, stored)
        case "aiohttp request":
            url = sys.modules["yarl"].URL(stored["url"], encoded=True)
            return library.RequestInfo(url, stored["method"], _multidict(headers), url)
        case "aiohttp address":
            key = library.client_reqrep.ConnectionKey
            return key(**dict.fromkeys(signature_of(key).parameters) | {"ssl": True} | stored["address"])
        case "aiohttp headers":
            return _multidict(headers)
        case "aiohttp url":
            return library.URL(stored["url"], encoded=True)
        case "urllib headers":
            message = library.HTTPMessage()
            for name, value in headers:
                message[name] = value
            return message
    return io.BytesIO(body or b"")


def finish(error: Any) -> None:
    """urllib's error is also the response, and a file."""
    responses = sys.modules.get("urllib.response")
    if responses and isinstance(error, responses.addinfourl):
        held = vars(error)
        file = held.get("fp") or io.BytesIO()
        responses.addinfourl.__init__(error, file, held.get("hdrs"), held.get("url"), held.get("code"))


def _with_the_rest(response: Any, stored: Stored) -> Any:
    response.history = list(map(rebuild, stored["history"]))
    response.elapsed = datetime.timedelta(seconds=stored.get("seconds", 0))
    if stored["request"]:
        response.request = rebuild(stored["request"])
    return response


def _raw(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), messages.as_bytes(value, "utf-8")) for name, value in headers]


def _multidict(headers: Iterable[tuple[str, str]]) -> Any:
    multidict = sys.modules["multidict"]
    return multidict.CIMultiDictProxy(multidict.CIMultiDict(headers))
