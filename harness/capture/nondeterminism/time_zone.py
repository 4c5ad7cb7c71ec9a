"""The time zone of a live run, which a replay takes over."""

from __future__ import annotations

import os
import re
import sys
import time

from harness.formats.readings import Zone

_NAME = re.compile(r"[A-Za-z<][\w<>+,.:/-]*", re.ASCII)  # a zone or a POSIX rule, but not a file's path


def local(seconds: int) -> Zone:
    if sys.platform != "win32":
        time.tzset()  # the scenario's `[env]` may have set TZ since this process began
    setting = os.environ.get("TZ", "").removeprefix(":") or os.path.realpath("/etc/localtime")
    name = setting.rpartition("zoneinfo/")[2]
    moment = time.localtime(seconds)
    return Zone(moment.tm_zone, moment.tm_gmtoff, name if _is_a_name(name) else None)


def adopt(zone: Zone, seconds: int) -> None:
    """`putenv` leaves `os.environ` as it is, so an app that reads TZ finds what it would have."""
    if sys.platform == "win32":
        return
    if zone.name and _is_a_name(zone.name):
        os.putenv("TZ", zone.name)
        time.tzset()
    moment = time.localtime(seconds)
    if (moment.tm_zone, moment.tm_gmtoff) != (zone.abbreviation, zone.offset):  # this machine lacks the zone
        minutes, rest = divmod(abs(zone.offset), 60)
        letters = re.sub(r"[^A-Za-z0-9+-]", "", zone.abbreviation).ljust(3, "Z")
        os.putenv("TZ", f"<{letters}>{'-' if zone.offset > 0 else '+'}{minutes // 60}:{minutes % 60}:{rest}")
        time.tzset()


def _is_a_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and ".." not in name
