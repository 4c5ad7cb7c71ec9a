"""The smallest app that is worth exploring: one model call, and a choice among three nodes."""

from typing import TypedDict

from langchain_core.language_models import FakeListChatModel
from langgraph.graph import END, START, StateGraph

INPUT = {"complaint": "a cracked mug", "amount": 40}
TURNS: list[object] = []

model = FakeListChatModel(responses=["Sorry about that."])


class Ticket(TypedDict, total=False):
    complaint: str
    amount: int
    reply: str
    is_closed: bool


def draft(state: Ticket) -> Ticket:
    return {"reply": str(model.invoke(f"Apologise for: {state['complaint']}").content)}


def route(state: Ticket) -> str:
    if "ESCALATE" in state["reply"] or "lawyer" in state["complaint"]:
        return "escalate"
    return "review" if state["amount"] > 100 else "refund"


def close(state: Ticket) -> Ticket:
    return {"is_closed": True}


builder = StateGraph(Ticket).add_node(draft).add_edge(START, "draft")
for name in ("escalate", "review", "refund"):
    builder.add_node(name, close).add_edge(name, END)
# Nothing takes the edge to the end, so a search goes on for as long as it may.
graph = builder.add_conditional_edges("draft", route, ["escalate", "review", "refund", END]).compile()
