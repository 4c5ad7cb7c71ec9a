"""Installing the seams and the probes in a process of the user's, just before the app's first code runs."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from harness import per_run
from harness.capture.nondeterminism.sequences import SequenceTracker
from harness.capture.nondeterminism.sources import Nondeterminism
from harness.capture.programs import Programs
from harness.capture.recorder import Recorder
from harness.capture.seams import functions
from harness.capture.seams import install as seams
from harness.capture.storage import native_libraries
from harness.capture.tracebacks import Tracebacks
from harness.formats.readings import Readings
from harness.frameworks import adapters
from harness.isolation import audit, connections, file_calls, paths
from harness.observe import graph_methods
from harness.observe.observer import Observer
from harness.patching import method_hooks
from harness.patching.frames import count_as_app, is_app_code
from harness.patching.wrapping import Wrap, when_imported
from harness.runner import langgraph_json, loading
from harness.traffic.inside import runs, sessions
from harness.traffic.inside.idle import IdleRecorder, SessionPatches
from harness.traffic.inside.process import Process
from harness.traffic.inside.sessions import guarded, routed
from harness.traffic.inside.targets import modules_in
from harness.traffic.inside.watchers import SessionObserver
from harness.traffic.messages import ORDER_VARIABLE, Order

# What `langgraph dev --allow-blocking` sets. Without it, that server fails the recorder's own I/O.
_ALLOW_BLOCKING = "LANGGRAPH_ALLOW_BLOCKING"
_KINDS = {
    "invoke": method_hooks.as_function,
    "ainvoke": method_hooks.as_coroutine,
    "stream": method_hooks.as_generator,
    "astream": method_hooks.as_async_generator,
    "bulk_update_state": method_hooks.as_function,
    "abulk_update_state": method_hooks.as_coroutine,
}


def main() -> None:
    if _ALLOW_BLOCKING in os.environ:
        os.environ[_ALLOW_BLOCKING] = "true"
    process = Process(Order(**json.loads(os.environ[ORDER_VARIABLE])))
    scenario = process.scenario
    source = loading.split(langgraph_json.launch(scenario.settings.target, scenario.root).reference)[0]
    if not loading.is_file(source):
        count_as_app(source)
    sessions.install()
    per_run.keep_apart(lambda: session.state if (session := sessions.current()) else {})
    idle = IdleRecorder()
    tape = routed(
        Recorder, lambda one: one.recorder, lambda: idle, add_live_listener=process.live_listeners.append
    )
    tracker = routed(
        SequenceTracker,
        lambda one: one.tracker,
        lambda: SequenceTracker(Readings(), idle, sessions.locate, is_live=True),
    )
    process.nondeterminism = Nondeterminism(tape, sessions.locate, None, tracker, SessionPatches())
    process.tracebacks = Tracebacks(tape, None)
    process.tracebacks.install()
    process.environment.install()
    guard = seams.install(tape)
    Programs(guard).install()
    native_libraries.install_readers(guard)
    _watch_the_disk(process)
    watcher: Any = SimpleNamespace(
        compiled=guarded(process.targets.compiled), loaded=guarded(runs.note_loaded), saved=runs.note_saved
    )
    adapters.record_many(tape, watcher)
    wrappers = functools.partial(_run_wrappers, process)
    observer = routed(Observer, lambda one: one.observer, SessionObserver, run_wrappers=wrappers)
    adapters.observe(observer)
    SessionObserver.follow_into_threads()
    for name in scenario.settings.captures:
        _capture(process, tape, name)
    process.watch_imports()


def _run_wrappers(process: Process, engine: str, shape_of: Callable[[Any], Any]) -> dict[str, Wrap]:
    """The probe's own, each inside one that gives a run of the target its session."""

    def new_tracer(*call: Any) -> Any:
        session = sessions.current()
        return session.observer.new_tracer(engine, shape_of, *call) if session and session.disk else None

    def wrap(name: str, traced: Wrap, original: Callable[..., Any]) -> Callable[..., Any]:
        begin, inner = functools.partial(process.begin, name), traced(original)
        if name in _KINDS:
            return _KINDS[name](begin, inner)
        events = method_hooks.as_async_generator(begin, inner)

        @functools.wraps(original)
        def astream_events(*args: Any, **options: Any) -> Any:
            return (events if graph_methods.gives_plain_events(options) else inner)(*args, **options)

        return astream_events

    return {
        name: functools.partial(wrap, name, one) for name, one in graph_methods.wrappers(new_tracer).items()
    }


def _watch_the_disk(process: Process) -> None:
    def to(part: str, method: str) -> Callable[..., Any]:
        def tell(*args: Any) -> None:
            if (session := sessions.entered()) and session.disk:
                getattr(getattr(session.disk, part), method)(*args)

        return guarded(tell)

    def note_source(_: str, arguments: tuple[Any, ...]) -> None:
        file = getattr(arguments[0], "co_filename", "<")
        if is_app_code("", file):
            with suppress(OSError):
                process.sources.setdefault(os.path.abspath(file), paths.real.stat(file).st_mtime_ns)

    files: Any = SimpleNamespace(wants_reads=True, used=to("files", "used"), moved=to("files", "moved"))
    statements: Any = SimpleNamespace(
        connecting=to("statements", "connecting"), executed=to("statements", "executed")
    )
    file_calls.install(report_to=files)
    connections.install(report_to=statements)
    audit.listen(("tempfile.mkstemp", "tempfile.mkdtemp"), to("files", "note_temporary"))
    audit.listen(("shutil.copymode", "shutil.copystat"), to("files", "note_copied_mode"))
    audit.listen(("exec",), note_source)


def _capture(process: Process, tape: Recorder, name: str) -> None:
    """Once its module is loaded. A script is loaded only when it ends, so it is looked up as a run begins."""
    source, done = loading.split(name)[0], list[Any]()
    path = (process.scenario.root / source).resolve() if loading.is_file(source) else None

    def capture(*modules: Any) -> None:
        for module in (one for one in modules if one not in done):
            done.append(module)
            try:
                functions.capture(tape, name, loading.attribute_of(module, name))
            except Exception as error:
                print(f"agno-port: {error}", file=sys.stderr)

    when_imported(loading.import_name(path)[1] if path else source, capture)
    if path:
        process.before_the_first_run.append(lambda: capture(*modules_in(str(path))))
