"""Mutated input for each parser that we wrote. FUZZ_ROUNDS and FUZZ_SEED make a longer run."""

import json
import os
import random

import pytest

from tests.helpers.files import load, save
from tests.helpers.sidecar import connected, in_process, request
from voice_context._agents.hook.entry import respond
from voice_context._agents.hook.failures import recent_failures
from voice_context._providers.gemini import GeminiLive
from voice_context._providers.machine import CallTools, MemoryPort, ToApp, ToProvider
from voice_context._providers.openai import OpenAIRealtime

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
ODD = [None, True, False, 0, -1, 1.5, 1e308, 2**70, "", " ", "\0", "\ud83d", "草稿", "x" * 3000]
ODD += [
    [],
    {},
    [None],
    [[]],
    {"": {}},
    "0001-01-01T00:00:00+14:00",
    "9999-12-31T23:59:59Z",
    "..",
    "/",
]


@pytest.fixture
def chance():
    return random.Random(os.environ.get("FUZZ_SEED", "0"))


def mutated(value, chance, rate=0.1):
    if chance.random() < rate:
        return chance.choice(ODD)
    if isinstance(value, dict):
        kept = (pair for pair in value.items() if chance.random() > rate / 2)
        return {key: mutated(inner, chance, rate) for key, inner in kept}
    if isinstance(value, list):
        return [mutated(inner, chance, rate) for inner in value * chance.choice([1, 1, 1, 2])]
    return value


def encoded(value, chance):
    data = bytearray(json.dumps(mutated(value, chance)).encode())
    if chance.random() < 0.1:
        start = chance.randrange(len(data))
        data[start : start + chance.randrange(4)] = chance.randbytes(chance.randrange(4))
    return bytes(data)


def swallowed(caplog):
    """Exceptions that were caught so that a call could go on."""
    return [repr(record.exc_info[1]) for record in caplog.records if record.exc_info]


@pytest.fixture(autouse=True)
def _show_swallowed(caplog):
    caplog.set_level("DEBUG", "voice_context")


def test_the_state_file(ctx, state, chance, caplog):
    for n in range(ROUNDS):
        draft = ctx.add_draft(f"Draft {n % 5}", "Summary", text="")
        ctx.set_pending(f"Paste {n % 3}")
        save(state, encoded(load(state) | {"last_results": [{"subject": "R", "ts": n}]}, chance))
        assert "error" not in ctx.recent_context("the draft")
        assert ctx.add_result(f"After {n}").title
        assert ctx.tools.call("expand_history", {"id": draft.id})["id"] == draft.id
        assert "warning" not in ctx.recent_context()
    assert swallowed(caplog) == []


async def test_rpc(ctx, chance, caplog):
    stamp = {"at": "2026-05-13T17:02:11Z", "source": "s", "key": "k"}
    message = {"role": "assistant", "content": "x", "tool_calls": [{"id": "1", "function": {}}]}
    history = {"query": "q", "type": "turn", "newer_than_hours": 1, "id": "A", "page": 1}
    calls = {
        "add_draft": {"name": "A", "summary": "s", "path": "p", "text": "t", **stamp},
        "clear_pending": {"outcome": "done", "id": "i", **stamp},
        "add_turn": {"role": "user", "text": "t", "session": "s", **stamp},
        "search": {"query": "q", "limit": 3, "since": stamp["at"], "until": stamp["at"]},
        "call_tool": {"name": "search_history", "arguments": history},
        "open_session": {"session": "s", "owner": True},
        "current_block": {"session": "s", "about": "the draft"},
        "compact_messages": {
            "session": "s",
            "turn": "1",
            "moment": "after_overflow",
            "messages": [message] * 3,
        },
    }
    async with in_process(ctx) as sidecar, connected(sidecar) as client:
        for _ in range(ROUNDS * 3):
            method = chance.choice(list(calls))
            await client.socket.send(encoded(request(method, 1, **calls[method]), chance))
            await client.send(request("list_tools", "mark"))
            while "mark" not in str(reply := await client.receive())[:40]:
                assert "-32603" not in str(reply)
    assert swallowed(caplog) == []


CALL = {"id": "c", "call_id": "c", "type": "function_call", "name": "ours", "arguments": "{}"}
SAID = {
    "id": "m",
    "type": "message",
    "role": "user",
    "content": [{"text": "Hi", "transcript": "x"}],
}
RESPONSE = {"id": "r", "status": "completed", "output": [CALL, SAID], "usage": {"total_tokens": 1}}
PART = {"response_id": "r", "item_id": "m", "output_index": 0, "previous_item_id": "c"}
OPENAI = [
    {"type": "session.created", "session": {"type": "realtime", "tools": [{"name": "theirs"}]}},
    {"type": "session.update", "event_id": "e", "session": {"tools": [{"name": "theirs"}]}},
    {"type": "session.updated", "session": {"audio": {"input": {"transcription": {"model": "m"}}}}},
    {"type": "response.create", "response": {"tools": [{"name": "t"}], "conversation": "auto"}},
    {"type": "response.cancel", "response_id": "r"},
    {"type": "response.created", "response": RESPONSE},
    {"type": "response.output_item.done", "item": CALL, **PART},
    {"type": "conversation.item.added", "item": SAID, **PART},
    {"type": "response.output_audio_transcript.delta", "delta": "d", **PART},
    {"type": "input_audio_buffer.committed", **PART},
    {"type": "response.done", "response": RESPONSE},
    {"type": "error", "error": {"code": "c", "event_id": "e", "param": "session"}},
]
GEMINI = [
    {"setup": {"model": "gemini-3.8-live", "tools": [{"functionDeclarations": [{"name": "t"}]}]}},
    {"setupComplete": {}},
    {"toolCall": {"functionCalls": [{"id": "1", "name": "ours"}, {"id": "2", "name": "t"}]}},
    {"toolResponse": {"functionResponses": [{"id": "2", "name": "t", "response": {}}]}},
    {"toolCallCancellation": {"ids": ["1", "2"]}},
    {
        "clientContent": {
            "turns": [{"role": "user", "parts": [{"text": "t"}]}],
            "turnComplete": True,
        }
    },
    {
        "serverContent": {
            "inputTranscription": {"text": "a"},
            "modelTurn": {"parts": [{"text": "b"}]},
        }
    },
    {"serverContent": {"interrupted": True, "turnComplete": True}},
    {"sessionResumptionUpdate": {"newHandle": "h", "lastConsumedClientMessageIndex": "3"}},
]


@pytest.mark.parametrize("frames", [OPENAI, GEMINI], ids=["openai", "gemini"])
def test_provider_frames_never_poison_a_machine(frames, chance):
    """A frame of the wrong shape may raise, which the relay survives. Later steps must work."""

    def carry(effects):
        for effect in effects:
            if isinstance(effect, CallTools):
                carry(machine.answered([{} for _ in effect.calls]))
            elif isinstance(effect, ToApp | ToProvider):
                assert isinstance(effect.frame, str | bytes)

    for _ in range(ROUNDS):
        now = [0]
        memory = MemoryPort(declarations=[{"name": "ours"}], now=now.__len__, transcribe=True)
        machine = OpenAIRealtime(memory) if frames is OPENAI else GeminiLive(memory)
        for frame in frames + chance.choices(frames, k=20):
            now += [0] * chance.randrange(4)
            for step in (machine.from_app, machine.from_provider):
                try:
                    effects = step(encoded(frame, chance))
                except (TypeError, AttributeError, KeyError, ValueError, OverflowError):
                    effects = machine.release()
                carry(effects + machine.tick())
        carry(machine.release() + machine.finish())
        assert isinstance(machine.handle, str | None)


def test_hook_input(state, tmp_path, chance, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    state.mkdir()
    (tmp_path / "post.md").write_text("# Post\n\nText.")
    tool = {
        "file_path": str(tmp_path / "post.md"),
        "command": "echo 'x' | pbcopy > a.md",
        "content": "c",
    }
    for _ in range(ROUNDS * 2):
        event = {
            "hook_event_name": chance.choice(
                ["PostToolUse", "PermissionRequest", "Stop", "SessionStart", "UserPromptSubmit"]
            ),
            "tool_name": chance.choice(["Write", "Bash", "apply_patch"]),
            "tool_input": tool,
            "tool_response": {"stdout": "ok"},
            **dict.fromkeys(["session_id", "prompt", "last_assistant_message"], "Fixed the pager."),
            "cwd": str(tmp_path),
        }
        arguments = [chance.choice(["claude", "codex", "gemini"]), "--dir", str(state)]
        assert isinstance(respond(arguments, lambda: encoded(event, chance)), dict)  # noqa: B023
        assert [failure for _, failure in recent_failures(state) if "Error" in failure] == []


def test_references_and_queries(ctx, chance, caplog):
    ctx.add_draft("Mini Draft A", "A post", text="Body")
    ctx.add_result("Deployed", "task-1046")
    ctx.set_pending("Paste it")
    words = """the not one first last previous before after that version of draft task ten forty-six
    hundred thousand oh half an hour ago at past to o'clock yesterday monday february 31st 99:99 0
    99999999999999999999 1e9 ² ½ 草稿 " * NEAR( - 's and or pending cancelled week
    next 2024""".split()  # noqa: SIM905
    for _ in range(ROUNDS * 3):
        phrase = " ".join(chance.choices(words, k=chance.randrange(1, 9)))
        assert "note" not in ctx.recent_context(phrase)["match"]
        assert len(ctx.search(phrase)) <= 3
    assert swallowed(caplog) == []
