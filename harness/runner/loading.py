"""Finding what `module:attr` or `file.py:attr` names."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from harness.errors import BadInput
from harness.frameworks.names import ENGINE_PACKAGE
from harness.runner import preloading
from harness.values.failures import printed

_OF_SETTINGS = "\n  If those settings come from environment variables, set them here or under [env]"
_OUR_FOLDERS = [Path(__file__).resolve().parents[2] / package for package in ("harness", ENGINE_PACKAGE)]


def split(reference: str) -> tuple[str, str | None]:
    """The module or file, and the attribute if there is one."""
    source, colon, attribute = reference.rpartition(":")
    return (source, attribute) if colon and not reference.endswith(".py") else (reference, None)


def is_file(source: str) -> bool:
    return source.endswith(".py")


def import_name(path: Path) -> tuple[Path, str]:
    """The folder that the app imports the file from, and the name that it has there."""
    folder, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (folder / "__init__.py").is_file():
        folder, parts = folder.parent, [folder.name, *parts]
    return folder, ".".join(parts)


def file_of_module(name: str, folders: Iterable[Path]) -> Path | None:
    """Where an import from these folders would find it."""
    relative = name.replace(".", "/")
    paths = (path for one in folders for path in (one / f"{relative}.py", one / relative / "__init__.py"))
    return next((path.resolve() for path in paths if path.is_file()), None)


def open_to_imports(folder: Path) -> None:
    """Put `folder` first, even if it is on the path already: another copy of the app may precede it."""
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    preloading.give_way_to(folder)
    namesake = folder / "harness"
    is_the_apps = namesake.resolve() != Path(__file__).resolve().parents[1]
    we_hold_the_name = __name__ in sys.modules
    if we_hold_the_name and is_the_apps and (namesake.is_dir() or namesake.with_suffix(".py").is_file()):
        # Our modules are loaded and hold each other, so the name can go to the app's.
        for name in [name for name in sys.modules if name.partition(".")[0] == "harness"]:
            sys.modules[f"_agno_port_{name}"] = sys.modules.pop(name)


def resolve(reference: str) -> Any:
    """Import the module or file, and give its attribute."""
    source, attribute = split(reference)
    if not source or not attribute:
        raise BadInput(f"{reference}: expected MODULE:NAME, FILE.py:NAME or FILE.py")
    try:
        module = _import_file(existing_file(source)) if is_file(source) else importlib.import_module(source)
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise BadInput(
                f"{reference}: no module named '{error.name}' in {Path.cwd()} or installed"
            ) from error
        hint = _OF_SETTINGS if isinstance(error, ValidationError) else ""
        raise BadInput(f"{source} fails on import: {explain(error)}{hint}") from error
    return attribute_of(module, reference)


def attribute_of(module: ModuleType, reference: str) -> Any:
    source, attribute = split(reference)
    try:
        return functools.reduce(getattr, str(attribute).split("."), module)
    except AttributeError as error:
        raise BadInput(f"{reference}: {source} has no attribute '{attribute}'") from error


def existing_file(source: str) -> Path:
    path = Path(source).resolve()
    if not path.is_file():
        raise BadInput(f"{source}: no such file in {Path.cwd()}")
    return path


def explain(error: BaseException) -> str:
    """One line: the error, and the last place in the user's own files that it passed through."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_relative_to(Path.cwd()) and "site-packages" not in frame.filename
        if not any(Path(frame.filename).is_relative_to(folder) for folder in _OUR_FOLDERS)
    ]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {printed(error)}{where}"


def _import_file(path: Path) -> ModuleType:
    """Under the name that the app's other modules know it by, so that it is loaded only once."""
    folder, name = import_name(path)
    if str(folder) not in sys.path:
        open_to_imports(folder)
    if folder != path.parent:
        module = importlib.import_module(name)
        if Path(module.__file__ or "").resolve() != path:
            raise BadInput(f"{path}: cannot be imported, because {name} already means {module.__file__}")
        return module
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name = f"{name}_from_file"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
