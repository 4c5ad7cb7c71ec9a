"""The subcommands of `agno-port`. Each imports what it needs, so that `--help` answers at once."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from harness.batch import old_outputs
from harness.errors import BadInput
from harness.threads.commands import app as threads

app = typer.Typer(
    help="Check that a LangGraph app behaves the same on the agno_port engine, node by node.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(threads, name="threads")

_JSON_LINES = (".jsonl", ".ndjson")


class Against(StrEnum):
    BASELINE = "baseline"
    RECORDED = "recorded"


class _CommandWithOutputs(TyperCommand):
    """Removes earlier results before it checks its arguments, since wrong usage gives no verdict either."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lenient = self.context_class(self, resilient_parsing=True, ignore_unknown_options=True)
        given, _, _ = self.make_parser(lenient).parse_args(list(args))
        if "help" not in given:
            old_outputs.remove_files(Path(given[name]) for name in ("json", "junit") if name in given)
            if "out" in given:
                old_outputs.remove_report(Path(given["out"]))
        return super().parse_args(ctx, args)


def _not_empty(value: str | None) -> str | None:
    """As from an unset shell variable. No candidate is the original itself, and no address a new cluster."""
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty")
    return value


Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="A scenario, or a folder above many.")]
Candidate = Annotated[
    str | None,
    typer.Option(
        metavar="TARGET",
        callback=_not_empty,
        help="A port to judge, run as written. Default: the target on agno_port.",
    ),
]
Reference = Annotated[
    Against,
    typer.Option(
        help="With `recorded`, hold the target as written to the recorded trace, as after a migration."
    ),
]


@app.command()
def record(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET|DIR",
            help="MODULE:NAME, FILE.py:NAME, FILE.py or langgraph.json:GRAPH; or a scenario to redo.",
        ),
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The scenario folder to write.")] = None,
    input: Annotated[
        str | None,
        typer.Option(
            metavar="JSON|@FILE", help="The run's input. @FILE.jsonl gives a scenario for each line."
        ),
    ] = None,
    turns: Annotated[
        str | None, typer.Option(metavar="JSON|@FILE", help="Further turns on the same thread.")
    ] = None,
    config: Annotated[str | None, typer.Option(metavar="JSON|@FILE", help="The run's config.")] = None,
    context: Annotated[
        str | None, typer.Option(metavar="JSON|@FILE", help="What the graph is given as `context=`.")
    ] = None,
    capture: Annotated[
        list[str] | None, typer.Option(metavar="MODULE:FUNCTION", help="Record this function's calls too.")
    ] = None,
    origin: Annotated[str | None, typer.Option(metavar="TEXT", help="Where the answers came from.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Let a run with errors replace a good recording.")
    ] = False,
) -> None:
    """Run the app live and store its answers and its trace as a scenario.

    Exit 0: recorded. 2: bad input. 3: recorded, but `check` will call it stale.
    """
    from harness.check import record as recorder
    from harness.formats import scenario, storage
    from harness.report import terminal
    from harness.versions import has_langgraph

    if not has_langgraph():
        raise BadInput("recording runs the app on LangGraph, which is not installed: pip install langgraph")
    changes: dict[str, Any] = {
        "captures": capture or None,
        "input": None,
        "turns": _json_option("--turns", turns),
        "config": _config_option(config, context, Path(target) if out is None else None),
    }
    if input is not None and input.startswith("@") and input.lower().endswith(_JSON_LINES):
        if out is None:
            raise BadInput(f"--input {input}: a scenario for each line needs a target and --out DIR")
        inputs = scenario.parse_json_lines(storage.read_text(Path(input[1:])), input[1:])
        raise typer.Exit(_record_each(out, inputs, {"target": target} | changes, origin, force))
    changes["input"] = _json_option("--input", input)
    if out is not None:
        changes = {"target": target} | changes
    elif Path(target).is_dir():
        changes = {name: value for name, value in changes.items() if value is not None}
    else:
        raise BadInput(f"{target}: not a scenario folder; to record a target, add --out DIR")
    recorded = recorder.record(out or Path(target), changes, origin=origin, force=force)
    terminal.show_recorded(recorded)
    raise typer.Exit(recorded.status.exit_code)


def _record_each(
    out: Path, inputs: list[Any], changes: dict[str, Any], origin: str | None, force: bool
) -> int:
    """One line that fails does not cost the others their live runs."""
    from harness.check import record as recorder
    from harness.check.verdict import Status, worst
    from harness.report import terminal

    statuses = []
    for folder, input in zip(recorder.numbered_folders(out, len(inputs)), inputs, strict=True):
        try:
            recorded = recorder.record(folder, changes | {"input": input}, origin=origin, force=force)
        except BadInput as error:
            terminal.say(f"{folder}: {error}", "error: ", to_stderr=True)
            statuses.append(Status.UNREADABLE)
        else:
            terminal.show_recorded(recorded)
            statuses.append(recorded.status)
    return worst(statuses).exit_code


@app.command(cls=_CommandWithOutputs)
def check(
    paths: Paths,
    candidate: Candidate = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JSON.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JUnit XML.")] = None,
    against: Reference = Against.BASELINE,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Check this many scenarios at a time.")
    ] = None,
    dask: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", callback=_not_empty, help="Check on the Dask cluster with this scheduler."
        ),
    ] = None,
) -> None:
    """Replay scenarios offline on both engines and compare every node.

    Exit 0: parity. 1: diverged or refused. 2: bad input. 3: the recording is stale. 4: over budget.
    """
    from harness.batch import outputs
    from harness.batch.judging import Options
    from harness.batch.run import run

    if dask is not None and workers is not None:
        raise BadInput("give --workers or --dask, not both: a cluster has its own workers")
    write = outputs.of_check(json, junit) if json or junit else None
    options = Options(candidate, against_recorded=against is Against.RECORDED)
    raise typer.Exit(run(paths, options, write, workers=workers or 1, dask=dask))


@app.command(cls=_CommandWithOutputs)
def report(
    paths: Paths,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For index.html, report.md and report.json.")],
    candidate: Candidate = None,
    against: Reference = Against.BASELINE,
) -> None:
    """Check scenarios, measure those at parity, and write a report.

    The exit codes are those of `check`.
    """
    from harness.batch import outputs
    from harness.batch.judging import Options
    from harness.batch.run import run
    from harness.report import terminal

    options = Options(candidate, against_recorded=against is Against.RECORDED, measures_all=True)
    exit_code = run(paths, options, outputs.of_report(out))
    terminal.say_under("report", str(out / "index.html"))
    raise typer.Exit(exit_code)


@app.command()
def migrate(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Python files, or folders above them.")
    ],
    write: Annotated[
        bool, typer.Option("--write", help="Change the files instead of printing a diff.")
    ] = False,
) -> None:
    """Move LangGraph imports to agno_port, and list what has to be edited by hand.

    Exit 0: no edit by hand is left. 2: bad input, or a file that cannot be read. 5: edits are listed.
    """
    from harness.migrate import command

    raise typer.Exit(command.migrate(paths, write=write))


def _json_option(option: str, text: str | None) -> Any:
    from harness.formats import scenario, storage

    if text is None:
        return None
    if text.startswith("@"):
        return scenario.parse_json(storage.read_text(Path(text[1:])), text[1:])
    return scenario.parse_json(text, option)


def _config_option(config: str | None, context: str | None, redone: Path | None) -> dict[str, Any] | None:
    """A scenario keeps the context in its config. When it is `redone`, either option leaves the other be."""
    from harness.formats import scenario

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
