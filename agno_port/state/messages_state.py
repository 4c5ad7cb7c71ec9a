"""The ready-made chat state, apart because it needs `typing_extensions`."""

from typing import Annotated, Any

# pydantic accepts only this TypedDict before Python 3.12, and tools may take the state as an argument.
from typing_extensions import TypedDict

from agno_port.state.messages import add_messages


class _AnyMessage:
    """Tells pydantic that an item is LangChain's `AnyMessage`, which is too costly to import until then."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: Any) -> Any:
        from langchain_core.messages import AnyMessage

        return handler.generate_schema(AnyMessage)


class MessagesState(TypedDict):
    messages: Annotated[list[Annotated[Any, _AnyMessage]], add_messages]
