import asyncio
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT

from agno_port import agents
from tests.manual import blocks, section

PAGE = section("workflows.md", "Agents")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "\n".join(blocks(PAGE, "python"))
    code = compile(source, "workflows.md", "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT)

    asyncio.run(eval(code, {"__name__": __name__}))


def test_every_public_name_loads_and_is_documented():
    assert [name for name in agents.__all__ if f"`{getattr(agents, name).__name__}" not in PAGE] == []
