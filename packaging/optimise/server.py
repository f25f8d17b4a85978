"""Usage: server.py TOOLS

An MCP server of the legacy protocol that answers at once: on stdio as a program, or over HTTP through `serve_http`.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def tool(number: int) -> Json:
    properties = {name: {"type": "string", "description": f"The {name} of the record."} for name in ("text", "path")}
    schema = {"type": "object", "properties": properties}
    return {"name": f"tool_{number}", "description": f"Finds the records of kind {number}.", "inputSchema": schema}


def answer(request: Json, tools: int) -> Json:
    result: Json
    if request["method"] == "initialize":
        info = {"name": "server", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        result = {"tools": [tool(number) for number in range(tools)]}
    elif request["method"] == "tools/call":
        arguments = request["params"]["arguments"]
        result = {"content": [{"type": "text", "text": arguments["text"] * arguments.get("repeat", 1)}]}
        if "path" in arguments:
            result["structuredContent"] = arguments
    else:
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "no such method"}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


class Handler(BaseHTTPRequestHandler):
    """Replies with an event stream at /events, and with plain JSON elsewhere."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps(answer(request, 1)) if "id" in request else ""
        is_stream = bool(body) and self.path == "/events"
        if is_stream:
            body = f"event: message\ndata: {body}\n\n"

        self.send_response(200 if body else 202)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def serve_http() -> str:
    """Serves on threads of this process, and returns its origin."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(json.dumps(answer(message, int(sys.argv[1]))), flush=True)
