"""The ways in which apps use MCP servers. `mcp_server` is the server, here as a program and at DESK_URL."""

import asyncio
import operator
import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, TypedDict

import httpx
from langchain_core.messages import AIMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode
from mcp import ClientSession, McpError, StdioServerParameters, stdio_client, types

PROGRAM = {
    "command": sys.executable,
    "args": [
        str(Path(__file__).with_name("mcp_server.py")),
        *("--api-key", os.environ["DESK_KEY"], "--licence=zq81-in-the-code", "--mode", "paper"),
        *(
            "--password",
            "tiger",
            "--db-pass=lion",
        ),
    ],
    "env": {"DESK_TOKEN": "token-in-the-code-77", "DATABASE": os.getenv("DESK_DB", ""), "REGION": "east"},
}
REMOTE = {
    "transport": "streamable_http",
    "url": os.environ["DESK_URL"] + "?key=in-the-url-4471",
    "headers": {"Authorization": f"Bearer {os.environ['DESK_KEY']}", "X-Api-Key": "in-a-header-9902"},
}
client = MultiServerMCPClient({"program": {"transport": "stdio", **PROGRAM}, "remote": REMOTE})
AT_IMPORT = asyncio.run(client.get_tools(server_name="remote"))


class State(TypedDict):
    messages: Annotated[list, add_messages]
    notes: Annotated[list, operator.add]


def plan(state):
    wanted = [("shout", {"word": "你好"}), ("quote", {"ticker": "NVDA"}), ("chart", {}), ("fail", {})]
    calls = [{"name": name, "args": args, "id": f"call_{name}"} for name, args in wanted]
    return {"messages": [AIMessage("PLAN", tool_calls=calls)]}


async def in_a_node(state):
    tools = {tool.name: tool for tool in await client.get_tools(server_name="remote")}
    (resource,) = await client.get_resources("remote", uris="notes://today")
    (prompt,) = await client.get_prompt("remote", "greet", arguments={"name": "Ada"})
    return {"notes": [await tools["whoami"].ainvoke({}), resource.as_string(), prompt.content]}


async def with_the_sdk(state):
    """One session, with all that a server can send, until the server dies."""
    notes = []

    async def consent(context, params):
        return types.ElicitResult(action="accept", content={"agrees": params.message == "Really?"})

    async def logged(params):
        notes.append(params.data)

    async def progressed(done, total, message):
        notes.append(f"{done} of {total}")

    async with (
        stdio_client(StdioServerParameters(**PROGRAM)) as streams,
        ClientSession(*streams, elicitation_callback=consent, logging_callback=logged) as session,
    ):
        await session.initialize()
        results = await asyncio.gather(
            session.call_tool("shout", {"word": "slow", "seconds": 0.05}),
            session.call_tool("shout", {"word": "fast"}),
        )
        results.append(await session.call_tool("order", progress_callback=progressed))
        results.append(await session.call_tool("whoami"))
        notes += [result.content[0].text for result in results]
        for attempt in (
            lambda: session.read_resource("notes://never"),
            lambda: session.call_tool("shout", {"word": "late", "seconds": 30}, timedelta(seconds=0.1)),
            lambda: session.call_tool("misfit"),
            lambda: session.call_tool("crash"),
        ):
            try:
                await attempt()
            except (McpError, RuntimeError) as error:
                notes.append(str(error))
    return {"notes": notes}


def chain(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile()


remote = chain(plan, ("tools", ToolNode(AT_IMPORT, handle_tool_errors=True)), in_a_node)
program = chain(with_the_sdk)


async def factory():
    tools = {tool.name: tool for tool in await client.get_tools(server_name="remote")}

    async def trade(state):
        price = await tools["quote"].ainvoke({"ticker": "NVDA"})
        said = await tools["shout"].ainvoke({"word": "buy"})
        return {"notes": ["SUMMARY", price[0]["text"], said[0]["text"]]}

    return chain(trade)


async def everything():
    results = [await graph.ainvoke({"messages": []}) for graph in (remote, program)]
    return [*results, await kept_open(), await unreachable()]


async def unreachable():
    errors = []
    for server in (
        {"transport": "stdio", "command": "./no-such-program", "args": []},
        {"transport": "streamable_http", "url": os.environ["DEAD_URL"]},
    ):
        try:
            await MultiServerMCPClient({"gone": server}).get_tools()
        except* (OSError, httpx.ConnectError) as group:
            errors.append(type(group.exceptions[0]).__name__)
    return errors


async def kept_open():
    async with client.session("remote") as session:
        graph = chain(plan, ("tools", ToolNode(await load_mcp_tools(session))))
        return [await graph.ainvoke({"messages": []}) for _ in range(2)]
