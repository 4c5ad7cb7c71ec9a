"""numpy and pandas values, as their contents. Neither library is imported here."""

from __future__ import annotations

import sys
from typing import Any

KINDS = ("array", "numpy", "frame", "series", "index", "timestamp", "missing")


def take_apart(value: Any) -> tuple[str, dict[str, Any]] | None:
    """The kind and parts of a numpy or pandas value; None for anything else."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy is not None and (type(value) is numpy.ndarray or isinstance(value, numpy.generic)):
        if value.dtype.names:
            return None
        kind = "array" if isinstance(value, numpy.ndarray) else "numpy"
        return kind, {"dtype": str(value.dtype), "shape": list(value.shape), "items": value.tolist()}
    if pandas is None:
        return None
    if type(value) is pandas.DataFrame:
        columns = [_column(value.iloc[:, position]) for position in range(value.shape[1])]
        return "frame", {
            "columns": value.columns,
            "index": value.index,
            "data": columns,
            "attrs": value.attrs,
        }
    if type(value) is pandas.Series:
        return "series", {"name": value.name, "index": value.index, **_column(value), "attrs": value.attrs}
    if isinstance(value, pandas.Index):
        return "index", {"names": list(value.names), **_column(value)}
    if isinstance(value, pandas.Timestamp):
        return "timestamp", {"value": value.isoformat(), "zone": value.tz and str(value.tz)}
    if value is pandas.NaT or value is pandas.NA:
        return "missing", {"value": "NaT" if value is pandas.NaT else "NA"}
    return None


def put_together(kind: str, parts: dict[str, Any]) -> Any:
    """Raises KeyError if the library is not loaded."""
    if kind in ("array", "numpy"):
        array = sys.modules["numpy"].array(parts["items"], dtype=parts["dtype"]).reshape(parts["shape"])
        return array if kind == "array" else array[()]
    pandas = sys.modules["pandas"]
    if kind == "missing":
        return pandas.NaT if parts["value"] == "NaT" else pandas.NA
    if kind == "timestamp":
        moment = pandas.Timestamp(parts["value"])
        return moment.tz_convert(parts["zone"]) if parts["zone"] else moment
    if kind == "index":
        if len(parts["names"]) > 1:
            return pandas.MultiIndex.from_tuples(parts["items"], names=parts["names"])
        return pandas.Index(_values(pandas, parts), name=parts["names"][0])
    if kind == "series":
        table = _values(pandas, parts).set_axis(parts["index"])
        table.name = parts["name"]
    else:
        columns = {position: _values(pandas, column) for position, column in enumerate(parts["data"])}
        table = pandas.DataFrame(columns, index=range(len(parts["index"])))
        table.index, table.columns = parts["index"], parts["columns"]
    table.attrs = parts["attrs"]
    return table


def _column(values: Any) -> dict[str, Any]:
    column = {"dtype": str(values.dtype), "items": values.tolist()}
    if column["dtype"] == "category":
        column |= {"categories": values.dtype.categories, "ordered": values.dtype.ordered}
    return column


def _values(pandas: Any, column: dict[str, Any]) -> Any:
    is_categorical = column["dtype"] == "category"
    dtype = pandas.CategoricalDtype(column["categories"], column["ordered"]) if is_categorical else None
    return pandas.Series(column["items"], dtype=dtype or column["dtype"])
