"""The states of a ready-made agent. Subclass one to add keys.

They have no docstrings, since those would become descriptions in an agent's JSON schemas.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired

from langchain_core.messages import AnyMessage, BaseMessage
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict

from agno_port.state.messages import add_messages
from agno_port.state.schema import IsLastStep, RemainingSteps


class AgentState(TypedDict):
    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: NotRequired[RemainingSteps]


class AgentStateWithStructuredResponse(AgentState):
    structured_response: dict[Any, Any] | BaseModel


class AgentStatePydantic(BaseModel):
    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: RemainingSteps = 25


class AgentStateWithStructuredResponsePydantic(AgentStatePydantic):
    structured_response: dict[Any, Any] | BaseModel


def state_value(state: Any, key: str) -> Any:
    return state.get(key) if isinstance(state, dict) else getattr(state, key, None)


def with_is_last_step(schema: Any) -> Any:
    class AgentState(schema):  # type: ignore[misc]
        is_last_step: IsLastStep

    return AgentState


def with_model_input(schema: Any) -> Any:
    """`schema` and the key through which a pre-model hook shows the model other messages."""
    if issubclass(schema, BaseModel):
        return create_model(
            "CallModelInputSchema", __base__=schema, llm_input_messages=(list[AnyMessage], ...)
        )

    class CallModelInputSchema(schema):  # type: ignore[misc]
        llm_input_messages: list[AnyMessage]

    return CallModelInputSchema
