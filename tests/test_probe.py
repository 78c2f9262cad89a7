"""`doctor --model`, against the stand-ins."""

import asyncio

import pytest

from tests.cli import run
from tests.standins import gemini, openai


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


@pytest.mark.parametrize(
    ("model", "status", "verdict"),
    [(lambda window: f"I see: {window.text}", 0, "then used"), (lambda _: "Hm.", 1, "did not use")],
)
async def test_an_openai_model_must_use_what_it_was_told(model, status, verdict):
    async with openai.serve_openai(model) as provider:
        done = await doctor("gpt-realtime", provider.url, {"OPENAI_API_KEY": openai.KEY}, status)
    assert verdict in done.stdout


async def test_a_wrong_key_is_named_but_not_shown():
    async with openai.serve_openai() as provider:
        done = await doctor("gpt-realtime", provider.url, {"OPENAI_API_KEY": "wrong-key"}, 1)
    assert "HTTP 401" in done.stderr
    assert "wrong-key" not in done.stderr
