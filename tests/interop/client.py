"""Drives our server or the gateway with the official Python client. The arguments are which, its URL and its command."""

import asyncio
import sys
from typing import Literal, cast

from mcp import Client, MCPError, StdioServerParameters
from mcp.types import CallToolResult, ImageContent, RequestParamsMeta, TextContent

PARENT = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
REVISIONS: dict[Literal["auto", "legacy"], str] = {"auto": "2026-07-28", "legacy": "2025-11-25"}


def text(result: CallToolResult) -> str:
    return "".join(block.text for block in result.content if isinstance(block, TextContent))


async def check_shop(client: Client) -> None:
    order = await client.call_tool("shop-getOrder", {"id": "7"})
    assert order.structured_content == {"id": 7, "cents": 22550, "refunds": []}, order
    refused = await client.call_tool("shop-createRefund", {"body": {"order": 7, "cents": 999999}})
    assert refused.is_error and "50000" in text(refused), refused


async def check(client: Client, prefix: str) -> None:
    listed = (await client.list_tools()).tools
    tools = {tool.name.removeprefix(prefix): tool for tool in listed if tool.name.startswith(prefix)}
    assert sorted(tools) == ["add", "draw", "refund", "work"]
    assert tools["add"].annotations and tools["add"].annotations.read_only_hint

    assert (await client.call_tool(prefix + "add", {"a": "19", "b": 23})).structured_content == {"sum": 42}
    for name, words in [("add", "INVALID_ARGUMENTS"), ("refund", "The order is closed.")]:
        failed = await client.call_tool(prefix + name, {})
        assert failed.is_error and words in text(failed), failed
    try:
        await client.call_tool("subtract", {})
    except MCPError as error:
        assert error.code == -32602
    else:
        raise AssertionError("an unknown tool was called")

    drawn = await client.call_tool(prefix + "draw", {})
    assert isinstance(drawn.content[0], ImageContent) and drawn.content[0].data == "AQID"
    assert text(drawn) == "A dot."

    reports: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        reports.append(progress)

    trace = cast(RequestParamsMeta, {"traceparent": PARENT})
    worked = await client.call_tool(prefix + "work", {}, progress_callback=note, meta=trace)
    assert (reports, text(worked)) == ([1, 2, 3], PARENT), (reports, worked)


async def main(target: str, url: str, program: str, *args: str) -> None:
    servers: dict[str, StdioServerParameters | str] = {
        "stdio": StdioServerParameters(command=program, args=list(args)),
        "HTTP": url,
    }
    for transport, server in servers.items():
        for mode, revision in REVISIONS.items():
            async with Client(server, mode=mode) as client:
                assert client.protocol_version == revision
                if (target, transport) == ("the gateway", "HTTP"):
                    await check(client, "ours-")
                    await check_shop(client)
                else:
                    assert client.instructions == "Add first."
                    await check(client, "")
            print(f"the Python client, {target}, {transport}: {revision}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
