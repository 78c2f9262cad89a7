"""A new host on `LiveCall`. It needs no key: `python examples/custom_host.py`.

Replace `Model` with your provider's connection; `host` is all that memory needs.
"""

import asyncio
import tempfile

from voice_context import LiveCall, VoiceContext


class Model:
    """Stands in for a speech model: it waits for its briefing, then plays one exchange."""

    def __init__(self, tools):
        print("tools:", ", ".join(tool["name"] for tool in tools))
        self.is_speaking, self.briefed = False, asyncio.Event()

    async def add_context(self, text):
        if self.is_speaking:
            return False  # Not a safe moment, so it is offered again.
        print("told:", text)
        self.briefed.set()
        return True

    async def events(self):
        await self.briefed.wait()
        yield {"type": "speech_started"}
        yield {"type": "transcript", "role": "user", "text": "What was that draft?"}
        yield {"type": "tool_call", "name": "recent_context", "arguments": {"about": "that draft"}}
        yield {"type": "transcript", "role": "assistant", "text": "It asks Dana to lunch."}

    async def answer_tool(self, reply):
        print("tool reply:", reply)


async def host(context):
    # Closing the call stores its last turns and ends `keep_informed`.
    async with asyncio.TaskGroup() as tasks, LiveCall(context) as call:
        model = Model(call.declarations("json-schema"))
        tasks.create_task(call.keep_informed(model.add_context))
        async for event in model.events():
            if event["type"] == "speech_started":
                call.note_speech()
            elif event["type"] == "transcript":
                call.record(event["role"], event["text"])
            elif event["type"] == "tool_call":
                await model.answer_tool(await call.call_tool(event["name"], event["arguments"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, VoiceContext(folder) as context:
        context.add_draft("Lunch invitation", "It asks Dana to lunch on Friday.")
        asyncio.run(host(context))
