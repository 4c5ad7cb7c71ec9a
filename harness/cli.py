"""The entry point of the `agno-port` command. Only a verdict exits 1, so every crash is caught here."""

import gc
import sys
import traceback

from harness import signals
from harness.errors import BadInput

_CLOSED_PIPE = 141  # as a shell reports SIGPIPE
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # a trace has millions, and no cycles; the app runs in other processes


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with signals.on_signals():
        try:
            from harness.commands import app  # here, since a broken dependency is a crash too

            app(prog_name="agno-port")
        except BaseException as error:
            sys.exit(_exit_code(error))


def _exit_code(error: BaseException) -> int | str | None:
    if stop := signals.behind(error):  # Typer has made an exit of it
        from harness.runner.forking import close_templates

        close_templates()  # now, while a second signal cannot cut it short
        return stop.exit_code
    if isinstance(error, SystemExit):  # Typer and Rich both exit 1 when the reader of the output has gone
        return _CLOSED_PIPE if isinstance(error.__context__, BrokenPipeError) else error.code
    if isinstance(error, BadInput):
        from harness.report import terminal

        terminal.say(str(error), "error: ", to_stderr=True)
    else:
        traceback.print_exception(error)
        print("error: agno-port itself failed, so there is no verdict", file=sys.stderr)
    return 2
