"""The same operations go to LangGraph's store and to ours."""

import asyncio
import random
import re
import sys
from typing import Any, TypedDict

import pytest
from langgraph.store import base as their_base
from langgraph.store import memory as their_memory

from agno_port import START, StateGraph
from agno_port import store as ours
from agno_port.checkpoint import InMemorySaver
from agno_port.store import BaseStore, InMemoryStore
from tests.agno_port.arms import THREAD, Raised, outcome

NAMESPACES = [("a",), ("a", "b"), ("a", "b", "c"), ("用户", "b")] * 6 + [
    (),
    ("a.b",),
    ("",),
    (1,),
    ("langgraph",),
]
PATHS = ["text", "$", "", "tags[*]", "tags[-1]", "tags[7]", "tags", "deep.n", "deep.*", "{text,deep.n}", "no"]
FILTERS = [None] * 5 + [
    {"n": 1},
    {"n": {"$gt": 0, "$lte": "2"}},
    {"n": {"$ne": 1}},
    {"n": {"$in": [1]}},
    {"absent": {"$lt": 1}},
    {"deep": {"n": {"$gte": 11}}},
    {"tags": ("x", "yy")},
]


def embedder(asked):
    def embed(texts):
        asked.append(list(texts))
        return [[len(text) % 7 / 3, sum(map(ord, text)) % 11 / 7, 0.1] for text in texts]

    return embed


def random_call(chance):
    pick, n = chance.choice, chance.randrange(3)
    namespace, key = pick(NAMESPACES), pick(["k", "l", 3])
    page = {"limit": pick([0, 1, 2, 10, 10]), "offset": pick([0, 0, 1, 3])}
    value = {
        "text": pick(["茶", "coffee"]),
        "n": n,
        "tags": ["x", "yy"][:n],
        "deep": {"n": n + 10, "z": None},
    }
    options = pick([{}, {}, {"index": False}, {"index": [pick(PATHS)]}, {"ttl": pick([None, 1])}])
    ends = {"prefix": pick([None, ("a",), ("*", "b")]), "suffix": pick([None, ("b",), ("b", "*")])}
    return pick(
        [
            *[("put", (namespace, key, value), options)] * 3,
            *[("search", (namespace[:n],), {"query": pick([None, "tea"]), "filter": pick(FILTERS), **page})]
            * 3,
            ("get", (namespace, key), {}),
            ("delete", (namespace, key), {}),
            ("list_namespaces", (), {"max_depth": pick([None, 1, 2]), **ends, **page}),
        ]
    )


def timeless(result):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:.+]+", "TIME", repr(result))


async def story(kind, seed):
    chance, asked, results = random.Random(seed), [], []
    fields = [None, ["text", "tags[*]"], ["{text,deep.n}"]][seed % 3]
    store = kind(index={"dims": 3, "embed": embedder(asked), "fields": fields} if seed % 4 else None)
    for _ in range(80):
        method, args, options = random_call(chance)
        try:
            result = getattr(store, "a" * (seed % 2) + method)(*args, **options)
            results.append(timeless(await result if seed % 2 else result))
        except Exception as error:
            results.append(type(error).__name__)
    return results, asked


@pytest.mark.parametrize("has_numpy", [True, False])
def test_random_calls_give_the_same_answers_and_embed_the_same_texts(has_numpy, monkeypatch):
    if not has_numpy:
        monkeypatch.setitem(sys.modules, "numpy", None)
        monkeypatch.setattr(their_memory, "_check_numpy", lambda: False)
    for seed in range(12):
        assert asyncio.run(story(InMemoryStore, seed)) == asyncio.run(story(their_memory.InMemoryStore, seed))


def test_a_batch_reads_first_and_its_last_write_wins():
    def case(store, names):
        puts = [names.PutOp(("a",), "k", {"n": n}) for n in (1, 2)]
        reads = [names.GetOp(("a",), "k"), names.SearchOp(("a",)), names.ListNamespacesOp()]
        return timeless([store.batch(iter([*puts, *reads])), store.batch(reads), outcome(store.batch, [1])])

    expected = case(their_memory.InMemoryStore(), their_base)
    assert case(InMemoryStore(), ours) == case(InMemoryStore(), their_base) == expected


def test_a_subclass_is_given_the_same_operations():
    def case(base):
        given = []

        class Expiring(base):
            supports_ttl, ttl_config = True, {"default_ttl": 5, "refresh_on_read": False}
            abatch = None

            def batch(self, ops):
                given.extend(ops)
                return [None]

        store = Expiring()
        for options in ({}, {"ttl": None}, {"ttl": 2}):
            store.put(("a",), 1, {}, **options)
        store.get(("a",), "k"), store.search(("a",), refresh_ttl=True), store.list_namespaces(suffix=("a",))
        return repr(given)

    assert case(BaseStore) == case(their_base.BaseStore)


def test_an_async_embedder_needs_the_async_methods():
    async def embed(texts):
        return [[1.0, len(text)] for text in texts]

    def case(kind):
        store = kind(index={"dims": 2, "embed": embed})
        asyncio.run(store.aput(("a",), "k", {}))
        return asyncio.run(store.asearch((), query="tea"))[0].score, outcome(store.put, ("a",), "k", {})

    assert case(InMemoryStore) == case(their_memory.InMemoryStore)


def test_a_text_that_occurs_twice_is_indexed_where_langgraph_crashes():
    def case(kind):
        store = kind(index={"dims": 3, "embed": embedder([]), "fields": ["title", "text"]})
        store.put(("a",), "k", {"title": "tea", "text": "tea"})
        return round(store.search((), query="tea")[0].score, 9)

    assert [outcome(case, kind) for kind in (their_memory.InMemoryStore, InMemoryStore)] == [
        Raised(ValueError),
        1,
    ]


def test_a_node_is_given_the_store_and_its_items_are_saved():
    class State(TypedDict):
        found: Any

    def recall(state, *, store: BaseStore):
        return {"found": [store.get(("a",), "k"), *store.search(("a",))]}

    store = InMemoryStore()
    store.put(("a",), "k", {"likes": "茶"})
    graph = StateGraph(State).add_node(recall).add_edge(START, "recall").compile(InMemorySaver(), store=store)

    found = graph.invoke({"found": None}, THREAD)["found"]

    assert found[0].value == {"likes": "茶"}
    assert repr(graph.get_state(THREAD).values["found"]) == repr(found)
