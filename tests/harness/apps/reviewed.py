"""An app with fresh ids and times in every run. The tests edit it."""

import datetime
import time
import uuid

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph

model = ChatOpenAI(model="scripted")
BRIEF = "请用中文简要回答客户的问题，并且引用订单编号。"
IS_CHECKED = False


class State(MessagesState):
    ticket: dict
    reply: str


@tool
def look_up(order: str) -> dict:
    """Find an order."""
    return {"order": order, "cents": 1250, "read_at": time.time()}


def receive(state):
    ticket = {
        "id": str(uuid.uuid4()),
        "at": datetime.datetime.now().isoformat(),
        "due": "2024-05-10 12:00:00",
    }
    return {"ticket": ticket | look_up.invoke("A-17")}


def draft(state):
    answer = model.invoke(
        [("system", BRIEF), ("user", f"Ticket {state['ticket']['id']}"), *state["messages"]]
    )
    return {"messages": [answer]}


def check(state):
    return {"messages": [model.invoke("Is the draft polite?")]}


def send(state):
    return {"reply": state["messages"][1].content}


builder = StateGraph(State).add_sequence([receive, draft]).add_node(check).add_node(send)
builder.add_conditional_edges("draft", lambda state: "check" if IS_CHECKED else "send", ["check", "send"])
graph = builder.add_edge(START, "receive").add_edge("check", "send").add_edge("send", END).compile()
