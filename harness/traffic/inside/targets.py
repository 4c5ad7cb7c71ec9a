"""Telling the target's graphs from others, and the app's imports from the rest of what a process does."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType, ModuleType
from typing import Literal
from weakref import WeakSet

from harness.frameworks import adapters
from harness.patching.frames import callers, is_app

_real_path = functools.cache(os.path.realpath)


class Targets:
    """`attribute` of `file` is a graph, a builder, or a function that returns one."""

    def __init__(self, file: str, attribute: str) -> None:
        self._file, self._attribute = file, attribute
        self._built: WeakSet[object] = WeakSet()  # what stands for the graphs that were compiled from it
        # `langgraph dev` loads a file once for each of its graphs, and each module replaces the one before.
        self._modules: dict[ModuleType, None] = {}

    def compiled(self, builder: object, graph: object) -> None:
        if any(builder is one for one in self._found()) or any(map(self._is_the_function, callers())):
            for one in adapters.identities(graph):
                with suppress(TypeError):  # it cannot be held weakly; another of them can
                    self._built.add(one)

    def has(self, graph: object) -> bool:
        """Copies count, such as those that `with_config` and `port` make."""
        graphs = filter(adapters.is_graph, self._found())
        known = [*self._built, *(one for graph in graphs for one in adapters.identities(graph))]
        return not set(map(id, known)).isdisjoint(map(id, adapters.identities(graph)))

    def loading(self) -> Literal["target", "other"] | None:
        """Which of the app's modules the running code is importing. Building the target counts too."""
        kind: Literal["other"] | None = None
        for frame in callers():
            if self._is_the_function(frame):
                return "target"
            if frame.f_code.co_name != "<module>" or not is_app(frame):
                continue
            file, is_script = (
                _real_path(frame.f_code.co_filename),
                frame.f_globals.get("__name__") == "__main__",
            )
            if file == self._file:
                if not (is_script and self._attribute.partition(".")[0] in frame.f_globals):
                    return "target"
            elif file.endswith("__init__.py") and self._file.startswith(file.removesuffix("__init__.py")):
                return "target"
            elif not is_script:
                kind = "other"
        return kind

    def _is_the_function(self, frame: FrameType) -> bool:
        code = frame.f_code
        return code.co_qualname == self._attribute and _real_path(code.co_filename) == self._file

    def _found(self) -> Iterator[object]:
        self._modules.update(dict.fromkeys(modules_in(self._file)))
        for module in list(self._modules):
            with suppress(AttributeError):
                yield functools.reduce(getattr, self._attribute.split("."), module)


def modules_in(file: str) -> list[ModuleType]:
    """A script that starts a server may be imported again by its name."""
    return list(filter(None, map(sys.modules.get, _names_of(file, len(sys.modules)))))


@functools.lru_cache(maxsize=8)
def _names_of(file: str, _count: int) -> list[str]:
    base, loaded = os.path.basename(file), list(sys.modules.items())
    files = ((name, str(vars(one).get("__file__"))) for name, one in loaded if type(one) is ModuleType)
    return [name for name, own in files if own.endswith(base) and _real_path(own) == file]
