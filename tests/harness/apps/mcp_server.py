"""A real MCP server. Run as a script, it speaks stdio. It tells `heard` of each start and tool call."""

import os
import sys
import uuid

import anyio
from mcp import types
from mcp.server.fastmcp import Context, FastMCP, Image
from pydantic import BaseModel


class Quote(BaseModel):
    ticker: str
    price: float


class Consent(BaseModel):
    agrees: bool


def build(heard):
    server = FastMCP("desk", log_level="CRITICAL")

    @server.tool()
    async def shout(word: str, seconds: float = 0) -> str:
        """Never answers the same twice."""
        heard(f"shout {word}")
        await anyio.sleep(seconds)
        return f"{word.upper()} {uuid.uuid4().hex[:6]}"

    @server.tool(annotations=types.ToolAnnotations(readOnlyHint=True))
    def quote(ticker: str) -> Quote:
        heard(f"quote {ticker}")
        return Quote(ticker=ticker, price=1.5)

    @server.tool()
    def chart() -> Image:
        return Image(data=b"\x89PNG\r\n\x00\xff", format="png")

    @server.tool()
    def fail() -> str:
        raise ValueError("没有 such order")

    @server.tool()
    async def order(context: Context) -> str:
        await context.report_progress(1, 2)
        await context.info("asking")
        answer = await context.elicit("Really?", Consent)
        return f"agrees: {answer.data.agrees}"

    @server.tool()
    def whoami(context: Context) -> str:
        """Quotes each secret that it was given."""
        if request := context.request_context.request:
            return f"{request.url.query} {request.headers['authorization']} {request.headers['x-api-key']}"
        return f"{sys.argv[1:6]} {os.environ['DESK_TOKEN']} {os.environ['DATABASE']}"

    @server.tool()
    def crash() -> str:
        os._exit(1)

    @server.tool()
    def misfit() -> Quote:
        """Its result does not fit its schema, which only the client notices."""

    handlers = server._mcp_server.request_handlers
    call_tool = handlers[types.CallToolRequest]

    async def unchecked(request):
        if request.params.name == "misfit":
            return types.ServerResult(types.CallToolResult(content=[], structuredContent={"ticker": 1}))
        return await call_tool(request)

    handlers[types.CallToolRequest] = unchecked

    @server.resource("notes://today")
    def notes() -> str:
        heard("notes")
        return "buy low"

    @server.prompt()
    def greet(name: str) -> str:
        return f"Hello, {name}"

    return server


def _log(line):
    with open(os.path.join(os.path.dirname(__file__), "server.log"), "a", encoding="utf-8") as log:
        print(line, file=log)


if __name__ == "__main__":
    _log("started")
    build(_log).run()
