"""What is kept of a request and of a response's head."""

from __future__ import annotations

import itertools
import json
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.capture.details.headers import DIGEST
from harness.capture.http import bodies
from harness.secrets.detection import is_a_word, is_secret_field
from harness.secrets.marks import marks_in
from harness.secrets.scrubber import Secrets
from harness.values.freeze import freeze
from harness.values.frozen import Frozen, shared_start

Headers = list[tuple[str, str]]

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


@dataclass
class Head:
    """A response's status line and headers, with one character for each byte, as in `http.client`."""

    status: int
    reason: str
    headers: Headers
    version: str = "HTTP/1.1"
    url: str | None = None  # if the client follows redirects below the seam

    def header(self, name: str) -> str:
        return header_of(self.headers, name)

    def stored(self) -> dict[str, Frozen]:
        """UTF-8 is decoded, for a person and the secret scrubber. One head may mix it with Latin-1."""
        charsets: dict[str, str] = {}
        for name, value in (("reason", self.reason), *self.headers):
            if not value.isascii() and charsets.get(name) != "latin-1":
                charsets[name] = "latin-1" if readable(value) == value else "utf-8"

        def text(name: str, value: str) -> str:
            return readable(value) if charsets.get(name) == "utf-8" else value

        optional = {"charsets": charsets, "url": self.url}
        return {
            "status": self.status,
            "reason": text("reason", self.reason),
            "version": self.version,
            "headers": [f"{name}: {text(name, value)}" for name, value in self.headers],
        } | {name: value for name, value in optional.items() if value}

    @classmethod
    def rebuilt(cls, stored: dict[str, Frozen]) -> Head:
        # Recordings without `charsets` have aiohttp's reason as it decodes it. Only its heads have a `url`.
        charsets = stored.get("charsets", {"reason": "utf-8"} if "url" in stored else {})

        def sent(name: str, text: str) -> str:
            return as_bytes(text, charsets.get(name, "latin-1")).decode("latin-1")

        lines = (line.partition(": ") for line in stored["headers"])
        headers = [(name, sent(name, value)) for name, _, value in lines]
        reason = sent("reason", stored["reason"])
        return cls(stored["status"], reason, headers, stored["version"], stored.get("url"))

    def raw_headers(self) -> list[tuple[bytes, bytes]]:
        return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in self.headers]

    def as_sent(self) -> bytes:
        lines = [f"{self.version} {self.status} {self.reason}", *map(": ".join, self.headers), "", ""]
        return "\r\n".join(lines).encode("latin-1")


def readable(value: str) -> str:
    """What a header's bytes say if they are UTF-8, or else the value as it is."""
    try:
        return value.encode("latin-1").decode()
    except UnicodeError:
        return value


def as_bytes(text: str, charset: str = "latin-1") -> bytes:
    """In UTF-8 if a secret has been filled in that `charset` cannot spell."""
    try:
        return text.encode(charset)
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape")


def without_measures(request: Frozen, response: dict[str, Frozen], secrets: Secrets) -> dict[str, Frozen]:
    """`response` without the length or digest of a body with a secret, which would confirm a guess."""
    sent = [request.get(part) for part in ("json", "form", "body")]
    body = secrets.scrub(response["body"])
    if body == response["body"] and not marks_in(secrets.scrub(sent)):
        return response
    response = response | {"headers": list(response["headers"])}
    for index, line in enumerate(response["headers"]):
        name, _, value = line.partition(": ")
        if DIGEST.search(name):
            secrets.add(value.removeprefix("W/").strip('"'))
        elif name.lower() == "content-length" and body != response["body"]:
            response["headers"][index] = f"{name}: {len(body.encode(errors='replace'))}"
    if body != response["body"]:  # boto3 would hold the body to a stand-in for its checksum
        response["headers"] = [one for one in response["headers"] if "x-amz-checksum-" not in one.lower()]
    if body != response["body"] and "sizes" in response:
        shared = shared_start(body, response["body"], operator.ne)
        whole = sum(end <= shared for end in itertools.accumulate(response["sizes"]))
        response["sizes"] = [*response["sizes"][:whole], 0]  # the last piece takes all the rest
    return response


def header_pairs(headers: Any) -> Headers:
    """From a mapping or pairs, of text or bytes."""
    pairs = headers.items() if hasattr(headers, "items") else headers or ()
    return [(_text(name), _text(value)) for name, value in pairs]


def header_of(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def describe(method: str, url: str, content_type: str, body: Any, secrets: Secrets) -> dict[str, Frozen]:
    """The part of a request that its answer is filed under. `body` is bytes, or a form's fields."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
    path = "/".join(
        unquote(part, errors="backslashreplace").replace("/", "%2F") for part in parts.path.split("/")
    )
    request: dict[str, Frozen] = {"method": method.upper(), "url": f"{parts.scheme}://{host}{path or '/'}"}
    if parts.query:
        request["query"] = _fields(_pairs(parts.query), secrets)
    if not isinstance(body, bytes):
        return request | {"form": _fields(body, secrets)}
    if not body:
        return request
    text = bodies.as_text(body, content_type)[0]
    if (data := parsed_json(text)) is not None:
        return request | {"json": freeze(data)}
    if "x-www-form-urlencoded" in content_type.lower():
        return request | {"form": _fields(_pairs(text), secrets)}
    return request | {"body": bodies.without_boundaries(text, content_type)}


def parsed_json(text: str) -> Any:
    """None unless `text` is a JSON object or array."""
    try:
        data = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, (dict, list)) else None


def _pairs(text: str) -> list[tuple[str, str]]:
    return parse_qsl(text, keep_blank_values=True, errors="backslashreplace")


def _fields(pairs: Iterable[tuple[str, str]], secrets: Secrets) -> Frozen:
    """The order of names is free. The values of one name keep theirs."""
    fields: dict[str, list[str]] = {}
    for name, value in sorted(pairs, key=lambda pair: pair[0]):
        if is_secret_field(name, value) and not is_a_word(value):
            secrets.scrub({name: value})  # learnt whole: in a URL it would seem to end at a # or a space
        # Spelled as in a URL, where the scrubber knows a key by its parameter's name.
        lead = f"?{name}="
        scrubbed = secrets.scrub(lead + value)
        fields.setdefault(name, []).append(scrubbed[len(lead) :] if scrubbed.startswith(lead) else value)
    return freeze({name: values[0] if len(values) == 1 else values for name, values in fields.items()})


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
