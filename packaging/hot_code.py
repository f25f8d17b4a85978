#!/usr/bin/env python3
"""Usage: packaging/hot_code.py CLOTHO LINK_MAP > hot-code.ld

Writes a linker script that puts side by side the functions that a daemon runs to start and to relay calls. The kernel
maps code in runs of 64 KiB or more, so that halves an idle daemon's memory. link-hot-code.sh runs it, with valgrind.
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
LEGACY_SERVER = """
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


def wait_until_ready(clotho: str) -> str:
    """Returns the endpoint's URL. Asking on the socket would add the code for commands to the list."""
    log = Path(os.environ["CLOTHO_HOME"]) / "gateway.log"
    for _ in range(600):
        text = log.read_text() if log.exists() else ""
        if found := re.search(r"serving MCP at (\S+)", text):
            return found[1]
        time.sleep(0.2)
    sys.exit(f"{clotho} did not start under valgrind")


def trace(clotho: str, home: Path) -> str:
    servers = {
        "files": {"command": clotho, "args": ["mcp", "files", str(home)]},
        "old": {"command": sys.executable, "args": ["-u", "-c", LEGACY_SERVER], "env": {"A": "${HOME}"}},
    }
    config = {"mcpServers": servers, "permissions": {"tool_overrides": {"*__delete_*": "deny"}}}
    (home / "config.json").write_text(json.dumps(config))
    os.environ["CLOTHO_HOME"] = str(home)
    token = subprocess.check_output([clotho, "token"], text=True).strip()
    tracer = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={home}/trace"]
    with subprocess.Popen([*tracer, clotho, "daemon", "--http", "0"]) as daemon:
        try:
            exercise(wait_until_ready(clotho), token)
            time.sleep(2)
        finally:
            daemon.terminate()
    return (home / "trace").read_text()


def sections_of(link_map: str, seen: set[str]) -> dict[str, set[str]]:
    """The sections that hold those functions, by a pattern for their object files."""
    sections = defaultdict(set)
    file = section = ""
    for *_, entry in map(str.split, link_map.splitlines()):
        if placed := re.fullmatch(r"(.*):\((.*)\)", entry):
            file, section = placed.groups()
        elif entry in seen and section.startswith(".text."):
            crate = re.search(r"\.(\w+)\.[0-9a-f]+-cgu", file)
            sections[f"*.{crate[1]}.*" if crate else "*"].add(section.split(".llvm.")[0])
    return sections


def pattern_of(section: str) -> str:
    """One instance of a function, by its hash. The linker matches short patterns much faster."""
    return re.sub(r"(?<=^.{20}).*(17h[0-9a-f]{8})[0-9a-f]{8}E.*", r"*\1", section) + "*"


with tempfile.TemporaryDirectory() as folder:
    seen = set(re.findall(r"fn=\(\d+\) ([^'\s]+)", trace(os.path.abspath(sys.argv[1]), Path(folder))))

print("SECTIONS { .text.hot : {")
for file, sections in sorted(sections_of(Path(sys.argv[2]).read_text(), seen).items()):
    print(f"{file}(", *sorted(set(map(pattern_of, sections))), ")", sep="\n")
print("} } INSERT BEFORE .text;")
