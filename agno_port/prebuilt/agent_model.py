"""The nodes of `create_react_agent` that call its model, with the prompt before it."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from importlib import import_module
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableSequence,
    ensure_config,
)
from langchain_core.tools import BaseTool

from agno_port import sync_async
from agno_port.compat import interop
from agno_port.graph.actions import injected_into
from agno_port.prebuilt.agent_state import state_value
from agno_port.prebuilt.unheard import are_langchains, child_of, unheard_manager
from agno_port.runtime.callbacks import within_span


class TracedFunction(Runnable[Any, Any]):
    """A function as a run of its own in LangChain's tracing, which is given what a node would be given."""

    def __init__(
        self, name: str, func: Callable[..., Any] | None, afunc: Callable[..., Any] | None = None
    ) -> None:
        self.name, self.func, self.afunc = name, func, afunc
        self._injected = injected_into(func or afunc)  # type: ignore[arg-type]

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        if self.func is None:
            raise TypeError(f"'{self.name}' is async, so run the agent with ainvoke or astream")
        return sync_async.run_sync(self._traced(self.func, input, config, options, is_async=False))

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        if self.afunc is None:
            return self.invoke(input, config, **options)
        return await self._traced(self.afunc, input, config, options, is_async=True)

    async def _traced(self, func: Any, input: Any, config: Any, options: Any, *, is_async: bool) -> Any:
        config = config or ensure_config()
        arguments = self._arguments(config) | options

        async def call() -> Any:
            return await sync_async.maybe_await(is_async, func(input, **arguments))

        result = await within_span(config, self.get_name(), input, is_async, call)
        if isinstance(result, Runnable):
            return await sync_async.call(is_async, result, "invoke", input, config)
        return result

    def _arguments(self, config: Any) -> dict[str, Any]:
        runtime = config["configurable"][interop.current().keys.runtime]
        offered = {
            "config": config,
            "runtime": runtime,
            "store": runtime.store,
            "writer": runtime.stream_writer,
            "previous": runtime.previous,
        }
        return {name: offered.get(name) for name in self._injected}


class _FixedPrompt(TracedFunction):
    """A prompt that runs none of the app's code."""

    def __init__(self, *opening: SystemMessage) -> None:
        self.messages_for: Callable[[Any], Any] = (
            (lambda state: [*opening, *state_value(state, "messages")])
            if opening
            else (lambda state: state_value(state, "messages"))
        )
        super().__init__("Prompt", self.messages_for)


class _ReplyNode(TracedFunction):
    """The node that calls a fixed model. If nobody listens, it calls the steps of `chain` itself."""

    def __init__(self, chain: RunnableSequence[Any, Any], answer: Callable[..., Any], body: Any) -> None:
        super().__init__("call_model", *_sync_and_async(body))
        self._chain, self._answer = chain, answer

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        if not options and (ask := self._unheard(config, is_async=False)):
            return sync_async.run_sync(self._answer(input, ask))
        return super().invoke(input, config, **options)

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        if not options and (ask := self._unheard(config, is_async=True)):
            return await self._answer(input, ask)
        return await super().ainvoke(input, config, **options)

    def _unheard(self, config: Any, *, is_async: bool) -> Any:
        if not are_langchains(self._chain, "ainvoke" if is_async else "invoke"):
            return None
        manager = unheard_manager(config := ensure_config(config), is_async)
        return manager and functools.partial(self._run_steps, manager, config, is_async)

    async def _run_steps(self, manager: Any, config: Any, is_async: bool, value: Any) -> Any:
        run = await sync_async.maybe_await(is_async, manager.on_chain_start(None, value))
        for number, step in enumerate(self._chain.steps, 1):
            if isinstance(step, _FixedPrompt):
                value = step.messages_for(value)
                continue
            config, context = child_of(config, run.get_child(f"seq:step:{number}"))
            if is_async:
                value = await asyncio.create_task(step.ainvoke(value, config), context=context)
            else:
                value = context.run(step.invoke, value, config)
        return value


# It enters the conversation, so it equals LangGraph's byte for byte.
_OUT_OF_STEPS = "Sorry, need more steps to process this request."


class AgentModel:
    """The prompt and the model, which is either fixed or chosen at each step by a function."""

    def __init__(
        self, model: Any, prompt: Any, tools: list[BaseTool], provider_tools: list[dict[str, Any]]
    ) -> None:
        self._prompt = _as_runnable(prompt)
        self._choose = model if callable(model) and not isinstance(model, Runnable) else None
        if self._choose is None:
            if isinstance(model, str):
                model = import_module("langchain.chat_models").init_chat_model(model)
            if needs_binding(model, tools, len(provider_tools)) and (tools or provider_tools):
                model = model.bind_tools([*tools, *provider_tools])
            self._chain = self._prompt | model

    def reply_node(self, name: str | None, has_hook: bool) -> TracedFunction:
        """The node that adds the model's next message."""

        async def answer(state: Any, ask: Callable[[Any], Awaitable[Any]]) -> Any:
            messages = (has_hook and state_value(state, "llm_input_messages")) or state_value(
                state, "messages"
            )
            if messages is None:
                raise ValueError(f"The agent has no messages to give its model; its state is {state}")
            check_history(messages)
            if isinstance(state, dict):
                state["messages"] = messages
            else:
                state.messages = messages
            reply = await ask(state)
            reply.name = name
            if _lacks_steps(reply, state_value(state, "remaining_steps")):
                reply = AIMessage(content=_OUT_OF_STEPS, id=reply.id)
            return {"messages": [reply]}

        async def through_the_chain(state: Any, runtime: Any, config: Any, is_async: bool) -> Any:
            async def ask(state: Any) -> Any:
                chain = await self._chain_for(state, runtime, is_async)
                return await sync_async.call(is_async, chain, "invoke", state, config)

            return await answer(state, ask)

        if self._choose is None and type(self._chain) is RunnableSequence:
            return _ReplyNode(self._chain, answer, through_the_chain)
        return TracedFunction("call_model", *_sync_and_async(through_the_chain))

    def structure_node(self, response_format: Any) -> TracedFunction:
        """The node that turns the finished conversation into `structured_response`."""
        has_prompt = isinstance(response_format, tuple)
        instruction, schema = response_format if has_prompt else (None, response_format)

        async def structure(state: Any, runtime: Any, config: Any, is_async: bool) -> Any:
            messages = state_value(state, "messages")
            if has_prompt:
                messages = [SystemMessage(content=instruction), *messages]
            model = chat_model_in(await self._chain_for(state, runtime, is_async))
            structured = model.with_structured_output(schema)
            return {
                "structured_response": await sync_async.call(is_async, structured, "invoke", messages, config)
            }

        return TracedFunction("generate_structured_response", *_sync_and_async(structure))

    async def _chain_for(self, state: Any, runtime: Any, is_async: bool) -> Any:
        if self._choose is None:
            return self._chain
        must_wait = inspect.iscoroutinefunction(self._choose)
        if must_wait and not is_async:
            raise RuntimeError("The function that chooses the model is async, so use ainvoke or astream")
        return self._prompt | await sync_async.maybe_await(must_wait, self._choose(state, runtime))


def _sync_and_async(body: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def run(state: Any, runtime: Any, config: RunnableConfig) -> Any:
        return sync_async.run_sync(body(state, runtime, config, False))

    def arun(state: Any, runtime: Any, config: RunnableConfig) -> Awaitable[Any]:
        waiting: Awaitable[Any] = body(state, runtime, config, True)
        return waiting

    return run, arun


def _as_runnable(prompt: Any) -> Runnable[Any, Any]:
    if isinstance(prompt, str):
        prompt = SystemMessage(content=prompt)
    if prompt is None:
        return _FixedPrompt()
    if isinstance(prompt, SystemMessage):
        return _FixedPrompt(prompt)
    if callable(prompt):
        return (
            TracedFunction("Prompt", None, prompt)
            if inspect.iscoroutinefunction(prompt)
            else TracedFunction("Prompt", prompt)
        )
    if not isinstance(prompt, Runnable):
        raise ValueError(f"A prompt is a text, a SystemMessage, a function or a Runnable, not {type(prompt)}")
    return prompt


def _model_step(model: Any) -> Any:
    steps = model.steps if isinstance(model, RunnableSequence) else ()
    return next((step for step in steps if isinstance(step, (RunnableBinding, BaseChatModel))), model)


def chat_model_in(chain: Any) -> BaseChatModel:
    step = _model_step(chain)
    model = step.bound if isinstance(step, RunnableBinding) else step
    if not isinstance(model, BaseChatModel):
        raise TypeError(f"A response_format needs a chat model, bound or not; got {type(model)}")
    return model


def needs_binding(model: Any, tools: Sequence[BaseTool], provider_tools: int = 0) -> bool:
    """False if the model has these tools already. Having others is an error."""
    step = _model_step(model)
    if not (isinstance(step, RunnableBinding) and "tools" in step.kwargs):
        return True
    bound = step.kwargs["tools"]
    if len(bound) != len(tools) + provider_tools:
        raise ValueError(
            f"The model is bound to {len(bound)} tools, but the agent has {len(tools) + provider_tools}"
        )
    names = {(spec["function"] if spec.get("type") == "function" else spec).get("name") for spec in bound}
    if missing := [tool.name for tool in tools if tool.name not in names]:
        raise ValueError(f"The model is bound to other tools than the agent's; it lacks {', '.join(missing)}")
    return False


def unanswered(replies: Sequence[Any], messages: Sequence[Any]) -> list[Any]:
    """The tool calls of `replies` that no `ToolMessage` among `messages` answers."""
    answered = {message.tool_call_id for message in _only(ToolMessage, messages)}
    return [
        call for reply in _only(AIMessage, replies) for call in reply.tool_calls if call["id"] not in answered
    ]


def _only(kind: type, messages: Sequence[Any]) -> list[Any]:
    """Each class is asked once, since `isinstance` is slow on a pydantic class and a chat is long."""
    kinds = {one for one in set(map(type, messages)) if issubclass(one, kind)}
    return [message for message in messages if type(message) in kinds]


def check_history(messages: Sequence[Any]) -> None:
    if calls := unanswered(messages, messages):
        raise ValueError(
            f"INVALID_CHAT_HISTORY: each tool call needs a ToolMessage, and these have none: {calls[:3]}"
        )


def _lacks_steps(reply: Any, remaining: int | None) -> bool:
    if remaining is None or not isinstance(reply, AIMessage):
        return False
    return remaining < (2 if reply.tool_calls else 1)
