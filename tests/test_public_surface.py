"""What programs may rely on is listed in public_surface.txt. A line may be added there, but never removed.

`python -m tests.test_public_surface` prints the lines of the code as it is.
"""

import importlib
import inspect
from pathlib import Path

from typer.main import get_command

from harness.commands import app

PARTS = ("agents", "cache", "channels", "checkpoint", "errors", "metrics", "store", "streams", "types")
MODULES = ("agno_port", *(f"agno_port.{part}" for part in PARTS), "harness", "pytest_agno_port")
SINGLE_NAMES = {
    "agno_port.checkpoint.backups": ("backup", "restore"),
    "harness.report.model": ("load",),
    "harness.threads.importing": ("import_threads",),
}
# Methods that only the engine calls, and callable defaults.
INTERNAL = {"apply", "for_thread", "initial", "key_func", "open", "same_rule"}
OURS = ("agno_port", "harness")


def parameters_of(name, function):
    """A line for each, so that adding an optional one changes no other line."""
    yield name
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        if one.name not in ("self", "cls", "_cls"):
            place = f" at {position}" if one.kind <= one.POSITIONAL_OR_KEYWORD else ""
            stars = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, "")
            yield f"{name}({stars}{one.name}{'' if one.default is one.empty else '='}){place}"


def lines_of(name, thing):
    if inspect.isfunction(thing):
        yield from parameters_of(name, thing)
        return
    yield name
    bases = thing.__mro__ if inspect.isclass(thing) else ()
    members = {
        key: value
        for base in reversed(bases)
        if base.__module__.startswith(OURS)
        for key, value in vars(base).items()
    }
    for key, value in members.items():
        if (
            key == "__init__"
            or (key == "__new__" and issubclass(thing, tuple))
            or not (key.startswith("_") or key in INTERNAL)
        ):
            function = getattr(value, "__func__", value)
            if inspect.isfunction(function):
                yield from parameters_of(f"{name}.{key}", function)
            elif isinstance(value, property):
                yield f"{name}.{key}"


def commands(name, command):
    yield from (f"{name} {option}" for one in command.params for option in one.opts if option.startswith("-"))
    for word, inner in getattr(command, "commands", {}).items():
        yield f"{name} {word}"
        yield from commands(f"{name} {word}", inner)


def surface():
    lines, seen = set(commands("agno-port", get_command(app))), {}
    for path in (*MODULES, *SINGLE_NAMES):
        module = importlib.import_module(path)
        for name in SINGLE_NAMES.get(path) or module.__all__:
            thing = getattr(module, name)
            first = seen.setdefault(id(thing), f"{path}.{name}")
            is_alias = callable(thing) and first != f"{path}.{name}"
            lines.update([f"{path}.{name}"] if is_alias else lines_of(f"{path}.{name}", thing))
    return lines


def test_the_public_surface_is_the_listed_one():
    listed = set(Path(__file__).with_name("public_surface.txt").read_text(encoding="utf-8").splitlines())
    found = surface()

    assert sorted(listed - found) == [], "programs may rely on these"
    assert sorted(found - listed) == [], "list these, or make them private"


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
