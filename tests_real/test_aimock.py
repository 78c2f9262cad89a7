"""The real SDKs through the relay, with somebody else's reading of the providers as upstream."""

import json
import sys
from urllib.request import urlopen

import pytest

from tests_real.machine import HERE, Machine, free_port, is_listening, wait_until
from voice_context import VoiceContext

QUESTION, ANSWER = "What is waiting?", "The pricing page is waiting."
CALL = {"name": "search_history", "arguments": json.dumps({"query": "plumber"})}
FIXTURES = [
    {"match": {"hasToolResult": True}, "response": {"content": ANSWER}},
    {"match": {}, "response": {"toolCalls": [CALL]}},
]


def openai_python(machine: Machine, sidecar: dict[str, str]) -> str:
    example = HERE.parent / "examples/openai_realtime.py"
    return machine.run(sys.executable, example, machine.state, typed=QUESTION)


def gemini_node(machine: Machine, sidecar: dict[str, str]) -> str:
    """aimock cannot read the snake_case that the Python SDK sends."""
    return machine.run("node", HERE / "gemini_app.mjs", sidecar["gemini_js_url"], QUESTION)


@pytest.mark.parametrize("app", [openai_python, gemini_node])
def test_a_call_is_briefed_answered_and_recorded(machine: Machine, app) -> None:
    ctx = machine.cleanup.enter_context(VoiceContext(machine.state))
    ctx.set_pending("Review the pricing page")
    ctx.add_result("Boiler fixed", text="The plumber charged ninety euros.")
    machine.env |= {"OPENAI_API_KEY": "dummy", "GEMINI_API_KEY": "dummy"}
    port, fixtures = free_port(), machine.put("fixtures.json", {"fixtures": FIXTURES})
    aimock = ["llmock", "--port", port, "--fixtures", fixtures, "--chunk-size", 100]
    machine.serve(*aimock, ready=lambda: is_listening(port))
    upstream = f"http://127.0.0.1:{port}"
    sidecar = machine.relay("--upstream-openai", upstream, "--upstream-gemini", upstream)

    shown = app(machine, sidecar)

    with urlopen(f"{upstream}/__aimock/journal") as journal:
        sent = [json.dumps(entry["body"]) for entry in json.load(journal)]
    asked, answered = sent
    assert QUESTION in asked
    if app is openai_python:
        assert "Review the pricing page" in asked
    else:  # aimock keeps Gemini's tools but not its instructions, and the reverse for OpenAI.
        assert "recent_context" in asked
    assert "charged ninety euros" not in asked
    assert "charged ninety euros" in answered
    assert ANSWER in shown
    assert "search_history" not in shown
    wait_until(lambda: ANSWER in machine.found("waiting"))
    assert QUESTION in machine.found("waiting")
