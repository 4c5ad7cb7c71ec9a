"""Running jobs in forks of a process that has LangGraph imported: importing it is nearly all a job costs.

Everything from `child.main` on is the real thing. Tests of the process itself (its start, its paths,
a hang, a crash) do without this.
"""

import multiprocessing
import os
import tempfile
from pathlib import Path

from harness import storage
from harness.engines import process
from harness.engines.job import Outcome

_PRELOADED = ["pytest", "harness.engines.child", "langgraph.prebuilt", "langchain_openai", "openai.resources"]


def run_job(job, timeout):
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return process.run_job(job, timeout)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with tempfile.TemporaryDirectory() as folder:
        request, answer = Path(folder, "request"), Path(folder, "answer")
        request.write_text(job.model_dump_json(), encoding="utf-8")
        child = context.Process(target=_main, args=(request, answer, dict(os.environ)))
        child.start()
        child.join(timeout)
        child.kill()
        return storage.load(answer, "outcome", 1, Outcome)


def _main(request, answer, environ):
    from harness.engines import child

    os.environ.clear()
    os.environ.update(environ)
    child.main(request, answer)
