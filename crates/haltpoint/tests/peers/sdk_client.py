"""Finds the example's bug through the official MCP SDK. Usage: sdk_client.py BINARY PROGRAM LOCATION [ADAPTER]"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters


async def main(binary, program, at, adapter=None):
    target = {"program": program, "adapter": adapter}
    async with Client(StdioServerParameters(command=binary, args=["serve"], env=dict(os.environ))) as client:
        print(*(tool.name for tool in (await client.list_tools()).tools))
        calls = [
            ("trace", {**target, "at": at, "show": ["points", "combo"], "when": "points == 0"}),
            ("start_debugging", {**target, "breakpoints": [{"at": at, "condition": "points == 0"}]}),
            ("stop_debugging", {}),
        ]
        for name, arguments in calls:
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result
            print(result.content[0].text)


asyncio.run(main(*sys.argv[1:]))
