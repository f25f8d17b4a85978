"""Usage: client.py auto|legacy TOOL (URL TOKEN | CLOTHO)

Lists and calls with the official Python client.
"""

import asyncio
import os
import sys

import httpx2
from mcp import StdioServerParameters
from mcp.client.client import Client
from mcp.client.streamable_http import streamable_http_client


async def main(mode: str, tool: str, target: str, token: str = "") -> None:
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token or 'none'}"}) as http:
        over_stdio = StdioServerParameters(command=target, args=["mcp", "serve"], env=dict(os.environ))
        transport = streamable_http_client(target, http_client=http) if token else over_stdio
        async with Client(transport, mode=mode) as client:
            print(client.protocol_version, *[listed.name for listed in (await client.list_tools()).tools])
            print((await client.call_tool(tool, {})).content)


asyncio.run(main(*sys.argv[1:]))
