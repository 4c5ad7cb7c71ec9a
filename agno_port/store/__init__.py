"""Long-term memory: values under a namespace and a key, shared by all threads."""

from agno_port.store.base import BaseStore, IndexConfig, InvalidNamespaceError, TTLConfig
from agno_port.store.items import Item, SearchItem
from agno_port.store.memory import InMemoryStore
from agno_port.store.operations import GetOp, ListNamespacesOp, MatchCondition, Op, PutOp, Result, SearchOp

__all__ = [
    "BaseStore",
    "GetOp",
    "InMemoryStore",
    "IndexConfig",
    "InvalidNamespaceError",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "Op",
    "PutOp",
    "Result",
    "SearchItem",
    "SearchOp",
    "TTLConfig",
]
