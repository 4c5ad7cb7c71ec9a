"""`record --run`, from its arguments to its last line."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from harness import signals
from harness.batch import recording as batches
from harness.check import record
from harness.check.verdict import Status, worst
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.formats import storage
from harness.formats import trace as traces
from harness.formats.scenario import Scenario
from harness.formats.trace import Run
from harness.report import recorded, terminal
from harness.runner import langgraph_json, loading
from harness.runner.process import require_supported_langgraph
from harness.traffic.collector import Collector, Kept, over_the_limit
from harness.traffic.conversations import conversations
from harness.traffic.messages import ORDER_VARIABLE, Message, Order
from harness.traffic.saving import Saver

_STARTUP = Path(__file__).with_name("startup")
_POLL_SECONDS = 0.02
_SECONDS_TO_READ = 5  # what a process sent just before it ended; one that the command left behind stays


@dataclasses.dataclass
class Options:
    captures: list[str] | None
    origin: str | None
    limit: int
    only_new_coverage: bool
    workers: int


def record_traffic(target: str, out: Path, command: str, options: Options) -> int:
    """Returns the exit code."""
    folder = _prepared(out)
    text = f"version = {scenarios.VERSION}\n"
    text = scenarios.edit(
        folder, text, record.storable(folder, text, {"target": target, "captures": options.captures})
    )
    scenario = scenarios.parse(folder, text)
    file, attribute = _where_defined(scenario)
    homes = _homes_of(scenario, file)
    require_supported_langgraph()
    collector = Collector(options.limit, _runs_in(out) if options.only_new_coverage else None)
    order = Order(
        collector.address, os.urandom(16).hex(), str(folder.resolve()), text, str(file), attribute, homes
    )
    terminal.say(f"Recording each run of {target}. They are saved when the command ends, or on Ctrl-C.")
    with _Command(command, order, scenario.settings.env) as running:
        exit_code = running.wait(collector)
        collector.close()
        if exit_code and not running.stops:
            terminal.say_under("warning", f"the command ended with exit code {exit_code}", "bold yellow")
        running.protect_saving()
        statuses = _save(collector, Saver(order, collector, options.origin), out, options)
    for cause, count in collector.skipped.items():
        terminal.say_under("skipped", f"{count} run{'s' * (count != 1)}: {cause}", "bold yellow")
    if statuses:
        terminal.say(recorded.tally_of_recorded(statuses))
        return worst(statuses).exit_code
    if options.only_new_coverage and collector.skipped:
        return 0
    raise BadInput(
        f"nothing was recorded: the command finished no run of {target} that could be kept. Name a graph, "
        "its builder, or the function in which the command compiles it"
    )


class _Command:
    """The user's command, in a session of its own, so that it gets each signal exactly once: from here."""

    def __init__(self, command: str, order: Order, variables: dict[str, str]) -> None:
        path = os.pathsep.join(filter(None, (str(_STARTUP), os.environ.get("PYTHONPATH"))))
        env = (
            os.environ
            | variables
            | {"PYTHONPATH": path, ORDER_VARIABLE: json.dumps(dataclasses.asdict(order))}
        )
        self.stops = 0
        self._handlers = contextlib.ExitStack()
        self._handlers.enter_context(signals.handled_by(self._pass_on))
        self._process = subprocess.Popen(command, shell=True, env=env, start_new_session=True)

    def __enter__(self) -> _Command:
        return self

    def __exit__(self, *_: object) -> None:
        self._handlers.close()

    def wait(self, collector: Collector) -> int:
        """A shell ends at a signal, while the server that it started still answers its last requests."""
        exit_code = self._process.wait()
        deadline, stops = time.monotonic() + _SECONDS_TO_READ, self.stops
        while collector.is_connected() and self.stops == stops and (stops or time.monotonic() < deadline):
            time.sleep(_POLL_SECONDS)
        return exit_code

    def protect_saving(self) -> None:
        """One Ctrl-C too many must not lose the runs."""
        self._handlers.close()

        def warn(number: int) -> None:
            self._handlers.close()
            print("\nThe runs are being saved. Stop again to give up the rest.", file=sys.stderr)

        self._handlers.enter_context(signals.handled_by(warn))

    def _pass_on(self, number: int) -> None:
        self.stops += 1
        if sys.platform != "win32":  # where the console has sent it to every process
            with contextlib.suppress(ProcessLookupError, AttributeError):
                os.killpg(self._process.pid, number if self.stops < 3 else signal.SIGKILL)


def _save(collector: Collector, saver: Saver, out: Path, options: Options) -> list[Status]:
    found = conversations(_of_unchanged_code(collector))
    folders, lock, further = itertools.islice(_free_folders(out), options.limit), threading.Lock(), []
    by_folder = {folder: one for one, folder in zip(found, folders, strict=False)}
    for conversation in found[options.limit :]:
        collector.skipped[over_the_limit(options.limit)] += len(conversation)

    def work(folder: Path) -> Status:
        statuses = []
        for index, draft in enumerate(saver.drafts(by_folder[folder])):
            with lock:
                own = next(folders, None) if index else folder
                collector.skipped.update([over_the_limit(options.limit)] if own is None else [])
            if own:
                recorded.show_recorded(result := saver.save(draft, own))
                if result.original.fault and draft.left_out:
                    terminal.say(f"  The caller's {', '.join(draft.left_out)} could not be stored.")
                statuses.append(result.status)
        further.extend(statuses[1:])
        return statuses[0]

    return batches.each(list(by_folder), work, options.workers) + further if by_folder else []


def _of_unchanged_code(collector: Collector) -> Iterator[Kept]:
    """A replay of other code would be taken for the original's, as after a server's reload."""
    changed = {}
    for process, data in collector.imports.items():
        loaded = Message.of(data).imports or {}
        edited = (
            file for file in loaded if os.path.exists(file) and os.stat(file).st_mtime_ns != loaded[file]
        )
        changed[process] = next(edited, None)
    for run in collector.runs:
        if file := changed[run.process]:
            collector.skipped[f"{os.path.relpath(file)} was edited after the command had loaded it"] += 1
        else:
            yield run


def _prepared(out: Path) -> Path:
    """Where a scenario might lie. A folder that cannot be written is refused now, not after the runs."""
    if (out / scenarios.SETTINGS_FILE).exists():
        raise BadInput(f"{out}: is a scenario itself; name a folder to hold one for each run")
    nearest = next(one for one in (out.resolve(), *out.resolve().parents) if one.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadInput(f"{out}: not a folder that can be written")
    return next(_free_folders(out))


def _free_folders(out: Path) -> Iterator[Path]:
    taken = [int(one.name) for one in out.glob("*") if one.name.isascii() and one.name.isdigit()]
    return (out / f"{number:03}" for number in itertools.count(max(taken, default=0) + 1))


def _runs_in(out: Path) -> list[Run]:
    return [run for path in out.glob(f"*/{scenarios.TRACE_FILE}") for run in traces.load(path).runs]


def _where_defined(scenario: Scenario) -> tuple[Path, str]:
    """Without importing it, which may need what only the command sets."""
    launch = langgraph_json.launch(scenario.settings.target, scenario.root)
    source, attribute = loading.split(launch.reference)
    if not attribute:
        raise BadInput(f"{launch.reference}: with --run, name the graph, as MODULE:NAME or FILE.py:NAME")
    folders = [*launch.folders, scenario.root, *map(Path, sys.path)]
    file = scenario.root / source if loading.is_file(source) else loading.file_of_module(source, folders)
    if file is None:
        raise BadInput(f"{launch.reference}: no module named '{source}' in {Path.cwd()} or installed")
    text = storage.read_text(file)
    if not re.search(rf"\b{re.escape(attribute.partition('.')[0])}\b|import \*", text):
        raise BadInput(f"{launch.reference}: {source} has no attribute '{attribute}'")
    try:
        tree = ast.parse(text)
    except SyntaxError:  # the command will say so
        return file.resolve(), attribute
    if workflow := _unseen_workflow(attribute, tree):
        raise BadInput(
            f"{launch.reference}: --run cannot follow the runs of {workflow}. Record it with --input instead"
        )
    if not launch.is_served and _needs_arguments(attribute, tree):
        raise BadInput(
            f"{launch.reference}: a replay calls it without arguments, so give its parameters defaults, "
            "such as checkpointer=None. With --run the target is a graph, or a function that returns one"
        )
    return file.resolve(), attribute


def _needs_arguments(name: str, module: ast.Module) -> bool:
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
            own = node.args
            is_called = not node.decorator_list  # `@entrypoint` makes a graph of it
            return is_called and (
                len(own.posonlyargs + own.args) > len(own.defaults) or None in own.kw_defaults
            )
    return False


def _unseen_workflow(name: str, module: ast.Module) -> str | None:
    """What the target is, if the source shows that the command's runs of it would be paid for and lost."""
    imported = {
        alias.asname or alias.name: alias.name
        for node in ast.walk(module)
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] in ("agno", "agno_port")
        for alias in node.names
    }
    for node in module.body:
        is_built = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name
        if is_built or (isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets)):
            called = [ast.unparse(one.func) for one in ast.walk(node) if isinstance(one, ast.Call)]
            made = {imported.get(one) for one in called}
            if is_built and any(one.endswith("StateGraph") for one in called) and "to_agno" not in made:
                continue  # a workflow may be a part of that graph
            if made & {"Workflow", "to_agno"}:
                return "an Agno Workflow"
            if is_built and "AgnoWorkflow" in made:
                return "an AgnoWorkflow that a function builds"
    return None


def _homes_of(scenario: Scenario, file: Path) -> list[str]:
    folder, name = loading.import_name(file)
    for namesake in (home / "harness" for home in (scenario.root, folder)):
        if (namesake.is_dir() or namesake.with_suffix(".py").exists()) and namesake != _STARTUP.parents[1]:
            raise BadInput(f"{namesake}: --run cannot record an app that has a module of this name")
    return [
        str(scenario.root),
        str(folder / name.partition(".")[0]) if folder != file.parent else str(folder),
    ]
