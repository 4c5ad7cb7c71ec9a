"""What the seams get outside any run, such as in a server's other endpoints. It keeps nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

from harness.capture.recorder import Recorder
from harness.capture.tape import NoCodec, Request
from harness.formats.recording import Call
from harness.formats.trace import Place
from harness.patching.app_only import AppOnlyPatches, ForLibrary
from harness.secrets.scrubber import Secrets
from harness.traffic.inside import sessions


class IdleRecorder(Recorder):
    """Lets each call through."""

    def __init__(self) -> None:
        super().__init__(Secrets({}), sessions.locate)

    @property
    def secrets(self) -> Secrets:
        return Secrets({})

    @secrets.setter
    def secrets(self, _: Secrets) -> None: ...

    def described(self, describe: Callable[..., Request], *call: Any) -> Request:
        return Request("function", "", {}, NoCodec())

    def open(self, request: Request) -> tuple[Call, bool]:
        return Call("function", "", Place([]), {}), True

    def call(self, request: Request, function: Callable[[], Any]) -> Any:
        return function()

    acall = stream = astream = call

    def live(self, call: Call) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    def is_below_a_client(self) -> bool:
        return True

    def before_saving(self, complete: Callable[[], None]) -> None: ...


class SessionPatches(AppOnlyPatches):
    """Outside a session, the app and its libraries get the real clock and the real generators."""

    def patch_function(
        self,
        module: ModuleType,
        name: str,
        function: Callable[..., Any],
        for_library: ForLibrary | None = None,
    ) -> None:
        super().patch_function(module, name, *_in_sessions(function, for_library, vars(module)[name]))

    def patch_class_method(
        self, cls: type, name: str, function: Callable[..., Any], for_library: ForLibrary | None = None
    ) -> None:
        bind = vars(cls)[name].__get__

        def real(owner: type, *args: Any, **options: Any) -> Any:
            return bind(None, owner)(*args, **options)

        super().patch_class_method(cls, name, *_in_sessions(function, for_library, real))


def _in_sessions(
    function: Callable[..., Any], for_library: ForLibrary | None, real: Callable[..., Any]
) -> tuple[Callable[..., Any], ForLibrary | None]:
    def either(noted: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        return (noted if sessions.current() else real)(*args, **options)

    def of_library(frame: Any) -> Callable[..., Any] | None:
        found = for_library(frame) if for_library else None
        return found and functools.partial(either, found)

    return functools.partial(either, function), for_library and of_library
