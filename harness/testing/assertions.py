"""Asserting that two graphs in this process do the same, node by node."""

from __future__ import annotations

import asyncio
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack

from pydantic import ValidationError

import agno_port
from agno_port.errors import UnsupportedFeatureError
from harness.check.verdict import JudgeOptions, Role, Status, judge
from harness.errors import first_problem
from harness.formats.scenario import Settings
from harness.formats.trace import LANGGRAPH
from harness.frameworks.graph_runner import run_sync
from harness.report import terminal
from harness.runner.apply_port import ported_turn
from harness.secrets.scrubber import Secrets
from harness.testing.calls import with_calls
from harness.testing.sides import graph_from, needs_async, run_side
from harness.values.freezer import Freezer
from harness.values.ids import ids_in

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class Options(TypedDict, total=False):
    config: Mapping[str, Any]
    context: Any
    turns: Sequence[Mapping[str, Any]]  # these three as in scenario.toml
    rules: Sequence[Mapping[str, Any]]
    port: Mapping[str, Any]
    raises: type[Exception] | tuple[type[Exception], ...]


class _Result(NamedTuple):
    difference: str | None
    error: Exception | None = None  # the baseline's


def assert_parity(baseline: Any, candidate: Any = None, *, input: Any, **options: Unpack[Options]) -> None:
    """Run both graphs on `input`, and fail at the first node or call where they differ.

    Each is a graph, or a function that builds one. The default candidate is `port(baseline)`.
    Two graphs that fail alike pass only if `raises` names the error.
    """
    __tracebackhide__ = True
    pair = _Pair(baseline, candidate, options)
    pair.require_parity(pair.compare(input))


async def aassert_parity(
    baseline: Any, candidate: Any = None, *, input: Any, **options: Unpack[Options]
) -> None:
    """`assert_parity` through `ainvoke`, on the running loop."""
    __tracebackhide__ = True
    pair = _Pair(baseline, candidate, options)
    pair.require_parity(await pair.acompare(input))


def assert_parity_for_all(
    baseline: Any,
    candidate: Any = None,
    *,
    inputs: SearchStrategy[Any],
    max_examples: int | None = None,
    **options: Unpack[Options],
) -> None:
    """`assert_parity` on inputs drawn from a Hypothesis strategy. Fails with the smallest that diverges.

    Here `raises` names errors that both graphs may end in, as long as some input runs to its end.
    """
    __tracebackhide__ = True
    import hypothesis
    from hypothesis.errors import Flaky, NoSuchExample

    pair = _Pair(baseline, candidate, options)
    # The last that Hypothesis sees fail is the smallest. Shared errors stay out of its search, or it
    # could shrink a divergence into one of them.
    diverged: tuple[Any, _Result] | None = None
    failed_alike: tuple[Any, _Result] | None = None
    has_finished_a_run = False

    def diverges(input: Any) -> bool:
        nonlocal diverged, failed_alike, has_finished_a_run
        result = pair.compare(input)
        has_finished_a_run |= result.error is None
        if result.difference:
            diverged = input, result
        elif result.error and not failed_alike and not isinstance(result.error, pair.raises):
            failed_alike = input, result
        return bool(result.difference)

    limit = hypothesis.settings().max_examples if max_examples is None else max_examples
    heading = "the smallest input that diverges"
    try:
        # No database: `find` would file the examples of all our callers under one key.
        search = hypothesis.settings(max_examples=limit, deadline=None, database=None)
        hypothesis.find(inputs, diverges, settings=search)
    except NoSuchExample:
        pass
    except Flaky:
        heading = "an input that diverges, though not on every run"
    if diverged:
        raise AssertionError(f"{heading}: {diverged[0]!r}\n{diverged[1].difference}")
    if failed_alike:
        input, (_, error) = failed_alike
        raise AssertionError(f"on the input {input!r}, {_fail_alike(error)}") from error
    if not has_finished_a_run:
        raise AssertionError("both graphs fail on every input drawn, so no whole run was compared")


class _Pair:
    def __init__(self, baseline: Any, candidate: Any, options: Options) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
        self._baseline, self._candidate = baseline, candidate
        self._config, self._context = dict(options.get("config") or {}), options.get("context")
        self.raises = options.get("raises") or ()
        given = {"turns": list(options.get("turns", ())), "rules": list(options.get("rules", ()))}
        try:
            self._settings = Settings.model_validate({"target": "", "port": options.get("port", {}), **given})
        except ValidationError as error:
            raise ValueError(first_problem(error)) from None

    def compare(self, input: Any) -> _Result:
        graphs = self._graphs()
        if not needs_async(*graphs):
            return run_sync(self._compare(*graphs, input, is_async=False))
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            raise RuntimeError("the graph is async and a loop is running: use `await aassert_parity(...)`")
        return asyncio.run(self._compare(*graphs, input, is_async=True))

    async def acompare(self, input: Any) -> _Result:
        return await self._compare(*self._graphs(), input, is_async=True)

    def require_parity(self, result: _Result) -> None:
        __tracebackhide__ = True
        if result.difference:
            raise AssertionError(f"the graphs diverge\n{result.difference}")
        if result.error is None and self.raises:
            raise AssertionError(f"the graphs agree, but neither raises {self.raises!r}")
        if result.error is not None and not isinstance(result.error, self.raises):
            raise AssertionError(_fail_alike(result.error)) from result.error

    def _graphs(self) -> tuple[Any, Any]:
        __tracebackhide__ = True
        baseline = graph_from(self._baseline)
        try:
            if self._candidate is None:
                candidate = agno_port.port(graph_from(self._baseline))
            else:
                candidate = graph_from(self._candidate)
        except UnsupportedFeatureError as error:
            raise AssertionError(f"refused: {error}") from None
        is_given_twice = candidate is baseline or self._candidate is self._baseline
        if is_given_twice or (self._candidate is None and isinstance(baseline, agno_port.CompiledGraph)):
            raise ValueError("the graph would be compared with itself; give a LangGraph graph, or two graphs")
        return baseline, candidate

    async def _compare(self, baseline: Any, candidate: Any, input: Any, *, is_async: bool) -> _Result:
        turns, port = self._settings.turns, self._settings.port
        ported_turns = [ported_turn(turn, port) for turn in turns]
        secrets, given = Secrets(os.environ), Freezer().freeze(input)
        rest = self._config, self._context, is_async, secrets
        expected = await run_side(baseline, input, turns, *rest)
        actual = await run_side(
            candidate, port.in_ported_fields(input), ported_turns, *rest, port.original_node
        )
        if self._candidate is None and LANGGRAPH in actual.outcome.trace.engines():
            warnings.warn(
                "a graph that a node calls ran on LangGraph on both sides, so it was compared with itself; "
                "give a candidate that is built under agno_port.takeover()",
                stacklevel=1,
            )
        options = JudgeOptions(Role.PORT, self._settings.rules, port, given_ids=ids_in(given))
        sides = (expected.outcome, expected.calls), (actual.outcome, actual.calls)
        verdict = judge(*with_calls(*sides, options.rules, secrets, given), options)
        if verdict.status is not Status.PARITY:
            with terminal.collected() as lines:
                terminal.show_finding(verdict)
            return _Result(terminal.as_text(lines))
        if expected.error is None and not any(run.steps for run in expected.outcome.trace.runs):
            raise AssertionError("no step of either graph ran, so nothing was compared")
        return _Result(None, expected.error)


def _fail_alike(error: Exception | None) -> str:
    name = type(error).__name__
    return f"both graphs fail alike, with {name}: {error}\nIf that is expected, pass raises={name}."
