"""Running a file as `python FILE` would."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType

from harness.engines import loading
from harness.errors import BadInput

OnDefined = Mapping[str, Callable[[ModuleType], None]]

_HOOKS = "__agno_port_on_defined__"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def run(path: Path, on_defined: OnDefined) -> None:
    """A script defines its functions and calls them in one go, so `on_defined` is how to come between.

    Its keys are the dotted names of functions; each is called once its top-level definition has run.
    """
    module = ModuleType("__main__")
    vars(module).update({"__file__": str(path), _HOOKS: lambda name: on_defined[name](module)})
    code = compile(_with_hooks(path, on_defined), str(path), "exec", dont_inherit=True)
    loading.open_to_imports(path.parent)
    sys.argv = [str(path)]
    previous, sys.modules["__main__"] = sys.modules["__main__"], module
    try:
        exec(code, vars(module))
    except SystemExit as exit:
        if exit.code:
            raise
    finally:
        sys.modules["__main__"] = previous


def _with_hooks(path: Path, on_defined: OnDefined) -> ast.Module:
    tree = ast.parse(path.read_bytes(), str(path))
    for name in on_defined:
        top = name.partition(".")[0]
        found = [node for node in tree.body if isinstance(node, _DEFINITIONS) and node.name == top]
        if not found:
            raise BadInput(f"--capture {path.name}:{name}: the script has no top-level def or class '{top}'")
        tree.body.insert(tree.body.index(found[-1]) + 1, ast.parse(f"{_HOOKS}({name!r})").body[0])
    return tree
