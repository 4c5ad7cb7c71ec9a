"""Whether a value fits a type annotation. What cannot be told at run time is taken to fit.

An annotation is read once, into a test of many values. So the items of a long list, and all that they hold,
are tested a level at a time, without a Python call for each.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Collection, Mapping
from itertools import chain, repeat
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin, get_type_hints

Test = Callable[[Collection[Any]], bool]  # whether all of them fit

_WIDER_NUMBERS: dict[Any, Any] = {float: (int, float), complex: (int, float, complex)}


def conforms(value: Any, hint: Any) -> bool:
    if type(value) is hint:
        return True
    try:
        test = _known_test(hint)
    except TypeError:  # it has no hash
        test = _test_for(hint)
    return test((value,))


def _anything(values: Collection[Any]) -> bool:
    return True


def _test_for(hint: Any) -> Test:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is None:
        return _test_for(types.NoneType)
    if origin in (Annotated, Required, NotRequired):
        return _test_for(arguments[0])
    if origin in (Union, types.UnionType):
        options = list(map(_test_for, arguments))
        return lambda values: all(any(option((value,)) for option in options) for value in values)
    if origin is Literal:
        return lambda values: all(
            any(type(value) is type(option) and value == option for option in arguments) for value in values
        )
    if hasattr(hint, "__supertype__"):  # a NewType
        return _test_for(hint.__supertype__)
    kind = origin or hint
    if hint is Any or not isinstance(kind, type):
        return _anything
    if hasattr(kind, "__required_keys__"):
        return _typed_dict_test(kind)
    accepted, items_fit = _WIDER_NUMBERS.get(kind, kind), _items_test(kind, arguments)

    def test(values: Collection[Any]) -> bool:
        try:
            return all(map(isinstance, values, repeat(accepted))) and items_fit(values)
        except TypeError:  # a protocol that does not allow the test
            return True

    return test


_known_test: Callable[[Any], Test] = functools.lru_cache(maxsize=512)(_test_for)


def _typed_dict_test(kind: Any) -> Test:
    @functools.cache
    def tests() -> dict[str, Test]:
        """Not before a value needs them, since a field may refer to the class itself."""
        return {key: _test_for(hint) for key, hint in get_type_hints(kind).items()}

    def test(values: Collection[Any]) -> bool:
        return all(map(isinstance, values, repeat(dict))) and all(
            key in tests() and tests()[key]([value[key] for value in values if key in value])
            for key in set[Any]().union(*values)
        )

    return test


def _items_test(kind: type, arguments: tuple[Any, ...]) -> Test:
    if not arguments or not issubclass(kind, Collection):
        return _anything
    tests = list(map(_test_for, arguments))
    if kind is tuple and arguments[-1] is not ...:
        return lambda tuples: (
            all(len(one) == len(tests) for one in tuples)
            and all(test(column) for test, column in zip(tests, zip(*tuples, strict=True), strict=False))
        )
    first = tests[0]

    def items_fit(collections: Collection[Any]) -> bool:
        return first is _anything or first(list(chain.from_iterable(collections)))

    if not issubclass(kind, Mapping) or len(tests) != 2:
        return items_fit

    def entries_fit(mappings: Collection[Any]) -> bool:
        # Rows repeat their keys. Other keys than texts can be equal and yet differ in type, as 1 and 1.0 do.
        keys_fit = first(set[Any]().union(*mappings)) if arguments[0] is str else items_fit(mappings)
        return keys_fit and (
            tests[1] is _anything or tests[1]([item for one in mappings for item in one.values()])
        )

    return entries_fit
