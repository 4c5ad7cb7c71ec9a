"""A workflow's state: the base of dataclass states, and the rules for what may be written to one.

A manager keeps a state as a plain dict of its fields. `Layout` is read from the state's class once. It
turns such a dict into an instance and back, turns what a node returns into writes, and reduces and
type-checks those.

The dict also has the manager's three fields. They have hidden names where the class lacks them, as a plain
dataclass does, or has given one of them a type of its own.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import TYPE_CHECKING, Annotated, Any, Self, get_args, get_origin, get_type_hints

from agno_port.checkpoint.codec.as_json import from_json, to_json
from agno_port.checkpoint.codec.classes import shape_of
from agno_port.checkpoint.codec.copies import detached
from agno_port.checkpoint.codec.plain import Unsavable, to_plain
from agno_port.compat import interop
from agno_port.control import Overwrite
from agno_port.graph.blueprint import Blueprint
from agno_port.state.channels import ABSENT, BinaryOperatorAggregate, Channel, LastValue
from agno_port.state.messages import merge_messages, merges_messages
from agno_port.state.schema import fields_of
from agno_port.state.type_checks import conforms
from agno_port.workflow.field_copies import FieldCopier
from agno_port.workflow.lazy_fields import LazyFields, make_lazy, unread_in, with_copies
from agno_port.workflow.role_dicts import Merge, holds_dicts, in_form

Values = dict[str, Any]

# Each with a value of the kind that the manager puts there.
BOOKKEEPING: Values = {
    "state_version": 1,
    "state_timestamps": {"node": 1.5},
    "performance_metrics": {"nodes": {"node": {"runs": 1, "seconds": 1.5}}},
}

_MANY = 16
_MODEL_PARTS = ("__dict__", "__pydantic_extra__", "__pydantic_private__")


@dataclass(kw_only=True)
class AgnoState(LazyFields):
    """Subclass it with `@dataclass`. A field annotated as `Annotated[T, reducer]` combines its updates.

    A reducer starts from its field's default. The subclass cannot be `frozen`. `state_version` never goes
    down, even when the state is reset.
    """

    state_version: int = field(default=0, compare=False)
    state_timestamps: dict[str, float] = field(default_factory=dict, compare=False)
    performance_metrics: Annotated[dict[str, Any], operator.or_] = field(default_factory=dict, compare=False)

    __iter__ = None  # or Python would iterate through `__getitem__`

    def __getitem__(self, key: str) -> Any:
        """So that a node written for a dict can still read it."""
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self:
            raise KeyError(key)
        setattr(self, key, value)

    if not TYPE_CHECKING:  # or a type checker would let any attribute be read

        def __getattr__(self, name):
            """`keys`, `values` and `items`. As methods, they would be the defaults of fields so named."""
            if name in ("keys", "values", "items") and name not in self:
                return getattr(layout_of(type(self)).own(values_of(self)), name)
            return object.__getattribute__(self, name)

    def __contains__(self, key: object) -> bool:
        return key in _field_names(type(self))

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def to_dict(self) -> dict[str, Any]:
        """JSON data, from which `from_dict` makes the same state."""
        return to_json(values_of(self))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Fields that `data` lacks get their defaults. An unknown key or a wrong type is an error.

        Besides what `to_dict` writes, it takes a plain dict for a field that holds a dataclass, and dicts
        with a `role` for a list of messages.
        """
        layout = layout_of(cls)
        state: Self = layout.state_from(layout.loaded(from_json(dict(data))))
        return state


def values_of(state: Any) -> dict[str, Any]:
    return {name: getattr(state, name) for name in _field_names(type(state))}


_field_names: Callable[[Any], tuple[str, ...]] = functools.lru_cache(maxsize=64)(
    lambda cls: tuple(one.name for one in dataclasses.fields(cls))
)


def for_a_node(value: Any) -> Any:
    return detached(value, is_for_a_node=True)


class Replacements(dict[str, Any]):
    """An update whose values have been through the reducers already."""

    state_version: int | None = None  # of the state that they were worked out from, if that says


class Converted(Replacements):
    """What `convert_langgraph_updates_to_agno` returns."""


class InnerUpdate(dict[str, Any]):
    """What a workflow that is a node has changed."""

    fields: Values  # all that it shares with the outer state, as it left them


class Layout:
    """A state class as a manager needs it: its channels, its defaults, and what may be written to it."""

    def __init__(self, cls: Any) -> None:
        if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
            raise TypeError(f"Expected a dataclass, such as a subclass of AgnoState; got {cls!r}")
        for base in filter(dataclasses.is_dataclass, cls.__mro__):
            if inspect.get_annotations(base) and "__dataclass_fields__" not in vars(base):
                raise TypeError(f"{base.__name__} needs the @dataclass decorator")
        self.cls: Any = cls
        declared = fields_of(cls)
        self.channels = {one.name: _channel(one.name, declared[one.name]) for one in dataclasses.fields(cls)}
        self._lazy = make_lazy(cls, self.channels)
        self._hidden, keys = [], []
        for key, example in BOOKKEEPING.items():
            if not (issubclass(cls, AgnoState) and conforms(example, self.channels[key].typ)):
                self._hidden.append(key := f"__{key}__")
                self.channels[key] = LastValue(type(example))
            keys.append(key)
        self.version, self.timestamps, self.metrics = self.bookkeeping = tuple(keys)
        self.reserved = (self.version, self.timestamps)  # which only the manager sets
        self.plain_keys = {key for key, channel in self.channels.items() if type(channel) is LastValue}
        types = {key: self.channels[key].typ for key in self.plain_keys}
        self._atoms = {key: typ for key, typ in types.items() if typ in (bool, int, float, str)}

    @functools.cached_property
    def holds_message_dicts(self) -> bool | None:
        """Whether `messages` is for role dicts or for LangChain's messages. None if its type does not say."""
        channel = self.channels["messages"]
        if isinstance(channel, BinaryOperatorAggregate) and merges_messages(channel.reducer):
            return False
        return holds_dicts(channel.typ)

    def defaults(self) -> Values:
        fields, missing = dataclasses.fields(self.cls), dataclasses.MISSING
        optional = [one for one in fields if one.default is not missing or one.default_factory is not missing]
        hidden = {key: self.channels[key].typ() for key in self._hidden}
        if all(one in optional or not one.init for one in fields):
            return values_of(self.cls()) | hidden
        return hidden | {
            one.name: one.default if one.default_factory is missing else one.default_factory()
            for one in optional
        }

    def blueprint(self, copier: Callable[[], FieldCopier] = FieldCopier, **structure: Any) -> Blueprint:
        """A graph on this state. Its nodes and routers all get the whole state."""
        return Blueprint(
            *(self.cls, self.cls, self.cls, None),
            channels=self.channels,
            schemas={self.cls: dict(self.channels)},
            make_state=lambda **values: self.state_from(values, copier(), is_for_a_node=True),
            checks_routes=True,
            **structure,
        )

    def state_from(
        self, values: Values, copier: FieldCopier | None = None, *, is_for_a_node: bool = False
    ) -> Any:
        """An instance that is the caller's to edit. `__post_init__` does not run again.

        A node's copies a field when that is first read, so nobody may edit `values` from now on. Any other
        is copied at once, since a later node could edit the messages and arrays that it shares.
        """
        if len(values) < len(self.channels):
            self.require_all(values)
        copier = copier or FieldCopier()
        copy = copier.for_a_node if is_for_a_node else copier.out
        return with_copies(
            self.cls,
            self.visible(values) if self._hidden else values,
            self._lazy if is_for_a_node else {},
            copy,
        )

    def require_all(self, values: Values) -> None:
        if lacking := self.visible(self.channels).keys() - values.keys():
            names = ", ".join(repr(key) for key in self.channels if key in lacking)
            raise ValueError(f"{self.cls.__name__} has no default for {names}, and nothing has set it")

    def visible(self, values: Values) -> Values:
        """Those that are fields of the class."""
        return {key: values[key] for key in values if key not in self._hidden} if self._hidden else values

    def own(self, values: Values) -> Values:
        """Those that are not the manager's."""
        return {key: value for key, value in values.items() if key not in self.bookkeeping}

    def is_state(self, thing: Any) -> bool:
        return isinstance(thing, (AgnoState, self.cls))

    def peek(self, state: Any) -> Values:
        """The fields of `state`, not to be edited: of one that it has not read, this is the original."""
        unread = unread_in(state, self._lazy) if self._lazy and type(state) is self.cls else {}
        return {
            key: unread[key] if key in unread else getattr(state, key) for key in _field_names(type(state))
        }

    def loaded(self, data: Values) -> Values:
        """Whole values from outside, on top of the defaults."""
        who = f"The data for {self.cls.__name__}"
        self._check_names(data, who)
        values = self.defaults()
        for key, value in data.items():
            channel = self.channels[key]
            is_chat = isinstance(channel, BinaryOperatorAggregate) and merges_messages(channel.reducer)
            if is_chat and isinstance(value, list) and any(isinstance(item, dict) for item in value):
                value = merge_messages([], value)
            values[key] = _as_declared(value, channel.typ)
            self.check_type(key, values[key], None, who)
        return values

    def as_update(self, given: Any, seen: Values | None, who: str) -> Values:
        """A dict of writes. Of a whole state, they are the fields that differ from those `seen`."""
        if self.is_state(given):
            given = Replacements(
                (key, value)
                for key, value in self.peek(given).items()
                if key not in self.reserved
                and (seen is None or key not in seen or not is_same(seen[key], value))
            )
        if not isinstance(given, (dict, Mapping)):
            raise interop.invalid_update(
                f"{who} gave {given!r:.80}; an update is a dict of fields, or a whole state"
            )
        self._check_names(given, who)
        for key in self.reserved:
            if key in given:
                raise interop.invalid_update(f"{who} wrote {key!r}, which only the manager sets")
        if "messages" in given and isinstance(given["messages"], Merge) and seen is not None:
            given = {**given, "messages": given["messages"].onto(seen.get("messages"))}
        if isinstance(given, Converted) and "messages" in given:  # perhaps for a state of another class
            given = Replacements(given, messages=in_form(given["messages"], self.holds_message_dicts))
        if isinstance(given, Replacements):
            return {key: new if key in self.plain_keys else Overwrite(new) for key, new in given.items()}
        return dict(given)

    def as_appends(self, update: Values, seen: Values) -> Values:
        """A list that has only grown since it was `seen` is appended to, which keeps what others add."""
        appends = {}
        for key, write in update.items():
            channel, old = self.channels[key], seen.get(key)
            new = write.value if isinstance(write, Overwrite) else None
            if isinstance(channel, BinaryOperatorAggregate) and type(old) is list and type(new) is list:
                is_appending = channel.reducer is operator.add or merges_messages(channel.reducer)
                if is_appending and len(new) > len(old) and starts_with(new, old):
                    appends[key] = new[len(old) :]
        return update | appends

    def reduced(self, values: Values, update: Values, who: str, checked: Values | None = None) -> Values:
        """The new value of each field that `update` writes. `checked` has the last that fitted each field."""
        checked, new = {} if checked is None else checked, {}
        for key, write in update.items():
            if type(write) is self._atoms.get(key):  # as most writes are
                new[key] = write
                continue
            new[key] = value = self._after(values, key, write, who)
            if checked.get(key, ABSENT) is not value:
                self.check_type(key, value, values.get(key), who)
                checked[key] = value
        return new

    def _after(self, values: Values, key: str, write: Any, who: str) -> Any:
        new = write
        if key not in self.plain_keys:
            channel = self.channels[key]
            try:
                new = channel.apply(key, values[key] if key in values else channel.initial(), [write])
            except Exception as error:
                raise interop.invalid_update(
                    f"{who} wrote {write!r:.80} to {key!r}, and its reducer failed: {error}"
                ) from error
        return new.value if isinstance(new, interop.current().overwrites) else new

    def check_type(self, key: str, new: Any, old: Any, who: str) -> None:
        hint, unchecked = self.channels[key].typ, new
        if type(new) is type(old) is list and len(new) >= len(old) and all(map(operator.is_, old, new)):
            unchecked = new[len(old) :]
        if not conforms(unchecked, hint):
            shown = hint.__name__ if isinstance(hint, type) else f"{hint!s:.80}"
            raise interop.invalid_update(
                f"{who} gives {key!r} the value {unchecked!r:.80}, but it is declared as {shown}"
            )

    def _check_names(self, keys: Iterable[Any], who: str) -> None:
        for key in keys:
            if key not in self.channels:
                own = ", ".join(name for name in self.channels if name not in self.bookkeeping)
                raise interop.invalid_update(f"{who} has the unknown key {key!r}; the fields are {own}")


layout_of: Callable[[Any], Layout] = functools.lru_cache(maxsize=64)(Layout)


def _channel(key: str, declared: Any) -> Channel:
    if type(declared) is LastValue:
        return declared
    if type(declared) is not BinaryOperatorAggregate:
        raise TypeError(f"The field {key!r} of a managed state must be plain or have a reducer")
    reducer = declared.reducer
    if reducer in (operator.add, operator.or_) or merges_messages(reducer):
        return declared
    # It may edit its left argument, which has to survive an update that fails.
    return BinaryOperatorAggregate(declared.typ, lambda old, write: reducer(for_a_node(old), write))


def _as_declared(value: Any, hint: Any) -> Any:
    """JSON that `to_dict` did not write has plain objects where the fields hold dataclasses."""
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(value, list) and origin is list and arguments:
        return [_as_declared(item, arguments[0]) for item in value]
    if not isinstance(value, dict) or conforms(value, hint):
        return value
    if origin is dict:
        return {key: _as_declared(item, arguments[1]) for key, item in value.items()}
    for option in (hint, *arguments):
        if isinstance(option, type) and dataclasses.is_dataclass(option):
            hints = get_type_hints(option)
            fields = {key: _as_declared(item, hints.get(key, Any)) for key, item in value.items()}
            if all(key in hints and conforms(item, hints[key]) for key, item in fields.items()):
                return option(**fields)
    return value


def starts_with(new: list[Any], old: list[Any]) -> bool:
    return len(new) >= len(old) and (all(map(operator.is_, old, new)) or _are_same(old, new[: len(old)]))


def _are_same(olds: Collection[Any], news: Collection[Any]) -> bool:
    """Pair by pair. Many dicts or lists are compared a level at a time, with no Python call for each."""
    if len(olds) < _MANY:
        return all(map(is_same, olds, news))
    are_copies = list(map(operator.is_not, olds, news))
    olds, news = list(compress(olds, are_copies)), list(compress(news, are_copies))
    kinds = {*map(type, olds), *map(type, news)}
    if kinds not in ({dict}, {list}):
        return all(map(is_same, olds, news))
    if list(map(len, olds)) != list(map(len, news)):
        return False
    if kinds == {list}:
        return _are_same(_joined(olds), _joined(news))
    return _joined(olds) == _joined(news) and _are_same(
        _joined(map(dict.values, olds)), _joined(map(dict.values, news))
    )


def _joined(parts: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(parts))


def is_same(old: Any, new: Any) -> bool:
    """Whether `new` is `old`, or an unedited copy of it. Unlike `==`, it tells 1 from True."""
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, (str, bytes, int, float, set, bytearray)):
        return bool(old == new)
    if isinstance(old, dict):
        return list(old) == list(new) and _are_same(old.values(), new.values())
    if isinstance(old, (list, tuple, deque)):
        return len(old) == len(new) and _are_same(old, new)
    if dataclasses.is_dataclass(old):
        names = [one.name for one in dataclasses.fields(old)]
        return all(is_same(getattr(old, name, None), getattr(new, name, None)) for name in names)
    cls: type = type(old)
    if shape_of(cls) in ("model", "v1model"):
        return all(is_same(getattr(old, part, None), getattr(new, part, None)) for part in _MODEL_PARTS)
    try:
        return is_same(to_plain(old), to_plain(new))
    except Unsavable:
        return False
