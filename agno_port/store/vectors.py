"""Turning texts into vectors, and how alike two vectors are."""

from __future__ import annotations

import asyncio
import inspect
from importlib import import_module
from typing import Any

from langchain_core.embeddings import Embeddings

Vector = list[float]


def as_embeddings(embed: Any) -> Embeddings:
    if isinstance(embed, str):
        embed = import_module("langchain.embeddings").init_embeddings(embed)
    if isinstance(embed, Embeddings):
        return embed
    if not callable(embed):
        raise ValueError(
            "An index needs `embed`: an Embeddings object, a 'provider:model' name or a function"
        )
    return EmbeddingsLambda(embed)


class EmbeddingsLambda(Embeddings):
    """It has the name of LangGraph's class because a recording knows an embedder by its class."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))

    def embed_documents(self, texts: list[str]) -> list[Vector]:
        if self._is_async:
            raise ValueError("The index's `embed` is async, so use the store's async methods")
        vectors: list[Vector] = self._function(texts)
        return vectors

    def embed_query(self, text: str) -> Vector:
        return self.embed_documents([text])[0]

    async def aembed_documents(self, texts: list[str]) -> list[Vector]:
        vectors: list[Vector] = await self._off_loop(texts)
        return vectors

    async def aembed_query(self, text: str) -> Vector:
        vector: Vector = (await self._off_loop([text]))[0]
        return vector

    def _off_loop(self, texts: list[str]) -> Any:
        return self._function(texts) if self._is_async else asyncio.to_thread(self._function, texts)


def cosines(query: Vector, vectors: list[Vector]) -> list[float]:
    """Scores reach prompts, so they equal LangGraph's to the last digit. It too uses NumPy if it can."""
    if not vectors:
        return []
    try:
        numpy = import_module("numpy")
    except ImportError:
        return [_cosine(query, vector) for vector in vectors]
    rows, column = numpy.asarray(vectors), numpy.asarray(query)
    lengths = numpy.linalg.norm(rows, axis=1)
    scores, has_length = numpy.zeros_like(lengths), lengths != 0
    scores[has_length] = rows[has_length].dot(column) / (lengths[has_length] * numpy.linalg.norm(column))
    return list(scores.tolist())


def _cosine(one: Vector, other: Vector) -> float:
    lengths = _dot(one, one) ** 0.5 * _dot(other, other) ** 0.5
    return float(_dot(one, other) / lengths) if lengths else 0.0


def _dot(one: Vector, other: Vector) -> float:
    return sum(a * b for a, b in zip(one, other, strict=False))
