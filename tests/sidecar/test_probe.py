"""`doctor --model`, against the stand-ins."""

import asyncio

import pytest

from tests.helpers.cli import run
from tests.helpers.standins import gemini, openai


async def doctor(model, url, env, status=0):
    arguments = ("doctor", "--model", model, "--upstream", url, "--quiet-seconds", "0.1")
    return await asyncio.to_thread(run, *arguments, env=env, status=status)


@pytest.mark.parametrize(
    ("model", "status", "channel"),
    [("gemini-3.8-live", 0, "content"), ("gemini-3.1-flash-live", 1, "cautious")],
)
async def test_a_gemini_model_is_given_its_channel(model, status, channel):
    service = gemini.Gemini(lambda call: gemini.Reply(f"I see: {call.context}"))
    async with gemini.serving(service):
        done = await doctor(model, service.url, {"GEMINI_API_KEY": gemini.KEY}, status)
    assert f"VOICE_CONTEXT_GEMINI_CHANNELS={model}={channel}" in done.stdout


def trails(call):
    call.speak("Well")
    call.complete()
    call.send({"serverContent": {"outputTranscription": {"text": call.context}}})


def thinks(call):
    call.speak("Let me think")
    call.send({"serverContent": {"turnComplete": True, "interactionStatus": "IN_PROGRESS"}})
    call.speak(call.context)
    call.generating = False
    call.send({"serverContent": {"turnComplete": True, "interactionStatus": "IDLE"}})


@pytest.mark.parametrize("script", [trails, thinks])
async def test_the_rest_of_a_reply_is_not_an_answer_to_the_injection(script):
    async with gemini.serving(gemini.Gemini(script)) as service:
        done = await doctor("gemini-3.8-live", service.url, {"GEMINI_API_KEY": gemini.KEY})
    assert "stayed silent, then used" in done.stdout


@pytest.mark.parametrize(
    ("model", "status", "verdict"),
    [(lambda window: f"I see: {window.text}", 0, "then used"), (lambda _: "Hm.", 1, "did not use")],
)
async def test_an_openai_model_must_use_what_it_was_told(model, status, verdict):
    async with openai.serve_openai(model) as provider:
        done = await doctor(
            "gpt-realtime-2.1", provider.url, {"OPENAI_API_KEY": openai.KEY}, status
        )
    assert verdict in done.stdout


async def test_a_wrong_key_is_named_but_not_shown():
    async with openai.serve_openai() as provider:
        done = await doctor("gpt-realtime-2.1", provider.url, {"OPENAI_API_KEY": "wrong-key"}, 1)
    assert "HTTP 401" in done.stderr
    assert "wrong-key" not in done.stderr
