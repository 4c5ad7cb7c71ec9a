"""An app whose every run differs in ways that no recording can hold, around a rating that matters."""

import operator
import os
import secrets
from typing import Annotated, TypedDict

from outside import IS_REPLAY, Talker, chain


class Desk(TypedDict, total=False):
    notes: Annotated[list, operator.add]
    worker: dict
    sources: list
    score: float
    decision: str
    rating: str


def desk(rating="HOLD", shown="HOLD", score=0.3, sources="abc"):
    def gather(state):
        is_live = not IS_REPLAY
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
    return desk(rating="HOLD" if not IS_REPLAY else "SELL")
