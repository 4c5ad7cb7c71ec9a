"""A worker process. It reads its options and then folders, a line each, and writes an answer for each folder.

It stops when its input closes, even in the middle of a scenario, so it never outlives whoever started it.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path

from harness import signals
from harness.batch.judging import Options, judge
from harness.runner.forking import close_templates

_IDLE_SECONDS = 120  # a cluster is not told when its client is killed; the pool starts another if need be


def main(scratch: Path) -> None:
    answers = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)  # nothing that is printed may pass for an answer
    tempfile.tempdir = str(scratch)  # which the pool removes if this process is killed
    orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # even if the parent ignores it
    with signals.on_signals():
        try:
            threading.Thread(target=_listen, args=(orders,), daemon=True).start()
            options = Options(**json.loads(orders.get()))
            with contextlib.suppress(queue.Empty, BrokenPipeError):
                while True:
                    folder = json.loads(orders.get(timeout=_IDLE_SECONDS))
                    print(judge(folder, options), file=answers, flush=True)
        except signals.Stopped:
            pass
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            with signals.postponed():
                close_templates()
                shutil.rmtree(scratch, ignore_errors=True)
                os._exit(0)  # Python's own exit would wait for the thread that reads


def _listen(orders: queue.SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        orders.put(line)
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # which ends its wait too
