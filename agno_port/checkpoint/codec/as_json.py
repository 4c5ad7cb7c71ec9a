"""Values as strict JSON data: their plain trees, with what JSON lacks spelled out."""

from __future__ import annotations

import base64
import math
from typing import Any

from agno_port.checkpoint.codec.plain import TAG, Plain, Unsavable, from_plain, to_plain

_READERS: dict[Any, Any] = {"bytes": base64.b64decode, "float": float}


def to_json(values: dict[str, Any]) -> dict[str, Any]:
    data = {}
    for key, value in values.items():
        try:
            data[key] = _spelled_out(to_plain(value))
        except Unsavable as error:
            raise TypeError(f"The value of '{key}' cannot be written as JSON: {error}") from None
    return data


def from_json(data: dict[str, Any]) -> dict[str, Any]:
    return {key: from_plain(_taken_in(value)) for key, value in data.items()}


def _spelled_out(tree: Plain) -> Any:
    if type(tree) is list:
        return list(map(_spelled_out, tree))
    if type(tree) is dict and TAG not in tree and "\0" in "".join(tree):  # PostgreSQL refuses such a key
        return {TAG: "dict", "of": [[key, _spelled_out(item)] for key, item in tree.items()]}
    if type(tree) is dict:
        return {key: _spelled_out(item) for key, item in tree.items()}
    if type(tree) is bytes:
        return {TAG: "bytes", "of": base64.b64encode(tree).decode()}
    return {TAG: "float", "of": repr(tree)} if type(tree) is float and not math.isfinite(tree) else tree


def _taken_in(data: Any) -> Plain:
    if type(data) is list:
        return list(map(_taken_in, data))
    if type(data) is not dict:
        return data
    read = _READERS.get(data.get(TAG))
    return read(data["of"]) if read else {key: _taken_in(item) for key, item in data.items()}
