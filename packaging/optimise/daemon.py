"""A daemon in a temporary home, and an MCP client of it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import server
from server import Json

STATELESS = "2026-07-28"
CLIENT_INFO = {"name": "release", "version": "1"}
META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
}
INITIALIZE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": CLIENT_INFO}
RULES = {"*__delete_*": "deny", "*__tool_0(text=secret*)": "deny"}


@dataclass
class Daemon:
    address: str
    token: str


class Client:
    def __init__(self, daemon: Daemon, is_stateless: bool) -> None:
        self.connection = HTTPConnection(daemon.address)
        self.is_stateless = is_stateless
        self.last_id = 0
        self.headers = {
            "authorization": f"Bearer {daemon.token}",
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": STATELESS if is_stateless else "2025-06-18",
        }
        if not is_stateless:
            self.request("initialize", INITIALIZE)

    def request(self, method: str, params: Json) -> None:
        headers = self.headers
        if self.is_stateless:
            headers = headers | {"mcp-method": method, "mcp-name": params.get("name", "")}
            params = params | {"_meta": META}
        self.last_id += 1
        body = json.dumps({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        self.connection.request("POST", "/mcp", body.encode(), headers)

        response = self.connection.getresponse()
        reply = response.read().decode()
        assert '"result"' in reply and '"isError":true' not in reply, reply
        if session := response.headers["mcp-session-id"]:
            self.headers["mcp-session-id"] = session

    def call(self, tool: str, arguments: Json) -> None:
        self.request("tools/call", {"name": tool, "arguments": arguments})


def stdio_entry(tools: int) -> Json:
    """The server's source is an argument, so that a sandbox need not show its file."""
    return {"command": sys.executable, "args": ["-c", Path(server.__file__).read_text(), str(tools)]}


@contextmanager
def running(clotho: str, servers: Json, wrapper: list[str]) -> Iterator[Daemon]:
    """Commands that are run meanwhile use this daemon. `wrapper` is a command that runs it."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as cache:
        os.environ.update(CLOTHO_HOME=home, XDG_CACHE_HOME=cache)
        config = {"mcpServers": servers, "permissions": {"tool_overrides": RULES}}
        Path(home, "config.json").write_text(json.dumps(config))
        token = subprocess.check_output([clotho, "token"], text=True, stderr=subprocess.DEVNULL).strip()

        with subprocess.Popen([*wrapper, clotho, "daemon", "--http", "0"], cwd=home) as process:
            try:
                yield Daemon(wait_for_address(Path(home, "gateway.log")), token)
            finally:
                process.terminate()


def wait_for_address(log: Path) -> str:
    """Asking on the socket would run the code for commands, which an idle daemon does not need."""
    for _ in range(600):
        if log.exists() and (found := re.search(r"serving MCP at http://([^/]+)", log.read_text())):
            return found[1]
        time.sleep(0.2)
    sys.exit("the daemon did not start")
