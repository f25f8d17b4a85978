#!/usr/bin/env python3
"""Usage: benches/startup.py CLOTHO MCP_PROXY

Starts clotho and mcp-proxy by turns, and prints how soon each answers and how much memory it then
holds. mcp-proxy needs a server, so the two are compared with one; clotho is also run with none.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 15


def measure(command: list[str], home: str, answers: Callable[[], bytes]) -> tuple[float, float]:
    """Milliseconds to the first answer, and resident MiB a moment later."""
    began = time.perf_counter()
    process = subprocess.Popen(command, env={**os.environ, "CLOTHO_HOME": home}, stdout=subprocess.DEVNULL)
    try:
        while True:
            try:
                assert b'"result"' in answers()
                break
            except (ConnectionRefusedError, FileNotFoundError):
                assert process.poll() is None and time.perf_counter() < began + 20
                time.sleep(0.0005)
        took = (time.perf_counter() - began) * 1000
        time.sleep(0.3)
        return took, int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024
    finally:
        process.terminate()
        process.wait()


def over_socket(home: str) -> bytes:
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(f"{home}/gateway.sock")
        link.sendall(b'{"version":"0.1.0","protocol":"acp","cwd":"/"}\n')
        link.sendall(b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}\n')
        return link.recv(4096)


def over_http(port: int, path: str) -> bytes:
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
    head = f"POST {path} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\nAccept: application/json, text/event-stream\r\n"
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        return link.makefile("rb").read()


def main(clotho: str, peer: str) -> None:
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as home, socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
        spare.close()
        server, args = os.path.abspath(clotho), ["mcp", "files", home]
        Path(home, "config.json").write_text(json.dumps({"mcpServers": {"a": {"command": server, "args": args}}}))
        Path(home, "peer.toml").write_text(
            f'[proxy]\nname = "peer"\n[proxy.listen]\nhost = "127.0.0.1"\nport = {port}\n'
            f'[[backends]]\nname = "a"\ntransport = "stdio"\ncommand = "{server}"\nargs = {json.dumps(args)}\n'
        )
        ours = [clotho, "daemon", "--http", str(port), "--http-no-auth"]
        runs: dict[str, Callable[[], tuple[float, float]]] = {
            "clotho, no servers": lambda: measure([clotho, "daemon"], empty, lambda: over_socket(empty)),
            "clotho, one server": lambda: measure(ours, home, lambda: over_http(port, "/mcp")),
            "mcp-proxy, one server": lambda: measure(
                [peer, "--config", f"{home}/peer.toml"], home, lambda: over_http(port, "/")
            ),
        }
        rounds = [[run() for run in runs.values()] for _ in range(ROUNDS)]
        for name, results in zip(runs, zip(*rounds)):
            milliseconds, memory = (statistics.median(figures) for figures in zip(*results))
            print(f"{name:24}{milliseconds:6.1f} ms{memory:6.1f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
