"""What a stage shares with earlier ones in memory, outside the state, and whether that has changed."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from agno_port.overlap import digests, objects
from agno_port.overlap.reach import Reach, Variable, Way
from agno_port.overlap.values import CannotVouch, is_atom
from agno_port.runtime.run import Run


class Change(NamedTuple):
    """To memory that a stage shares with an earlier one, while both ran."""

    problem: str
    is_its_own: bool  # the stage changes it too, and a second run would do so twice
    is_lasting: bool  # it may change a result, and in any run


def conflicts(
    earlier: Reach, later: Reach, unordered: Collection[str], read: Collection[Any]
) -> Iterator[str]:
    """What the code of two stages shows to need its order. `read` has what any node of the graph reads."""
    names = set()
    for key, variable in _shared([earlier], later, unordered).items():
        first, second = (None if key in code.set_once else code.changed.get(key) for code in (earlier, later))
        # The plan lists tools' calls as reordered, so a cache that they all fill is left to the run's check.
        is_changed = Way.NODE in (first, second) or (second is Way.TOOL and first is None)
        if key in later.used_up or (is_changed and key in read):
            names.add(variable.name)
    if names:
        yield f"share {_quoted(names)}, and one changes it{_advice(names)}"
    for key in earlier.connections.keys() & later.connections.keys():
        if (earlier.writes_rows or later.writes_rows) and not _is_listed(
            name := later.connections[key], unordered
        ):
            yield f"share rows through `{name}`{_advice([name])}"


def _quoted(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def _advice(names: Collection[str]) -> str:
    return f" (if the order does not matter, list {', '.join(sorted(names))} under `unordered` in the plan)"


def _is_listed(name: str, unordered: Collection[str]) -> bool:
    """`Cache.hits` is listed by that name, by `Cache` and by `hits`."""
    return any(one in unordered for one in (name, *name.split(".")))


class SharedMemory:
    """As it was when the stage started. Raises `CannotVouch` if it cannot be watched."""

    def __init__(self, run: Run, earlier: Sequence[Reach], own: Reach, looks: dict[Any, Any]) -> None:
        """Stages that start together share `looks`, so that each variable is read once."""
        self._unordered, self._homes = run.plan.overlap.unordered, own.homes
        for code in earlier:  # the app may have set its globals since the plan was loaded
            for conflict in conflicts(code, own, self._unordered, code.read | own.read):
                raise CannotVouch(f"it and an earlier stage {conflict}")
        self._variables = _shared(earlier, own, self._unordered)
        self._variables |= {key: one for key, one in _given_to_nodes(run) if one.name not in self._unordered}
        # A library may read these for the stage.
        self._variables["cwd"] = Variable("the working folder", os.getcwd, True)
        if "environ" not in self._unordered and any(id(os.environ) in code.variables for code in earlier):
            self._variables[id(os.environ)] = Variable("environ", lambda: os.environ, False)
        watched = [key for key, variable in self._variables.items() if variable.within not in self._variables]
        looks |= {key: self._look(self._variables[key]) for key in watched if key not in looks}
        self._before = {key: looks[key] for key in watched}

    def change(self, earlier: Sequence[Reach], own: Reach) -> Change | None:
        """The stages' code is as found now, and may reach more, such as a module that one has imported."""
        codes = (*earlier, own)
        written = {key for code in codes for key in code.changed.keys() - code.set_once}
        names = {key: self._variables[key].name for key in self._before if self._has_changed(key, codes)}
        shared = _shared(earlier, own, self._unordered)
        may_change = {key: one.name for key, one in shared.items() if key in written or key in own.used_up}
        names |= {key: name for key, name in may_change.items() if key not in self._variables}
        if not names:
            return None
        problem = f"it shares {_quoted(set(names.values()))} with an earlier stage, and that has changed"
        unread = written.difference(*(code.read for code in codes))
        return Change(
            problem + _advice({*names.values(), *may_change.values()}),  # so that one edit is enough
            is_its_own=not names.keys().isdisjoint(own.changed.keys() - own.set_once),
            is_lasting=any(key not in unread and key not in own.set_once for key in names),
        )

    def _look(self, variable: Variable) -> Any:
        try:
            return (
                variable.value() if variable.is_a_name else digests.digest_of(variable.value(), self._homes)
            )
        except digests.TooLarge:
            size = (
                f"more than the {digests.MOST_MIB} MiB or {digests.MOST_OBJECTS:,} objects that are watched"
            )
            raise CannotVouch(
                f"it shares `{variable.name}`, which has {size}{_advice([variable.name])}"
            ) from None

    def _has_changed(self, key: Any, codes: Sequence[Reach]) -> bool:
        old, variable = self._before[key], self._variables[key]
        new = self._look(variable)
        is_unset = old is None or type(old) is functools.cached_property
        if is_unset and variable.is_a_name and not is_atom(new) and new is not old:
            # Whichever stage makes it at its first use, it is the same. `change` sees to its attributes.
            is_made_by_either = old is not None or _is_set_alike(key, codes)
            is_the_apps = objects.is_the_apps(type(new).__module__, None, self._homes)
            return not (is_made_by_either and (is_the_apps or digests.is_a_client(new, self._homes)))
        is_comparable = is_atom(old) or callable(old)  # a method is made anew at each look
        return not (old is new or (is_comparable and type(old) is type(new) and old == new))


def _is_set_alike(key: Any, codes: Sequence[Reach]) -> bool:
    """By one function with no arguments, which the last of the stages calls too."""
    setters = {function for code in codes for function in code.setters.get(key, ())}
    return key in codes[-1].set_once and len(setters) == 1 and None not in setters


def _shared(earlier: Sequence[Reach], own: Reach, unordered: Collection[str]) -> dict[Any, Variable]:
    def is_shared(key: Any, variable: Variable) -> bool:
        others = [code.variables[key] for code in earlier if key in code.variables]
        if unordered and any(_is_listed(one.name, unordered) for one in (variable, *others)):
            return False
        if others:
            return not all(one.is_a_librarys for one in (variable, *others))
        if variable.is_a_librarys or key in own.changed:
            return False
        # A table is not searched, so the other stage may have one of its rows under another name.
        codes = [code for code in (own, *earlier) if code.has_a_table]
        is_a_row = any((key[0] if variable.is_a_name else key) in code.rows for code in codes)
        is_plain = not variable.is_a_name and type(variable.value()) in (dict, list, set)
        return variable.is_a_listeners or is_a_row or (is_plain and bool(codes))

    return {key: variable for key, variable in own.variables.items() if is_shared(key, variable)}


def _given_to_nodes(run: Run) -> Iterator[tuple[str, Variable]]:
    settings = run.config["configurable"].items()
    given = {name: value for name, value in settings if not str(name).startswith(("__", "checkpoint_"))}
    for name, value in (given | {"context": run.context}).items():
        if not is_atom(value):
            yield name, Variable(name, lambda value=value: value, False)  # type: ignore[misc]
