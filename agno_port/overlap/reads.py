"""What an early node or router looks at, so that its result can be checked when it falls due.

It gets a state that hands out a copy of each value on first use, and keeps a second copy to show a change in
place. A counter is handed out as a `_Sum`, which can only be added to. Whatever else is not settled yet, such
as the step's number, is a stand-in too. Using one stops the task there and then, before it acts on it.
"""

from __future__ import annotations

import copy
import functools
import gc
import operator
import sys
import weakref
from collections.abc import Callable, Collection, Iterator
from types import FrameType
from typing import Any, NoReturn

from agno_port.graph.plan import Reader
from agno_port.overlap import bystanders
from agno_port.overlap.values import CannotVouch, Counterparts, StandIn, copied, parts_of, rebuilt
from agno_port.runtime.context import ambient_config
from agno_port.state.channels import ABSENT
from agno_port.state.updates import commands_in

_NUMBERS = (int, float)
_Terms = tuple[tuple[Callable[[Any, Any], Any], Any], ...]


class Stop(BaseException):
    """Ends an early task. It is no Exception, so that the app's handlers let it pass."""


class Reading:
    """One early call of a node or a router."""

    def __init__(self, state: Any, reader: Reader, counters: Collection[str], *, is_heard: bool) -> None:
        self.problem: str | None = None  # why its result cannot be taken, whatever the real state is
        self.is_open = True
        self.task_id = ""  # the provisional one, which a copy of the config gives away unnoticed
        self.fields = _fields(state)
        self._state, self._reader, self._counters, self._is_heard = state, reader, counters, is_heard
        self._given: dict[str, Any] = {}
        self._kept: dict[str, Any] = {}
        self.is_whole = False
        self._defaults: list[tuple[str, Any]] = []  # with which each counter was asked for
        self._sums: list[weakref.ref[_Sum]] = []
        self._totals: list[tuple[dict[str, Any], str, Any, _Terms]] = []
        self._watched: list[Any] = []

    def stop(self, problem: str) -> NoReturn:
        self.problem = self.problem or problem
        raise Stop

    def stop_the_app(self, problem: str) -> None:
        """Stop, unless it is a library or a listener that asks."""
        modules = (frame.f_globals.get("__name__", "") for frame in _callers())
        own = next((name for name in modules if not _only_passes_on(name)), "")
        is_in_a_task = ambient_config() is not None  # unlike the thread that exports a trace
        if (
            self.is_open
            and is_in_a_task
            and not own.startswith(tuple(bystanders))
            and not _is_in_a_listener()
        ):
            self.stop(problem)

    def state(self) -> Any:
        """What the node is given."""
        if type(self._state) is dict:
            self._shown: Any = _State(self, {*self.fields, *self._reader.keys})
        else:
            self._shown = self.watch(copy.copy(self._state), self._attribute)
        return self._shown

    def watch(self, instance: Any, on_attribute: Callable[[str], Any]) -> Any:
        """Until the call ends, `on_attribute` may answer for the instance with other than `ABSENT`."""
        plain: Any = type(instance)
        object.__setattr__(instance, "__class__", _watched_class(plain))
        _attribute_hooks[id(instance)] = on_attribute
        self._watched.append(instance)
        return instance

    def value(self, key: Any, default: Any = ABSENT, *, may_count: bool = True) -> Any:
        if key in self._given:
            return default if self._given[key] is ABSENT else self._given[key]
        found = self.fields.get(key, ABSENT)
        if self.is_for_a_listener():
            return default if found is ABSENT else found
        if key in self._reader.managed:
            self.stop(f"it read '{key}', which depends on the step")
        base = found if found is not ABSENT else 0 if default is ABSENT else default
        if may_count and key in self._counters and type(base) in _NUMBERS:
            self._defaults.append((key, default))
            return self.sum(key, default, base, ())
        try:
            kept = self._kept.setdefault(key, copied(found))
            self._given.setdefault(key, copied(kept))
        except CannotVouch as error:
            self.stop(f"it read '{key}', and {error}")
        return self.value(key, default)

    def sum(self, key: str, default: Any, base: Any, terms: _Terms) -> _Sum:
        self._sums.append(weakref.ref(made := _Sum(self, key, default, base, terms)))
        return made

    def is_for_a_listener(self) -> bool:
        """A tracer copies the input of a Runnable, which has no bearing on the result."""
        return self._is_heard and _is_in_a_listener()

    def take_whole(self) -> None:
        """From here on the state is an ordinary one, all of which counts as read."""
        if self.is_whole:
            return
        whole = {key: self.value(key, may_count=False) for key in self.fields}
        self.is_whole = True
        if type(self._state) is dict:
            dict.clear(self._shown)
            dict.update(self._shown, whole)
            return
        _unwatch(self._shown)
        for name, value in whole.items():
            object.__setattr__(self._shown, name, value)

    def _attribute(self, name: str) -> Any:
        if name in self.fields:
            return self.value(name)
        if name in ("__dict__", "__reduce_ex__", "__getstate__") and not self.is_for_a_listener():
            self.take_whole()
        return ABSENT

    def returned(self, result: Any) -> Any:
        """`result` with plain values in place of the state and of the sums that it writes."""
        try:
            result = rebuilt(result, self._as_plain_state)
        except RecursionError:
            self.stop("its result holds itself")
        for update in _updates(result):
            for key in self._counters:
                if type(total := dict.get(update, key)) is _Sum and total._key == key:
                    self._totals.append((update, key, total._default, total._terms))
                    update[key] = total._plain()
        total = None
        if self._has_kept_a_sum():
            gc.collect()  # a cycle may be all that holds it
        if self._has_kept_a_sum():
            self.stop("it kept a counter's value for more than adding to it")
        return result

    def _has_kept_a_sum(self) -> bool:
        return any(reference() is not None for reference in self._sums)

    def _as_plain_state(self, value: Any) -> Any:
        if type(value) is str and self.task_id and self.task_id in value:
            self.stop("it wrote down the id of its task")
        if value is not self._shown:
            return ABSENT
        self.take_whole()
        return dict(value) if type(value) is _State else value

    def raised(self, error: BaseException) -> None:
        if self._sums and isinstance(error, TypeError | ValueError | AttributeError):
            self.problem = self.problem or "it failed, perhaps on a counter that was not settled yet"

    def close(self) -> None:
        self.is_open = False
        for instance in self._watched:
            _unwatch(instance)
        for key, given in list(self._given.items()):
            if not Counterparts().match(given, self._kept[key]):
                self.problem = self.problem or f"it changed '{key}' in place"

    def vouch_for(self, result: Any, real_state: Any, old_ids: Collection[str]) -> Any:
        """What the call would have returned on the real state. Raises `CannotVouch` if that is unknown."""
        if self.problem:
            raise CannotVouch(self.problem)
        real, counterparts = _fields(real_state), Counterparts(old_ids)
        for key in real.keys() - self.fields.keys() if self.is_whole else ():
            raise CannotVouch(f"it read the whole state, which has since gained '{key}'")
        for key, given in list(self._given.items()):
            if not counterparts.match(given, real.get(key, ABSENT)):
                raise CannotVouch(f"it read '{key}', which has since changed")
        for key, default in self._defaults:
            if type(real.get(key, default)) not in _NUMBERS:
                raise CannotVouch(f"it added to '{key}', which is not a number")
        for update, key, default, terms in self._totals:
            update[key] = _total(real.get(key, default), terms)
        return counterparts.in_real_terms(result)


def _fields(state: Any) -> dict[str, Any]:
    return dict(state) if type(state) is dict else parts_of(state) or {}


def _updates(result: Any) -> Iterator[dict[str, Any]]:
    candidates = [result, *(command.update for command in commands_in(result))]
    return (update for update in candidates if type(update) is dict)


def _only_passes_on(module: str) -> bool:
    package = module.partition(".")[0]
    return (
        module in (__name__, f"{__package__}.side_run")
        or package == "pydantic"
        or package in sys.stdlib_module_names
    )


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_in_a_listener() -> bool:
    """Whether the running code is at work for a method of a LangChain callback handler."""
    methods = (frame for frame in _callers() if frame.f_code.co_name.startswith("on_"))
    return any(hasattr(type(frame.f_locals.get("self")), "ignore_chat_model") for frame in methods)


# A state that is a dict


class _State(dict[Any, Any]):
    """Native code that reads past its methods finds only stand-ins."""

    def __init__(self, reading: Reading, keys: Collection[str]) -> None:
        super().__init__({key: Unsettled(reading, f"native code read '{key}' for it") for key in keys})
        self._reading = reading

    def get(self, key: Any, default: Any = None, /) -> Any:
        return super().get(key, default) if self._reading.is_whole else self._reading.value(key, default)

    def __getitem__(self, key: Any) -> Any:
        if (value := self.get(key, ABSENT)) is ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        if self._reading.is_whole:
            return super().__contains__(key)
        return self._reading.value(key, may_count=False) is not ABSENT

    def __bool__(self) -> bool:
        return (not self._reading.is_whole and bool(self._reading.fields)) or len(self) > 0

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (self.copy(),)


def _on_the_whole(name: str) -> Any:
    def method(state: _State, /, *args: Any, **options: Any) -> Any:
        if not state._reading.is_whole and state._reading.is_for_a_listener():
            return getattr(dict(state._reading.fields), name)(*args, **options)
        state._reading.take_whole()
        return getattr(dict, name)(state, *args, **options)

    return method


for _name in (
    *("__iter__", "__reversed__", "__len__", "__repr__", "__eq__", "__ne__", "__or__", "__ror__", "__ior__"),
    *("__setitem__", "__delitem__", "keys", "values", "items", "copy", "update", "clear"),
    *("pop", "popitem", "setdefault"),
):
    setattr(_State, _name, _on_the_whole(_name))
_State.__name__, _State.__qualname__, _State.__module__ = (
    "dict",
    "dict",
    "builtins",
)  # for a text that names it


# A state that is an object

_attribute_hooks: dict[int, Callable[[str], Any]] = {}  # by the id of the instance


@functools.cache
def _watched_class(plain: Any) -> Any:
    def look_up(instance: Any, name: str) -> Any:
        if name == "__class__":
            return plain
        hook = _attribute_hooks.get(id(instance))
        value = hook(name) if hook else ABSENT
        return plain.__getattribute__(instance, name) if value is ABSENT else value

    def assign(instance: Any, name: str, value: Any) -> None:
        look_up(instance, "__reduce_ex__")  # which takes the whole state
        plain.__setattr__(instance, name, value)

    body = {"__slots__": (), "__module__": plain.__module__, "__getattribute__": look_up}
    return type(plain)(plain.__name__, (plain,), body | {"__setattr__": assign})


def _unwatch(instance: Any) -> None:
    if _attribute_hooks.pop(id(instance), None):
        object.__setattr__(instance, "__class__", type(instance).__base__)


# Stand-ins


class Unsettled(StandIn):
    """Any use of it stops the task."""

    __slots__ = ("__weakref__", "_problem", "_reading")

    def __init__(self, reading: Reading, problem: str) -> None:
        self._reading, self._problem = reading, problem

    def _used(self) -> Any:
        if self._reading.is_open and not self._reading.is_for_a_listener():
            self._reading.stop(self._problem)
        return self._plain()

    def _plain(self) -> Any:
        return None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._used(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._used())


class _Sum(Unsettled):
    """A counter with what has been added to it, which is added again to the real counter."""

    __slots__ = ("_base", "_default", "_key", "_terms")

    def __init__(self, reading: Reading, key: str, default: Any, base: Any, terms: _Terms) -> None:
        super().__init__(reading, f"it used the counter '{key}' for more than adding to it")
        self._key, self._default, self._base, self._terms = key, default, base, terms

    def _plain(self) -> Any:
        return _total(self._base, self._terms)

    def _with(self, operation: Callable[[Any, Any], Any], term: Any) -> Any:
        if type(term) not in (*_NUMBERS, bool) or not self._reading.is_open:
            return operation(self._used(), term)
        return self._reading.sum(self._key, self._default, self._base, (*self._terms, (operation, term)))

    def __add__(self, term: Any) -> Any:
        return self._with(operator.add, term)

    def __sub__(self, term: Any) -> Any:
        return self._with(operator.sub, term)

    __radd__ = __add__


def _total(base: Any, terms: _Terms) -> Any:
    return functools.reduce(lambda total, term: term[0](total, term[1]), terms, base)


class StepNumber(int, StandIn):
    """A guess at the step's number. Libraries need a real int, and only the app is stopped."""

    reading: Reading

    def _used(self) -> int:
        self.reading.stop_the_app("it read the number of its step")
        return int.__int__(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return int, (self._used(),)


def _using(name: str) -> Any:
    return lambda stand_in, *args, **options: getattr(stand_in._used(), name)(*args, **options)


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "and", "or", "xor")
for _name in (
    *(f"{side}{name}" for name in (*_ARITHMETIC, "lshift", "rshift") for side in ("", "r")),
    *("eq", "ne", "lt", "le", "gt", "ge", "hash", "bool", "str", "repr", "format"),
    *("int", "float", "index", "neg", "pos", "abs", "invert", "round", "trunc", "floor", "ceil"),
):
    setattr(Unsettled, f"__{_name}__", _using(f"__{_name}__"))
    setattr(StepNumber, f"__{_name}__", _using(f"__{_name}__"))
for _name in ("call", "contains", "getitem", "iter", "len", "reduce_ex"):
    setattr(Unsettled, f"__{_name}__", _using(f"__{_name}__"))


class Labels(dict[str, Any]):
    """A part of a task's config, of which some entries name a step or a task that does not exist yet."""

    _UNSETTLED = ("langgraph_step", "langgraph_checkpoint_ns", "checkpoint_ns", "checkpoint_map")

    def __init__(self, entries: Any = (), reading: Reading | None = None) -> None:
        super().__init__(entries)
        self._reading = reading

    def _note(self, key: str) -> None:
        if self._reading and (key in self._UNSETTLED or str(key).endswith("_task_id")):
            self._reading.stop_the_app(f"it read '{key}' in its config")

    def __getitem__(self, key: str) -> Any:
        self._note(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        self._note(key)
        return super().get(key, default)

    def copy(self) -> Labels:
        return Labels(self, self._reading)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (dict(self),)
