"""numpy's and pandas' values as parts that can be saved. Each library loads with the first that is read."""

from __future__ import annotations

import contextlib
import datetime
import importlib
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


# By class: the name that is stored, and the two functions.
NUMPY: dict[str, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "ndarray": ("ndarray", _array, _from_array),
    "MaskedArray": ("MaskedArray", _masked, _from_masked),
    "generic": ("numpy", _array, lambda parts: _from_array(parts)[()]),
}


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _zone(zone: Any, offset: datetime.timedelta | None = None) -> Any:
    """pytz's and dateutil's zones as the standard library's."""
    import zoneinfo

    if zone is None or isinstance(zone, datetime.timezone | zoneinfo.ZoneInfo):
        return zone
    name = getattr(zone, "zone", None) or getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    with contextlib.suppress(LookupError, ValueError, OSError):
        return zoneinfo.ZoneInfo(name)
    return datetime.timezone(offset or zone.utcoffset(None) or datetime.timedelta())


def _in_zone(in_utc: Any, zone: Any) -> Any:
    return in_utc if zone is None else in_utc.tz_localize("UTC").tz_convert(zone)


def _column(column: Any) -> list[Any]:
    """The values of a Series or an Index, with their type."""
    pandas, dtype = _pandas(), column.dtype
    if not isinstance(dtype, pandas.api.extensions.ExtensionDtype):
        return ["numpy", column.to_numpy()]
    values = column.array
    if isinstance(dtype, pandas.CategoricalDtype):
        return ["categories", values.codes, values.categories, values.ordered]
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return ["zoned", values.tz_convert(None).to_numpy(), _zone(dtype.tz)]
    if isinstance(dtype, pandas.SparseDtype):
        return ["sparse", values.to_dense(), dtype.fill_value]
    name = str(dtype)
    pandas.api.types.pandas_dtype(name)  # raises TypeError for a name that could not be read back
    return ["items", values.tolist(), name]


def _from_column(parts: list[Any]) -> Any:
    pandas, (way, values, *rest) = _pandas(), parts
    if way == "categories":
        return pandas.Categorical.from_codes(values, *rest)
    if way == "zoned":
        return _in_zone(pandas.DatetimeIndex(values), *rest).array
    if way == "sparse":
        return pandas.arrays.SparseArray(values, fill_value=rest[0])
    return pandas.array(values, dtype=rest[0]) if way == "items" else values


def _index(index: Any) -> list[Any]:
    return [_column(index), index.name, getattr(index, "freqstr", None)]


def _from_index(parts: list[Any]) -> Any:
    values = _from_column(parts[0])
    index = _pandas().Index(values, dtype=values.dtype, name=parts[1], tupleize_cols=False)
    if parts[2] and index.freq is None:
        with contextlib.suppress(ValueError):  # the name of a frequency leaves out its holidays
            index.freq = parts[2]
    return index


def _from_series(parts: list[Any]) -> Any:
    column, index, name, attrs = parts
    values = _from_column(column)
    series = _pandas().Series(values, index, values.dtype, name)
    series.attrs = attrs
    return series


def _frame(frame: Any) -> list[Any]:
    return [[_column(column) for _, column in frame.items()], frame.index, frame.columns, frame.attrs]


def _from_frame(parts: list[Any]) -> Any:
    pandas, (columns, index, labels, attrs) = _pandas(), parts
    # By position, since labels may repeat; as Series, or pandas would guess the type of objects.
    series = [pandas.Series(values, dtype=values.dtype) for values in map(_from_column, columns)]
    frame = pandas.DataFrame(dict(enumerate(series)), pandas.RangeIndex(len(index)))
    frame.index, frame.columns, frame.attrs = index, labels, attrs
    return frame


# By class: the name that is stored, and the two functions.
PANDAS: dict[str, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    name: (f"pandas.{name}", take_apart, put_together)
    for name, take_apart, put_together in (
        ("NaTType", lambda _: None, lambda _: _pandas().NaT),
        ("NAType", lambda _: None, lambda _: _pandas().NA),
        (
            "Timestamp",
            lambda value: [value.asm8, _zone(value.tz, value.utcoffset())],
            lambda parts: _in_zone(_pandas().Timestamp(parts[0]), parts[1]),
        ),
        ("Timedelta", lambda value: value.asm8, lambda parts: _pandas().Timedelta(parts)),
        (
            "Period",
            lambda value: [value.ordinal, value.freqstr],
            lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1]),
        ),
        (
            "Interval",
            lambda value: [value.left, value.right, value.closed],
            lambda parts: _pandas().Interval(*parts),
        ),
        ("ExtensionArray", lambda value: _column(_pandas().Series(value)), _from_column),
        ("Index", _index, _from_index),
        (
            "RangeIndex",
            lambda value: [value.start, value.stop, value.step, value.name],
            lambda parts: _pandas().RangeIndex(*parts[:3], name=parts[3]),
        ),
        (
            "MultiIndex",
            lambda value: [list(value.levels), list(value.codes), list(value.names)],
            lambda parts: _pandas().MultiIndex(*parts[:2], names=parts[2]),
        ),
        ("Series", lambda value: [_column(value), value.index, value.name, value.attrs], _from_series),
        ("DataFrame", _frame, _from_frame),
    )
}
