"""The subcommands of `agno-port`. Each imports what it needs, so that `--help` answers at once."""

import os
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


_REPORT = Path("report")
_LIMIT = 1000
_EXPLORERS = 4  # one process judges for them all


class Against(StrEnum):
    BASELINE = "baseline"
    RECORDED = "recorded"


class _CommandWithOutputs(TyperCommand):
    """Removes earlier results before it checks its arguments, since wrong usage gives no verdict either."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lenient = self.context_class(self, resilient_parsing=True, ignore_unknown_options=True)
        given, _, _ = self.make_parser(lenient).parse_args(list(args))
        if "help" not in given:
            outputs = ("json", "junit", "markdown")
            old_outputs.remove_files(Path(given[name]) for name in outputs if name in given)
            if self.name == "report":
                old_outputs.remove_report(Path(given.get("out", _REPORT)))
        return super().parse_args(ctx, args)


def _not_empty(value: str | None) -> str | None:
    """As from an unset shell variable. No candidate is the original itself, and no address a new cluster."""
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty")
    return value


def _or_the_projects(paths: list[Path] | None) -> list[Path]:
    from harness.formats import project

    return paths or project.scenario_paths()


Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[PATH]...", help="A scenario, or a folder above many. Default: `paths` in pyproject.toml."
    ),
]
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
Force = Annotated[bool, typer.Option("--force", help="Let a run with errors replace a good recording.")]
LiveWorkers = Annotated[int, typer.Option(metavar="N", min=1, help="Run this many scenarios live at a time.")]


@app.command()
def record(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="TARGET|PATH...",
            help="MODULE:NAME, FILE.py:NAME, FILE.py or langgraph.json[:GRAPH]; or scenarios to redo.",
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
    force: Force = False,
    workers: LiveWorkers = 1,
    run: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            callback=_not_empty,
            help="Run your server, script or tests, and make a scenario of each run of the target.",
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help=f"With --run, the most scenarios to make. Default: {_LIMIT}."),
    ] = None,
    new_coverage: Annotated[
        bool,
        typer.Option("--new-coverage", help="With --run, keep only runs that take a new node or edge."),
    ] = False,
) -> None:
    """Run the app live and store its answers and its trace as a scenario.

    Exit 0: recorded. 2: bad input. 3: recorded, but `check` will call it stale.
    """
    from harness.batch import record_options, recording

    if run:
        from harness.traffic.command import Options, record_traffic

        if out is None or len(names) > 1 or any((input, turns, config, context)):
            raise BadInput("--run takes one target and --out DIR; the command gives each input and config")
        options = Options(capture or None, origin, limit or _LIMIT, new_coverage, workers)
        raise typer.Exit(record_traffic(names[0], out, run, options))
    if limit or new_coverage:
        raise BadInput("--limit and --new-coverage go with --run")
    given = record_options.Given(input, turns, config, context, capture or None)
    changes = record_options.changes_by_folder(names, out, given)
    raise typer.Exit(recording.record_all(changes, origin=origin, force=force, workers=workers))


@app.command()
def renew(
    paths: Paths = None,
    repeat: Annotated[
        bool, typer.Option("--repeat", help="Make every tool and HTTP call again, side effects included.")
    ] = False,
    force: Force = False,
    workers: LiveWorkers = 1,
) -> None:
    """Record again the scenarios that no longer replay, and go live only for the calls that have changed.

    Exit 0: all replay now. 2: bad input. 3: one could not be renewed, and keeps its old files.
    """
    from harness.batch import recording
    from harness.formats import scenario

    folders = scenario.find(_or_the_projects(paths))
    raise typer.Exit(recording.renew_all(folders, repeats=repeat, force=force, workers=workers))


@app.command(cls=_CommandWithOutputs)
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A scenario, or a folder above many.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The same after a change.")],
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write Markdown for a pull request too.")
    ] = None,
    is_whole: Annotated[bool, typer.Option("--all", help="Show every change in full.")] = False,
) -> None:
    """Say what has changed between two recordings: the path, prompts, answers, writes, result and tokens.

    Exit 0: the same. 1: different. 2: bad input.
    """
    from harness.batch import diffing

    raise typer.Exit(diffing.diff(old, new, markdown, is_whole=is_whole))


@app.command(cls=_CommandWithOutputs)
def check(
    paths: Paths = None,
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
    raise typer.Exit(run(_or_the_projects(paths), options, write, workers=workers or 1, dask=dask))


@app.command()
def explore(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the explored scenarios.")],
    paths: Paths = None,
    candidate: Candidate = None,
    seconds: Annotated[int, typer.Option(metavar="N", min=1, help="Stop searching after this long.")] = 60,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Another one draws other variations.")] = 0,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help=f"Run this many at a time. Default: the cores, up to {_EXPLORERS}."
        ),
    ] = None,
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Go on after a divergence.")] = False,
) -> None:
    """Try answers and inputs that nobody recorded, on both engines, and keep those that reach further.

    Exit 0: no divergence. 1: diverged or refused. 2: bad input. 3: a recording is stale.
    """
    from hypothesis.configuration import set_hypothesis_home_dir

    from harness.isolation.cleanup import scratch_folder

    with scratch_folder() as scratch:
        set_hypothesis_home_dir(scratch)  # before any strategy is made, or it leaves a folder in the project
        from harness.explore.command import explore
        from harness.explore.search import Settings

        count = workers or min(os.cpu_count() or 1, _EXPLORERS)
        settings = Settings(candidate, seed, keep_going)
        raise typer.Exit(explore(_or_the_projects(paths), out, settings, seconds=seconds, workers=count))


@app.command(cls=_CommandWithOutputs)
def report(
    paths: Paths = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For index.html, report.md and report.json.")
    ] = _REPORT,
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
    exit_code = run(_or_the_projects(paths), options, outputs.of_report(out))
    terminal.say_under("report", str(out / "index.html"))
    raise typer.Exit(exit_code)


@app.command()
def overlap(
    paths: Paths = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The plan to write.")] = Path("overlap.toml"),
    unordered: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variable that stages may use in any order, such as a cache."),
    ] = None,
) -> None:
    """Find the stages of a graph that can run side by side, prove that on each scenario, and write the plan.

    Exit 0: a plan is written, or there is nothing to gain. Otherwise as `check` does, on the plain run.
    """
    from harness.batch import overlapping

    raise typer.Exit(overlapping.overlap_all(_or_the_projects(paths), out, unordered or []))


@app.command()
def migrate(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Python files, or folders above them.")
    ],
    write: Annotated[
        bool, typer.Option("--write", help="Change the files instead of printing a diff.")
    ] = False,
    scenarios: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Rehearse on these scenarios. Default: those of the project."),
    ] = None,
    no_rehearsal: Annotated[
        bool, typer.Option("--no-rehearsal", help="Do not check the edits against any scenario.")
    ] = False,
) -> None:
    """Move LangGraph imports to agno_port, check that against the scenarios, and list what is left to edit.

    Exit 0: no edit by hand is left. 5: edits are listed. 2: bad input, or a file that cannot be read.
    A failed rehearsal writes nothing, and exits as `check` does: 1, 2 or 3.
    """
    from harness.migrate import command

    if scenarios and no_rehearsal:
        raise BadInput("give --scenarios or --no-rehearsal, not both")
    raise typer.Exit(command.migrate(paths, write=write, named=scenarios or (), rehearses=not no_rehearsal))
