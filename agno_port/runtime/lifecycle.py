"""What every driver does before the first step and after the last."""

from __future__ import annotations

from typing import Any

from agno_port import sync_async
from agno_port.runtime import callbacks, starting
from agno_port.runtime.run import Run


async def begin(run: Run) -> None:
    if run.thread is not None:
        await run.thread.log.begin()
    listeners: list[Any] = []
    if not run.sink.own_modes.isdisjoint(("messages", "tools")):
        from agno_port.runtime.streaming.handlers import MessageListener, ToolListener

        if "messages" in run.sink.own_modes:
            listeners += run.interop.message_listeners(run, MessageListener(run))
        if "tools" in run.sink.own_modes:
            listeners.append(ToolListener(run))
    if not run.is_nested:
        callbacks.drop_stream_listeners(run.config)  # a graph with its own thread streams for itself
    if listeners or (callbacks.anyone_listens(run.config) and run.is_traced):
        name = run.config.get("run_name") or run.options.name
        integration = "langgraph" if run.plan.flags.names_integration else ""
        span = await callbacks.open_span(run.config, name, run.input, run.is_async, integration)
        span.inheritable_handlers = [*span.inheritable_handlers, *listeners]
        run.use_span(span)
    await starting.start(run)
    if run.is_resuming and run.span is not None:
        await run.interop.announce(run, "pending", None)


async def stop(run: Run, error: BaseException | None) -> None:
    """Save what is still unsaved. An interrupt ends a root run quietly; other errors are raised again."""
    await run.close(has_failed=error is not None)
    if isinstance(error, run.interop.interrupts):
        run.pause(error)
        if run.span is not None:
            await run.interop.announce(run, run.status, tuple(error.args[0]) if error.args else ())
    elif error is not None:
        raise error


async def end(run: Run, error: BaseException | None) -> None:
    if run.thread is not None:
        await run.thread.log.end()
    if run.span is not None:
        told = (
            run.span.on_chain_error(error)
            if error
            else run.span.on_chain_end(run.shown.of(run.machine.values))
        )
        await sync_async.maybe_await(run.is_async, told)
