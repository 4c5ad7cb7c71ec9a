"""The sessions that each stored sample holds. Run as a module, it writes a new sample to FILE."""

import decimal
import operator
import sys
from typing import Annotated, TypedDict

from agno.db.sqlite import SqliteDb

from agno_port import START, StateGraph, interrupt, to_agno


class State(TypedDict):
    log: Annotated[list, operator.add]


def ask(state, config):
    return {"log": [interrupt("Pay?"), config["configurable"]["limit"]]}


def export(db):
    graph = StateGraph(State).add_node(ask).add_edge(START, "ask")
    return to_agno(graph, id="desk", db=db)


def paused(db, session_id, limit=decimal.Decimal("1.10")):
    settings = {"config": {"configurable": {"limit": limit}}}
    return export(db).run({"log": [(1, b"\xff")]}, session_id=session_id, additional_data=settings)


def answered(db, run):
    run.step_requirements[-1].set_user_input(answer="yes")
    return export(db).continue_run(run)


if __name__ == "__main__":
    database = SqliteDb(db_file=sys.argv[1])
    paused(database, "paused")
    answered(database, paused(database, "done"))
