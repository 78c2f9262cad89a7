"""Piper speaks a reference, Whisper hears it, and the right draft is in the LLM's request.

    VOICE_CONTEXT_AUDIO_TEST=1 pytest tests/audio -s

VOICE_CONTEXT_SPEECH_PYTHON names the Python that has Piper and Whisper, if not this one.
benchmarks/hear.py says what to install. The models are downloaded on first use.
"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

if os.environ.get("VOICE_CONTEXT_AUDIO_TEST") != "1":
    pytest.skip("needs VOICE_CONTEXT_AUDIO_TEST=1", allow_module_level=True)
pytest.importorskip("pipecat")

from pipecat.frames import frames
from pipecat.services.settings import STTSettings
from pipecat.services.stt_service import SegmentedSTTService

from tests.helpers.pipecat_call import TextModel, calling
from tests.helpers.relay import eventually

PYTHON = os.environ.get("VOICE_CONTEXT_SPEECH_PYTHON", sys.executable)
RATE = 16_000
FRAME_BYTES = 640  # 20 ms.


async def speech(*arguments, audio=b""):
    command = [PYTHON, "-m", "tests.audio.speech", *arguments]
    root = Path(__file__).parents[2]
    return await asyncio.to_thread(subprocess.check_output, command, input=audio, cwd=root)


class Whisper(SegmentedSTTService):
    wants_wav_segments = False

    async def run_stt(self, audio):
        text = (await speech("hear", audio=audio)).decode().strip()
        yield frames.TranscriptionFrame(text, "user", "")
        yield frames.ProposedUserStoppedSpeakingFrame()


@pytest.mark.timeout(600)
async def test_a_spoken_reference_brings_back_a_draft_that_left_the_window(ctx, clock):
    drafts = {
        "Mini Draft A": "A playful post on rate limits",
        "Mini Draft B": "A sober post on database backups",
        **{f"Release notes {n}": f"Changes in version {n}" for n in range(1, 9)},
    }
    for name, summary in drafts.items():
        ctx.add_draft(name, summary=summary)
        clock.advance(minutes=10)
    # Piper's voice varies from run to run, and a lone letter is often misheard over the line.
    audio = await speech("speak", "Can you read me the post about database backups again?")

    llm = TextModel()
    stt = Whisper(sample_rate=RATE, settings=STTSettings(model="whisper", language=None))
    async with calling(ctx, llm, before=[stt]) as call:
        await call.start_turn()
        await call.send(frames.VADUserStartedSpeakingFrame())
        for start in range(0, len(audio), FRAME_BYTES):
            await call.send(frames.InputAudioRawFrame(audio[start : start + FRAME_BYTES], RATE, 1))
        await call.send(frames.VADUserStoppedSpeakingFrame())
        await eventually(lambda: llm.requests, seconds=300)

    (request,) = llm.requests
    print(f"Heard: {request.messages[-1]['content']}\n{request.block}")
    assert "Mini Draft B" in request.block and "Mini Draft A" not in request.block
