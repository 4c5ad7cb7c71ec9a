"""`python -m harness.fuzz`: run a campaign, or replay saved cases."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from harness.errors import BadInput
from harness.fuzz.arms import Unbuildable, prepare
from harness.fuzz.cases import load, render
from harness.fuzz.comparison import judge

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    cases: Annotated[list[Path] | None, typer.Argument(help="Saved cases to replay instead.")] = None,
    graphs: Annotated[int, typer.Option(min=1, help="How many distinct graphs to run.")] = 1000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same graphs.")] = 0,
    workers: Annotated[int, typer.Option(min=1, help="Processes that run cases.")] = 1,
    out: Annotated[Path, typer.Option(help="The folder for shrunk cases.")] = Path("fuzz-findings"),
    shrink_seconds: Annotated[float, typer.Option(min=0, help="For each kind of failure.")] = 5,
    overlap: Annotated[bool, typer.Option("--overlap", help="Hold overlapped runs to plain ones.")] = False,
) -> None:
    """Compare the engine with LangGraph on random graphs. Exits 1 if they differ."""
    if overlap:
        from harness.fuzz.overlap import campaign

        raise typer.Exit(1 if campaign(graphs, seed, typer.echo) else 0)
    prepare()
    try:
        if cases:
            status = max([_replay(path) for path in cases])
        else:
            status = _campaign(graphs, seed, workers, out, shrink_seconds)
    except BadInput as error:
        typer.echo(error, err=True)
        status = 2
    raise typer.Exit(status)


def _replay(path: Path) -> int:
    case = load(path)
    try:
        verdict = judge(case)
    except Unbuildable as error:
        raise BadInput(f"{path}: LangGraph refuses this graph: {error}") from error
    typer.echo(f"{path}\n{render(case)}")
    if verdict.exemptions:
        typer.echo(f"Exemptions: {', '.join(sorted(verdict.exemptions))}")
    if verdict.is_unstable:
        typer.echo("No verdict: LangGraph disagrees with itself on a rerun.\n")
        return 3
    typer.echo("\n".join(map(str, verdict.differences)) or "Every arm agrees with LangGraph.")
    return 1 if verdict.differences else 0


def _campaign(graphs: int, seed: int, workers: int, out: Path, shrink_seconds: float) -> int:
    from harness.fuzz import campaign

    started = time.monotonic()
    totals = campaign.run(graphs, seed, out, typer.echo, workers, shrink_seconds)
    _table("Graphs that exercised each feature", totals.features)
    _table("Graphs that met each exemption", totals.exemptions)
    _table("Failures", totals.failures)
    typer.echo(
        f"{totals.graphs} distinct graphs in {time.monotonic() - started:.0f} s with seed {seed}: "
        f"{totals.failures.total()} failed, {totals.unstable} without a verdict, "
        f"{totals.exempted} with an exemption, of which {totals.cut_short} have calls that were not compared"
    )
    return 1 if totals.failures else 0


def _table(title: str, counts: Counter[str]) -> None:
    if counts:
        typer.echo("\n".join([title, *(f"{counts[name]:7}  {name}" for name in sorted(counts)), ""]))


if __name__ == "__main__":
    app()
