"""Versioned JSON documents, made to be read in a pull request.

A long value that occurs more than once is written in full the first time, as
`{"$": "keep", "as": NAME, "value": ...}`, and after that as `{"$": "same", "as": NAME}`.
"""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from harness.errors import BadInput, first_problem
from harness.values.frozen import TAG, Digests, Frozen

Document = TypeVar("Document")

_SHARED_FROM = 200  # characters; a shorter value is easier to read repeated than referred to
_NAME_LENGTH = 16
_LIST_OF_NUMBERS = re.compile(r"\[\n([-+.,e\d\s]+)\]")  # put on one line; no JSON string holds a line break


def plain(value: Any) -> Frozen:
    """A tree of dataclasses as JSON data. Frozen values inside it are not copied."""
    if dataclasses.is_dataclass(value):
        fields = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: plain(held) for field, held in fields if not _is_default(field, held)}
    if isinstance(value, list) and value and dataclasses.is_dataclass(value[0]):
        return [plain(item) for item in value]
    if isinstance(value, dict) and dataclasses.is_dataclass(next(iter(value.values()), None)):
        return {key: plain(item) for key, item in value.items()}
    return value


def dumps(kind: str, version: int, body: Mapping[str, Frozen]) -> str:
    document = {"format": f"agno-port {kind}", "version": version, **_with_sharing(dict(body))}
    text = json.dumps(document, ensure_ascii=False, indent=1, allow_nan=False)
    return _LIST_OF_NUMBERS.sub(lambda found: f"[{' '.join(found[1].split())}]", text) + "\n"


def load(path: Path, kind: str, version: int, shape: type[Document]) -> Document:
    kept: dict[str, Frozen] = {}

    def resolve(node: dict[str, Frozen]) -> Frozen:
        if node.get(TAG) == "keep":
            kept[node["as"]] = node["value"]
        return kept[node["as"]] if node.get(TAG) in ("keep", "same") else node

    try:
        document = json.loads(read_text(path), object_hook=resolve)
    except ValueError as error:
        raise BadInput(f"{path}: cut short or not valid JSON: {error}") from error
    except (KeyError, TypeError, RecursionError) as error:
        raise BadInput(f"{path}: damaged: a shared value is missing or the nesting is too deep") from error
    if not isinstance(document, dict) or document.get("format") != f"agno-port {kind}":
        raise BadInput(f"{path}: not an agno-port {kind}")
    check_version(path, document.get("version"), version)
    try:
        return TypeAdapter(shape).validate_python(document)
    except ValidationError as error:
        raise BadInput(f"{path}: damaged: {first_problem(error)}") from error


def check_version(path: Path, found: Any, supported: int) -> None:
    if type(found) is not int or found < 1:
        raise BadInput(f"{path}: the format version must be a whole number from 1, not {found!r}")
    if found > supported:
        raise BadInput(
            f"{path}: format version {found} is newer than this agno-port reads ({supported}); upgrade it"
        )


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def write_files(texts: Mapping[Path, str]) -> None:
    """Replace the files only once all of them are safely on disk."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.tmp") for path in texts}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            # A lone surrogate becomes its JSON escape.
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.write(texts[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise BadInput(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()


def _is_default(field: dataclasses.Field[Any], value: Any) -> bool:
    if field.default_factory is not dataclasses.MISSING:
        return not value
    return type(value) is type(field.default) and bool(value == field.default)


def _with_sharing(document: Frozen) -> Frozen:
    digests = Digests()
    uses: Counter[str] = Counter()

    def count(value: Frozen) -> None:
        if digests.size(value) >= _SHARED_FROM:
            uses[digests.of(value)] += 1
            if uses[digests.of(value)] == 1 and isinstance(value, (dict, list)):
                for part in value.values() if isinstance(value, dict) else value:
                    count(part)

    written: set[str] = set()

    def write(value: Frozen) -> Frozen:
        digest = digests.of(value)
        if not uses[digest]:
            return value
        if digest in written:
            return {TAG: "same", "as": digest[:_NAME_LENGTH]}
        written.add(digest)
        if isinstance(value, dict):
            value = {key: write(part) for key, part in value.items()}
        elif isinstance(value, list):
            value = [write(part) for part in value]
        return {TAG: "keep", "as": digest[:_NAME_LENGTH], "value": value} if uses[digest] > 1 else value

    count(document)
    return write(document)
