"""Which recorded calls went to a model, and how many tokens their answers say they took."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from harness.formats.recording import Call
from harness.values.frozen import Frozen, dicts_in

# How the paths end that an SDK posts to: OpenAI's and its imitators', Anthropic's, Gemini's, Bedrock's
# and Ollama's.
_MODEL_PATH = re.compile(
    r"(/completions|/responses|/embeddings|/v1/messages|/api/(chat|generate|embed)"
    r"|:(stream)?generateContent|:embedContent|/model/.+/(invoke|converse)[\w-]*)$",
    re.IGNORECASE,
)
_INPUT = ("input_tokens", "prompt_tokens", "promptTokenCount", "inputTokens", "prompt_eval_count")
_OUTPUT = ("output_tokens", "completion_tokens", "candidatesTokenCount", "outputTokens", "eval_count")


def is_model_call(call: Call) -> bool:
    """Through LangChain or Agno, or as an SDK's own HTTP request."""
    if call.kind != "http":
        return call.kind in ("model", "embedding")
    body = call.request.get("json")
    path = urlsplit(call.request["url"]).path
    # Other APIs have "messages" and "responses" too. A model is named in the body or in the path.
    names_a_model = (isinstance(body, dict) and "model" in body) or re.search("/(models?|deployments)/", path)
    return bool(names_a_model and _MODEL_PATH.search(path))


def tokens_of(calls: Iterable[Call]) -> int | None:
    """Input and output together, with the calls inside their bodies. None if no answer has a count."""
    counts = [count for count in map(_tokens, calls) if count is not None]
    return sum(counts) if counts else None


def without_a_count(calls: Iterable[Call]) -> Iterator[Call]:
    """The answers of models that `tokens_of` leaves out. LangChain's embeddings never have a count."""
    for call in calls:
        inner = call.body.calls if call.body else []
        if call.kind == "embedding":
            continue
        if call.runs_live or not is_model_call(call) or tokens_of(inner) is not None:
            yield from without_a_count(inner)
        elif _tokens(call) is None and not _was_refused(call):
            yield call


def _was_refused(call: Call) -> bool:
    status = (call.response or {}).get("status", 0) if call.kind == "http" else 0
    return bool(call.error and not call.chunks) or status >= 400


def _tokens(call: Call) -> int | None:
    # An app's own model class may pass on the count of the model that it calls.
    inner = tokens_of(call.body.calls) if call.body else None
    if inner is not None or call.runs_live or not is_model_call(call):
        return inner
    if call.kind == "http":  # a stream repeats its running totals
        found = [one for part in json_in((call.response or {}).get("body", "")) for one in _counts(part)]
        return sum(map(max, zip(*found, strict=True))) if found else None
    # Each chunk has its own share. All generations of one answer repeat the count.
    parts = (next(_counts(part), None) for part in call.chunks or [call.response])
    found = [one for one in parts if one]
    return sum(map(sum, found)) if found else None


def _counts(value: Frozen) -> Iterator[tuple[int, int]]:
    for node in dicts_in(value):
        sent, received = (
            next((node[name] for name in names if name in node), None) for names in (_INPUT, _OUTPUT)
        )
        if type(sent) is int or type(received) is int:
            yield sent if type(sent) is int else 0, received if type(received) is int else 0


def json_in(body: str) -> Iterator[Frozen]:
    """A JSON document, JSON lines, or server-sent events."""
    try:
        yield json.loads(body)
    except ValueError:
        for line in body.split("\n"):
            with contextlib.suppress(ValueError):
                yield json.loads(line.removeprefix("data:"))
