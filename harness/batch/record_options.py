"""From the arguments of `record` to the folders that it writes, each with the changes to its settings."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import BadInput
from harness.formats import scenario, storage
from harness.runner import langgraph_json

_JSON_LINES = (".jsonl", ".ndjson")


class Given(NamedTuple):
    """The options as they were typed."""

    input: str | None
    turns: str | None
    config: str | None
    context: str | None
    captures: list[str] | None


def changes_by_folder(names: list[str], out: Path | None, given: Given) -> dict[Path, dict[str, Any]]:
    """With `out`, `names` is one target. Without, they are paths to scenarios."""
    common = {"captures": given.captures, "input": None, "turns": _json_option("--turns", given.turns)}
    lines = given.input[1:] if given.input and given.input.startswith("@") else ""
    is_for_each_line = lines.lower().endswith(_JSON_LINES)
    if out is None:
        if is_for_each_line:
            raise BadInput(f"--input {given.input}: a scenario for each line needs a target and --out DIR")
        return _for_scenarios(names, common | {"input": _json_option("--input", given.input)}, given)
    if len(names) > 1:
        raise BadInput(f"--out takes one target, not {len(names)}; to record scenarios again, leave it out")
    common["config"] = _config_option(given.config, given.context, None)
    if is_for_each_line:
        inputs = scenario.parse_json_lines(storage.read_text(Path(lines)), lines)
    else:
        inputs = [_json_option("--input", given.input)]
    changes = {}
    for home, target in _targets(names[0], out).items():
        numbers = (f"{number:03}" for number in range(1, len(inputs) + 1))
        folders = _below(home, numbers, "line") if is_for_each_line else [home]
        for folder, input in zip(folders, inputs, strict=True):
            changes[folder] = {"target": target} | common | {"input": input}
    return changes


def _for_scenarios(names: list[str], common: dict[str, Any], given: Given) -> dict[Path, dict[str, Any]]:
    for name in names:
        if not Path(name).is_dir() and Path(name).name != scenario.SETTINGS_FILE:
            raise BadInput(f"{name}: not a scenario folder; to record a target, add --out DIR")
    folders, changes = scenario.find(map(Path, names)), {}
    if len(folders) > 1 and (given.input or given.turns):
        raise BadInput(
            f"--input and --turns are for one scenario, and would make these {len(folders)} the same"
        )
    for folder in folders:
        own = common | {"config": _config_option(given.config, given.context, folder)}
        changes[folder] = {name: value for name, value in own.items() if value is not None}
    return changes


def _targets(target: str, out: Path) -> dict[Path, str]:
    """A `langgraph.json` without a name stands for all its graphs, each in a folder of its name."""
    project = langgraph_json.split(target)
    graphs = langgraph_json.graph_names(Path(project[0])) if project and not project[1] else []
    if len(graphs) < 2:
        return {out: target}
    folders = _below(out, (re.sub(r"[^\w-]", "_", name) for name in graphs), "graph")
    if len(set(folders)) < len(folders):
        raise BadInput(f"{target}: two graphs would share a folder; record each by its name")
    return {folder: f"{target}:{name}" for folder, name in zip(folders, graphs, strict=True)}


def _below(out: Path, names: Iterable[str], each: str) -> list[Path]:
    if (out / scenario.SETTINGS_FILE).exists():
        raise BadInput(f"{out}: is a scenario itself; name a folder to hold one for each {each}")
    return [out / name for name in names]


def _json_option(option: str, text: str | None) -> Any:
    if text is None:
        return None
    if text.startswith("@"):
        return scenario.parse_json(storage.read_text(Path(text[1:])), text[1:])
    return scenario.parse_json(text, option)


def _config_option(config: str | None, context: str | None, redone: Path | None) -> dict[str, Any] | None:
    """A scenario keeps the context in its config. When it is `redone`, either option leaves the other be."""
    new_config, new_context = _json_option("--config", config), _json_option("--context", context)
    if not isinstance(new_config, dict | None):
        raise BadInput('--config: expected a JSON object, such as {"recursion_limit": 50}')
    if context is not None and not isinstance(new_context, dict):
        raise BadInput('--context: expected a JSON object, such as {"user_id": "7"}')
    if new_context is not None and "context" in (new_config or {}):
        raise BadInput("give the context in --context or in --config, not both")
    if new_config is None and new_context is None:
        return None
    old = scenario.load(redone).settings.config if redone and redone.is_dir() else {}
    merged: dict[str, Any] = dict(old if new_config is None else new_config)
    if new_context is not None:
        merged["context"] = new_context
    elif "context" in old:
        merged.setdefault("context", old["context"])
    return merged
