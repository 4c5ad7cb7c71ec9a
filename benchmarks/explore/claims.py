"""A small insurance app with a scripted model. Its one recorded run takes the plainest way through it."""

import operator
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Field

INPUT = {"amount": 800, "country": "FR", "items": ["window"]}
TURNS = [{"resume": "yes"}]

LARGE = 25_000
EMBARGOED = ("KP", "SY")
TEAMS = {"damage": "property", "theft": "police liaison", "injury": "medical"}
MOST_REVISIONS = 2


class Claim(TypedDict, total=False):
    amount: int
    country: str
    items: list[str]
    notes: Annotated[list[str], operator.add]
    is_blocked: bool
    calls: list[Any]
    verdict: str
    revisions: int
    is_paid: bool


class Triage(BaseModel):
    kind: Literal["damage", "theft", "injury"]
    urgency: int = Field(ge=1, le=5)
    is_suspect: bool


class Scripted(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(one) for one in tools], **options)

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        answers: dict[str, tuple[str, dict[str, Any]]] = {
            "Triage": ("Triage", {"kind": "damage", "urgency": 1, "is_suspect": False}),
            "Investigate": ("weather", {"place": "Lyon"}),
        }
        name, args = answers.get(str(messages[0].content), ("", {}))
        calls = [{"name": name, "args": args, "id": "call_1"}] * bool(name)
        message = AIMessage("" if name else "It is all in order. Risk: 12", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


@tool
def policy(country: str) -> dict[str, Any]:
    """The claimant's policy."""
    return {"is_active": True, "deductible": 100}


@tool
def weather(place: str) -> str:
    """The weather on the day."""
    return "Hail."


@tool
def earlier_claims(years: int) -> str:
    """The claimant's history."""
    return "None."


model = Scripted()


def intake(state: Claim, config: RunnableConfig) -> Claim:
    notes = [f"items: {state['items'][:3]}", f"days: {config['configurable'].get('days_to_answer', 30)}"]
    if state["amount"] > LARGE:
        notes.append("large")
    return {"notes": notes, "is_blocked": state["country"] in EMBARGOED}


def triage(state: Claim) -> Claim:
    found = Triage.model_validate(model.with_structured_output(Triage).invoke("Triage"))
    notes = [TEAMS[found.kind], "today" if found.urgency >= 4 else "this week"]
    if found.is_suspect and found.urgency > 2:
        notes.append("fraud check")
    return {"notes": notes}


def cover(state: Claim) -> Claim:
    try:
        found = policy.invoke({"country": state["country"]})
    except (ConnectionError, TimeoutError):
        return {"notes": ["policy unknown"]}
    return {"notes": [f"less {found['deductible']}" if found["is_active"] else "lapsed"]}


def investigate(state: Claim) -> Claim:
    return {"calls": model.bind_tools([weather, earlier_claims]).invoke("Investigate").tool_calls}


def look_up(state: Claim) -> Claim:
    tools = {"weather": weather, "earlier_claims": earlier_claims}
    return {"notes": [tools[call["name"]].invoke(call["args"]) for call in state["calls"]]}


def review(state: Claim) -> Claim:
    text, revisions = str(model.invoke("Review").content), state.get("revisions", 0)
    risk = re.search(r"Risk: (\d+)", text)
    if "ESCALATE" in text or (risk and int(risk[1]) > 70):
        return {"verdict": "escalate"}
    if "REVISE" in text and revisions < MOST_REVISIONS:
        return {"verdict": "review", "revisions": revisions + 1}
    return {"verdict": "approve"}


def escalate(state: Claim) -> Claim:
    return {"notes": [str(model.invoke("Write to the manager").content)]}


def approve(state: Claim) -> Claim:
    return {"is_paid": str(interrupt("Pay?")).lower() == "yes"}


builder = StateGraph(Claim)
builder.add_node(intake)
for node in (triage, cover, investigate, look_up, review, escalate, approve):
    builder.add_node(node)
builder.add_edge(START, "intake")
builder.add_conditional_edges(
    "intake", lambda state: END if state["is_blocked"] else "triage", ["triage", END]
)
builder.add_edge("triage", "cover")
builder.add_edge("cover", "investigate")
builder.add_conditional_edges(
    "investigate", lambda state: "look_up" if state["calls"] else "review", ["look_up", "review"]
)
builder.add_edge("look_up", "review")
# Nothing takes the edge to the end, so a search goes on for as long as it may.
builder.add_conditional_edges(
    "review", lambda state: state["verdict"], ["review", "escalate", "approve", END]
)
builder.add_edge("escalate", "approve")
builder.add_edge("approve", END)
graph = builder.compile()
