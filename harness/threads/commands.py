"""The subcommands. Each imports what it needs, so that `--help` answers at once."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from harness.errors import BadInput
from harness.threads import passwords
from harness.versions import has_langgraph

_ARGUMENTS = "threads.arguments"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class _Guarded(TyperGroup):
    """Every error leaves through here, as one line without a password."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[_ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        # Now, since an app with a `harness` folder of its own takes over the name when it is loaded.
        from agno_port.errors import StorageError
        from harness.report import terminal

        try:
            return super().invoke(ctx)
        except (BadInput, StorageError) as error:
            message = passwords.hidden(str(error), ctx.meta[_ARGUMENTS])
            terminal.say(terminal.one_line(message), "error: ", to_stderr=True)
            raise typer.Exit(2) from None
        except Exception as error:
            if isinstance(usage := vars(error).get("message"), str):  # the parser quotes a stray argument
                vars(error)["message"] = passwords.hidden(usage, ctx.meta[_ARGUMENTS])
            raise


app = typer.Typer(
    cls=_Guarded,
    help="List, export, back up, import and expire saved threads.\n\n"
    "A saver is an SQLite path, postgresql://... or redis://... Keys are read from AGNO_PORT_ENCRYPTION_KEY. "
    "Exit 1: some thread failed. 2: bad input.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_SAVER = "An SQLite path, postgresql://... or redis://..."
Saver = Annotated[str, typer.Argument(metavar="SAVER", help=_SAVER)]
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=_SAVER)]
Destination = Annotated[str, typer.Argument(metavar="DESTINATION", help=_SAVER)]
Thread = Annotated[str, typer.Argument(metavar="THREAD", help="The thread's id.")]
Only = Annotated[
    list[str] | None, typer.Option("--thread", metavar="THREAD", help="Only this thread. May be repeated.")
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Overwrite a thread of the same id in the destination.")
]
AllowLoss = Annotated[
    bool, typer.Option("--allow-data-loss", help="Write to a Redis that may lose or evict threads.")
]


@app.command("list")
def list_threads(saver: Saver) -> None:
    """List the threads, and where each stands."""
    from harness.threads import savers, summary, terminal

    with savers.for_reading(saver) as opened:
        found = [one for thread in opened.list_threads() if (one := summary.summary_of(opened, thread))]
    terminal.show_list(found)
    raise typer.Exit(1 if any(one.status == summary.UNREADABLE for one in found) else 0)


@app.command()
def show(saver: Saver, thread: Thread) -> None:
    """Show a thread's newest state in brief, with its pending tasks and open interrupts."""
    from harness.threads import terminal

    terminal.show_thread(_described(saver, thread, with_history=False))


@app.command()
def export(
    saver: Saver,
    thread: Thread,
    history: Annotated[bool, typer.Option("--history", help="Add every checkpoint.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
) -> None:
    """Write a thread as JSON."""
    from harness.formats import storage
    from harness.threads import document, savers

    if out is not None and savers.is_one_file(saver, str(out)):
        raise BadInput(f"--out {out}: that is the saver itself")
    text = document.dumps(_described(saver, thread, with_history=history), indent=1) + "\n"
    if out is None:
        sys.stdout.buffer.write(text.encode())  # UTF-8 whatever the locale
    else:
        storage.write_files({out: text})


@app.command()
def backup(
    source: Source,
    destination: Destination,
    thread: Only = None,
    replace: Replace = False,
    allow_data_loss: AllowLoss = False,
) -> None:
    """Copy threads to a backup while runs go on, or bring an earlier backup up to date."""
    from agno_port.checkpoint import backups

    _copy(backups.backup, source, destination, thread, replace, allow_data_loss)


@app.command()
def restore(
    source: Source,
    destination: Destination,
    thread: Only = None,
    replace: Replace = False,
    allow_data_loss: AllowLoss = False,
) -> None:
    """Copy threads from a backup. Those that the destination has are left alone."""
    from agno_port.checkpoint import backups

    _copy(backups.restore, source, destination, thread, replace, allow_data_loss)


@app.command("import")
def import_from_langgraph(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="LangGraph's SQLite file or postgresql://...")
    ],
    destination: Destination,
    graph: Annotated[
        str, typer.Option(metavar="TARGET", help="MODULE:NAME, FILE.py:NAME or langgraph.json:GRAPH.")
    ],
    thread: Only = None,
    replace: Replace = False,
    lenient: Annotated[
        bool, typer.Option("--lenient", help="Also take threads with nodes, keys or classes that are gone.")
    ] = False,
    allow_data_loss: AllowLoss = False,
) -> None:
    """Bring over a LangGraph saver's threads and verify them. The source is only read."""
    if not has_langgraph():
        raise BadInput("LangGraph reads its own threads, and is not installed: pip install langgraph")
    from agno_port.errors import UnsupportedFeatureError
    from harness.threads import graph_loader, importing, savers, terminal

    if savers.is_one_file(source, destination):
        raise BadInput(f"{destination}: the destination must not be the source's own file")
    with savers.of_langgraph(source) as source_saver:
        loaded = graph_loader.load_graph(graph)
        # The app's own serializer knows its encryption key and the classes that it allows.
        source_saver.serde = getattr(getattr(loaded, "checkpointer", None), "serde", source_saver.serde)
        try:
            importer = importing.Importer(source_saver, loaded, lenient=lenient)
        except (TypeError, ValueError, UnsupportedFeatureError) as error:
            raise BadInput(f"--graph {graph}: {error}") from error
        with savers.for_writing(destination, allow_data_loss=allow_data_loss) as destination_saver:
            outcomes = importer.run(destination_saver, thread or None, replace=replace)
            exit_code = terminal.show_outcomes(outcomes, [source, destination])
    raise typer.Exit(exit_code)


@app.command()
def expire(
    saver: Saver,
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 90s, 30m, 12h, 30d or 8w.")],
    thread: Only = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only name the threads that would go.")] = False,
) -> None:
    """Delete the threads that no run has written to for that long."""
    from agno_port.checkpoint.log import maintenance
    from harness.threads import savers, terminal

    if not (age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", older_than)):
        raise BadInput(f"--older-than {older_than}: expected a number and one of s, m, h, d or w, as in 30d")
    seconds = float(age[1]) * _SECONDS[age[2]]
    with (savers.for_reading if dry_run else savers.for_deleting)(saver) as opened:
        threads = dict.fromkeys(thread or opened.list_threads())
        outcomes = maintenance.expire(opened.backend, opened.envelope, threads, seconds, dry_run)
        exit_code = terminal.show_expired(outcomes, "would expire" if dry_run else "expired")
    raise typer.Exit(exit_code)


def _described(saver: str, thread: str, *, with_history: bool) -> dict[str, Any]:
    from agno_port.checkpoint.log.thread_copy import ThreadCopy
    from harness.threads import document, savers

    with savers.for_reading(saver) as opened:
        copy = ThreadCopy.of(opened, thread)
        if copy is None:
            opened.backend.extent(thread, "")  # it says so if the thread is still LangGraph's
            raise BadInput(f"{saver} has no thread {thread!r}")
        copy.check()
        if copy.is_encrypted and not opened.envelope.has_key:
            raise BadInput(f"Thread {thread!r} is encrypted: put its key in {savers.KEY_VARIABLE}")
    return document.describe(copy, with_history=with_history)


def _copy(
    copy: Any, source: str, destination: str, threads: list[str] | None, replace: bool, allow_data_loss: bool
) -> None:
    from harness.threads import savers, terminal

    with (
        savers.for_reading(source) as old,
        savers.for_writing(destination, allow_data_loss=allow_data_loss) as new,
    ):
        outcomes = copy(old, new, threads or None, replace=replace)
    raise typer.Exit(terminal.show_outcomes(outcomes, [source, destination]))
