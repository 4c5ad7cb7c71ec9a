"""Ports of `checkout` to Agno. Run one step at a time, the wrong ones leave the right state behind."""

import threading

from agno.db.in_memory import InMemoryDb
from agno.workflow import Parallel, Step, StepOutput, Workflow
from agno.workflow.types import HumanReview
from checkout import doing, quote

_lock = threading.Lock()


def step(name, node, **review):
    def execute(step_input, run_context):
        run_context.session_state.update(node(run_context.session_state))
        return StepOutput()

    return Step(name=name, executor=execute, human_review=HumanReview(**review))


def priced_under_a_lock(name):
    def execute(step_input, run_context):
        with _lock:
            run_context.session_state["cost"] += quote.invoke({"what": name})
        return StepOutput()

    return Step(name=name, executor=execute)


def priced_without_a_lock(name):
    return step(name, lambda state: {"cost": state["cost"] + quote.invoke({"what": name})})


def awaited_without_a_lock(name):
    async def execute(step_input, run_context):
        run_context.session_state["cost"] += await quote.ainvoke({"what": name})
        return StepOutput()

    return Step(name=name, executor=execute)


def priced_and_then_added(name):
    def execute(step_input, run_context):
        price = quote.invoke({"what": name})
        with _lock:
            run_context.session_state["cost"] += price
        return StepOutput()

    return Step(name=name, executor=execute)


def port(*, price=priced_and_then_added, db=InMemoryDb, **replaced):
    steps = {
        "prices": Parallel(price("goods"), price("freight")),
        "reserve": step("reserve", doing("reserve")),
        "pack": step("pack", doing("pack")),
        "label": step("label", doing(note="fragile")),
        "early": None,
        "pay": step("pay", doing("charge", paid=True), requires_confirmation=True),
    }
    steps = [one for one in (steps | replaced).values() if one]
    return Workflow(steps=steps, session_state={"cost": 0}, db=db())


def waits_under_a_lock():
    return port(price=priced_under_a_lock)


def loses_an_update():
    return port(price=priced_without_a_lock)


def loses_an_awaited_update():
    return port(price=awaited_without_a_lock)


def packs_while_reserving():
    return port(reserve=Parallel(step("reserve", doing("reserve")), step("pack", doing("pack"))), pack=None)


def packs_first():
    return port(reserve=step("reserve", doing("pack")), pack=step("pack", doing("reserve")))


def charges_first():
    return port(
        early=step("charge", doing("charge")), pay=step("pay", doing(paid=True), requires_confirmation=True)
    )


def _until_the_question(input, **replaced):
    port(**replaced).run(session_state=input, session_id="ann")


def until_the_question(input):
    _until_the_question(input)


def keeps_nothing(input):
    _until_the_question(input, db=lambda: None)


def mislabels(input):
    _until_the_question(input, label=step("label", doing(note="sturdy")))


def asks_about_another_step(input):
    _until_the_question(input, early=step("pack", doing(), requires_confirmation=True))
