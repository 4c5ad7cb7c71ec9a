"""The scripts and styles of memray's offline pages. They come to 4 MiB, so all pages share one copy."""

from __future__ import annotations

import re
from importlib import metadata
from pathlib import Path

_INLINE = re.compile(r"<(script|style)\b[^>]*>(.*?)</\1>", re.DOTALL)
_LINKS = {"script": '<script src="{}"></script>', "style": '<link rel="stylesheet" href="{}">'}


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


def _libraries() -> dict[str, str]:
    assets = Path(str(metadata.distribution("memray").locate_file("memray/reporters/templates/assets")))
    files = (*assets.rglob("*.js"), *assets.rglob("*.css"))
    return {file.name: file.read_text(encoding="utf-8") for file in files}
