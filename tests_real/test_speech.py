"""Real speech through the relay to a Realtime server with its own voice detection and turns."""

import base64
import json
from collections.abc import Iterator

import pytest
from openai import OpenAI

from tests_real.machine import HERE, Machine, free_port, is_listening, wait_until
from tests_real.model import Model
from voice_context import VoiceContext

TENTH_OF_A_SECOND = 4800  # In bytes of 24 kHz PCM.


@pytest.fixture
def model() -> Iterator[Model]:
    with Model() as model:
        yield model


@pytest.fixture
def client(machine: Machine, model: Model) -> OpenAI:
    """Its calls go through the relay to the server, and its HTTP requests to Piper."""
    python, audio_port = machine.programs / "speech/bin/python", free_port()
    machine.env |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "OPENAI_API_KEY": "dummy"}
    machine.env["SPEECH_TO_SPEECH_ICE_SERVERS"] = "[]"
    backend = [python, HERE / "speech/backend.py", machine.programs / "models", audio_port]
    machine.serve(*backend, ready=lambda: is_listening(audio_port))
    audio_url, port = f"http://127.0.0.1:{audio_port}/v1", free_port()
    options = f"""
        --host 127.0.0.1 --port {port} --device cpu --num_pipelines 2
        --no_smart_turn --enable_live_transcription false
        --stt openai --openai_stt_base_url {audio_url}
        --tts openai --openai_tts_base_url {audio_url}
        --llm_backend chat-completions --responses_api_base_url {model.url}/v1
    """
    server = [python, HERE / "speech/server.py", "serve", *options.split()]
    machine.serve(*server, ready=lambda: is_listening(port))
    sidecar = machine.relay("--upstream-openai", f"http://127.0.0.1:{port}")
    return OpenAI(api_key="dummy", base_url=audio_url, websocket_base_url=sidecar["openai_url"])


def say(client: OpenAI, call, words: str) -> list[dict]:
    """Speaks, and returns what the app sees until the reply has ended."""
    speech = client.audio.speech.create(model="piper", voice="ljspeech", input=words).content
    pcm = bytes(5 * TENTH_OF_A_SECOND) + speech + bytes(20 * TENTH_OF_A_SECOND)
    for at in range(0, len(pcm), TENTH_OF_A_SECOND):
        piece = pcm[at : at + TENTH_OF_A_SECOND]
        call.input_audio_buffer.append(audio=base64.b64encode(piece).decode())
    seen = []
    while not seen or seen[-1]["type"] != "response.done":
        seen.append(json.loads(call.recv_bytes()))
        assert seen[-1]["type"] != "error", seen[-1]
    return seen


def test_a_spoken_call_and_the_next(machine: Machine, model: Model, client: OpenAI) -> None:
    ctx = machine.cleanup.enter_context(VoiceContext(machine.state))
    ctx.add_draft("Landlord email")
    ctx.add_result("Boiler fixed", text="The plumber charged ninety euros.")
    session = {"type": "realtime", "instructions": "You are Ada."}

    with client.realtime.connect(model="local") as call:
        call.session.update(session=session)
        # The server's first reply is slower than the relay waits for one that follows our tool.
        model.steps = ["Good morning to you."]
        say(client, call, "Good morning, how are you today?")
        model.requests.clear()

        model.steps = [("search_history", {"query": "plumber"}), "It cost ninety euros."]
        seen = say(client, call, "How much money did we pay for the repair?")

        asked, answered = model.requests
        for expected in ("You are Ada.", "Landlord email", "pay for the repair"):
            assert expected in asked
        assert "charged ninety euros" not in asked
        assert "charged ninety euros" in answered
        assert any(event["type"] == "response.output_audio.delta" for event in seen)
        for ours in ("search_history", "Landlord email", "charged ninety"):
            assert ours not in json.dumps(seen)

        ctx.set_pending("Review the pricing page")
        model.steps = ["The pricing page is waiting."]
        say(client, call, "Is there anything waiting for me today?")

        assert len(model.requests) == 3
        for expected in ("You are Ada.", "Landlord email", "Review the pricing page"):
            assert expected in model.requests[-1]

    wait_until(lambda: "pricing page is waiting" in machine.found("waiting"))
    with client.realtime.connect(model="local") as call:
        call.session.update(session=session)
        model.steps = ["We spoke about the repair."]
        say(client, call, "What were we talking about?")

    for expected in ("pay for the repair", "It cost ninety euros."):
        assert expected in model.requests[-1]
