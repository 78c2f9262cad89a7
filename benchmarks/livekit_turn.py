"""What memory adds to a LiveKit turn: python -m benchmarks.livekit_turn LOCOMO_FOLDER

A real AgentSession with an instant LLM. The delay runs from the user's words to the LLM's request.
"""

import time
from contextlib import asynccontextmanager

from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, llm

from benchmarks import turns
from voice_context.integrations.livekit import add_memory


class InstantLLM(llm.LLM):
    def chat(self, *, chat_ctx, tools=(), conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        self.asked_at, self.request = time.perf_counter(), chat_ctx.items[-1]
        return Okay(self, chat_ctx=chat_ctx, tools=tools, conn_options=conn_options)


class Okay(llm.LLMStream):
    async def _run(self):
        self._event_ch.send_nowait(llm.ChatChunk(id="1", delta=llm.ChoiceDelta(content="Okay.")))


@asynccontextmanager
async def calling(ctx, compact):
    async def turn(words):
        start = time.perf_counter()
        await session.run(user_input=words)
        assert not ctx or turns.PENDING in model.request.text_content
        return model.asked_at - start

    model = InstantLLM()
    session = AgentSession(llm=model, vad=None, turn_handling={"turn_detection": "manual"})
    if ctx:
        add_memory(session, ctx, compact=compact)
    await session.start(Agent(instructions="Be brief."))
    try:
        yield turn
    finally:
        await session.aclose()


if __name__ == "__main__":
    turns.main(calling, __doc__)
