"""A LiveKit voice agent that knows what your coding agent is working on.

    pip install ".[livekit]" livekit-plugins-openai
    OPENAI_API_KEY=... python examples/livekit_agent.py console

`dev` instead of `console` joins rooms, and needs LIVEKIT_URL, LIVEKIT_API_KEY and
LIVEKIT_API_SECRET. MODE=realtime uses OpenAI Realtime instead of a cascade. VOICE_CONTEXT_DIR
chooses the state directory. Tested against a local stand-in.
"""

import os

from livekit.agents import Agent, AgentServer, AgentSession, JobContext, cli
from livekit.plugins import openai

from voice_context import VoiceContext
from voice_context.integrations.livekit import add_memory

INSTRUCTIONS = (
    "You are a voice assistant beside a coding agent. Answer in a sentence or two. If the user "
    "refers to work that is not in your session notes, call recent_context before you ask them."
)

server = AgentServer()


def make_session() -> AgentSession:
    if os.getenv("MODE") == "realtime":
        return AgentSession(llm=openai.realtime.RealtimeModel())
    return AgentSession(
        stt=openai.STT(),
        llm=openai.LLM(),
        tts=openai.TTS(),
        turn_handling={"turn_detection": "vad"},
    )


@server.rtc_session()
async def entrypoint(job: JobContext) -> None:
    context = VoiceContext()
    session = make_session()
    add_memory(session, context, compact=True)

    async def close() -> None:
        await session.aclose()  # First, so that the last words are recorded.
        await context.aio.compact()  # With learn_notes: this process ends with the call.
        context.close()

    job.add_shutdown_callback(close)
    await session.start(Agent(instructions=INSTRUCTIONS), room=job.room)


if __name__ == "__main__":
    cli.run_app(server)
