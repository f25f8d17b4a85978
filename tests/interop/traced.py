"""Usage: traced.py server [PORT] | client TOOL auto|legacy (URL TOKEN | CLOTHO) | decode FILE...

A server and a client of the official Python SDK that export their spans, and a decoder of OTLP requests.
"""

import asyncio
import os
import sys
from pathlib import Path

import httpx2
from mcp import StdioServerParameters
from mcp.client.client import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, MCPServer
from opentelemetry import baggage, context, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor


def export_as(service: str) -> None:
    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def serve(port: str = "") -> None:
    export_as("server")
    server = MCPServer("traced")

    @server.tool()
    def whoami(ctx: Context) -> str:
        # The SDK takes only the parent span from `_meta`.
        return str(ctx.request_context.meta)

    if port:
        server.run("streamable-http", port=int(port))
    else:
        server.run()


async def call(tool: str, mode: str, target: str, token: str = "") -> None:
    export_as("client")
    context.attach(baggage.set_baggage("user", "tester"))
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token or 'none'}"}) as http:
        over_stdio = StdioServerParameters(command=target, args=["mcp", "serve"], env=dict(os.environ))
        transport = streamable_http_client(target, http_client=http) if token else over_stdio
        async with Client(transport, mode=mode) as client:
            print((await client.call_tool(tool, {})).content)


def decode(files: list[str]) -> None:
    """Prints a line for each call that the server got: its span and that span's ancestors, from the root."""
    spans: dict[tuple[bytes, bytes], tuple[str, Span]] = {}
    for file in files:
        for group in ExportTraceServiceRequest.FromString(Path(file).read_bytes()).resource_spans:
            service = next(item.value.string_value for item in group.resource.attributes if item.key == "service.name")
            for scope in group.scope_spans:
                spans.update({(span.trace_id, span.span_id): (service, span) for span in scope.spans})

    def ancestry(service: str, span: Span) -> list[str]:
        parent = spans.get((span.trace_id, span.parent_span_id))
        kind = Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_")
        words = [service, kind, span.name]
        if service == "clotho":
            attributes = {item.key: item.value.string_value for item in span.attributes}
            words += [attributes["network.transport"], attributes["mcp.protocol.version"]]
        return [*(ancestry(*parent) if parent else []), " ".join(words)]

    for service, span in spans.values():
        if service == "server" and span.name.startswith("tools/call"):
            print(" > ".join(ancestry(service, span)))


match sys.argv[1:]:
    case ["server", *port]:
        serve(*port)
    case ["client", *arguments]:
        asyncio.run(call(*arguments))
    case ["decode", *files]:
        decode(files)
    case _:
        sys.exit(__doc__)
