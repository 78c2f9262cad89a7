"""examples/openai_chat.py, against a server that is strict about roles."""

import asyncio
import json

from openai import DefaultHttpxClient, OpenAI

from examples.openai_chat import answer
from tests.helpers.chat import KEY, SYSTEM, serve_chat, user


async def test_its_model_is_told_of_earlier_calls_in_each_request(ctx):
    with ctx.session() as call:
        call.add_turn("user", "My boiler is a Vaillant, and it rattles at night.")
    asked = user("What make is my boiler?")
    search = {"name": "search_history", "arguments": '{"query": "night"}'}
    async with serve_chat() as server:
        server.replies = [[{"id": "a", "type": "function", "function": search}], "I see."]
        http = DefaultHttpxClient(trust_env=False)
        client = OpenAI(base_url=server.url, api_key=KEY, http_client=http)
        with client, ctx.session() as call:
            call.add_turn("user", asked["content"])
            kept = await asyncio.to_thread(answer, client, call, [SYSTEM, asked])
    sent = [body["messages"][1]["content"] for body in server.bodies]
    assert ["Vaillant" in text for text in sent] == [True, True]
    assert all(text.endswith(asked["content"]) for text in sent)
    assert kept[:2] == [SYSTEM, user("What make is my boiler?")]
    assert "Session notes" not in json.dumps(kept)
