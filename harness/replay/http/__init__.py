"""The HTTP seams, one for each family of clients. Each is installed when the app imports its library.

They sit where vcrpy's patchers do, and vcrpy's stubs build the replayed responses of httpx and aiohttp.
Its patchers are not used: they read a live response to its end before the app sees it, record no
errors, and take themselves off for every thread while one thread sends.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from harness.replay.http import on_aiohttp, on_curl, on_http_client, on_httpx
from harness.replay.network import Guard
from harness.replay.patching import when_imported
from harness.replay.tape import Tape


def install(tape: Tape, guard: Guard) -> None:
    patches: dict[str, Callable[..., None]] = {
        "httpx": on_httpx.install,
        "httpx2": on_httpx.install,
        "http.client": on_http_client.install,
        "urllib3.connectionpool": functools.partial(on_http_client.install_in_urllib3, guard),
        "aiohttp": on_aiohttp.install,
        "curl_cffi": functools.partial(on_curl.install, guard),
    }
    for module, patch in patches.items():
        when_imported(module, functools.partial(patch, tape))
