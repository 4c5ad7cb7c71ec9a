"""Which edits change the fingerprint of the function `body`. Each version is a module of another name."""

import ast
import gc
import importlib
import itertools
import sys
import textwrap

import pytest

from harness.capture.bodies.fingerprint import fingerprint
from harness.capture.bodies.reruns import change_between

_numbers = itertools.count()


@pytest.fixture
def taken(tmp_path, monkeypatch):
    def taken(source):
        name = f"version_{next(_numbers)}"
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.py").write_text(textwrap.dedent(source), encoding="utf-8")
        monkeypatch.syspath_prepend(tmp_path / name)
        try:
            return fingerprint({"body": importlib.import_module(name).body})
        finally:
            sys.modules.pop(name, None)

    return taken


# In each, the port has what follows the bar in place of what precedes it.
CHANGES = {
    "an operator": "def body(n): return n «+|-» 1",
    "a type": "def body(): return «1|1.0»",
    "a lambda": "body = lambda: «1|2»",
    "an inner function": "def body():\n def inner(): return «1|2»\n return inner()",
    "a constant in a comprehension": "RATE = «1|2»\ndef body(): return [RATE for _ in 'ab']",
    "a default that a variable gives": "N = «1|2»\ndef body(n=N): return n",
    "a keyword's default": "N = «1|2»\ndef body(*, n=N): return n",
    "a table of functions": (
        "def a(): return 1\ndef b(): return 2\nT = {'x': «a|b»}\ndef body(): return T['x']()"
    ),
    "a long table": "T = dict.fromkeys(range(500), 0) | {7: «1|2»}\ndef body(): return T[7]",
    "the order of a list": "T = «[1, 2]|[2, 1]»\ndef body(): return T",
    "a set": "T = {'a', «'b'|'c'»}\ndef body(): return T",
    "a pattern's flag": "import re\nP = re.compile('a', «0|re.I»)\ndef body(): return P",
    "a decimal": "from decimal import Decimal\nP = Decimal(«1|2»)\ndef body(): return P",
    "a time zone in a field": (
        "from zoneinfo import ZoneInfo\nT = [ZoneInfo(«'UTC'|'GMT'»)]\ndef body(): return T"
    ),
    "an array": "import numpy\nT = [numpy.arange(«5|6»)]\ndef body(): return T",
    "an enum's value": "import enum\nclass E(enum.Enum):\n A = «1|2»\ndef body(): return E.A.value",
    "a number of the app's class": "class N(int): ...\nX = N(«1|2»)\ndef body(): return X",
    "a partial": "import functools\ndef f(n): return n\nbody = functools.partial(f, «1|2»)",
    "a decorator's argument": (
        "def times(n):\n return lambda f: lambda: f() * n\n@times(«1|2»)\ndef body(): return 1"
    ),
    "a function behind a cache": (
        "import functools\n@functools.cache\ndef f(): return «1|2»\ndef body(): return f()"
    ),
    "a context manager": (
        "import contextlib\n@contextlib.contextmanager\n"
        "def f(): yield «1|2»\ndef body():\n with f() as n: return n"
    ),
    "a dataclass's field": (
        "import dataclasses\n@dataclasses.dataclass(slots=True)\n"
        "class S:\n n: int\nX = S(«1|2»)\ndef body(): return X"
    ),
    "a model's default": (
        "import pydantic\nclass S(pydantic.BaseModel):\n n: int = «1|2»\ndef body(): return S()"
    ),
    "a private attribute": (
        "import pydantic\nclass S(pydantic.BaseModel):\n"
        " _n: int = 0\nX = S()\nX._n = «1|2»\ndef body(): return X._n"
    ),
    "a base class's method": (
        "class A:\n def f(self): return «1|2»\nclass B(A): ...\ndef body(): return B().f()"
    ),
    "a property": "class A:\n @property\n def f(self): return «1|2»\nX = A()\ndef body(): return X.f",
    "a method found by name": "class A:\n def go(self): return «1|2»\ndef body(n): return getattr(A(), n)()",
    "a class attribute set later": "class A:\n n = 0\nA.n = «1|2»\ndef body(): return A.n",
    "a function found by name": "def go(): return «1|2»\ndef body(n): return globals()[n]()",
    "another library function": "from math import «floor|ceil» as cut\ndef body(n): return cut(n)",
    "another library, in the body": "def body(n):\n import «json|pickle» as codec\n return codec.dumps(n)",
    "a context variable": (
        "import contextvars\nV = contextvars.ContextVar('v', default=«1|2»)\ndef body(): return V.get()"
    ),
    "a client's setting": "import httpx\nC = httpx.Client(timeout=«1|2»)\ndef body(): return C.get('/')",
    "a value in a cycle": "T = {'n': «1|2»}\nT['self'] = T\ndef body(): return T",
    "generated code": "exec('def body(): return «1|2»', globals())",
}
NO_CHANGES = {
    "layout and comments": "def body(n): return «n+1|(\n  n  # 一\n  + 0x1\n)»",
    "quotes": "def body(n): return «'a' 'b'|\"ab\"»",
    "a docstring and annotations": "def body(«n):|n: int) -> int:\n 'Says so.'»\n return n",
    "a moved import": "«import json\ndef body(n):|def body(n):\n import json»\n return json.dumps(n)",
    "the other engine": (
        "from «langgraph.config|agno_port» import get_config\ndef body(): return get_config()"
    ),
    "code that it does not reach": "def other(): return «1|2»\ndef body(): return 0",
    "a global that a local hides": "n = «1|2»\ndef body(n): return n",
    "a method that it does not call": (
        "class A:\n def f(self): return 0\n def g(self): return «1|2»\ndef body(): return A().f()"
    ),
    "the module of a dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass S:\n n: int\nX = S(1)«|»\ndef body(): return X"
    ),
    "the app's folder": (
        "from pathlib import Path\nP = Path(__file__).parent / 'data'«|»\ndef body(): return P"
    ),
    "a logger": "import logging\nlog = logging.getLogger(__name__)«|»\ndef body(): log.info('')",
}


def versions(source):
    before, _, rest = source.partition("«")
    choice, _, after = rest.partition("»")
    return [before + one + after for one in choice.split("|")]


@pytest.mark.parametrize("edit", CHANGES)
def test_an_edit_changes_the_parts_that_are_stored(taken, edit):
    original, port = versions(CHANGES[edit])
    stored = taken(original).storable([], [])

    assert change_between(stored, taken(original).parts) is None
    assert change_between(stored, taken(port).parts) is not None


@pytest.mark.parametrize("edit", NO_CHANGES)
def test_an_edit_changes_no_part(taken, edit):
    original, port = versions(NO_CHANGES[edit])
    assert change_between(taken(original).parts, taken(port).parts) is None


def test_no_digest_of_a_secret_or_of_this_machine_is_stored(taken):
    found = taken("""
        import os
        HOME = os.path.expanduser("~/x")
        SETTINGS = {"password": "admin", "url": "db://app:hunter22@db", "size": 3, "home": HOME}
        def body(): return SETTINGS
    """)
    names = [name.partition("SETTINGS")[2] for name in found.storable(["hunter22"], []) if "[" in name]

    assert [name for name in names if name] == ["['size']"]


def test_nothing_of_the_apps_runs(taken):
    found = taken("""
        class Lazy:
            def __getattribute__(self, name): raise SystemExit(name)
        class Rows(list):
            def __iter__(self): raise SystemExit("read")
        THINGS = [Lazy(), Rows([1]), (n for n in "ab")]
        def body(): return THINGS
    """)
    assert any(name.endswith("THINGS[1][0]") for name in found.parts)


def test_a_parse_in_the_middle_of_ours_changes_nothing(taken):
    """A collection may let another thread run, such as a parallel tool's, while Python builds a tree."""
    source, interrupted = f"def body(): return [{'len([]), ' * 300}]", []

    def parse_once(phase, _):
        if not interrupted and sys._getframe(1).f_code is ast.parse.__code__:
            interrupted.append(ast.parse("1"))

    thresholds = gc.get_threshold()
    gc.set_threshold(700)
    gc.callbacks.append(parse_once)
    try:
        disturbed = taken(source)
    finally:
        gc.callbacks.remove(parse_once)
        gc.set_threshold(*thresholds)

    assert disturbed.parts == taken(source).parts
