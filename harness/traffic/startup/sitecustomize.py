"""Python imports this in each process of a `record --run` command. It waits for the app's first code to run.

Until then nothing else is loaded, so a launcher or a package manager pays nothing.
"""

import importlib
import json
import os
import sys
import sysconfig
import traceback
from pathlib import Path
from typing import Any

_HERE = Path(__file__).resolve().parent
_HARNESS = _HERE.parents[1]
_BOOTSTRAP = _HARNESS / "runner" / "bootstrap.py"


def _wait_for_the_app(order: str) -> None:
    homes = tuple(os.path.join(home, "") for home in json.loads(order)["homes"])
    others = (str(_HARNESS), str(_HARNESS.with_name("agno_port")), *sysconfig.get_paths().values())
    # A project may hold its virtual environment, and an app may be installed in one.
    libraries = tuple(os.path.join(os.path.realpath(other), "") for other in others if other != sys.prefix)
    installed = tuple(home for home in homes if "-packages" in home)
    is_waiting = [True]

    def on_event(event: str, arguments: "tuple[Any, ...]") -> None:
        if (
            event != "exec"
            or not is_waiting
            or (file := getattr(arguments[0], "co_filename", "<"))[:1] == "<"
        ):
            return
        file = os.path.realpath(file)
        if file.startswith(installed) or (file.startswith(homes) and not file.startswith(libraries)):
            is_waiting.clear()
            _install()

    sys.addaudithook(on_event)


def _install() -> None:
    given = {
        "__name__": "__main__",
        "__file__": str(_BOOTSTRAP),
        "COMMAND": ["harness.traffic.inside.install"],
    }
    try:
        exec(_BOOTSTRAP.read_bytes(), given)
    except Exception:
        print(f"agno-port cannot record in this process:\n{traceback.format_exc()}", file=sys.stderr)


def _import_the_one_that_this_hides() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    is_a_replay = str(_BOOTSTRAP) in getattr(sys, "orig_argv", ())
    if (_order := os.environ.get("AGNO_PORT_RECORDING")) and not is_a_replay:
        _wait_for_the_app(_order)
    _import_the_one_that_this_hides()
