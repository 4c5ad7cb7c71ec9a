"""Our `Command`, `Send`, policies and the like count as instances of LangGraph's, whenever they were made.

The classes' layouts rule out inheritance. `isinstance` also asks an object for its `__class__`, as proxies
rely on, so ours answer with LangGraph's. Its savers then store that name, and open the thread without us.
"""

from __future__ import annotations

import operator
from typing import Any

from agno_port import control, namesakes, policies, results
from agno_port.bridges.langgraph import compat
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
_THEIRS = {ours: theirs for ours, theirs in _PAIRS.items() if theirs}


def _set_reported_class(ours: Any) -> None:
    theirs = next(_THEIRS[base] for base in ours.__mro__ if base in _THEIRS)
    # `dataclasses.replace` calls `__class__`, and must not lose an app's subclass.
    body = {"__module__": ours.__module__, "__new__": lambda _, *args, **kwargs: ours(*args, **kwargs)}
    ours._reported_class = theirs if ours in _THEIRS else type(ours.__name__, (theirs,), body)
    for subclass in ours.__subclasses__():
        _set_reported_class(subclass)


class _AsTheirs(namesakes.Shared):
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
    return type(value) is _THEIRS.get(cls) or type.__instancecheck__(cls, value)


for _ours in _THEIRS:
    _set_reported_class(_ours)
    _ours.__bases__ = (_AsTheirs, *(base for base in _ours.__bases__ if base is not namesakes.Shared))
control.Command._update_as_tuples = command_writes  # type: ignore[attr-defined]
namesakes.SharedType.__instancecheck__ = _is_instance  # type: ignore[method-assign]
