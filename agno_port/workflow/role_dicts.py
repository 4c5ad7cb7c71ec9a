"""Messages as dicts with a `role`, which a state may hold in place of LangChain's classes."""

from __future__ import annotations

from typing import Any

from agno_port.checkpoint.codec.copies import detached
from agno_port.state.channels import ABSENT, overwrite_in
from agno_port.state.messages import langchain_messages, merge_messages
from agno_port.state.type_checks import conforms


def holds_dicts(hint: Any) -> bool | None:
    """Whether a list of this type is for role dicts or for messages. None if it takes both or neither."""
    takes_dicts = conforms([{"role": "user", "content": ""}], hint)
    return None if takes_dicts == conforms([langchain_messages().HumanMessage("")], hint) else takes_dicts


def in_form(messages: Any, as_dicts: bool | None) -> Any:
    if as_dicts is None or not isinstance(messages, list):
        return messages
    if not as_dicts:
        return merge_messages([], messages) if any(map(_is_role_dict, messages)) else messages
    return [one if _is_role_dict(one) else _as_dict(merge_messages([], [one])[0]) for one in messages]


def is_as_for_a_graph(messages: Any) -> bool:
    """Whether it is a list with pairs such as `("human", text)`, or with LangChain's messages."""
    return isinstance(messages, list) and any(
        (type(one) is tuple and len(one) == 2) or hasattr(one, "additional_kwargs") for one in messages
    )


def merged(old: list[Any], write: Any, as_dicts: bool | None) -> list[Any]:
    """As by `add_messages`. Role dicts stay as they are, with any role and any keys, and get no `id`.

    Where the field's type does not decide, the result has dicts if it has been given only dicts.
    """
    if (whole := overwrite_in(write)) is not ABSENT:
        old, write = [], whole
    new = write if isinstance(write, list) else [write]
    if as_dicts is None:
        kept = [one for one in (*old, *new) if getattr(one, "type", None) != "remove"]
        as_dicts = all(map(_is_role_dict, kept))
    if not as_dicts:
        return merge_messages(old, new)
    # Without ids, this is how a node that returns `state["messages"] + [reply]` is told from one that adds.
    if old and new[: len(old)] == old and (len(new) > len(old) or new[0] is old[0]):
        new = new[len(old) :]
    dicts: dict[int, Any] = {}

    def stand_in(one: Any) -> Any:
        if not _is_role_dict(one) or one["role"] == "remove":
            return one
        message = langchain_messages().HumanMessage("", id=one.get("id"))
        dicts[id(message)] = one
        return message

    left, right = list(map(stand_in, old)), list(map(stand_in, new))
    return [dicts.get(id(one)) or _as_dict(one) for one in merge_messages(left, right)]


class Merge(list[Any]):
    """Merged messages on their way to a state, to which others may add some meanwhile."""

    def __init__(self, old: list[Any] | None, write: Any, as_dicts: bool | None) -> None:
        self._old, self._write, self._as_dicts = old, write, as_dicts
        self._result = merged(old or [], write, as_dicts)
        super().__init__(detached(self._result, is_for_a_node=True))

    def onto(self, now: list[Any] | None) -> list[Any]:
        """An override of `update_state` may have edited them, and then that stands."""
        if now is self._old or self != self._result:
            return list(self)
        return merged(now or [], self._write, self._as_dicts)


def _is_role_dict(message: Any) -> bool:
    return isinstance(message, dict) and "role" in message


def _as_dict(message: Any) -> dict[str, Any]:
    return {**langchain_messages().convert_to_openai_messages(message), "id": message.id}
