"""memray's flame graphs, on their way from a measuring process to a folder beside index.html."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import re
import zlib
from collections.abc import Callable

from harness.measure import flame_libraries
from harness.measure.figures import Profile
from harness.report.model import Report

_FOLDER = "flames"
_LONGEST_NAME = 40


def packed(profile: Profile, title: str, side: str, portable: Callable[[str], str]) -> Profile:
    """A report holds those of all its scenarios until it is written."""
    if profile.flame_page is None:
        return profile
    words = re.sub(r"[^A-Za-z0-9_]+", "-", title)[-_LONGEST_NAME:].strip("-")
    digest = hashlib.sha256(title.encode(errors="backslashreplace")).hexdigest()[:8]
    page = zlib.compress(portable(profile.flame_page).encode(errors="backslashreplace"))
    name = f"{_FOLDER}/{words}-{digest}-{side}.html"
    return dataclasses.replace(profile, flame_graph=name, flame_page=base64.b64encode(page).decode())


def flame_graphs(report: Report) -> dict[str, str]:
    """The pages and their libraries, by their paths from index.html."""
    measurements = filter(None, (result.measurement for result in report.scenarios))
    profiles = (side.profile for one in measurements for side in (one.baseline, one.candidate))
    files = {
        profile.flame_graph: zlib.decompress(base64.b64decode(profile.flame_page)).decode()
        for profile in profiles
        if profile and profile.flame_graph and profile.flame_page
    }
    libraries = flame_libraries.linked_from(next(iter(files.values()))) if files else {}
    return files | {f"{_FOLDER}/{name}": text for name, text in libraries.items()}
