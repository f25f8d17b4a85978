"""Usage: train.py CLOTHO

Gives an instrumented build the work that its profile should show: calls over each transport and protocol version,
listings and searches. Whatever is left out here is compiled for size.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from daemon import INITIALIZE, Client, Daemon, running, stdio_entry
from server import Json, serve_http

CALLS = 600
SERVERS = ["local", "local", "local", "remote", "remote", "streaming"]


def arguments(number: int) -> Json:
    if number % 200 == 0:
        return {"text": "A line of a large file.\n", "repeat": 40_000}
    if number % 10 == 0:
        return {"text": 'A "quoted" word, and café.', "path": "notes/today.md", "repeat": 20}
    return {"text": f"word {number}"}


def call_over_http(daemon: Daemon, name: str, is_stateless: bool) -> None:
    client = Client(daemon, is_stateless)
    client.request("tools/list", {})
    for number in range(CALLS):
        client.call(f"{name}__tool_0", arguments(number))


def call_over_stdio(clotho: str, expose: str, calls: list[Json]) -> None:
    requests = [("initialize", INITIALIZE), ("tools/list", {})] + [("tools/call", call) for call in calls]
    command = [clotho, "mcp", "serve", "--expose", expose]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bridge:
        assert bridge.stdin and bridge.stdout
        for number, (method, params) in enumerate(requests):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=bridge.stdin, flush=True)
            assert "result" in next(reply for reply in map(json.loads, bridge.stdout) if "id" in reply)


def train(clotho: str) -> None:
    origin = serve_http()
    servers = {
        "local": stdio_entry(1),
        "large": stdio_entry(2000),
        "remote": {"url": f"{origin}/mcp", "headers": {"Authorization": "Bearer training"}},
        "streaming": {"url": f"{origin}/events"},
    }
    with running(clotho, servers, wrapper=[]) as daemon:
        for clients in (1, len(SERVERS)):
            with ThreadPoolExecutor(clients) as threads:
                jobs = [(name, is_stateless) for is_stateless in (False, True) for name in SERVERS]
                list(threads.map(lambda job: call_over_http(daemon, *job), jobs))

        calls = [{"name": "local__tool_0", "arguments": arguments(number)} for number in range(4 * CALLS)]
        call_over_stdio(clotho, "all", calls)
        searches = [{"name": "search_tools", "arguments": {"query": f"find kind {number}"}} for number in range(100)]
        call_over_stdio(clotho, "search", searches)
        for command in ("call local.tool_0 text=word", "tools", "calls --limit 5000", "mcp"):
            subprocess.run([clotho, *command.split()], stdout=subprocess.DEVNULL, check=True)


train(sys.argv[1])
