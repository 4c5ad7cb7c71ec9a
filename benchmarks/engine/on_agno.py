"""The same work in real Agno's Workflow, where it has a way to do it."""

import os
import uuid
from collections.abc import Callable
from typing import Any

from agno.workflow import Loop, Parallel, Step, StepOutput, Workflow

from benchmarks.engine import work
from benchmarks.engine.work import Gate, Work

os.environ["AGNO_TELEMETRY"] = "false"  # it overrides the argument


def _add_one(step_input: Any, run_context: Any) -> StepOutput:
    run_context.session_state["count"] += 1
    return StepOutput(content=run_context.session_state["count"])


async def _add_one_async(step_input: Any, run_context: Any) -> StepOutput:
    return _add_one(step_input, run_context)


def _step(name: str, executor: Any) -> Any:
    return Step(name=name, executor=executor)


def _workflow(*steps: Any) -> Workflow:
    return Workflow(steps=list(steps), telemetry=False)


def _chain(nodes: int, executor: Any) -> Workflow:
    executors = enumerate(work.copies_of(executor, nodes))
    return _workflow(*(_step(f"node_{index}", own) for index, own in executors))


def _session(**state: Any) -> Any:
    return {"input": "Go", "session_id": str(uuid.uuid4()), "session_state": state}


def _last(output: Any) -> Any:
    while steps := getattr(output, "step_results", None) or getattr(output, "steps", None):
        output = steps[-1]
    return output.content


class OnAgno:
    def sync_chain(self, nodes: int, **more_state: Any) -> Work:
        workflow = _chain(nodes, _add_one)
        return Work(lambda: workflow.run(**_session(count=0, **more_state)).content, nodes, nodes)

    def async_chain(self, nodes: int) -> Work:
        workflow = _chain(nodes, _add_one_async)

        async def run() -> Any:
            return (await workflow.arun(**_session(count=0))).content

        return work.on_one_loop(run, nodes, nodes)

    def wide_state(self, nodes: int) -> Work:
        return self.sync_chain(nodes, **{f"key_{index}": "text" for index in range(199)})

    def loop(self, steps: int) -> Work:
        workflow = _workflow(Loop(steps=[_step("step", _add_one)], max_iterations=steps))
        return Work(lambda: _last(workflow.run(**_session(count=0))), steps, steps)

    def sends(self, count: int) -> Work:
        """A fixed Parallel, built ahead, which is the least that it could cost."""
        steps = [_step(f"work_{n}", lambda step_input: StepOutput(content=1)) for n in range(count)]
        workflow = _workflow(Parallel(*steps))

        def run() -> int:
            [parallel] = workflow.run(**_session()).step_results
            return sum(one.content for one in parallel.steps)

        return Work(run, count, count)

    def chat(self, steps: int) -> Work:
        """It appends to a list in place, and has no reducer to run."""

        def speak(step_input: Any, run_context: Any) -> StepOutput:
            messages = run_context.session_state["messages"]
            messages.append(work.reply(steps, len(messages)))
            return StepOutput(content=len(messages))

        work.texts(steps)
        workflow = _workflow(Loop(steps=[_step("step", speak)], max_iterations=steps))
        return Work(lambda: _last(workflow.run(**_session(messages=[]))), steps, steps)

    def build(self, nodes: int) -> Work:
        return Work(lambda: self.built(nodes) is not None, True)

    def built(self, nodes: int) -> Any:
        return _chain(nodes, _add_one)

    def waiting_runs(self, runs: int, while_waiting: Callable[[], Any] = bool) -> Work:
        gate = Gate(runs, while_waiting)

        async def wait(step_input: Any) -> StepOutput:
            await gate.wait()
            return StepOutput(content=1)

        async def start() -> Any:
            return (await workflow.arun(**_session(count=0))).content

        workflow = _chain(1, wait)
        return work.on_one_loop(lambda: gate.run_all(start), runs, runs)
