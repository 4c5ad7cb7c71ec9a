"""numpy's arrays and scalars as parts that can be saved. numpy loads with the first that is read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_STRINGS = "T"  # numpy 2's text of any length, which has no description in the npy format


def _array(value: Any) -> list[Any]:
    import numpy
    from numpy.lib.format import dtype_to_descr

    value = numpy.asarray(value)
    dtype = _STRINGS if value.dtype.kind == _STRINGS else dtype_to_descr(value.dtype)
    data = value.ravel().tolist() if value.dtype.hasobject else value.tobytes()
    return [dtype, list(value.shape), data, *(["F"] if value.flags.fnc else [])]


def _from_array(parts: list[Any]) -> Any:
    import numpy
    from numpy.lib.format import descr_to_dtype

    description, shape, data, *order = parts
    dtype = descr_to_dtype(description)
    if type(data) is list:
        flat = numpy.empty(len(data), dtype)
        for index, item in enumerate(data):  # all at once, nested lists would become dimensions
            flat[index] = item
    else:
        flat = numpy.frombuffer(data, dtype)
    return flat.reshape(shape).copy(*order)


def _masked(value: Any) -> list[Any]:
    return [_array(value.data), value.mask, value.fill_value]


def _from_masked(parts: list[Any]) -> Any:
    import numpy

    return numpy.ma.MaskedArray(_from_array(parts[0]), parts[1], fill_value=parts[2])


# By class: the name that is stored, and the two ways.
KINDS: dict[str, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "ndarray": ("ndarray", _array, _from_array),
    "MaskedArray": ("MaskedArray", _masked, _from_masked),
    "generic": ("numpy", _array, lambda parts: _from_array(parts)[()]),
}
