"""numpy and pandas values, as their contents. Neither library is imported here."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from harness.values.frozen import TAG

_NUMPY_KINDS = ("array", "numpy", "masked")
_PANDAS_SCALARS = ("timestamp", "duration", "period", "interval", "missing")
KINDS = (*_NUMPY_KINDS, "frame", "series", "index", "column", *_PANDAS_SCALARS)


class Bulk(NamedTuple):
    """Many items that their bytes stand for, so that they are unpacked and frozen only once."""

    content: Hashable
    unpack: Callable[[], Any]


def take_apart(value: Any) -> dict[str, Any] | None:
    """The tag and parts of a numpy or pandas value; None for anything else."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    return (numpy and _from_numpy(numpy, value)) or (pandas and _from_pandas(pandas, value)) or None


def put_together(kind: str, parts: dict[str, Any]) -> Any:
    """Raises KeyError if the library is not loaded."""
    if kind == "masked":
        return sys.modules["numpy"].ma.masked_array(parts["data"], parts["mask"], fill_value=parts["fill"])
    if kind in ("array", "numpy"):
        array = _array(sys.modules["numpy"], parts)
        return array if kind == "array" else array[()]
    pandas = sys.modules["pandas"]
    if kind in ("frame", "series"):
        return _table(pandas, kind, parts)
    if kind == "index":
        return _index(pandas, parts)
    if kind == "column":
        return _values(pandas, parts).array
    if kind == "timestamp":
        moment = pandas.Timestamp(parts["value"])
        return moment.tz_convert(parts["zone"]) if parts["zone"] and moment.tz else moment
    if kind == "missing":
        return pandas.NaT if parts["value"] == "NaT" else pandas.NA
    return {"duration": pandas.Timedelta, "period": pandas.Period, "interval": pandas.Interval}[kind](**parts)


def _from_numpy(numpy: Any, value: Any) -> dict[str, Any] | None:
    if "numpy.ma" in sys.modules and type(value) is numpy.ma.MaskedArray:
        # What lies under the mask may be memory that was never written.
        data, mask = value.filled(), numpy.ma.getmaskarray(value)
        return {TAG: "masked", "data": data, "mask": mask, "fill": value.fill_value}
    if type(value) is not numpy.ndarray and not issubclass(type(value), numpy.generic):
        return None
    array = numpy.asarray(value)
    head = {
        TAG: "array" if array is value else "numpy",
        "dtype": str(array.dtype),
        "shape": list(array.shape),
    }
    if array.dtype.names is not None:
        return head | {"fields": {name: array[name] for name in array.dtype.names}}
    if array.dtype.char in "gG":  # Python has no number as precise
        return head | {"items": array.astype(str).tolist()}
    return head | {"items": _items(array, array.tolist) if array.ndim else array.tolist()}


def _items(array: Any, unpack: Callable[[], Any], *context: Hashable) -> Any:
    if array.dtype.kind not in "biufcmMSU":  # its bytes are addresses
        return unpack()
    return Bulk((array.dtype.str, array.shape, array.tobytes(), *context), unpack)


def _array(numpy: Any, parts: dict[str, Any]) -> Any:
    shape = tuple(parts["shape"])
    if "fields" in parts:
        fields = parts["fields"]
        array = numpy.zeros(
            shape, [(name, held.dtype, held.shape[len(shape) :]) for name, held in fields.items()]
        )
        for name, held in fields.items():
            array[name] = held
        return array
    if parts["dtype"] != "object":
        dtype = "T" if parts["dtype"] == "StringDType()" else parts["dtype"]
        return numpy.array(parts["items"], dtype=dtype).reshape(shape)
    items = [parts["items"]]
    for _ in shape:
        items = [item for row in items for item in row]
    return numpy.fromiter(items, object, len(items)).reshape(shape)  # an item that is a list stays one


def _from_pandas(pandas: Any, value: Any) -> dict[str, Any] | None:
    kind = type(value)
    if kind is pandas.DataFrame:
        columns = [_column(column) for _, column in value.items()]
        labels = {"columns": value.columns, "index": value.index}
        return {TAG: "frame", **labels, "data": columns, "attrs": value.attrs}
    if kind is pandas.Series:
        return {
            TAG: "series",
            "name": value.name,
            "index": value.index,
            **_column(value),
            "attrs": value.attrs,
        }
    if kind is pandas.MultiIndex:
        levels = [value.get_level_values(level) for level in range(value.nlevels)]
        return {TAG: "index", "levels": levels}
    if issubclass(kind, pandas.Index):
        frequency = {"freq": value.freqstr} if getattr(value, "freq", None) else {}
        return {TAG: "index", "names": list(value.names), **_column(value), **frequency}
    if issubclass(kind, pandas.api.extensions.ExtensionArray):
        return {TAG: "column", **_column(value)}
    if kind is pandas.Timestamp:
        return {TAG: "timestamp", "value": value.isoformat(), "zone": value.tz and str(value.tz)}
    if kind is pandas.Timedelta:
        return {TAG: "duration", "value": str(value)}
    if kind is pandas.Period:
        return {TAG: "period", "ordinal": value.ordinal, "freq": value.freqstr}
    if kind is pandas.Interval:
        return {TAG: "interval", "left": value.left, "right": value.right, "closed": value.closed}
    if value is pandas.NaT or value is pandas.NA:
        return {TAG: "missing", "value": "NaT" if value is pandas.NaT else "NA"}
    return None


def _column(values: Any) -> dict[str, Any]:
    dtype = str(values.dtype)
    if isinstance(values.dtype, sys.modules["numpy"].dtype):
        items = _items(values.to_numpy(), values.tolist, dtype)
    elif values.dtype.kind == "M" and hasattr(values.dtype, "tz"):
        items = _items(values.to_numpy(dtype=values.dtype.base), values.tolist, dtype)
    else:
        items = list(values.tolist())
    column = {"dtype": dtype, "items": items}
    if dtype == "category":
        column |= {"categories": values.dtype.categories, "ordered": values.dtype.ordered}
    return column


def _values(pandas: Any, column: dict[str, Any]) -> Any:
    is_categorical = column["dtype"] == "category"
    dtype = pandas.CategoricalDtype(column["categories"], column["ordered"]) if is_categorical else None
    return pandas.Series(column["items"], dtype=dtype or column["dtype"])


def _index(pandas: Any, parts: dict[str, Any]) -> Any:
    if "levels" in parts:
        return pandas.MultiIndex.from_arrays(parts["levels"])
    index = pandas.Index(_values(pandas, parts), name=parts["names"][0], tupleize_cols=False)
    return type(index)(index, freq=parts["freq"]) if "freq" in parts else index


def _table(pandas: Any, kind: str, parts: dict[str, Any]) -> Any:
    if kind == "series":
        table = _values(pandas, parts).set_axis(parts["index"])
        table.name = parts["name"]
    else:
        columns = {position: _values(pandas, column) for position, column in enumerate(parts["data"])}
        table = pandas.DataFrame(columns, index=range(len(parts["index"])))
        table.index, table.columns = parts["index"], parts["columns"]
    table.attrs = parts["attrs"]
    return table
