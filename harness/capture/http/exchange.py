"""One request and its response, as a call on the tape. Every HTTP seam goes through this."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from harness.capture import network
from harness.capture.details.headers import sent_headers
from harness.capture.http import bodies, cookies, messages
from harness.capture.http.messages import Head, Headers
from harness.capture.http.uploads import PARTS_SENT, Upload
from harness.capture.tape import Codec, Request, Tape, wait_as_recorded
from harness.formats.recording import Call
from harness.values.freeze import freeze
from harness.values.frozen import Frozen


@dataclass
class Response:
    """As much of a response as the app has read."""

    head: Head | None = None
    pieces: list[bytes] = field(default_factory=list)
    is_read: bool = False  # to its end
    redirects: list[Head] = field(default_factory=list)
    extras: dict[str, Frozen] = field(default_factory=dict)  # what only this client needs


def is_wanted(tape: Tape, headers: Headers) -> bool:
    """Whether to capture a request. One that is not goes on to the network's guard."""
    with tape.bookkeeping():
        _learn_secrets(tape, headers)
    is_websocket = bool(messages.header_of(headers, "upgrade"))
    return not (tape.is_below_a_client() or is_websocket or network.is_tracing_upload())


class Exchange:
    """An HTTP call on the tape. A live seam fills `response` in; in a replay it holds the recorded one."""

    def __init__(self, tape: Tape, method: str, url: str, headers: Headers, body: Any) -> None:
        self._tape = tape
        self._url, self._body = url, body
        self._describe = functools.partial(_request, tape, method, url, headers, body)
        self.call, self.is_live = tape.open(tape.described(self._describe))
        self.response = Response()
        self.complete: Callable[[], None] = lambda: None  # lets a seam finish a live response
        if self.is_live:
            tape.before_saving(self._store)
        else:
            self.response = tape.replay(self.call, _rebuilt)

    def running(self) -> AbstractContextManager[None]:
        """Wraps each stretch in which the real client works."""
        return self._tape.live(self.call)

    def head(self) -> Head:
        """The recorded head. Raises what the live request ended in if it got none."""
        if self.response.head is None:
            self._tape.end(dataclasses.replace(self.call, finished=False))
        assert self.response.head is not None
        return self.response.head

    async def ahead(self) -> Head:
        if self.response.head is None:
            await wait_as_recorded(self.call)
        return self.head()

    def end(self) -> None:
        """The app has had every recorded piece, and wants more."""
        self._tape.end(self._body_as_a_call())

    async def aend(self) -> None:
        await wait_as_recorded(self._body_as_a_call())
        self.end()

    def rebuild(self, build: Callable[[], Any]) -> Any:
        """Whatever goes wrong in `build` goes to the ledger."""
        return self._tape.checked(self.call, build)

    def _body_as_a_call(self) -> Call:
        return dataclasses.replace(self.call, finished=self.response.is_read or bool(self.call.error))

    def _store(self) -> None:
        self.complete()
        if isinstance(self._body, Upload):
            self.call.request = self._describe().content
        self._tape.settings_used(_settings_in(self._url, self.call.request))
        response, stored = self.response, {}
        if head := response.head:
            self.call.finished = True  # so that a replay has to make the call, however little was read
            body = bodies.store(response.pieces, head.header("content-type"), head.header("content-encoding"))
            # A field such as `access_token` names a secret that the scrubber would not know in text.
            self._tape.secrets.scrub(freeze(messages.parsed_json(body["body"])))
            stored = _stored_head(self._tape, head) | body
            if not response.is_read:
                stored["left_unread"] = True
            if response.redirects:
                stored["redirects"] = [_stored_head(self._tape, redirect) for redirect in response.redirects]
        if response.extras:
            stored["extras"] = response.extras
        self.call.response = stored or None


def _details(url: str, headers: Headers) -> dict[str, Frozen]:
    readable = ((name, messages.readable(value)) for name, value in headers)
    return {"headers": sent_headers(readable, urlsplit(url).hostname)}


def expected(tape: Tape, method: str, url: str) -> Call | None:
    """The recorded call that a request is likely to match, before its body is known."""
    content = tape.secrets.scrub(messages.describe(method, url, "", b"", tape.secrets))
    calls = tape.upcoming("http", f"{content['method']} {urlsplit(url).hostname}")
    alike = [call for call in calls if call.request["url"] == content["url"]]
    return min(alike, key=lambda call: call.request.get("query") != content.get("query"), default=None)


def parts_to_read(tape: Tape, method: str, url: str) -> int | None:
    """How much a replay reads of an `Upload`; None for all of it."""
    call = expected(tape, method, url)
    return call.request.get(PARTS_SENT) if call else None


def _request(tape: Tape, method: str, url: str, headers: Headers, body: Any) -> Request:
    body, ending = (b"".join(body.parts), body.ending()) if isinstance(body, Upload) else (body, {})
    content_type = messages.header_of(headers, "content-type")
    content = messages.describe(method, url, content_type, body, tape.secrets) | ending
    name = f"{content['method']} {urlsplit(url).hostname}"
    part, details = messages.header_of(headers, "range"), functools.partial(_details, url, headers)
    return Request("http", name, content, Codec(), byte_range=part, details=details)


def _stored_head(tape: Tape, head: Head) -> dict[str, Frozen]:
    _learn_secrets(tape, head.headers)
    stored = dataclasses.replace(head, headers=cookies.concealed(head.headers, tape.secrets)).stored()
    return stored | {"lasting": lasting} if (lasting := cookies.lasting(head.headers)) else stored


def _rebuilt_head(stored: dict[str, Frozen]) -> Head:
    head = Head.rebuilt(stored)
    return dataclasses.replace(head, headers=cookies.renewed(head.headers, stored.get("lasting", [])))


def _learn_secrets(tape: Tape, headers: Headers) -> None:
    tape.secrets.add_headers((name, messages.readable(value)) for name, value in headers)


def _rebuilt(call: Call) -> Response:
    stored = call.response or {}
    response = Response(extras=stored.get("extras", {}))
    if "status" in stored:
        response.head, response.is_read = _rebuilt_head(stored), not stored.get("left_unread")
        response.pieces = bodies.rebuild(stored, is_whole=response.is_read)
        response.redirects = [_rebuilt_head(redirect) for redirect in stored.get("redirects", ())]
    return response


def _settings_in(url: str, content: dict[str, Frozen]) -> set[str]:
    """An SDK takes its base URL from the environment, and an app its model's name."""
    segments = url.partition("?")[0].split("/")
    bases = {"/".join(segments[:count]) for count in range(3, len(segments) + 1)}
    model = content["json"].get("model") if isinstance(content.get("json"), dict) else None
    return bases | {f"{base}/" for base in bases} | ({model} if isinstance(model, str) else set())
