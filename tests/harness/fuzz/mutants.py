"""Mutants of the engine: bugs that are each a small edit to the source of one function."""

import __future__

import functools
import inspect
import pkgutil
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Mutant:
    function: str
    old: str
    new: str
    arm: str = "native"  # the one that must catch it

    @functools.cached_property
    def _swap(self):
        function = pkgutil.resolve_name(f"agno_port.{self.function}")
        source = inspect.getsource(function)
        assert source.count(self.old) == 1, f"{self.function} has changed: update the mutant {self.old!r}"
        source = textwrap.dedent(source.replace(self.old, self.new))
        defined = {}
        code = compile(source, "<mutant>", "exec", flags=__future__.annotations.compiler_flag)
        exec(code, function.__globals__, defined)
        return function, defined[function.__name__].__code__

    @contextmanager
    def applied(self):
        function, code = self._swap
        original = function.__code__
        # Swapping the code also reaches the modules that imported the function by name.
        function.__code__ = code
        try:
            yield
        finally:
            function.__code__ = original


MACHINE = "runtime.machine:Machine"
STORED = "bridges.langgraph.stored_checkpoints:CheckpointFormat"

MUTANTS = {
    "writes apply in task order": Mutant(
        f"{MACHINE}.apply", "sorted(tasks, key=Task.write_order)", "list(tasks)"
    ),
    "a join fires on its first source": Mutant(
        f"{MACHINE}._full_joins", "arrived.issuperset(join.sources)", "arrived"
    ),
    "a join never re-arms": Mutant(f"{MACHINE}._consume", "del self.arrived[join]", "pass"),
    "a half-filled join is not saved": Mutant(f"{MACHINE}.schedule", "dict(self.arrived)", "{}"),
    "a deferred node does not wait": Mutant(f"{MACHINE}._trigger", "names & self.plan.deferred", "set()"),
    "the recursion limit is one short": Mutant(
        f"{MACHINE}.__init__", "recursion_limit + 1", "recursion_limit"
    ),
    "an ephemeral value stays": Mutant("runtime.machine:_in_order", "if key not in changes:", "if False:"),
    "a router misses its node's writes": Mutant(f"{MACHINE}.preview", "if write[0] in keys]", "if False]"),
    "goto replaces the static edges": Mutant(
        f"{MACHINE}.apply", "task.node.next, task.goto", "task.goto or task.node.next"
    ),
    "an Overwrite is reduced": Mutant(
        "state.channels:BinaryOperatorAggregate.apply",
        "value, overwritten = replacement, True",
        "value, overwritten = self.reducer(value, replacement), True",
    ),
    "a topic does not accumulate": Mutant(
        "state.channels:Topic.apply", "value + items if items", "items if items"
    ),
    "only the first Send of a route is kept": Mutant(
        "runtime.task_results:_go", "[*task.sends, *sends]", "sends[:1]"
    ),
    "a retry gives up early": Mutant(
        "runtime.execution:pause_before_retry", ">= policy.max_attempts", ">= policy.max_attempts - 1"
    ),
    "a handled error is raised too": Mutant(
        "runtime.execution:_settle_failure", "elif task.caller is None or", "if task.caller is None or"
    ),
    "a finished sibling runs again on resume": Mutant(
        "runtime.run:Run.take_record", "task.restore(record)", "pass"
    ),
    "every question gets the first answer": Mutant(
        "runtime.interrupts:interrupt", "pad.interrupt_counter()", "0"
    ),
    "checkpointer=True forgets between tasks": Mutant(
        "runtime.run:Run._namespace", "without_task_ids(namespace)", "namespace"
    ),
    "an edit is always the entry's": Mutant("runtime.editing:_last_node", "last[0] if last else ", ""),
    "a fork starts from the newest checkpoint": Mutant(
        "runtime.starting:_load", "thread.log.load(checkpoint_id)", "thread.log.load(None)"
    ),
    "the saver keeps a changed key's old value": Mutant(
        "checkpoint.log.deltas:store_state",
        "if not (was_written or with_unwritten):",
        "if key in old.values:",
    ),
    "a stored join forgets who has arrived": Mutant(
        f"{STORED}._schedule_in", "arrived[join] = frozenset(value)", "pass", "ported"
    ),
    "a stored task's Sends are not read back": Mutant(
        "bridges.langgraph.stored_writes:WriteFormat.read", "record.sends.append(value)", "pass", "ported"
    ),
    # We take a task's edges from the graph. Only LangGraph, when it takes over, needs them stored.
    "a stored task lacks its edges": Mutant(
        "bridges.langgraph.stored_writes:WriteFormat.write",
        "for name in node.next]",
        "for name in ()]",
        "switching",
    ),
}
