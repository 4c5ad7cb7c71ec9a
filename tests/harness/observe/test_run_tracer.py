import threading

from langchain_core.runnables.config import var_child_runnable_config

from harness.formats.trace import LANGGRAPH, Place, Run
from harness.frameworks import names
from harness.observe.history import Histories
from harness.observe.run_tracer import RunTracer, TaskView


def test_a_background_thread_may_ask_for_its_task_while_a_step_begins():
    run = Run("graph", LANGGRAPH, ["a", "b"], {})
    tracer = RunTracer(None, run, Place([0]), Histories(), str, [], print)

    def due(node):
        return lambda: [TaskView(("pull", node), node, {}, [], None)]

    def ask():
        var_child_runnable_config.set({"metadata": {names.TASK_PATH: ("pull", "the caller's")}})
        tracer.current_task()

    def next_step_with_a_question():
        asker.start()
        asker.join(0.2)  # it has to wait for the step
        next_step()

    tracer.tasks_due(1, due("a"))
    asker, next_step = threading.Thread(target=ask), tracer.order.next_step
    tracer.order.next_step = next_step_with_a_question
    tracer.tasks_due(2, due("b"))
    asker.join()

    assert [[task.node for task in step.tasks] for step in run.steps] == [["a"], ["b"]]
