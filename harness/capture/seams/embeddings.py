"""The embeddings seam, for any subclass of LangChain's `Embeddings`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langchain_core.embeddings import Embeddings

from harness.capture.arguments import freeze_argument
from harness.capture.seams import models
from harness.capture.tape import Codec, Request, Tape
from harness.patching.wrapping import Wrap, wrap_in_subclasses

_SETTINGS = ("dimensions", "size", "task_type", "output_dimensionality")


def install(tape: Tape) -> None:
    def through(what: str, *, is_async: bool) -> Wrap:
        def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
            def call(model: Any, /, *args: Any, **kwargs: Any) -> Any:
                request = tape.described(_request, tape, model, what, args, kwargs)
                return tape.call(request, lambda: method(model, *args, **kwargs))

            async def acall(model: Any, /, *args: Any, **kwargs: Any) -> Any:
                request = tape.described(_request, tape, model, what, args, kwargs)
                return await tape.acall(request, lambda: method(model, *args, **kwargs))

            return acall if is_async else call

        return wrap

    wraps = {
        f"{prefix}embed_{what}": through(what, is_async=bool(prefix))
        for what in ("documents", "query")
        for prefix in ("", "a")
    }
    wrap_in_subclasses(Embeddings, wraps)


def _request(tape: Tape, model: Any, what: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
    given = {str(position): value for position, value in enumerate(args)} | kwargs
    texts = given.pop(next((name for name in ("0", "texts", "text") if name in given), ""), None)
    fields = {name: getattr(model, name, None) for name in _SETTINGS}
    settings = {name: value for name, value in fields.items() if isinstance(value, (int, str))} | given
    content = {what: texts, "settings": settings} if settings else {what: texts}
    return Request("embedding", models.introduce(tape, model), freeze_argument(content), Codec())
