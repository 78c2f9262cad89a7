"""A Pipecat voice bot with memory: speech to text, an LLM, text to speech.

    pip install ".[pipecat]" "pipecat-ai[openai,local]"
    voice-context draft "Landlord email" --summary "About the broken boiler"
    OPENAI_API_KEY=... python examples/pipecat_bot.py

Then ask what the email to the landlord was about. Wear headphones, or the bot hears itself.
The microphone needs PortAudio: `brew install portaudio` or `apt install portaudio19-dev`.
"""

import asyncio
import os

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import LLMRunFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.workers.runner import WorkerRunner

from voice_context import VoiceContext
from voice_context.integrations.pipecat import VoiceMemory

INSTRUCTION = "You are a voice assistant. Answer in one or two spoken sentences."


def build(ctx, transport, key):
    settings = OpenAILLMService.Settings(system_instruction=INSTRUCTION)
    llm = OpenAILLMService(api_key=key, settings=settings)
    aggregators = LLMContextAggregatorPair(
        LLMContext([{"role": "developer", "content": "Greet the user."}]),
        user_params=LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer()),
    )
    return Pipeline(
        [
            transport.input(),
            OpenAISTTService(api_key=key),
            aggregators.user(),
            VoiceMemory(ctx, llm, aggregators, compact=True),
            llm,
            OpenAITTSService(api_key=key),
            transport.output(),
            aggregators.assistant(),
        ]
    )


async def main():
    # Imported here, so that `build` can be used with another transport without PortAudio.
    from pipecat.transports.local.audio import LocalAudioTransport, LocalAudioTransportParams

    audio = LocalAudioTransportParams(audio_in_enabled=True, audio_out_enabled=True)
    with VoiceContext() as ctx:
        pipeline = build(ctx, LocalAudioTransport(audio), os.environ["OPENAI_API_KEY"])
        worker, runner = PipelineWorker(pipeline), WorkerRunner()
        await worker.queue_frame(LLMRunFrame())
        await runner.add_workers(worker)
        await runner.run()


if __name__ == "__main__":
    asyncio.run(main())
