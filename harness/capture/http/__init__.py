"""The HTTP seams, one for each family of clients. Each is installed when the app imports its library.

A live response reaches the app as it arrives. A replayed one is made by the client's own classes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from harness.capture.http import on_aiohttp, on_curl, on_http_client, on_httpx
from harness.capture.network import Guard
from harness.capture.tape import Tape
from harness.patching.wrapping import when_imported


def install(tape: Tape, guard: Guard) -> None:
    patches: dict[str, Callable[..., None]] = {
        "httpx": on_httpx.install,
        "httpx2": on_httpx.install,
        "http.client": on_http_client.install,
        "urllib3.connectionpool": functools.partial(on_http_client.install_in_urllib3, guard),
        "botocore.client": on_http_client.install_in_botocore,
        "aiohttp": on_aiohttp.install,
        "curl_cffi": functools.partial(on_curl.install, guard),
    }
    for module, patch in patches.items():
        when_imported(module, functools.partial(patch, tape))
