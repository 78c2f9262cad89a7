"""Real speech to a Realtime server that has its own voice detection and turns.

We stand before it as the relay, or behind it as the chat proxy.
"""

import base64
import json
import wave

from openai import OpenAI
from playwright.sync_api import expect, sync_playwright

from tests.helpers.browser import WATCH_SPEAKER, chromium
from tests_real.machine import (
    HERE,
    PATIENCE,
    VOICE_CONTEXT,
    Machine,
    free_port,
    is_listening,
    wait_until,
)
from tests_real.model import Model
from voice_context import VoiceContext

TENTH_OF_A_SECOND = 4800  # In bytes of 24 kHz PCM.


def speech_server(machine: Machine, chat_url: str, *more: str) -> tuple[OpenAI, int]:
    """A client whose calls go to the server and whose HTTP requests go to Piper, and its port."""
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
        --llm_backend chat-completions --responses_api_base_url {chat_url}
    """
    server = [python, HERE / "speech/server.py", "serve", *options.split(), *more]
    machine.serve(*server, ready=lambda: is_listening(port))
    calls = f"ws://127.0.0.1:{port}/v1"
    return OpenAI(api_key="dummy", base_url=audio_url, websocket_base_url=calls), port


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


def test_a_spoken_call_and_the_next(machine: Machine, model: Model) -> None:
    client, port = speech_server(machine, f"{model.url}/v1")
    sidecar = machine.relay("--upstream-openai", f"http://127.0.0.1:{port}")
    client = client.copy(websocket_base_url=sidecar["openai_url"])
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


def test_talk_from_a_browser(machine: Machine, model: Model) -> None:
    client, port = speech_server(machine, f"{model.url}/v1")
    question = "Could you tell me what it has written so far?"
    speech = client.audio.speech.create(model="piper", voice="ljspeech", input=question).content
    with wave.open(str(microphone := machine.folder / "microphone.wav"), "wb") as file:
        file.setparams((1, 2, 24_000, 0, "NONE", ""))
        file.writeframes(bytes(20 * TENTH_OF_A_SECOND) + speech + bytes(3000 * TENTH_OF_A_SECOND))

    def hook(name: str, **fields: object) -> None:
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(machine.project), **fields}
        machine.run(
            VOICE_CONTEXT, "hook", "claude", "--dir", machine.state, typed=json.dumps(event)
        )

    (draft := machine.project / "launch.md").write_text("# Spring launch\n\nWe ship in April.\n")
    hook("UserPromptSubmit", prompt="Write a post")
    hook("PostToolUse", tool_name="Write", tool_input={"file_path": str(draft)})
    del machine.env["OPENAI_API_KEY"]
    talk = ["talk", "--port=0", "--no-browser", f"--upstream-openai=ws://127.0.0.1:{port}"]
    announcement = machine.state / "sidecar.json"
    machine.serve(VOICE_CONTEXT, "--dir", machine.state, *talk, ready=announcement.exists)
    model.steps = ["It wrote the post.", "I am still here.", "It wants to push."]

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(**chromium(microphone), env=machine.env)
        tab = browser.new_context(permissions=["microphone"]).new_page()
        tab.add_init_script(WATCH_SPEAKER)
        tab.goto(json.loads(announcement.read_text())["url"])

        def hears(reply: str) -> None:
            expect(tab.locator(".session")).to_contain_text(reply, timeout=PATIENCE * 1000)
            expect(tab.locator("#talk-state")).to_have_text("Listening", timeout=PATIENCE * 1000)
            played = tab.evaluate("played")
            assert played["seconds"] > 0.5
            assert played["peak"] > 0.1
            tab.evaluate("played.seconds = played.peak = 0")

        tab.get_by_role("button", name="Talk").click()
        hears("It wrote the post.")
        for expected in ("voice assistant", "Spring launch", "what it has written"):
            assert expected in model.requests[0]
        expect(tab.locator(".turn.user")).to_contain_text("what it has written")

        tab.get_by_label("Type a message").fill("Are you there?")
        tab.keyboard.press("Enter")
        hears("I am still here.")
        assert "Are you there?" in model.requests[1]

        hook("PermissionRequest", tool_name="Bash", tool_input={"command": "git push"})
        hears("It wants to push.")
        assert "git push" in model.requests[2]
        expect(tab.locator("#talk-notice")).to_be_hidden()
    assert len(model.requests) == 3


def test_the_chat_proxy_as_its_model(machine: Machine, model: Model) -> None:
    model.is_turn = lambda request: request.get("stream")
    model.side_answer = json.dumps({"user_summary": "Has a dog.", "assistant_summary": "Agreed."})
    sidecar = machine.sidecar("--solo", "--upstream-chat", f"{model.url}/v1")
    # So short a history is summarised within this call.
    client, _ = speech_server(machine, sidecar["chat_url"], "--chat_size", "2")
    warm_ups = len(model.side_requests)
    talk: list[list[tuple[str, str]]] = []

    def exchange(call, words: str, reply: str) -> None:
        model.steps = [reply]
        seen = say(client, call, words)
        assert any(event["type"] == "response.output_audio.delta" for event in seen)
        (heard,) = (e["transcript"] for e in seen if e["type"].endswith("transcription.completed"))
        talk[-1] += [("user", heard), ("assistant", reply)]

    with client.realtime.connect(model="local") as call:
        talk.append([])
        exchange(call, "My dog is afraid of the washing machine.", "Many dogs are.")
        exchange(call, "She sleeps in the garden all day long.", "That sounds peaceful.")
        exchange(call, "We are going to the mountains on Friday.", "Enjoy the trip.")
        wait_until(lambda: len(model.side_requests) > warm_ups)
        exchange(call, "My brother will look after the house.", "That is kind of him.")
    assert "Has a dog." in model.requests[-1]

    with client.realtime.connect(model="local") as call:
        talk.append([])
        exchange(call, "What is my dog afraid of?", "Your laundry.")

    assert "afraid of the washing machine" in model.requests[-1]
    assert warm_ups
    assert "voice-context" not in json.dumps(model.side_requests)
    wait_until(lambda: "Your laundry." in str(machine.talk()))
    assert machine.talk() == talk
