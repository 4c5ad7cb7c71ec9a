"""An app whose every run differs in ways that no recording can hold, around a rating that matters."""

import operator
import os
import secrets
from pathlib import Path
from typing import Annotated, TypedDict

from outside import Talker, chain


class Desk(TypedDict, total=False):
    notes: Annotated[list, operator.add]
    worker: dict
    sources: list
    score: float
    decision: str
    rating: str


def _is_live():
    return not Path("live.log").exists()


def desk(rating="HOLD", shown="HOLD", score=0.3, sources="abc"):
    def gather(state):
        is_live = _is_live()
        return {
            "worker": {"pid": os.getpid(), "pool": "eu"},
            "sources": sorted(sources, reverse=is_live),
            "score": score + (4e-17 if is_live else 0),
            "notes": [f"请求 {secrets.token_hex(12)} 完成"],
        }

    def decide(state):
        Talker().invoke(f"Notes: {state['notes'][0]}")
        return {"decision": f"Rating: {shown}, target 120 (worker {os.getpid()})", "rating": rating}

    return chain(gather, decide, state=Desk)


graph = desk()
other_rating = desk(rating="SELL")
other_rating_in_text = desk(shown="SELL")
other_score = desk(score=0.30001)
other_sources = desk(sources="abb")


def wavering():
    return desk(rating="HOLD" if _is_live() else "SELL")
