"""Our `Command`, `Send`, policies and the like count as instances of LangGraph's, whenever they were made.

The classes' layouts rule out inheritance. `isinstance` also asks an object for its `__class__`, as proxies
rely on, so ours answer with LangGraph's. Its savers then store that name, and open the thread without us.
"""

from __future__ import annotations

import operator
from typing import Any

from agno_port import control, namesakes, policies, results
from agno_port.bridges.langgraph import compat
from agno_port.compat import base_classes
from agno_port.state.updates import command_writes

with compat.expecting_names():
    from langgraph import types

    _PAIRS: dict[type, Any] = {
        control.Command: types.Command,
        control.Send: types.Send,
        control.Overwrite: compat.since("Overwrite", "types.Overwrite"),
        results.Interrupt: types.Interrupt,
        policies.RetryPolicy: types.RetryPolicy,
        policies.TimeoutPolicy: compat.since("timeouts", "types.TimeoutPolicy"),
    }
_LANGGRAPH_CLASSES: dict[type, Any] = {}


def _set_reported_class(engine_class: Any) -> None:
    langgraph_class = next(
        _LANGGRAPH_CLASSES[base] for base in engine_class.__mro__ if base in _LANGGRAPH_CLASSES
    )
    # `dataclasses.replace` calls `__class__`, and must not lose an app's subclass.
    body = {
        "__module__": engine_class.__module__,
        "__new__": lambda _, *args, **kwargs: engine_class(*args, **kwargs),
    }
    engine_class._reported_class = (
        langgraph_class
        if engine_class in _LANGGRAPH_CLASSES
        else type(engine_class.__name__, (langgraph_class,), body)
    )
    for subclass in engine_class.__subclasses__():
        _set_reported_class(subclass)


class _AsLangGraphClass(base_classes.InteropValue):
    __slots__ = ()
    # Every failing `isinstance` reads it, so it runs no Python.
    __class__ = property(operator.attrgetter("_reported_class"))

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _set_reported_class(cls)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """pickle refuses its usual constructor for an object with another `__class__`."""
        return (namesakes.blank, *object.__reduce_ex__(self, 2)[1:])


def _is_instance(cls: type, value: Any) -> bool:
    return type(value) is _LANGGRAPH_CLASSES.get(cls) or type.__instancecheck__(cls, value)


def pair(engine_class: type, langgraph_class: type) -> None:
    """Make the objects of each class instances of the other."""
    _LANGGRAPH_CLASSES[engine_class] = langgraph_class
    _set_reported_class(engine_class)
    engine_class.__bases__ = (
        _AsLangGraphClass,
        *(base for base in engine_class.__bases__ if base is not base_classes.InteropValue),
    )


for _engine_class, _langgraph_class in _PAIRS.items():
    if _langgraph_class:
        pair(_engine_class, _langgraph_class)
results.StateSnapshot.__bases__ += (types.StateSnapshot,)  # by which a server tells a subgraph's state
control.Command._update_as_tuples = command_writes  # type: ignore[attr-defined]
base_classes.InteropType.__instancecheck__ = _is_instance  # type: ignore[method-assign]
