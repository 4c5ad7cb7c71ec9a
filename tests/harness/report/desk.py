"""An app with awkward names and values, and a port of it with one mistake."""

import operator
import os
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph

MARKUP = '</script><!-- <img src="x" onerror="document.title=1"> ]]> &amp; {{ 1 }}'
NODE = '"><svg onload=alert(1)></script>'
ANALYST = "基本面分析师与风险管理委员会的首席评审员"


class Desk(TypedDict):
    notes: Annotated[list, operator.add]
    facts: Any


def _desk(rating):
    def gather(state):
        numbers = {"2": 1.0, "1": 2**60 + 1, "__proto__": None, MARKUP: "\x85\u202e\ud800"}
        facts = {"key": os.environ["DESK_API_KEY"], "file": str(Path.cwd() / "prices.csv"), **numbers}
        return {"notes": [MARKUP], "facts": facts}

    def rate(state):
        return {"notes": [{"rating": f"{'观望 ' * 200}{rating} at once"}]}

    inner = StateGraph(Desk).add_node("评级", rate).add_edge(START, "评级").compile()
    graph = StateGraph(Desk).add_node(NODE, gather).add_node(ANALYST, inner).add_node("appeal", gather)
    graph.add_edge(START, NODE).add_edge("appeal", NODE)
    graph.add_conditional_edges(NODE, lambda state: ANALYST if state["notes"][1:] else NODE, [NODE, ANALYST])
    return graph.add_conditional_edges(ANALYST, lambda state: END, ["appeal", END]).compile()


graph = _desk("SELL")
port = _desk("HOLD")
