"""Usage: a2a-client.py URL TOKEN

Discovers an agent with the official A2A client, and prints what each kind of request gives.
"""

import asyncio
import sys
from uuid import uuid4

import httpx
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    StreamResponse,
    Task,
    TaskState,
)
from a2a.utils.errors import A2AError


async def send(client: Client, text: str, context_id: str = "") -> list[StreamResponse]:
    message = Message(role=Role.ROLE_USER, message_id=uuid4().hex, context_id=context_id, parts=[Part(text=text)])
    return [response async for response in client.send_message(SendMessageRequest(message=message))]


def text_of(task: Task) -> str:
    return "".join(part.text for artifact in task.artifacts for part in artifact.parts)


async def main(url: str, token: str) -> None:
    async with httpx.AsyncClient(timeout=60) as http:
        try:
            await A2ACardResolver(http, url).get_agent_card()
        except A2AError:
            print("without a token: refused")

        http.headers["Authorization"] = f"Bearer {token}"
        card = await A2ACardResolver(http, url).get_agent_card()
        scheme = card.security_schemes["bearer"].http_auth_security_scheme.scheme
        print(f"card: {card.name}, {scheme}, with", *[skill.id for skill in card.skills])

        streaming = ClientFactory(ClientConfig(httpx_client=http)).create(card)
        first, *updates = await send(streaming, "What is on my list?")
        for update in updates:
            for part in update.status_update.status.message.parts:
                print("status:", part.text)
        print("streamed:", "".join(part.text for update in updates for part in update.artifact_update.artifact.parts))
        task = await streaming.get_task(GetTaskRequest(id=first.status_update.task_id))
        print("fetched:", TaskState.Name(task.status.state), text_of(task))

        blocking = ClientFactory(ClientConfig(httpx_client=http, streaming=False)).create(card)
        [reply] = await send(blocking, "Anything else?", task.context_id)
        print("sent:", text_of(reply.task))

        polling = ClientFactory(ClientConfig(httpx_client=http, streaming=False, polling=True)).create(card)
        [reply] = await send(polling, "Think it over.")
        task = await polling.cancel_task(CancelTaskRequest(id=reply.task.id))
        print("cancelled:", TaskState.Name(task.status.state))

        try:
            await polling.get_task(GetTaskRequest(id="other"))
        except A2AError as error:
            print("unknown task:", type(error).__name__)
        try:
            await send(streaming, " ")
        except A2AError as error:
            print("empty message:", type(error).__name__)


asyncio.run(main(*sys.argv[1:]))
