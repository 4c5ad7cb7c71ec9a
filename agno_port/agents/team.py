"""The agents that may be handed a conversation, what each can do, and the guard against endless handoffs."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from agno_port.agents.handoff import (
    Handoff,
    HandoffError,
    HandoffLoopError,
    HandoffState,
    count_agent_error,
    count_handoff,
)
from agno_port.control import Command
from agno_port.prebuilt.tool_errors import UNKNOWN_LABEL


class Team:
    """`agents` gives each agent's capabilities. In a workflow, an agent's name is that of its node.

    To stop endless handoffs, each entry of `execution_history` also has `hops`, the number of handoffs in a
    row, and `user_message`, which identifies the user's latest message. A new one restarts the count, unless
    its `name` is that of an agent: some agents write in the user's role.
    """

    def __init__(self, agents: Mapping[str, Iterable[str]], *, max_handoffs: int = 10) -> None:
        if max_handoffs < 1:
            raise ValueError(f"max_handoffs must be at least 1, not {max_handoffs}")
        self._max_handoffs = max_handoffs
        self._capabilities: dict[str, frozenset[str]] = {}
        for name, capabilities in agents.items():
            self.add(name, capabilities)

    def add(self, name: str, capabilities: Iterable[str] = ()) -> None:
        if name in self._capabilities:
            raise ValueError(f"The team has an agent '{name}' already")
        declared = frozenset([capabilities] if isinstance(capabilities, str) else capabilities)
        self._capabilities = self._capabilities | {name: declared}  # a reader may be going through the old

    def capable_of(self, *needs: str) -> list[str]:
        """The agents that declare all of `needs`: the most specialised first, then as they were added."""
        able = {name: has for name, has in self._capabilities.items() if has.issuperset(needs)}
        return sorted(able, key=lambda name: len(able[name]))

    def route(self, *needs: str) -> str:
        """The first agent that is capable of all of `needs`."""
        if able := self.capable_of(*needs):
            return able[0]
        count_agent_error(UNKNOWN_LABEL, UNKNOWN_LABEL, "no_capable_agent")
        declared = {name: sorted(has) for name, has in self._capabilities.items()}
        raise HandoffError(f"No agent is capable of {list(needs)}; the team has {declared}")

    def hand_off(
        self,
        state: HandoffState,
        target: str,
        *,
        reason: str = "",
        context: Mapping[str, Any] | None = None,
        update: Mapping[str, Any] | None = None,
        new_turn: bool = False,
    ) -> Command[Any]:
        """What a node returns to pass the conversation to the node `target`, with any other `update`."""
        entry = self._entry(state, target, reason, self._latest_user_message(state), new_turn)
        writes: dict[str, Any] = {"current_agent": target, "execution_history": [entry]}
        if not state.conversation_id:
            writes["conversation_id"] = uuid.uuid4().hex
        if context:
            writes["context_data"] = dict(context)
        if clashes := sorted(writes.keys() & (update or {}).keys()):
            raise ValueError(f"The handoff itself writes {clashes}; leave that out of update=")
        count_handoff(entry["source"], target, "completed")
        return Command(goto=target, update={**(update or {}), **writes})

    def prepare(
        self,
        held: HandoffState | Handoff,
        target: str,
        *,
        reason: str = "",
        context: Mapping[str, Any] | None = None,
        new_turn: bool = False,
    ) -> Handoff:
        """A handoff to send to another process, from a workflow's state or from one that was received."""
        entry = self._entry(held, target, reason, self._latest_user_message(held), new_turn)
        # The taker has other messages, or makes one up from the handoff. That is no word from the user.
        entry["user_message"] = None
        return Handoff(
            conversation_id=held.conversation_id or uuid.uuid4().hex,
            current_agent=target,
            execution_history=[*held.execution_history, entry],
            context_data={**held.context_data, **(context or {})},
        )

    def _entry(
        self, held: HandoffState | Handoff, target: str, reason: str, message: str | None, new_turn: bool
    ) -> dict[str, Any]:
        source, history = held.current_agent, held.execution_history
        if source and source not in self._capabilities and not isinstance(held, Handoff):
            raise _refusal(HandoffError, UNKNOWN_LABEL, UNKNOWN_LABEL, self._stranger(source))
        if target not in self._capabilities:
            raise _refusal(HandoffError, source, UNKNOWN_LABEL, self._stranger(target))
        last: dict[str, Any] = history[-1] if history else {"hops": 0, "user_message": None}
        user_has_spoken = None not in (message, last["user_message"]) and message != last["user_message"]
        hops = 1 if new_turn or user_has_spoken else last["hops"] + 1
        if hops > self._max_handoffs:
            path = " > ".join([*(entry["source"] for entry in history[-last["hops"] :]), source, target])
            text = (
                f"More than {self._max_handoffs} handoffs with nothing new from the user: {path}. "
                "Pass new_turn=True when the user has spoken, or raise max_handoffs."
            )
            raise _refusal(HandoffLoopError, source, target, text)
        about = {"id": uuid.uuid4().hex, "source": source, "target": target, "reason": reason}
        return about | {"hops": hops, "user_message": message}

    def _stranger(self, name: str) -> str:
        return f"The team has no agent {name!r}; it has {list(self._capabilities)}"

    def _latest_user_message(self, held: Any) -> str | None:
        """Its id, or else its position. Some agents write in the user's role, under their own names."""
        for position, message in reversed(list(enumerate(getattr(held, "messages", None) or ()))):
            parts = message if isinstance(message, Mapping) else getattr(message, "__dict__", {})
            is_users = (parts.get("role") or parts.get("type")) in ("user", "human")
            if is_users and parts.get("name") not in self._capabilities:
                return str(parts.get("id") or position)
        return None


def _refusal(kind: type[HandoffError], source: str, target: str, text: str) -> HandoffError:
    count_handoff(source, target, "refused")
    count_agent_error(source, target, "loop" if kind is HandoffLoopError else "unknown_agent")
    return kind(text)
