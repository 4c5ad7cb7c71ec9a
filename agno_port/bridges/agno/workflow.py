"""The Workflow that `to_agno` returns."""

from __future__ import annotations

import uuid
from typing import Any

from agno.db.base import AsyncBaseDb
from agno.run import RunStatus
from agno.session.workflow import WorkflowSession
from agno.workflow import Workflow

from agno_port.bridges.agno import sessions, values
from agno_port.bridges.agno.driver import outline_of
from agno_port.bridges.agno.graph_call import ExportSource
from agno_port.bridges.agno.steps import GraphLoop
from agno_port.compiled import CompiledGraph
from agno_port.errors import ConflictError, UnsupportedFeatureError
from agno_port.state_graph import StateGraph
from agno_port.sync_async import maybe_await, run_sync


class ExportedWorkflow(Workflow):
    """An Agno Workflow that runs a graph, and keeps the graph's thread in its session."""

    source: ExportSource
    _newest_unnamed: str | None = None  # the session of the last run that was given none

    def result(self, run: Any) -> Any:
        """What `invoke` would have returned, from a run's output, stored or not, or its completed event."""
        return values.result_in(run)

    def get_state(self, session_id: str) -> Any:
        """The session's `StateSnapshot`."""
        graph = run_sync(self._graph_for(session_id, is_async=False))
        return graph.get_state({"configurable": {"thread_id": session_id}})

    async def aget_state(self, session_id: str) -> Any:
        graph = await self._graph_for(session_id, is_async=True)
        return await graph.aget_state({"configurable": {"thread_id": session_id}})

    def continue_run(self, run_response: Any = None, **options: Any) -> Any:
        """Agno trusts the caller's copy of a run, though another may have been answered or rejected."""
        if run_response is not None and self.db is not None and not isinstance(self.db, AsyncBaseDb):
            _refuse_if_over(super().get_session(run_response.session_id), run_response)
        continued = super().continue_run(run_response, **options)
        self._forget_if_rejected(run_response)
        return continued

    async def acontinue_run(self, run_response: Any = None, **options: Any) -> Any:
        if run_response is not None and self.db is not None:
            _refuse_if_over(await super().aget_session(run_response.session_id), run_response)
        continued = await super().acontinue_run(run_response, **options)
        self._forget_if_rejected(run_response)
        return continued

    def deep_copy(self, *, update: dict[str, Any] | None = None) -> ExportedWorkflow:
        """AgentOS takes one for each request. Agno would rebuild our Loop as a plain one."""
        duplicate = super().deep_copy(update=update)
        assert isinstance(duplicate, ExportedWorkflow)
        return duplicate._running(self.source)

    def get_session(self, session_id: str | None = None, *args: Any, **kwargs: Any) -> WorkflowSession | None:
        return self._paused_in_memory(session_id) or super().get_session(session_id, *args, **kwargs)

    async def aget_session(
        self, session_id: str | None = None, *args: Any, **kwargs: Any
    ) -> WorkflowSession | None:
        return self._paused_in_memory(session_id) or await super().aget_session(session_id, *args, **kwargs)

    def get_run_output(self, run_id: str, session_id: str | None = None, user_id: str | None = None) -> Any:
        session_id = session_id or run_sync(self._session_of(run_id, is_async=False))
        return values.with_exact_content(super().get_run_output(run_id, session_id, user_id))

    async def aget_run_output(
        self, run_id: str, session_id: str | None = None, user_id: str | None = None
    ) -> Any:
        session_id = session_id or await self._session_of(run_id, is_async=isinstance(self.db, AsyncBaseDb))
        return values.with_exact_content(await super().aget_run_output(run_id, session_id, user_id))

    def get_last_run_output(self, session_id: str | None = None) -> Any:
        return values.with_exact_content(super().get_last_run_output(session_id or self._newest_unnamed))

    async def aget_last_run_output(self, session_id: str | None = None) -> Any:
        run = await super().aget_last_run_output(session_id or self._newest_unnamed)
        return values.with_exact_content(run)

    def read_or_create_session(self, session_id: str, user_id: str | None = None) -> WorkflowSession:
        """What a run starts from. It needs no earlier run, and reading them would cost more each turn."""
        found = None
        if self._skips_runs and not isinstance(self.db, AsyncBaseDb):
            found = run_sync(self._session_store(session_id, False).without_runs(user_id))
        return found or super().read_or_create_session(session_id, user_id)

    async def aread_or_create_session(self, session_id: str, user_id: str | None = None) -> WorkflowSession:
        found = self._skips_runs and await self._session_store(session_id, True).without_runs(user_id)
        return found or await super().aread_or_create_session(session_id, user_id)

    def save_run(
        self, run: Any, session_id: str, user_id: str | None = None, run_index: int | None = None
    ) -> None:
        super().save_run(run, session_id, user_id, None if self._skips_runs else run_index)

    async def asave_run(
        self, run: Any, session_id: str, user_id: str | None = None, run_index: int | None = None
    ) -> None:
        await super().asave_run(run, session_id, user_id, None if self._skips_runs else run_index)

    def save_session(self, session: WorkflowSession) -> None:
        if self.db is None or isinstance(self.db, AsyncBaseDb):
            return super().save_session(session)
        return run_sync(
            self._session_store(session.session_id, False).carry_over(session, super().save_session)
        )

    async def asave_session(self, session: WorkflowSession) -> None:
        if self.db is None:
            return await super().asave_session(session)
        save = super().asave_session if isinstance(self.db, AsyncBaseDb) else super().save_session
        return await self._session_store(session.session_id, True).carry_over(session, save)

    @property
    def _skips_runs(self) -> bool:
        return sessions.numbers_runs(self.db) and not self.cache_session  # runs are looked up in that

    def _initialize_session(
        self, session_id: str | None = None, user_id: str | None = None
    ) -> tuple[str, str | None]:
        """Agno would keep the first id that it makes up, and put every later caller into that thread."""
        if not (session_id or self.session_id):
            session_id = self._newest_unnamed = str(uuid.uuid4())
        return super()._initialize_session(session_id or None, user_id)

    async def _session_of(self, run_id: str, *, is_async: bool) -> str | None:
        if self.db is None or self.session_id or (isinstance(self.db, AsyncBaseDb) and not is_async):
            return self.session_id or self._newest_unnamed
        row = await maybe_await(is_async, self.db.get_run(run_id, deserialize=False))
        session_id: str | None = row.get("session_id") if row else self._newest_unnamed
        return session_id

    def _running(self, source: ExportSource) -> ExportedWorkflow:
        self.source, self.steps = source, [GraphLoop(source, self)]
        return self

    def _session_store(self, session_id: str, is_async: bool) -> sessions.SessionStore:
        return sessions.SessionStore(self.db, self.id, session_id, is_async=is_async)

    def _paused_in_memory(self, session_id: str | None) -> WorkflowSession | None:
        """Agno continues no run without its session, though the graph's checkpointer has all it takes."""
        if self.db is None and session_id is not None and session_id in self.source.sessions.waiting:
            return WorkflowSession(session_id=session_id, workflow_id=self.id, session_data={})
        return None

    def _forget_if_rejected(self, run: Any) -> None:
        if run is not None and run.status == RunStatus.cancelled:
            self.source.sessions.forget(run.session_id, run.run_id)

    async def _graph_for(self, session_id: str, *, is_async: bool) -> CompiledGraph:
        if self.db is None or self.source.has_lasting_saver:
            return self.source.graph
        if isinstance(self.db, AsyncBaseDb) and not is_async:
            raise ValueError("With an async database, use aget_state")
        record = await self._session_store(session_id, is_async).read()
        return self.source.graph.copy({"checkpointer": sessions.saver_from(record, session_id)})


def _refuse_if_over(session: WorkflowSession | None, run: Any) -> None:
    stored = session.get_run(run.run_id) if session else None
    if stored is not None and stored.status in (RunStatus.completed, RunStatus.cancelled):
        raise ConflictError(f"Run {run.run_id} no longer waits: it has been answered or rejected")


def export(
    graph: Any, config: Any, context: Any, from_text: values.FromText | None, options: dict[str, Any]
) -> ExportedWorkflow:
    if running := sorted(options.keys() & {"steps", "agent"}):
        raise TypeError(f"to_agno() takes no {running[0]}: the graph decides what runs")
    compiled = _compiled(graph)
    if compiled.step_timeout:
        raise UnsupportedFeatureError("step_timeout in an Agno export (give the nodes a timeout)")
    if config:
        compiled = compiled.with_config(config)
    defaults: dict[str, Any] = {"name": compiled.get_name(), "telemetry": False}
    if (thread_id := (compiled.config or {}).get("configurable", {}).get("thread_id")) is not None:
        defaults["session_id"] = str(thread_id)
    workflow = ExportedWorkflow(**defaults | options)
    workflow.initialize_workflow()  # type: ignore[no-untyped-call]
    return workflow._running(ExportSource(compiled, outline_of(compiled), context, from_text))


def _compiled(graph: Any) -> CompiledGraph:
    if isinstance(graph, StateGraph):
        graph = graph.compile()
    if isinstance(graph, CompiledGraph):
        return graph
    from agno_port.workflow.builder import AgnoWorkflow

    if isinstance(graph, AgnoWorkflow):
        raise UnsupportedFeatureError(
            "exporting an AgnoWorkflow, whose state lives in its manager (build it as a StateGraph)"
        )
    if not any(kind.__module__.startswith("langgraph.") for kind in type(graph).__mro__):
        raise TypeError(f"to_agno() takes a StateGraph, compiled or not; got {type(graph).__name__}")
    from agno_port.bridges.langgraph import porting  # LangGraph may not be installed

    return porting.port(graph)
