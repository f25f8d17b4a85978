#!/usr/bin/env python3
"""Usage: benches/search.py CLOTHO LIVEMCPBENCH_FOLDER

Measures tool search through `clotho mcp serve`: its recall, the size of the listing that it
replaces, and the time of a query among 10,000 tools. The folder has `catalog.json`, which is
{server: [tool]}, and `tasks.jsonl`, whose lines are {steps, tools}.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

Catalog = dict[str, list[dict[str, Any]]]


class Client:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})

    def ask(self, method: str, params: dict[str, Any]) -> bytes:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode())
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return self.process.stdout.readline()

    def search(self, query: str) -> list[str]:
        reply = json.loads(self.ask("tools/call", {"name": "search_tools", "arguments": {"query": query, "limit": 5}}))
        return [tool["name"] for tool in json.loads(reply["result"]["content"][0]["text"])["tools"]]


def serve(path: str) -> None:
    """A server that only lists the tools in a file."""
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "listing", "version": "1"},
        },
        "tools/list": {"tools": json.loads(Path(path).read_bytes())},
    }
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = results.get(request["method"])
            body = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}, ensure_ascii=False), flush=True)


@contextmanager
def gateway(clotho: str, catalog: Catalog) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["CLOTHO_HOME"] = home
        servers = {}
        for index, (name, tools) in enumerate(catalog.items()):
            Path(home, str(index)).write_text(json.dumps(tools))
            servers[name] = {"command": sys.executable, "args": [os.path.abspath(__file__), f"{home}/{index}"]}
        Path(home, "config.json").write_text(json.dumps({"mcpServers": servers}))
        try:
            subprocess.run([clotho, "mcp", "--check"], check=True, capture_output=True)
            yield
        finally:
            subprocess.run([clotho, "stop"], check=True, capture_output=True)


def own_names(clotho: str, catalog: Catalog) -> dict[str, str]:
    """Each tool's own name by its name on the endpoint, which lists them in the order that `tools` does."""
    listed = [tool for tool in json.loads(subprocess.check_output([clotho, "tools", "--json"])) if tool["server"]]
    exposed = json.loads(Client([clotho, "mcp", "serve"]).ask("tools/list", {}))["result"]["tools"]
    assert len(listed) == sum(map(len, catalog.values()))
    return {theirs["name"]: ours["tool"] for theirs, ours in zip(exposed, listed, strict=True)}


def main(clotho: str, folder: str) -> None:
    catalog: Catalog = json.loads(Path(folder, "catalog.json").read_bytes())
    tasks = [json.loads(line) for line in Path(folder, "tasks.jsonl").read_text().splitlines()]
    searching = [clotho, "mcp", "serve", "--expose", "search"]
    with gateway(clotho, catalog):
        names, client = own_names(clotho, catalog), Client(searching)
        found = [{names[hit] for step in task["steps"] for hit in client.search(step)} for task in tasks]
        shares = [len(hits & set(task["tools"])) / len(set(task["tools"])) for hits, task in zip(found, tasks)]
        print(f"recall@5 over {len(tasks)} tasks: {statistics.mean(shares):.3f}")
        whole, small = Client([clotho, "mcp", "serve"]).ask("tools/list", {}), client.ask("tools/list", {})
        print(f"listing of {len(names)} tools: {len(whole):,} bytes in full, {len(small):,} in search mode")

    tools = [{**tool, "name": f"{tool['name']}_{index}"} for index, tool in enumerate(chain(*catalog.values()))]
    with gateway(clotho, {f"copy{copy}": tools[:500] for copy in range(20)}):
        client, times = Client(searching), []
        for step in [step for task in tasks for step in task["steps"]]:
            began = time.perf_counter()
            client.search(step)
            times.append((time.perf_counter() - began) * 1000)
        first, *rest = times
        print(f"a query among 10,000 tools: median {statistics.median(rest):.1f} ms, slowest {max(rest):.1f} ms")
        print(f"the first, which builds the index: {first:.0f} ms")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        serve(sys.argv[1])
    else:
        main(*sys.argv[1:])
