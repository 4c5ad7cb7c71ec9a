"""memray's flame graphs, on their way from a measuring process to a folder beside index.html.

The scripts and styles of memray's offline pages come to 4 MiB, so all pages link to one copy.
"""

from __future__ import annotations

import base64
import dataclasses
import functools
import hashlib
import html
import re
import zlib
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path

from harness.measure.figures import Measurement, Profile

_FOLDER = "flames"
_LONGEST_NAME = 40
_INLINE = re.compile(r"<(script|style)\b[^>]*>((?>[^<]++|<(?!/\1>))*+)</\1>")  # `.*?` is far slower
_LINKS = {"script": '<script src="{}"></script>', "style": '<link rel="stylesheet" href="{}">'}
_HEADING = re.compile(r'(<title>|<a class="navbar-brand"[^>]*>).*?(</title>|</a>)', re.DOTALL)
# memray's dark theme keeps its black labels, and dims the frames behind them.
_STYLE = """<style>
.navbar-brand { white-space: normal; overflow-wrap: anywhere; }
[data-theme="dark"] .d3-flame-graph-label { color: #fff; }
</style>"""


def packed(profile: Profile, title: str, side: str, engine: str, portable: Callable[[str], str]) -> Profile:
    """The profile with its page compressed and named. A report holds all pages until it is written."""
    if profile.flame_page is None:
        return profile
    words = re.sub(r"[^A-Za-z0-9_]+", "-", title)[-_LONGEST_NAME:].strip("-")
    digest = hashlib.sha256(title.encode(errors="backslashreplace")).hexdigest()[:8]
    heading = html.escape(f"Peak memory of {title} on {engine}")
    named = _HEADING.sub(lambda found: found[1] + heading + found[2], portable(profile.flame_page), count=2)
    page = zlib.compress(named.replace("</head>", f"{_STYLE}</head>", 1).encode(errors="backslashreplace"))
    name = f"{_FOLDER}/{words}-{digest}-{side}.html"
    return dataclasses.replace(profile, flame_graph=name, flame_page=base64.b64encode(page).decode())


def files_of(measurements: Iterable[Measurement]) -> dict[str, str]:
    """The pages and their libraries, by their paths from index.html."""
    profiles = (side.profile for one in measurements for side in (one.baseline, one.candidate))
    files = {
        profile.flame_graph: zlib.decompress(base64.b64decode(profile.flame_page)).decode()
        for profile in profiles
        if profile and profile.flame_graph and profile.flame_page
    }
    libraries = linked_from(next(iter(files.values()))) if files else {}
    return files | {f"{_FOLDER}/{name}": text for name, text in libraries.items()}


def linked(page: str) -> str:
    """`page` with a link in place of each library."""
    names = {text.strip(): name for name, text in _libraries().items()}

    def link(block: re.Match[str]) -> str:
        name = names.get(block[2].strip())
        return _LINKS[block[1]].format(name) if name else block[0]

    return _INLINE.sub(link, page)


def linked_from(page: str) -> dict[str, str]:
    """The files to write beside `page`, by name."""
    return {name: text for name, text in _libraries().items() if f'="{name}">' in page}


@functools.cache
def _libraries() -> dict[str, str]:
    assets = Path(str(metadata.distribution("memray").locate_file("memray/reporters/templates/assets")))
    files = (*assets.rglob("*.js"), *assets.rglob("*.css"))
    return {file.name: file.read_text(encoding="utf-8") for file in files}
