"""Which agent may write which fields."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from agno_port import dialect
from agno_port.control import START
from agno_port.workflow.layout import Layout
from agno_port.workflow.state import METRICS


class Partitions:
    """A listed writer has its own fields and no others. The rest share the fields that nobody owns."""

    def __init__(self, layout: Layout, fields_by_writer: Mapping[str, Collection[str]]) -> None:
        self._parts = {
            writer: {fields} if isinstance(fields, str) else set(fields)
            for writer, fields in fields_by_writer.items()
        }
        owned = set[str]().union(*self._parts.values())
        if unknown := sorted(owned - layout.channels.keys()):
            raise ValueError(f"partitions names {unknown[0]!r}, which is no field of {layout.cls.__name__}")
        self._free = layout.channels.keys() - owned

    def check(self, writer: str, keys: Iterable[str]) -> None:
        allowed = self._parts.get(writer, self._free)
        for key in () if writer == START else keys:
            if key not in allowed and key != METRICS:
                owners = " and ".join(repr(name) for name, part in self._parts.items() if key in part)
                why = f"it belongs to {owners}" if owners else f"its part is {', '.join(sorted(allowed))}"
                raise dialect.invalid_update(f"{writer!r} may not write {key!r}: {why}")
