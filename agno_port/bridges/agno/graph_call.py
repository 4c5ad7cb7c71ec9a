"""One call of an exported graph: from an input or resume values, to the end or the next pause.

The session's record says whether a run is waiting, and for what. A continued run is held to that record, not
to what its client sends. The record's `waiting` is cleared, durably, before any node runs, so resume values
count once. When the graph stops, the thread and any new pause are written back, even after a failure.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from agno.workflow import StepInput, StepOutput, Workflow
from agno.workflow import step as agno_step

from agno_port.bridges.agno import pauses, sessions, values
from agno_port.bridges.agno.driver import Driver, GraphOutline
from agno_port.bridges.agno.sessions import Sessions
from agno_port.bridges.agno.values import FromText
from agno_port.checkpoint.codec.copies import detached
from agno_port.compiled import CompiledGraph
from agno_port.errors import ConflictError


@dataclass
class ExportSource:
    """The graph behind an export, with its settings."""

    graph: CompiledGraph
    outline: GraphOutline
    context: Any
    from_text: FromText | None
    sessions: Sessions = field(default_factory=Sessions)

    @property
    def has_lasting_saver(self) -> bool:
        """If so it keeps the threads, even beside an Agno database: it may hold some already."""
        saver = self.graph.checkpointer
        return bool(saver) and "InMemorySaver" not in (kind.__name__ for kind in type(saver).__mro__)


_NOT_FOR_LATER = ("callbacks", "run_id", "checkpoint_id")  # they belong to one call
# Agno puts these into every session_state, and a graph may have fields of the same names.
_AGNOS_KEYS = {"workflow_id", "workflow_name", "current_session_id", "current_run_id", "current_user_id"}


class GraphCall:
    """What happens each time Agno enters the graph's Loop. Agno turns `driver` within `running`."""

    driver: Driver | None = None  # None if the graph is not to move: its pause has no answer yet
    pause: pauses.Pause | None = None
    _rejection = ""  # about the last answer

    def __init__(
        self, source: ExportSource, workflow: Workflow, request: StepInput, given: Any, *, is_async: bool
    ) -> None:
        self._source, self._request, self._is_async = source, request, is_async
        self._run, self._session = given["workflow_run_response"], given["workflow_session"]
        self._session_state = given["run_context"].session_state or {}
        self._id: str = self._session.session_id
        self._session_store = workflow.db and sessions.SessionStore(
            workflow.db, workflow.id, self._id, is_async=is_async
        )
        self._has_thread = bool(self._session_store or source.graph.checkpointer)
        self._is_continued = bool(self._run.step_results)
        self.has_tokens = bool(given.get("stream_executor_events"))  # which only a streamed run is given

    @asynccontextmanager
    async def running(self, *, is_streamed: bool = False) -> AsyncIterator[None]:
        if not self._is_continued:
            self._run.input = values.shown(self._run.input)  # Agno drops a run that is not JSON
        with self._source.sessions.claim(self._id) if self._has_thread else nullcontext():
            record = await self._read()
            waiting = record.get("waiting")
            if not self._is_continued:
                input, settings = self._input(), self._settings()
            elif not waiting or waiting["run_id"] != self._run.run_id:
                raise ConflictError(f"Run {self._run.run_id} no longer waits: its session has moved on")
            else:
                requirement = (self._run.step_requirements or [None])[-1]
                if not pauses.is_answered(waiting["pause"], requirement):
                    self.pause = waiting["pause"]
                    yield
                    return
                input = pauses.take_answer(waiting["pause"], requirement)
                settings = (
                    values.from_stored(waiting["settings"]) if self._session_store else waiting["settings"]
                )
            if is_streamed and self._has_thread:  # its reader could edit the input while the run goes on
                input = detached(input)
            async with self._driven(record, input, settings):
                yield

    @property
    def run_id(self) -> str:
        return str(self._run.run_id)

    def output(self, done: StepOutput) -> StepOutput:
        """Agno's own account of its loop, with the graph's result or pause added."""
        if self.driver is None or self._rejection:
            earlier = self._run.step_results[-1]
            done.content = earlier.content
        else:
            result = self.driver.result()
            content = values.content_of(result, self._source.outline) if self.pause is None else None
            values.keep_result(done, result, content, self.driver.tree_of)
        if self.pause is None:
            last = StepOutput(step_name="__result__", content=content)
        else:
            last = StepOutput(step_name="__pause__", content=self.pause)
            self._run.content = self._rejection + pauses.message_of(self.pause)
            done.requires_iteration_review_pause = True  # the one pause that Agno heeds in a Loop
        done.success, done.steps = True, [*(done.steps or ()), last]
        return done

    @asynccontextmanager
    async def _driven(self, record: sessions.Record, input: Any, settings: Any) -> AsyncIterator[None]:
        source, graph, saver = self._source, self._source.graph, None
        if self._session_store and not source.has_lasting_saver:
            saver = sessions.saver_from(record, self._id)
            graph = graph.copy({"checkpointer": saver})
        context = settings.get("context", source.context)
        config = self._addressed(settings.get("config") or {})
        self.driver = driver = Driver(
            graph, input, config, context, is_async=self._is_async, has_tokens=self.has_tokens
        )
        if waiting := record.pop("waiting", None):
            await self._write(record)  # before any node runs, so that no answer counts twice
        try:
            async with driver.running():
                yield
            if driver.is_paused:
                self._check_can_pause(driver)
                self._wait(record, pauses.new_pause(driver.interrupts, driver.stops), settings)
        except Exception as error:
            if not (self._is_continued and driver.rejects_resume_value(error)):
                raise
            self._rejection = f"The answer was refused: {error}\n"
            self._wait(record, waiting["pause"], settings)
        finally:
            if saver is not None:
                record["thread"] = sessions.thread_in(saver, self._id)
            await self._write(record)

    def _input(self) -> Any:
        request, source = self._request, self._source
        if request.images or request.videos or request.audio or request.files:
            raise ValueError("An exported graph takes no Agno media: put it in the input's messages")
        input: Any = request.input
        if self._extras().get("resume"):
            if input is not None:
                raise ValueError("A run that resumes the session's thread takes no input")
            return None
        if isinstance(input, str):
            convert = source.from_text
            input = convert(input) if convert else values.input_from_text(input, source.outline)
        if input is None or isinstance(input, dict):
            # Taken out, or a reducer would be given them again on each run.
            keys = [
                key for key in source.outline.input_keys if key in self._session_state.keys() - _AGNOS_KEYS
            ]
            return {key: self._session_state.pop(key) for key in keys} | (input or {})
        return input

    def _extras(self) -> dict[str, Any]:
        extras = self._request.additional_data
        return extras if isinstance(extras, dict) else {}

    def _settings(self) -> dict[str, Any]:
        return {key: value for key, value in self._extras().items() if key in ("config", "context")}

    def _addressed(self, config: Any) -> Any:
        if not self._has_thread:
            return config
        configurable = config.get("configurable") or {}
        if str(named := configurable.get("thread_id", config.get("thread_id", self._id))) != self._id:
            raise ValueError(f"An export's thread is its session: pass session_id={str(named)!r}")
        return {**config, "configurable": {**configurable, "thread_id": self._id}}

    def _check_can_pause(self, driver: Driver) -> None:
        text = pauses.message_of(pauses.new_pause(driver.interrupts, driver.stops))
        if not self._has_thread:
            raise RuntimeError(
                f"The graph waits for a person ({text!r}), and nothing could keep it until they answer. "
                "Pass a db to to_agno."
            )
        if agno_step._nested_workflow_depth.get():
            raise RuntimeError(
                f"The graph waits for a person ({text!r}), but Agno goes past the pause of a Workflow that "
                "is a step of another. Run the export on its own."
            )

    def _wait(self, record: sessions.Record, pause: pauses.Pause, settings: dict[str, Any]) -> None:
        config = _for_later(settings.get("config") or {})
        config["configurable"] = _for_later(config.get("configurable") or {})
        kept: Any = {**settings, "config": config}
        try:
            kept = values.to_stored(kept) if self._session_store else kept
        except TypeError as error:
            raise TypeError(f"The run cannot pause. {error}. Or give it to to_agno instead.") from None
        record["waiting"] = {"run_id": self._run.run_id, "pause": pause, "settings": kept}
        self.pause = pause

    async def _read(self) -> sessions.Record:
        if self._session_store:
            return dict(await self._session_store.read(self._run.user_id))
        return dict(self._source.sessions.waiting.get(self._id, {}))

    async def _write(self, record: sessions.Record) -> None:
        if self._session_store:
            await self._session_store.write(self._session, record)
        elif "waiting" in record:
            self._source.sessions.waiting[self._id] = record
        else:
            self._source.sessions.waiting.pop(self._id, None)


def _for_later(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _NOT_FOR_LATER}
