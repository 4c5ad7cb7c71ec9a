"""`tox -e matrix`: the contract and the bridge's tests, each release in an environment of its own.

The resolver finds the releases, so a new line of LangGraph or a new entry of `CHANGES` needs no edit here.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agno_port.bridges.langgraph.compat import CHANGES, release_of

ROOT = Path(__file__).parents[2]
TESTS = [
    "tests/versions/contract.py",
    "tests/agno_port/bridges/langgraph/test_any_version.py",
    "tests/agno_port/bridges/langgraph/test_any_langchain.py",
]
OLDEST = (0, 6, 0)


def run(*command, **options):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", **options)
    return done.returncode, done.stdout + done.stderr


def uv(*arguments, **options):
    code, output = run(sys.executable, "-m", "uv", *map(str, arguments), **options)
    if code:
        raise SystemExit(output)
    return output


def newest(package, below=None):
    wanted = f"{package}<{below}" if below else package
    return re.search(rf"^{package}==(\S+)", uv("pip", "compile", "-q", "--no-deps", "-", input=wanted), re.M)[
        1
    ]


def last_of_each_line():
    release = newest("langgraph")
    while release_of(release) >= OLDEST:
        yield f"langgraph=={release}"
        release = newest("langgraph", ".".join(release.split(".")[:2]))


def around_each_change():
    for package, changes in CHANGES.items():
        for first in dict.fromkeys(changes.values()):
            yield from (f"{package}=={newest(package, first)}", f"{package}=={first}")


def install(folder, pin):
    python = str(folder / ("Scripts" if os.name == "nt" else "bin") / "python")
    beside = []
    if pin.startswith("langgraph==0."):  # as an app of that time has locked them
        beside = ["langchain-core<1", "aiosqlite<0.22", pin.replace("==", "-prebuilt<=")]
    wanted = [pin, *beside, "langchain-openai", "langgraph-checkpoint-sqlite"]
    uv("venv", "-q", "--python", sys.executable, folder)
    uv("pip", "install", "-q", "--python", python, "-e", ROOT, *wanted)
    # Some releases accept a langgraph-prebuilt that they cannot import. An app has locked one that works.
    while run(python, "-c", "import langgraph.prebuilt")[0]:
        broken = re.search(r"^langgraph-prebuilt==(\S+)", uv("pip", "freeze", "--python", python), re.M)[1]
        uv("pip", "install", "-q", "--no-deps", "--python", python, f"langgraph-prebuilt<{broken}")
    return python


def passes(pin, tests, projects=None):
    with tempfile.TemporaryDirectory() as folder:
        python = install(Path(folder, "env"), pin)
        environ = os.environ | ({"CONTRACT_PROJECTS": projects} if projects else {})
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={folder}/tests"]
        code, output = run(python, "-m", "pytest", *options, *tests, env=environ)
    print(f"{pin}: {output if code else output.splitlines()[-1]}", flush=True)
    return code == 0


def main(releases):
    lines = [] if releases else list(last_of_each_line())
    pins = dict.fromkeys([f"langgraph=={one}" for one in releases] or [*lines, *around_each_change()])
    with tempfile.TemporaryDirectory() as projects, ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda pin: passes(pin, TESTS, projects if pin in lines else None), pins))
        if lines:
            results.append(passes(lines[0], ["tests/versions/upgrade.py"], projects))
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
