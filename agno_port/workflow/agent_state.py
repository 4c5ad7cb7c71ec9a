"""The state that a manager or a workflow has if it is given none."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from agno_port.workflow.state import AgnoState


def _new_debate() -> dict[str, Any]:
    return {"history": "", "latest": {}, "count": 0, "judge_decision": ""}


@dataclass
class AgnoAgentState(AgnoState):
    """A trading desk's state. No field has a reducer, so an update to `messages` is the whole new list."""

    messages: list[dict[str, Any]] = field(default_factory=list)  # each with a `role` and a `content`
    company_of_interest: str = ""
    trade_date: str = ""
    market_report: str = ""
    sentiment_report: str = ""
    news_report: str = ""
    fundamentals_report: str = ""
    investment_debate_state: dict[str, Any] = field(default_factory=_new_debate)
    risk_debate_state: dict[str, Any] = field(default_factory=_new_debate)
    tool_call_count: int = 0
    investment_plan: str = ""
    trader_investment_plan: str = ""
    final_trade_decision: str = ""
