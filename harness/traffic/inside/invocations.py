"""From the arguments of a call to a graph to the turn and the config that repeat it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.frameworks.graph_runner import PAUSES, RUN_OPTIONS
from harness.frameworks.names import ENGINE_CONFIG_KEYS
from harness.traffic.messages import Invocation
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import can_rebuild

_CONFIG_KEYS = ("tags", "metadata", "run_name", "max_concurrency", "recursion_limit", "configurable")
_ADDRESS = ("thread_id", "checkpoint_id", "checkpoint_ns")
_NOT_STORED = ("callbacks", "run_id")
_OPTIONS = ("stream_mode", "subgraphs", "output_keys", "durability", "version")
_EVENT_FILTERS = ("include_", "exclude_")


class NotRepeatable(Exception):
    """Says why a scenario cannot make this call."""


def invocation_of(graph: Any, method: str, args: tuple[Any, ...], options: Mapping[str, Any]) -> Invocation:
    is_async, method = method.startswith("a"), method.removeprefix("a")
    names = ("config", "supersteps") if method == "bulk_update_state" else ("input", "config")
    given = dict(zip(names, args, strict=False)) | dict(options)
    left_out: list[str] = []
    config = _config_of([var_child_runnable_config.get(), graph.config, given.get("config")], left_out)
    if method == "bulk_update_state":
        turn = _edit_of(given["supersteps"])
    else:
        turn = _turn_of(given.get("input"))
        pauses = {name: nodes for name in PAUSES if (nodes := getattr(graph, f"{name}_nodes", None))}
        config |= _options_of(
            method, pauses | {name: one for name, one in given.items() if one is not None}, left_out
        )
    if not can_rebuild(turn):
        raise NotRepeatable("its input holds an object that cannot be stored")
    thread = _thread_in([graph.config, given.get("config")])
    return Invocation(time.time_ns(), turn, config, is_async, graph.store is not None, left_out, thread)


def _thread_in(layers: list[Any]) -> str | None:
    settings = ({**layer, **(layer.get("configurable") or {})} for layer in reversed(layers) if layer)
    return next((str(one["thread_id"]) for one in settings if one.get("thread_id") is not None), None)


def _turn_of(input: Any) -> dict[str, Frozen]:
    if input is None:
        return {"continue": True}
    return {"resume": freeze(input.resume)} if is_an_answer(input) else {"input": freeze(input)}


def is_an_answer(input: Any) -> bool:
    return type(input).__name__ == "Command" and not (input.update or input.goto)


def _edit_of(supersteps: Any) -> dict[str, Frozen]:
    if not isinstance(supersteps, list | tuple) or [*map(len, supersteps)] != [1]:
        raise NotRepeatable("it edits a thread in several steps")
    values, as_node, *_ = supersteps[0][0]
    return {"update": freeze(values)} | ({"as_node": as_node} if as_node else {})


def _config_of(layers: list[Any], left_out: list[str]) -> dict[str, Frozen]:
    """Later layers win. LangChain takes any key that it does not know for part of `configurable`."""
    config: dict[str, Any] = {}
    for layer in filter(None, layers):
        for name, value in layer.items():
            if name in _NOT_STORED or value is None:
                continue
            if name in ("configurable", "metadata"):
                config[name] = {**config.get(name, {}), **value}
            elif name in _CONFIG_KEYS:
                config[name] = value
            else:
                config["configurable"] = {**config.get("configurable", {}), name: value}
    for name in config.keys() & {"configurable", "metadata"}:
        own = {
            key: value
            for key, value in config[name].items()
            if key in _ADDRESS or not str(key).startswith(ENGINE_CONFIG_KEYS)
        }
        config[name] = _storable(own, f"{name}.", left_out)
    return {
        name: value if isinstance(value, dict) else freeze(value) for name, value in config.items() if value
    }


def _options_of(method: str, given: Mapping[str, Any], left_out: list[str]) -> dict[str, Frozen]:
    """A builder is compiled without the pauses that the app gives it, so those count as options."""
    own = {name: given[name] for name in given if name in _OPTIONS or name.startswith(_EVENT_FILTERS)}
    own = own if method == "invoke" else {"method": method} | own
    flat = {name: given[name] for name in ("context", *PAUSES) if name in given}
    return _storable(flat | ({RUN_OPTIONS: own} if own else {}), "", left_out)


def _storable(values: Mapping[str, Any], prefix: str, left_out: list[str]) -> dict[str, Frozen]:
    frozen = {name: freeze(value) for name, value in values.items()}
    kept = {name: value for name, value in frozen.items() if can_rebuild(value)}
    left_out += (prefix + name for name in frozen if name not in kept)
    return kept
