"""Every way of patching is taken back at the end of `undoing()`."""

import asyncio
import datetime
import importlib
import os
import random
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel

from harness.capture.nondeterminism.sources import Nondeterminism
from harness.capture.recorder import Recorder
from harness.capture.seams import environment, models, tools
from harness.formats.trace import Place
from harness.patching import threads
from harness.patching.method_hooks import MethodScope, scoped
from harness.patching.registry import patch, undoing
from harness.patching.wrapping import redirect, when_imported, wrap_in_subclasses, wrap_method
from harness.secrets.scrubber import Secrets


def shouting(method):
    return lambda self: method(self).upper()


@pytest.fixture
def library(tmp_path, monkeypatch):
    """The name of a module that has not been imported yet."""
    (tmp_path / "late_library.py").write_text("value = 'real'")
    monkeypatch.syspath_prepend(tmp_path)
    yield "late_library"
    sys.modules.pop("late_library", None)


def test_wrapped_and_hooked_methods_are_put_back():
    class Base:
        def say(self):
            return "hi"

    class Child(Base):
        pass

    original, results = Base.say, []
    hooks = MethodScope()
    hooks.on_result = results.append
    with undoing():
        wrap_method(Base, "say", lambda say, self: say(self).upper())
        scoped(Child, "say", lambda *_: hooks)
        assert [Child().say()] == results == ["HI"]
    assert Base.say is original
    assert "say" not in vars(Child)


@pytest.mark.parametrize("root", [object, BaseModel])
def test_subclasses_from_before_and_from_meanwhile_are_unwrapped(root):
    class Base(root):
        def say(self):
            return "default"

    def define():
        class Child(Base):
            def say(self):
                return "hi"

        return Child

    before, members = define(), set(vars(Base))
    with undoing():
        wrap_in_subclasses(Base, {"say": shouting})
        meanwhile = define()
        assert before().say() == meanwhile().say() == "HI"
    assert before().say() == meanwhile().say() == define()().say() == "hi"
    assert set(vars(Base)) == members


def test_a_late_patch_is_undone_with_the_block_that_asked_for_it(library):
    with undoing():
        when_imported(library, lambda module: patch(module, "value", "patched"))
        with undoing():
            module = importlib.import_module(library)
        assert module.value == "patched"
    assert module.value == "real"


def test_an_import_hook_that_has_not_fired_never_will(library):
    with undoing():
        when_imported(library, lambda module: patch(module, "value", "patched"))
    assert importlib.import_module(library).value == "real"


def test_a_variable_is_no_longer_carried_into_threads():
    outer, inner = ContextVar("outer", default=None), ContextVar("inner", default=None)
    originals = threading.Thread.start, ThreadPoolExecutor.submit

    def seen():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: (outer.get(), inner.get())).result()

    with undoing():
        threads.carry(outer, lambda: 1)
        with undoing():
            threads.carry(outer, lambda: 2)
            threads.carry(inner, lambda: 3)
            assert seen() == (2, 3)
        assert seen() == (1, None)
    assert seen() == (None, None)
    assert (threading.Thread.start, ThreadPoolExecutor.submit) == originals


def test_a_redirected_function_gets_its_code_back():
    def add(a, *, b=1):
        return a + b

    with undoing():
        redirect(add, lambda *args, **kwargs: "redirected", is_async=False)
        assert add(1) == "redirected"
    assert add(1) == 2


def test_the_seams_leave_nothing_behind():
    classes = [FakeListChatModel, BaseTool, StructuredTool, type(os.environ), random.Random]
    classes += [datetime.datetime, datetime.date, asyncio.BaseEventLoop, threading.Thread]

    def state():
        return [dict(vars(cls)) for cls in classes], [type(module) for module in (time, random, uuid)]

    model, before = FakeListChatModel(responses=["hi"]), state()
    with undoing():
        recorder = Recorder(Secrets({}), lambda: Place([0]))
        Nondeterminism(recorder, recorder.locate, None)
        environment.EnvironmentWatch(recorder.secrets, Path.cwd()).install()
        models.install(recorder)
        tools.install(recorder)
        model.invoke("recorded")
    model.invoke("not recorded")
    assert len(recorder.calls()) == 1
    assert state() == before
