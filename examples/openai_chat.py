"""A typed chat that remembers earlier chats, and whose message list stays bounded.

    pip install . openai
    OPENAI_API_KEY=... python examples/openai_chat.py [STATE_DIRECTORY]

OPENAI_BASE_URL and OPENAI_MODEL select another server. Tested against a local stand-in.
"""

import json
import os
import sys
from typing import Any

from openai import APIStatusError, OpenAI

from voice_context import Injection, Session, VoiceContext

MAX_REQUESTS = 20


def with_block(messages: list[Any], block: Injection | None) -> list[Any]:
    """A copy for one request. Many chat templates would refuse the block as a system message."""
    if block is None:
        return messages
    last = max(n for n, message in enumerate(messages) if message["role"] == "user")
    told = {"role": "user", "content": f"{block.text}\n\n{messages[last]['content']}"}
    return [*messages[:last], told, *messages[last + 1 :]]


def answer(client: OpenAI, call: Session, messages: list[Any]) -> list[Any]:
    """Run one turn, and return the list to go on with."""
    tools = [{"type": "function", "function": t} for t in call.tools.declarations("json-schema")]
    words, turn = messages[-1]["content"], call.begin_turn()
    messages = turn.preflight(messages)
    talk = [each.get("content") for each in messages if each["role"] in ("user", "assistant")]
    block = call.injector.current_block(about=words, prompt=talk)
    for _ in range(MAX_REQUESTS):
        messages = turn.before_request(messages)
        try:
            response = client.chat.completions.create(
                model=os.getenv("OPENAI_MODEL", "gpt-5.4-mini"),
                messages=with_block(messages, block),
                tools=tools,
            )
        except APIStatusError as error:
            overflow = error.status_code == 413 or error.code == "context_length_exceeded"
            shorter = turn.after_overflow(messages) if overflow else None
            if shorter is None:
                raise
            messages = shorter
            continue
        turn.record_usage(response.usage)
        reply = response.choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            call.add_turn("assistant", reply.content or "")
            print(reply.content)
            break
        for each in reply.tool_calls:
            result = call.tools.call(each.function.name, each.function.arguments)
            content = json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": each.id, "content": content})
        messages = turn.after_tool_result(messages)
    if block:
        call.injector.confirm(block)
    return messages


def main() -> None:
    client = OpenAI()
    messages: list[Any] = [{"role": "system", "content": "You are a brief, helpful assistant."}]
    with VoiceContext(sys.argv[1] if len(sys.argv) > 1 else None) as ctx, ctx.session() as call:
        print("Type a message. An empty line ends the chat.")
        while text := sys.stdin.readline().strip():
            call.add_turn("user", text)
            messages = answer(client, call, [*messages, {"role": "user", "content": text}])


if __name__ == "__main__":
    main()
