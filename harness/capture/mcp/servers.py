"""Which MCP server a connection goes to, in terms that hold on another machine.

Its *address* is its URL, or its command line and folder. That is part of every request. Its *settings* are
the headers, the login and the environment that it is given. They are details, since they hold credentials.

A path in an address may be worked out on each machine, or be spelt out in the app. So it is stored in a
portable form, and with a digest by which a replay knows it again if it is the very same path.
"""

from __future__ import annotations

import base64
import itertools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from harness.capture.bodies.fingerprint import fingerprint
from harness.capture.bodies.source import digest
from harness.capture.details.credentials import credential
from harness.capture.details.headers import sent_headers
from harness.capture.details.log import Parts
from harness.capture.details.settings import portable_path, setting
from harness.capture.http import messages
from harness.capture.tape import Tape
from harness.secrets.places import certainty
from harness.secrets.server_settings import is_plain
from harness.values.frozen import Frozen

CONNECT = "connect"  # the name of the call that opens a connection

_END_OF_A_PART = re.compile(r"(?<![:/])[/?]|(?<=[^:/]/)|$")  # of a URL, whose start may come from a variable
_NAMED = re.compile(r"([\w-]+)=([^=].*)", re.S)
_OPTION = re.compile(r"(-{0,2}[\w-]+=)?(.*)", re.S)


class Server:
    """`given` are the arguments of the transport, and `variables` those that this process started with."""

    def __init__(
        self, tape: Tape, transport: str, given: Mapping[str, Any], variables: Collection[str]
    ) -> None:
        self.transport = transport
        self.paths: dict[str, str] = {}  # the portable form of each in its address, by the digest
        self._tape, self._given, self._variables = tape, given, variables
        self._secrets = tape.secrets

    def in_this_run(self) -> Server:
        """Under `record --run` a connection may serve many runs, and each has to learn its secrets."""
        if self._secrets is self._tape.secrets:
            return self
        return Server(self._tape, self.transport, self._given, self._variables)

    @cached_property
    def address(self) -> dict[str, Frozen]:
        if self.transport != "stdio":
            self._learn("", url := self._url)
            described = messages.describe("", url, "", b"", self._tape.secrets)
            del described["method"]
            self._tape.settings_used({url[: end.start()] for end in _END_OF_A_PART.finditer(url)})
            return {"transport": self.transport, **described}
        server = self._given["server"]
        pairs = itertools.pairwise(["", server.command, *server.args])
        address: dict[str, Frozen] = {"command": [part for pair in pairs for part in self._word(*pair)]}
        return address | ({"cwd": self._portable(os.fspath(server.cwd))} if server.cwd else {})

    def settings(self) -> Parts:
        """As they are now: an app may change its client's headers between two calls."""
        if self.transport == "stdio":
            return {"connection": self._environment}
        client = self._given.get("http_client")
        headers = messages.header_pairs(client.headers if client else self._given.get("headers"))
        if client and (cookies := [f"{one.name}={one.value}" for one in client.cookies.jar]):
            headers.append(("cookie", "; ".join(cookies)))
        if basic := getattr(self._auth, "_auth_header", None):
            headers.append(("authorization", basic))
        elif (url := urlsplit(self._url)).username:
            login = unquote(f"{url.username}:{url.password or ''}")
            headers.append(("authorization", f"Basic {base64.b64encode(login.encode()).decode()}"))
        self._tape.secrets.add_headers(headers)
        query = {name: setting(name, value) for name, value in client.params.items()} if client else {}
        found = {"headers": sent_headers(headers), "query": query, "auth": None if basic else self._login}
        return {"connection": {name: part for name, part in found.items() if part}}

    @property
    def _url(self) -> str:
        url, base = str(self._given["url"]), getattr(self._given.get("http_client"), "base_url", "")
        return url if "://" in url else f"{str(base).rstrip('/')}/{url.lstrip('/')}"

    @property
    def _auth(self) -> Any:
        return getattr(self._given.get("http_client"), "auth", self._given.get("auth"))

    @cached_property
    def _login(self) -> list[Frozen]:
        """Code that adds to each request does not run in a replay, so its fingerprint stands for it."""
        hooks = getattr(self._given.get("http_client"), "event_hooks", {}).get("request")
        code = {"auth": self._auth, "hooks": hooks, "factory": self._given.get("httpx_client_factory")}
        taken = fingerprint({name: one for name, one in code.items() if one})
        # The part of a variable, "$NAME", has its text in "$NAME=".
        parts = (taken.texts.get(name, part) for name, part in taken.parts.items() if not name[1:].isupper())
        text = repr([*parts, *(text for name, text in taken.texts.items() if name.startswith("$"))])
        used = []
        for name, secret in sorted(self._tape.secrets.by_variable().items()):
            if secret in text:  # a replay has a stand-in for it
                text = text.replace(secret, name)
                used.append(credential(secret))
        return [*used, credential(digest(text))] if taken.parts else []

    @cached_property
    def _environment(self) -> dict[str, Frozen]:
        given, own = self._given["server"].env or {}, os.environ.copy()
        has_all = own.keys() & self._variables <= given.keys()
        found: dict[str, Frozen] = {}
        for name, value in sorted(given.items()):
            if own.get(name) != value:
                self._learn(name, value)
                found[name] = self._portable(value) if is_plain(name, value) else credential(value)
            elif not has_all:
                self._learn(name, value)
                found[name] = credential(value) if self._tape.secrets.mark_of(value) else f"${name}"
        return {"env": found} | ({"inherits": True} if has_all else {})

    def _word(self, before: str, word: str) -> list[Frozen]:
        """A password goes under its option's name, since a short one is removed only where it is named."""
        name, value = before if before.startswith("-") and "=" not in before else "", word
        if named := _NAMED.fullmatch(word):
            name, value = named.groups()
        self._learn(name, value)
        if certainty(field := name.lstrip("-").replace("-", "_")) < 2:
            return [self._portable(word)]
        return [*[name] * bool(named), {field: self._portable(value)}]

    def _learn(self, name: str, value: str) -> None:
        """In a replay, a secret that came from a variable is a stand-in, and known by that name already."""
        if self._tape.freezes_requests:
            self._tape.secrets.add_setting(name, value, {} if self._tape.is_replay else os.environ.copy())

    def _portable(self, word: str) -> str:
        option, path = _OPTION.findall(word)[0]
        if not os.path.isabs(path) or self._tape.secrets.scrub(word) != word:
            return word
        key, recorded = digest(path), (call.response or {} for call in self._tape.upcoming("mcp", CONNECT))
        known = next(filter(None, (response.get("paths", {}).get(key) for response in recorded)), None)
        self.paths[key] = known or _portable_path(path)
        return str(option + self.paths[key])


def _portable_path(path: str) -> str:
    if path == sys.executable:
        return "python"
    if shutil.which(name := os.path.basename(path)) == path:
        return name
    portable = portable_path(path)
    if portable.startswith((".", "$PREFIX")):
        return portable
    # A server beside the app's folder moves with it.
    shared = next((folder for folder in Path.cwd().parents if Path(path).is_relative_to(folder)), None)
    if shared and not any(Path(one).is_relative_to(shared) for one in (Path.home(), tempfile.gettempdir())):
        return os.path.relpath(path)
    return portable
