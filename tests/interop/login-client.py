"""Usage: login-client.py auto|legacy TOOL URL SECONDS

Logs in with the official Python client, lists and calls, and calls again after SECONDS.
The issuer must show no form.
"""

import asyncio
import sys

import httpx2
from mcp.client.client import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def main(mode: str, tool: str, url: str, seconds: str) -> None:
    async with httpx2.AsyncClient(follow_redirects=True) as browser, asyncio.TaskGroup() as visits:

        async def open_url(address: str) -> None:
            visits.create_task(browser.get(address))

        async with (
            httpx2.AsyncClient(auth=BrowserAuth("sdk", open_url=open_url)) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            print(client.protocol_version, *[listed.name for listed in (await client.list_tools()).tools])
            print((await client.call_tool(tool, {})).content)
            await asyncio.sleep(float(seconds))
            print("again", (await client.call_tool(tool, {})).content)


asyncio.run(main(*sys.argv[1:]))
