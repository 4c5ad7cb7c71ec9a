"""The ready-made chat state, apart because it needs `typing_extensions`."""

from typing import Annotated, Any

# pydantic accepts only this TypedDict before Python 3.12, and tools may take the state as an argument.
from typing_extensions import TypedDict

from agno_port.state.messages import add_messages


class MessagesState(TypedDict):
    messages: Annotated[list[Any], add_messages]
