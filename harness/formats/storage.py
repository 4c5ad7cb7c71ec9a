"""Versioned JSON documents, made to be read in a pull request, and the limits on any file."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import os
import re
import tomllib
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel, TypeAdapter, ValidationError

from harness import signals
from harness.errors import BadInput, first_problem
from harness.values import packing
from harness.values.frozen import DEEPEST, Frozen, is_deeper_than

Document = TypeVar("Document")

_MIB = 2**20
LARGEST_FILE = 256 * _MIB
DEEPEST_FILE = 2 * DEEPEST  # a value at its limit, inside 15 graphs that call each other
# A small file can stand for a great deal, so what it is built into has limits too.
MOST_SPLICED = 4096 * _MIB
MOST_RECORDS = 2_000_000  # steps, tasks, calls and the like
_ITEMS_A_RECORD = 20  # of a plain list, for about the same cost

_LIST_OF_NUMBERS = re.compile(r"\[\n([-+.,e\d\s]+)\]")  # put on one line; no JSON string holds a line break


def stored_as(key: str) -> dict[str, str]:
    """The metadata of a dataclass field whose key in the files is not its name. pydantic reads it too."""
    return {"alias": key}


def plain(value: Any) -> Frozen:
    """A tree of dataclasses as JSON data. Frozen values inside it are not copied."""
    if dataclasses.is_dataclass(value):
        fields = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {_key_of(field): plain(held) for field, held in fields if not _is_default(field, held)}
    if _is_list_of_dataclasses(value):
        return [plain(item) for item in value]
    first = next(iter(value.values()), None) if isinstance(value, dict) else None
    if dataclasses.is_dataclass(first) or _is_list_of_dataclasses(first):
        return {key: plain(item) for key, item in value.items()}
    return value


def _is_list_of_dataclasses(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and dataclasses.is_dataclass(value[0])


def dumps(kind: str, version: int, body: Mapping[str, Frozen], *, is_for_people: bool = True) -> str:
    """Refuses what `load` would refuse for its depth or its splices. Indenting it is slow."""
    check_nesting(f"the {kind}", dict(body), DEEPEST_FILE)
    document = {"format": f"agno-port {kind}", "version": version, **packing.pack(dict(body))}
    text = json.dumps(document, ensure_ascii=False, indent=1 if is_for_people else None, allow_nan=False)
    _check_splices(f"the {kind}", text)
    return _LIST_OF_NUMBERS.sub(lambda found: f"[{' '.join(found[1].split())}]", text) + "\n"


def model_as_json(model: BaseModel) -> str:
    """pydantic's own JSON has no way to hold half a surrogate pair."""
    return json.dumps(model.model_dump())


def load(path: Path, kind: str, version: int, shape: type[Document]) -> Document:
    return loads(read_text(path), path, kind, version, shape)


def loads(text: str, path: Path | str, kind: str, version: int, shape: type[Document]) -> Document:
    try:
        _check_splices(path, text)
        document = json.loads(text, object_hook=packing.Unpacker())
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}: cut short or not valid JSON: {error}") from error
    except RecursionError as error:
        raise too_deep(path, DEEPEST_FILE) from error
    except (LookupError, TypeError, ValueError) as error:
        raise BadInput(
            f"{path}: damaged: a shared value is missing or malformed; if a tool sorted its keys, restore it"
        ) from error
    if not isinstance(document, dict) or document.get("format") != f"agno-port {kind}":
        raise BadInput(f"{path}: not an agno-port {kind}")
    check_version(path, document.get("version"), version)
    check_nesting(path, document, DEEPEST_FILE)
    if _count_records(document, shape, {}) > MOST_RECORDS:
        raise BadInput(f"{path}: stands for more than the limit of {MOST_RECORDS:,} steps, tasks and calls")
    try:
        return cast(Document, adapter(cast(Any, shape)).validate_python(document))
    except ValidationError as error:
        raise BadInput(f"{path}: damaged: {first_problem(error)}") from error


@functools.cache
def adapter(shape: Any) -> TypeAdapter[Any]:
    """Building one costs more than reading a small file with it."""
    return TypeAdapter(shape)


def prepare_for(shape: Any) -> None:
    """Do now what the first `load` of this shape would, so that no fork has to."""
    adapter(shape)
    unseen, seen = [shape], set()
    while unseen:
        if (part := unseen.pop()) not in seen:
            seen.add(part)
            unseen += [*typing.get_args(part), *_shapes_of_fields(part).values()]


def check_nesting(source: Path | str, value: Any, limit: int = DEEPEST) -> None:
    if is_deeper_than(limit, value):
        raise too_deep(source, limit)


def too_deep(source: Path | str, limit: int = DEEPEST) -> BadInput:
    return BadInput(f"{source}: nested deeper than the limit of {limit} levels")


def check_version(path: Path | str, found: Any, supported: int) -> None:
    if type(found) is not int or found < 1:
        raise BadInput(f"{path}: the format version must be a whole number from 1, not {found!r}")
    if found > supported:
        raise BadInput(
            f"{path}: format version {found} is newer than this agno-port reads ({supported}); upgrade it"
        )


def read_text(path: Path) -> str:
    try:
        _check_size(path, path.stat().st_size)
        with path.open(encoding="utf-8-sig") as file:
            text = "".join(itertools.islice(iter(lambda: file.read(_MIB), ""), LARGEST_FILE // _MIB + 1))
        _check_size(path, len(text))  # a pipe has no size until it is read
        return text
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise too_deep(path) from error
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path}: not valid TOML: {error}") from error


def write_files(texts: Mapping[Path, str]) -> None:
    """Replace the files only once all of them are safely on disk, and small enough to be read again."""

    def write(path: Path, draft: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A lone surrogate becomes its JSON escape.
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(texts[path])
            file.flush()
            _check_size(path, file.tell())
            os.fsync(file.fileno())

    replace_together(texts, write)


def replace_together(paths: Iterable[Path], write: Callable[[Path, Path], None]) -> None:
    """`write(path, draft)` puts each new file on disk. No file is replaced until all are."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.tmp") for path in paths}
    try:
        for path, draft in drafts.items():
            write(path, draft)
        with signals.postponed():  # a new recording beside the old trace would be of no use
            for path, draft in drafts.items():
                draft.replace(path)
    except OSError as error:
        raise BadInput(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()


def _key_of(field: dataclasses.Field[Any]) -> str:
    return cast(str, field.metadata.get("alias", field.name))


def _is_default(field: dataclasses.Field[Any], value: Any) -> bool:
    if field.default_factory is not dataclasses.MISSING:
        return not value
    return type(value) is type(field.default) and bool(value == field.default)


def _check_size(path: Path, size: int) -> None:
    if size > LARGEST_FILE:
        raise BadInput(f"{path}: larger than the limit of {LARGEST_FILE // _MIB} MiB")


def _check_splices(source: Path | str, text: str) -> None:
    json.loads(text, object_hook=(tally := packing.Tally()))
    if tally.bytes > MOST_SPLICED:
        raise BadInput(
            f"{source}: its repeated parts come to more than the limit of {MOST_SPLICED // _MIB} MiB"
        )


def _count_records(value: Frozen, shape: Any, counted: dict[tuple[int, Any], int]) -> int:
    """How many objects validation would build. It copies a shared part once for each path to it."""
    if shape is Any or not isinstance(value, (dict, list)):
        return 0
    if (id(value), shape) not in counted:
        inner = typing.get_args(shape)
        parts: list[tuple[Frozen, Any]] = []
        own = 1
        if typing.get_origin(shape) in (typing.Union, types.UnionType, typing.Annotated):
            own, parts = 0, [(value, arm) for arm in inner]
        elif inner:
            items = value.values() if isinstance(value, dict) else value
            own = len(value) // _ITEMS_A_RECORD
            parts = [] if inner[-1] is Any else [(item, inner[-1]) for item in items]
        elif isinstance(value, dict):
            parts = [(value.get(name), held) for name, held in _shapes_of_fields(shape).items()]
        counted[id(value), shape] = own + sum(_count_records(part, held, counted) for part, held in parts)
    return counted[id(value), shape]


@functools.cache
def _shapes_of_fields(shape: Any) -> dict[str, Any]:
    if isinstance(shape, type) and issubclass(shape, BaseModel):
        return {name: field.annotation for name, field in shape.model_fields.items()}
    if not dataclasses.is_dataclass(shape):
        return {}
    hints = typing.get_type_hints(shape)
    return {_key_of(field): hints[field.name] for field in dataclasses.fields(shape)}
