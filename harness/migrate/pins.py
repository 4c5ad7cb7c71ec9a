"""Which Python and which LangGraph a project's files ask for, and whether those are too old."""

from __future__ import annotations

import contextlib
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from agno_port.compat.versions import OLDEST
from harness.migrate import advice, files, notebooks, references

PYTHON, LANGGRAPH = "Python", "LangGraph"
_OLDEST = {PYTHON: Version(advice.OLDEST_PYTHON), LANGGRAPH: Version(OLDEST)}

_RANGE = r"(?:(?:===?|~=|!=|[<>]=?)\s*v?\d[\w.*+!]*\s*,?\s*)+"
_LANGGRAPH = re.compile(
    rf"(?<![\w./-])langgraph\s*(?:\[[^]]*\])?\s*\(?\s*({_RANGE}|=\s*\d[\d.*]*)\)?\s*(?:;(.*))?", re.I
)
_MARKER = re.compile(r"""(?:[\s(]*\w+\s*(?:[<>=!~]+|in|not in)\s*(["'])[^"']*\1[\s)]*(?:and|or)?)+""")
_NUMBER = r"([23]\.\d+(?:\.\d+)?)"
# By a file's name, what states its Python.
_PYTHON = {
    r"\.python-version": rf"^\s*(?:[a-z]+[-@]?)?{_NUMBER}",
    r"\.tool-versions|runtime\.txt": rf"^\s*python[\s-]+{_NUMBER}",
    r"langgraph\.json|Pipfile(\.lock)?": rf"""python(?:_full)?_version["']?\s*[:=]\s*["']?{_NUMBER}""",
    r"Dockerfile.*": rf"(?i)^\s*(?:FROM\s.*\b(?:python|langgraph-api):|ARG\s+PYTHON_VERSION=\W?){_NUMBER}",
    r"environment.*": rf"-\s*python\s*({_RANGE}|=\s*\d[\d.*]*)",
    r"pyproject\.toml|setup\..*": rf"""(?:requires-python|python_requires)["']?\s*=\s*["']?\s*({_RANGE})""",
}
_POETRY_PART = re.compile(r"(\^|~=|~|===?|=|!=|[<>]=?)?\s*v?(\d[\w.*+!]*)")


class Pin(NamedTuple):
    """The versions that one place in a file allows: those in any of `ranges`."""

    place: str
    package: str
    written: str
    ranges: list[SpecifierSet]

    def __str__(self) -> str:
        return f"{self.package} {self.written}"

    def allows(self, version: Version) -> bool:
        return any(one.contains(version, prereleases=True) for one in self.ranges)

    def is_too_old(self) -> bool:
        return not any(self.allows(one) for one in self._samples() if one >= _OLDEST[self.package])

    def allows_too_old(self) -> bool:
        return any(self.allows(one) for one in self._samples() if one < _OLDEST[self.package])

    def _samples(self) -> Iterator[Version]:
        """A range that holds any version on one side of a limit holds one of these."""
        yield from (Version("0"), Version("9999"), _OLDEST[self.package])
        for part in (part for one in self.ranges for part in one):
            with contextlib.suppress(InvalidVersion):
                yield (version := Version(part.version.removesuffix(".*")))
                yield Version(f"{version.base_version}.0.0.1")


def pins_in(path: Path, content: bytes) -> list[Pin]:
    """A file that does not parse gives what can be read line by line. Its own tool will complain of it."""
    if path.suffix == files.NOTEBOOK:
        return list(_in_requirements(notebooks.install_commands(content)))
    lines = references.lines_of(content)
    pins = list(_of_python(path.name, lines))
    is_lock = references.is_lock_file(path)
    if not is_lock:
        pins += _in_requirements((str(number), line) for number, line in enumerate(lines, 1))
    with contextlib.suppress(ValueError, AttributeError, LookupError, TypeError):
        if is_lock:
            pins += _locked(path, content.decode("utf-8-sig"), lines)
        elif path.name in ("pyproject.toml", "Pipfile"):
            pins += _in_tables(tomllib.loads(content.decode("utf-8-sig")), lines)
    return pins


def _of_python(name: str, lines: list[str]) -> Iterator[Pin]:
    for pattern in (pattern for names, pattern in _PYTHON.items() if re.fullmatch(names, name)):
        matches = ((number, re.search(pattern, line)) for number, line in enumerate(lines, 1))
        # In a list of versions, the first is the one that `python` starts.
        for number, found in [(number, found) for number, found in matches if found][:1]:
            yield from _pin(str(number), PYTHON, found[1])


def _in_requirements(lines: Iterable[tuple[str, str]]) -> Iterator[Pin]:
    for place, line in lines:
        for found in _LANGGRAPH.finditer(line):
            if _holds_here(found[2] or ""):
                yield from _pin(place, LANGGRAPH, found[1])


def _holds_here(condition: str) -> bool:
    """A pin for an older Python says nothing of the project on this one."""
    marker = _MARKER.match(condition.replace('\\"', '"'))
    try:
        return marker is None or Marker(marker[0].strip()).evaluate()
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
        return True


def _in_tables(document: dict[str, Any], lines: list[str]) -> Iterator[Pin]:
    """Poetry's and Pipenv's, where a package's name is a key."""
    poetry = document.get("tool", {}).get("poetry", {})
    tables = [poetry.get("dependencies"), poetry.get("dev-dependencies")]
    tables += [group.get("dependencies") for group in poetry.get("group", {}).values()]
    for table in filter(None, [*tables, document.get("packages"), document.get("dev-packages")]):
        for name, value in table.items():
            for package in (one for one in _OLDEST if one.lower() == name.lower()):
                choices = value if isinstance(value, list) else [value]
                texts = (one if isinstance(one, str) else one.get("version", "*") for one in choices)
                yield from _pin(
                    _line_with(rf"""^\s*["']?{name}["']?\s*=""", lines), package, " || ".join(texts)
                )


def _locked(path: Path, text: str, lines: list[str]) -> Iterator[Pin]:
    """A lock may hold a release for each Python."""
    if path.name == "Pipfile.lock":
        versions = [json.loads(text)["default"]["langgraph"]["version"].lstrip("=")]
    else:
        document = tomllib.loads(text)
        packages = document.get("package") or document["packages"]
        versions = [one["version"] for one in packages if one["name"] == "langgraph"]
    place = _line_with(r'^name = "langgraph"|"langgraph":', lines)
    yield from _pin(place, LANGGRAPH, " || ".join(versions))


def _line_with(pattern: str, lines: list[str]) -> str:
    return str(next((number for number, line in enumerate(lines, 1) if re.search(pattern, line)), 1))


def _pin(place: str, package: str, written: str) -> Iterator[Pin]:
    """None for a version that cannot be read, or that allows any."""
    with contextlib.suppress(InvalidSpecifier, InvalidVersion):
        choices = [_POETRY_PART.findall(choice) for choice in re.split(r"\|+", written)]
        if all(choices):
            ranges = [SpecifierSet(",".join(_standard(*part) for part in choice)) for choice in choices]
            yield Pin(place, package, written.strip(", \t"), ranges)


def _standard(operator: str, version: str) -> str:
    """Poetry's, conda's and a bare version in the standard's terms."""
    if operator in ("^", "~"):
        release = Version(version := version.removesuffix(".*")).release
        leading = next((at for at, number in enumerate(release) if number), len(release) - 1)
        fixed = release[: leading + 1 if operator == "^" else 2]
        return f">={version},=={'.'.join(map(str, fixed))}.*"
    if operator in ("", "="):
        return f"=={version}.*" if re.fullmatch(r"\d+(\.\d+)?", version) else f"=={version}"
    return operator + (version if operator in ("==", "!=") else version.removesuffix(".*"))
