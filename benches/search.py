#!/usr/bin/env python3
"""Measures tool search through `clotho mcp serve`.

It gives the recall, the size of the listing that search replaces, and the time of a query among 10,000 tools.
"""

import argparse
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
        """The names of the five tools that come in full, and of the fifteen that follow as lines."""
        reply = json.loads(self.ask("tools/call", {"name": "search_tools", "arguments": {"query": query}}))
        found = json.loads(reply["result"]["content"][0]["text"])
        return [tool["name"] for tool in found["tools"]] + [line.split(":")[0] for line in found.get("more", [])]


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


def check_embeddings(clotho: str) -> None:
    """Words alone answer when a model fails, and their figures must not pass for the model's."""
    status = json.loads(subprocess.check_output([clotho, "status", "--json"]))["embeddings"]
    assert not status["problem"] and not status["progress"], status


@contextmanager
def gateway(clotho: str, catalog: Catalog, model: str | None) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["CLOTHO_HOME"] = home
        servers = {}
        for index, (name, tools) in enumerate(catalog.items()):
            Path(home, str(index)).write_text(json.dumps(tools))
            arguments = [os.path.abspath(__file__), "--serve", f"{home}/{index}"]
            servers[name] = {"command": sys.executable, "args": arguments}
        search = {"embeddings": {"model": model}} if model else {}
        Path(home, "config.json").write_text(json.dumps({"mcpServers": servers, "search": search}))
        try:
            subprocess.run([clotho, "mcp", "--check"], check=True, capture_output=True)
            if model:
                began = time.perf_counter()
                subprocess.run([clotho, "tools", "a query", "--wait"], check=True, capture_output=True)
                print(f"embedding {sum(map(len, catalog.values())):,} tools: {time.perf_counter() - began:.1f} s")
                check_embeddings(clotho)
            yield
            if model:
                check_embeddings(clotho)
        finally:
            subprocess.run([clotho, "stop"], check=True, capture_output=True)


def own_names(clotho: str, catalog: Catalog) -> dict[str, str]:
    """Each tool's own name by its name on the endpoint, which lists them in the order that `tools` does."""
    listed = [tool for tool in json.loads(subprocess.check_output([clotho, "tools", "--json"])) if tool["server"]]
    exposed = json.loads(Client([clotho, "mcp", "serve"]).ask("tools/list", {}))["result"]["tools"]
    assert len(listed) == sum(map(len, catalog.values()))
    return {theirs["name"]: ours["tool"] for theirs, ours in zip(exposed, listed, strict=True)}


def main(clotho: str, folder: str, model: str | None, recall_only: bool) -> None:
    catalog: Catalog = json.loads(Path(folder, "catalog.json").read_bytes())
    tasks = [json.loads(line) for line in Path(folder, "tasks.jsonl").read_text().splitlines()]
    searching = [clotho, "mcp", "serve", "--expose", "search"]
    with gateway(clotho, catalog, model):
        names, client = own_names(clotho, catalog), Client(searching)
        rankings = [[client.search(step) for step in task["steps"]] for task in tasks]
        for depth in (5, 20):
            found = [{names[hit] for ranking in of_task for hit in ranking[:depth]} for of_task in rankings]
            shares = [len(hits & set(task["tools"])) / len(set(task["tools"])) for hits, task in zip(found, tasks)]
            print(f"recall@{depth} over {len(tasks)} tasks: {statistics.mean(shares):.3f}")
        whole, small = Client([clotho, "mcp", "serve"]).ask("tools/list", {}), client.ask("tools/list", {})
        print(f"listing of {len(names)} tools: {len(whole):,} bytes in full, {len(small):,} in search mode")
    if recall_only:
        return

    tools = [{**tool, "name": f"{tool['name']}_{index}"} for index, tool in enumerate(chain(*catalog.values()))]
    with gateway(clotho, {f"copy{copy}": tools[:500] for copy in range(20)}, model):
        client, times = Client(searching), []
        for step in [step for task in tasks for step in task["steps"]]:
            began = time.perf_counter()
            client.search(step)
            times.append((time.perf_counter() - began) * 1000)
        first, *rest = times
        print(f"a query among 10,000 tools: median {statistics.median(rest):.1f} ms, slowest {max(rest):.1f} ms")
        if not model:
            print(f"the first, which builds the index: {first:.0f} ms")


if __name__ == "__main__":
    if len(sys.argv) == 3 and sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("clotho", help="the executable")
        parser.add_argument("folder", help="has catalog.json, of {server: [tool]}, and tasks.jsonl, of {steps, tools}")
        parser.add_argument("--model", help="for search.embeddings: a hub's id, or a folder's absolute path")
        parser.add_argument("--recall-only", action="store_true", help="leave out the 10,000 tools")
        main(**vars(parser.parse_args()))
