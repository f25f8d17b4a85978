#!/usr/bin/env python3
"""Usage: benches/hot_code.py CLOTHO LINK_MAP > packaging/hot-code.ld

Lists the functions that a daemon runs to start and to relay calls, for the linker to put side by side. A stale list
costs only memory. It needs valgrind, and a build made so:

    cargo rustc --release --bin clotho -- -Cstrip=none -Clink-arg=-Wl,--no-demangle,-Map=LINK_MAP
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from pathlib import Path
from typing import Any

STATELESS = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {}}
OLD_SERVER = """
import json, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "a", "version": "1"}},
    "tools/list": {"tools": [{"name": "a", "description": "A.", "inputSchema": {"type": "object"}}]},
}
for request in filter(lambda message: "id" in message, map(json.loads, sys.stdin)):
    result = results.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply))
"""


def post(url: str, headers: dict[str, str], method: str, params: dict[str, Any]) -> str:
    """Returns the session's id, if the reply has one."""
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    with urllib.request.urlopen(urllib.request.Request(url, body, headers | {"mcp-method": method})) as reply:
        assert "result" in json.load(reply)
        return str(reply.headers["mcp-session-id"])


def exercise(url: str, token: str) -> None:
    call = {"name": "files__list_directory", "arguments": {"path": "."}}
    signed = {"authorization": f"Bearer {token}"}
    old = signed | {"mcp-session-id": post(url, signed, "initialize", {"clientInfo": {"name": "a"}})}
    new = signed | {"mcp-protocol-version": STATELESS, "mcp-name": "files__list_directory"}
    post(url, old, "tools/list", {})
    post(url, old, "tools/call", call)
    post(url, new, "tools/call", call | {"_meta": META})


def trace(clotho: str, home: Path) -> str:
    servers = {
        "files": {"command": clotho, "args": ["mcp", "files", str(home)]},
        "old": {"command": sys.executable, "args": ["-u", "-c", OLD_SERVER], "env": {"A": "${HOME}"}},
    }
    config = {"mcpServers": servers, "permissions": {"tool_overrides": {"*__delete_*": "deny"}}}
    (home / "config.json").write_text(json.dumps(config))
    os.environ["CLOTHO_HOME"] = str(home)
    token = subprocess.check_output([clotho, "token"], text=True).strip()
    tracer = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={home}/trace"]
    with subprocess.Popen([*tracer, clotho, "daemon", "--http", "0"]) as daemon:
        try:
            time.sleep(15)
            exercise(re.findall(r"serving MCP at (\S+)", (home / "gateway.log").read_text())[0], token)
            time.sleep(2)
        finally:
            daemon.terminate()
    return (home / "trace").read_text()


def sections_of(link_map: str, seen: set[str]) -> dict[str, set[str]]:
    """The sections that hold those functions, by a pattern for their object files."""
    sections, file, section = defaultdict(set), "", ""
    for *_, entry in map(str.split, link_map.splitlines()):
        if placed := re.fullmatch(r"(.*):\((.*)\)", entry):
            file, section = placed.groups()
        elif entry in seen and section.startswith(".text."):
            crate = re.search(r"\.(\w+)\.[0-9a-f]+-cgu", file)
            sections[f"*.{crate[1]}.*" if crate else "*"].add(section.split(".llvm.")[0])
    return sections


def exactly(section: str) -> str:
    """One instance of a function, by a hash that changes with the compiler and the dependencies."""
    return re.sub(r"(?<=^.{20}).*(17h[0-9a-f]{8})[0-9a-f]{8}E.*", r"*\1", section) + "*"


def loosely(section: str) -> str:
    """Every instance of it, which is over twice the code. It comes second, for builds whose hashes differ."""
    return re.sub(r"17h[0-9a-f]{16}E.*|(?<=\._R).*", "*", section)


with tempfile.TemporaryDirectory() as folder:
    seen = set(re.findall(r"fn=\(\d+\) ([^'\s]+)", trace(os.path.abspath(sys.argv[1]), Path(folder))))
found = sorted(sections_of(Path(sys.argv[2]).read_text(), seen).items())
print("/* Written by benches/hot_code.py. */\nSECTIONS { .text.hot : {")
for pattern_of in (exactly, loosely):
    for file, sections in found:
        print(f"{file}(", *sorted(set(map(pattern_of, sections))), ")", sep="\n")
print("} } INSERT BEFORE .text;")
