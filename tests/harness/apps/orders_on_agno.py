"""Ports of `orders` to Agno: right ones, and one for each way to go wrong."""

import os
import threading

from agno.db.in_memory import InMemoryDb
from agno.db.json import JsonDb
from agno.workflow import Condition, Loop, Parallel, Router, Step, StepOutput, Steps, Workflow
from agno.workflow.types import HumanReview

os.environ["AGNO_TELEMETRY"] = "true"


def step(name, change, **options):
    def execute(step_input, run_context):
        run_context.session_state.update(change(run_context.session_state))
        return StepOutput(content=run_context.session_state.get("rounds", 0))

    return Step(name=name, executor=execute, **options)


def haggling(log=lambda state: [*state["log"], "haggled"], **options):
    haggle = step("haggle", lambda state: {"rounds": state.get("rounds", 0) + 1, "log": log(state)})
    return Loop(name="haggling", steps=[haggle], end_condition=lambda out: out[-1].content == 4, **options)


def pay(**review):
    review = review or {"requires_confirmation": True}
    return step("pay", lambda state: {"paid": True}, human_review=HumanReview(**review))


ship = step("ship", lambda state: {"shipping": 50})
tax = step("tax", lambda state: {"tax": state["total"] // 10})
nosy_tax = step("tax", lambda state: {"tax": (state["total"] + state.get("shipping", 0)) // 10})


def port(*, db=InMemoryDb, stream=False, **replaced):
    steps = {
        "open": step("open", lambda state: {"total": state["price"], "log": ["opened"]}),
        "audit": step("audit", lambda state: {}),
        "haggle": haggling(max_iterations=9),
        "fees": Parallel(tax, ship, name="fees"),
        "pay": pay(),
    }
    steps = [one for one in (steps | replaced).values() if one]
    return Workflow(name="orders", steps=steps, db=db(), stream=stream, telemetry=True)


def streamed_on_files():
    async def audit(step_input):
        return StepOutput()

    def take(step_input, run_context):
        run_context.session_state["paid"] = step_input.additional_data["user_input"]["reply"] == "yes"
        return StepOutput()

    review = HumanReview(requires_user_input=True, user_input_schema=[{"name": "reply", "field_type": "str"}])
    return port(
        db=lambda: JsonDb(db_path="real_sessions"),
        stream=True,
        audit=Condition(evaluator=True, steps=[Step(name="audit", executor=audit)]),
        fees=Parallel(Steps(steps=[tax]), Router(selector=lambda _: "ship", choices=[ship])),
        pay=Step(name="pay", executor=take, human_review=review),
    )


def wants_telemetry():
    def no_sender(state):
        assert not [thread for thread in threading.enumerate() if "telemetry" in thread.name]
        return {}

    reporting = Step(name="report", workflow=Workflow(steps=[step("nothing", lambda _: {})], telemetry=True))
    return port(audit=Steps(steps=[reporting, step("audit", no_sender)]))


def merged_wrongly():
    return port(audit=None, fees=step("fees", lambda state: {"tax": 15, "shipping": 50}))


def renamed():
    return port(fees=Steps(steps=[tax, step("send", lambda state: {"postage": 50})]))


def merged():
    return port(audit=None, fees=step("fees", lambda state: {"tax": 10, "shipping": 50}))


def skips_a_failure():
    return port(audit=step("audit", lambda state: 1 / 0))


def skips_a_failure_inside():
    return port(audit=Step(name="audit", workflow=Workflow(steps=[step("sum", lambda state: 1 / 0)])))


def leaves_out_a_step():
    return port(audit=None)


def runs_out():
    return port(haggle=haggling())


def overwrites_a_list():
    return port(haggle=haggling(lambda state: ["haggled"], max_iterations=9))


def sees_a_later_sibling():
    return port(fees=Parallel(nosy_tax, ship))


def sees_an_earlier_sibling():
    return port(fees=Parallel(ship, nosy_tax))


def approves_in_a_loop():
    return port(pay=Loop(steps=[pay()], max_iterations=1))


def approves_in_a_router():
    return port(pay=Router(selector=lambda _: "pay", choices=[pay()]))


def approves_too_late():
    return port(pay=pay(requires_output_review=True))


def has_no_db():
    return port(db=lambda: None)


class GraphRecursionError(Exception):
    pass


def stops_quietly(*ending):
    haggle = step("haggle", lambda state: {"rounds": state["rounds"] + 1})
    return Workflow(steps=[Loop(steps=[haggle], max_iterations=4), *ending])


def stops_loudly():
    def give_up(step_input):
        raise GraphRecursionError("No deal")

    return stops_quietly(Step(executor=give_up, max_retries=0, human_review=HumanReview(on_error="fail")))
