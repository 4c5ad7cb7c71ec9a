"""A run's settings: its config, layered from the caller's, the graph's and the call's, and its options."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agno_port.compat.versions import NEWEST, VersionFlags
from agno_port.runtime.context import ambient_config

Config = dict[str, Any]

_REPLACED = ("recursion_limit", "max_concurrency", "run_name", "run_id")
_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")
_SHOWN_IN_METADATA = (*_ADDRESS[:3], "task_id", "run_id", "assistant_id", "graph_id")
_SECRET_WORDS = ("auth", "key", "password", "secret", "token")
_COLLECTIONS = ("configurable", "metadata", "tags", "callbacks")


def merge(*layers: Mapping[str, Any] | None) -> Config:
    """Later layers win. Tags and callbacks add up, and unknown keys move into `configurable`."""
    merged: Config = {"configurable": {}, "metadata": {}}
    for layer in layers:
        for key, value in (layer or {}).items():
            if _is_empty(value):
                continue
            if key == "configurable":
                merged[key].update(value)
            elif key == "metadata":
                merged[key] = _both_metadata(merged[key], value)
            elif key == "tags":
                merged[key] = [*merged.get(key, ()), *value]
            elif key == "callbacks":
                merged[key] = both_callbacks(merged.get(key), value)
            elif key in _REPLACED:
                merged[key] = value
            else:
                merged["configurable"][key] = value
    return merged


def for_run(
    own: Mapping[str, Any] | None, given: Mapping[str, Any] | None, flags: VersionFlags = NEWEST
) -> Config:
    inherited = ambient_config()
    if not flags.adds_up_configs:
        inherited, own = _unless_replaced(inherited, own, given), _unless_replaced(own, given)
    if inherited and flags.own_thread_makes_a_root and any(_names_a_thread(layer) for layer in (own, given)):
        # A graph that is given its own thread is a root, even when a node calls it.
        inherited = {**inherited, "configurable": {}}
    config = merge(inherited, own, given)
    if inherited and flags.inherits_tags_once and (known := inherited.get("tags")):
        # A node may pass on the very config that is inherited anyway.
        config["tags"][len(known) :] = [tag for tag in config["tags"][len(known) :] if tag not in known]
    for key in _SHOWN_IN_METADATA if config["configurable"] else ():
        if value := config["configurable"].get(key):
            config["metadata"].setdefault(key, value)
    return config


def copy_settings_to_metadata(config: Config, *, with_secrets: bool) -> None:
    for key, value in config["configurable"].items():
        is_plain = isinstance(value, (str, int, float)) and not key.startswith("__")
        if is_plain and (with_secrets or not any(word in key.casefold() for word in _SECRET_WORDS)):
            config["metadata"].setdefault(key, value)


def _unless_replaced(layer: Mapping[str, Any] | None, *later: Mapping[str, Any] | None) -> Config | None:
    """`layer` without the collections that a later layer has too."""
    if not layer:
        return None
    replaced = {key for one in later if one for key in _COLLECTIONS if not _is_empty(one.get(key))}
    return {key: value for key, value in layer.items() if key not in replaced}


def _names_a_thread(layer: Mapping[str, Any] | None) -> bool:
    configurable = (layer or {}).get("configurable") or {}
    return not all(_is_empty(configurable.get(key)) for key in _ADDRESS)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, (list, tuple, dict)) and not value)


def _both_metadata(earlier: dict[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    both = {**earlier, **later}
    # Each LangChain package adds its own version under this one key.
    if all(isinstance(side.get("lc_versions"), Mapping) for side in (earlier, later)):
        both["lc_versions"] = {**earlier["lc_versions"], **later["lc_versions"]}
    return both


def both_callbacks(earlier: Any, later: Any) -> Any:
    """Each is a list of handlers or a LangChain callback manager."""
    if earlier is None or earlier is later:
        return later
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + later
    if not isinstance(earlier, list) and not isinstance(later, list):
        return earlier.merge(later)
    handlers, manager = (earlier, later.copy()) if isinstance(earlier, list) else (later, earlier.copy())
    for handler in handlers:
        manager.add_handler(handler, inherit=True)
    return manager


if TYPE_CHECKING:
    from agno_port.runtime.state_owner import StateOwner


@dataclass(slots=True)
class RunOptions:
    """The graph's settings, with those of one call on top."""

    name: str
    output_keys: str | Sequence[str]
    is_async: bool
    modes: frozenset[str] = frozenset()
    printed_modes: Collection[str] = ()
    subgraphs: bool = False
    context: Any = None
    store: Any = None
    cache: Any = None
    checkpointer: Any = None
    interrupt_before: Any = ()
    interrupt_after: Any = ()
    durability: str | None = None
    control: Any = None
    step_timeout: float | None = None
    stream_eager: bool = False
    state_owner: StateOwner | None = None

    @property
    def is_bare(self) -> bool:
        """Whether the run is neither saved nor streamed, and is given nothing for its nodes."""
        given = (self.context, self.store, self.cache, self.checkpointer, self.durability)
        is_streamed = (
            self.modes or self.printed_modes or self.subgraphs or self.step_timeout or self.stream_eager
        )
        return not is_streamed and not any(map(operator.is_not, given, itertools.repeat(None)))
