"""Serves a workflow's run as server-sent events. docs/workflows.md shows how to start and call it."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from agno_port import END, AgnoState, AgnoWorkflow

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 65_536


@dataclass
class Chat(AgnoState):
    question: str = ""
    answer: str = ""


async def scripted_answer(state: Chat) -> AsyncIterator[str | dict[str, str]]:
    """Stands where an app would loop over `model.astream(state.question)`."""
    pieces = ["You asked: ", state.question, "\n", "这是写好的回答。"]
    for piece in pieces:
        await asyncio.sleep(0.05)
        yield piece
    yield {"answer": "".join(pieces)}


def create_app(workflow: AgnoWorkflow[Chat]) -> Starlette:
    """Give the workflow a class and not a manager, so that each request has a state of its own."""

    async def ask(request: Request) -> Response:
        body = b""
        async for part in request.stream():
            body += part
            if len(body) > MAX_BODY_BYTES:
                return JSONResponse({"error": f"The body is over {MAX_BODY_BYTES} bytes"}, 413)
        try:
            question = json.loads(body)["question"]
        except (ValueError, LookupError, TypeError):
            question = None
        if not isinstance(question, str):
            return JSONResponse({"error": 'Send JSON such as {"question": "Why?"}'}, 400)
        # When the client leaves, the response cancels and closes the generator, and that stops the run.
        return EventSourceResponse(_events(workflow, Chat(question=question)))

    return Starlette(routes=[Route("/ask", ask, methods=["POST"])])


async def _events(workflow: AgnoWorkflow[Chat], initial: Chat) -> AsyncGenerator[dict[str, str], None]:
    try:
        async with aclosing(workflow.astream(initial)) as run:
            async for event in run:
                ((name, value),) = event.items()
                if name == "__chunk__":
                    yield _event("chunk", node=value.node, data=getattr(value.data, "content", value.data))
                elif name == END:
                    yield _event("end", state=Chat(**value).to_dict())
                else:
                    yield _event("node", node=name)
    except Exception as error:
        # The status line has long been sent. The message may hold a key or a prompt, so only the log gets it.
        logger.exception("The run failed")
        yield _event("error", type=type(error).__name__)


def _event(kind: str, /, **fields: Any) -> dict[str, str]:
    # As JSON, because the event format itself would turn "\r\n" into "\n".
    return {"event": kind, "data": json.dumps(fields)}


app = create_app(AgnoWorkflow(Chat).add_node("answer", scripted_answer).set_entry_point("answer"))
