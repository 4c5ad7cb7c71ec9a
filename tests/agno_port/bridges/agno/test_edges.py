import asyncio
import copy
import subprocess
import sys

import pytest
from agno.db.in_memory import InMemoryDb
from agno.db.sqlite import AsyncSqliteDb
from agno.workflow import Step, Workflow
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

from agno_port import port, to_agno
from agno_port.checkpoint import SqliteSaver
from agno_port.errors import ConflictError
from tests.agno_port.bridges.agno.test_export import ROOT, State, call, chain


def asking(paid):
    return chain(ask=lambda state: {"log": [interrupt("ok?")]}, pay=lambda state: paid.append(state["log"]))


def answered(run):
    assert run.is_paused
    run.step_requirements[-1].set_user_input(answer="yes")
    return run


def test_a_tool_that_asks_pauses_the_run():
    def refund() -> str:
        """Refunds."""
        return interrupt("Refund?")

    call = AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "1"}])
    graph = chain(MessagesState, agent=lambda state: {"messages": [call]}, tools=ToolNode([refund]))
    workflow = to_agno(graph, db=InMemoryDb())

    assert (
        workflow.result(workflow.continue_run(answered(workflow.run("Hi"))))["messages"][-1].content == "yes"
    )


def test_an_async_database_keeps_a_pause(tmp_path):
    paid = []

    async def main():
        db = AsyncSqliteDb(db_file=str(tmp_path / "agno.db"))
        run = await to_agno(asking(paid), id="w", db=db).arun({}, session_id="s")
        await to_agno(asking(paid), id="w", db=db).acontinue_run(answered(run))
        await db.close()

    asyncio.run(main())

    assert paid == [["yes"]]


def test_a_lasting_saver_keeps_the_thread_beside_agnos_database(tmp_path):
    with SqliteSaver(tmp_path / "threads.db") as saver:
        graph = port(asking([])).copy({"checkpointer": saver})
        workflow = to_agno(graph, db=InMemoryDb(), from_text=lambda text: {"log": text.split()})
        workflow.continue_run(answered(workflow.run("a b", session_id="s")))

        assert graph.get_state({"configurable": {"thread_id": "s"}}).values == {"log": ["a", "b", "yes"]}


def test_a_session_takes_one_run_at_a_time():
    def again(state):
        with pytest.raises(ConflictError, match="'s'"):
            workflow.run({}, session_id="s")
        return {"log": ["refused"]}

    workflow = to_agno(chain(again=again), db=InMemoryDb())

    assert workflow.result(workflow.run({}, session_id="s")) == {"log": ["refused"]}


def test_an_export_within_another_workflow_does_not_pass_an_approval():
    paid = []
    step = Step(name="inner", workflow=to_agno(asking(paid), db=InMemoryDb()), max_retries=0)

    [result] = Workflow(steps=[step], telemetry=False).run("{}").step_results

    assert (paid, result.success) == ([], False)


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize(("has_db", "first"), [(True, "reject"), (False, "reject"), (True, "confirm")])
def test_a_pause_is_settled_once(way, has_db, first):
    paid = []
    graph = chain(pay=lambda state: paid.append(1)).compile(InMemorySaver(), interrupt_before=["pay"])
    workflow = to_agno(graph, db=InMemoryDb() if has_db else None)
    run = workflow.run({"log": []})
    late = copy.deepcopy(run)
    getattr(run.step_requirements[-1], first)()
    status = call(way, workflow, "continue_run", run).status

    late.step_requirements[-1].confirm()
    with pytest.raises(ConflictError if has_db else ValueError):
        call(way, workflow, "continue_run", late)
    assert len(paid) == (first == "confirm")
    assert not has_db or workflow.get_run_output(run.run_id).status == status


def test_agnos_own_keys_stay_out_of_the_state():
    class Job(State):
        workflow_id: str
        workflow_name: str

    workflow = to_agno(chain(Job, work=lambda state: {"log": [1]}), db=InMemoryDb())
    workflow.run({"workflow_id": "mine"}, session_id="s")
    assert workflow.result(workflow.run(session_id="s", session_state={"log": [0]})) == {
        "log": [1, 0, 1],
        "workflow_id": "mine",
    }


def test_a_reply_is_shown_without_the_models_reasoning():
    blocks = [{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": "好"}, "."]
    graph = chain(MessagesState, reply=lambda state: {"messages": [AIMessage(blocks)]})
    assert to_agno(graph).run("Well?").content == "好."


def test_a_missing_agno_gives_its_install_line():
    code = "import sys; sys.modules['agno'] = None; import agno_port; agno_port.to_agno(None)"
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)

    assert "pip install 'agno-port[agno]'" in run.stderr
