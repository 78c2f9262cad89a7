"""The engine slot: choosing an engine, its hooks and tools, and surviving a bad one."""

import importlib.util
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.engines.test_engine_lossless import SMALL, filler, summaries, tool_use
from voice_context import ContextEngine, VoiceContext

EXAMPLES = Path(__file__).parents[2] / "examples"


class Spy(ContextEngine):
    def __init__(self):
        self.heard = queue.Queue()

    def update_from_response(self, usage):
        self.heard.put(usage)

    def should_compress(self, prompt_tokens):
        return prompt_tokens >= self.threshold_tokens

    def compress(self, messages, current_tokens):
        return messages[-1:]

    def get_tool_schemas(self):
        parameters = {"type": "object", "properties": {"word": {"type": "string"}}}
        return [{"name": "echo", "parameters": parameters}, {"name": "search_history"}]

    def handle_tool_call(self, name, arguments):
        return arguments

    def on_session_start(self, session_id):
        self.heard.put(f"start {session_id}")

    def on_session_reset(self, session_id):
        self.heard.put("reset")

    def on_session_end(self, session_id):
        self.heard.put("end")


def test_hooks_are_called_in_order(state):
    engine = Spy()
    with VoiceContext(state, engine=engine, compression=SMALL) as ctx, ctx.session("a") as call:
        turn = call.begin_turn()
        assert len(turn.preflight(filler(40))) == 1
        call.add_turn("user", "Hello")
        turn.before_request(filler(1))
        turn.record_usage({"prompt_tokens": 7})
        ctx.reset()
        call.begin_turn().preflight(filler(1))
    heard = [engine.heard.get(timeout=10) for _ in range(4)]
    assert heard == ["start a", {"prompt_tokens": 7}, "reset", "end"]


def test_an_engines_tools_join_the_sessions_but_replace_none(state):
    with VoiceContext(state, engine=Spy()) as ctx, ctx.session() as call:
        assert call.tools.names == (*ctx.tools.names, "echo")
        assert call.tools.declarations("gemini")[-1]["parameters"]["type"] == "OBJECT"
        assert call.tools.call("echo", '{"word": "hi", "invented": 1}') == {"word": "hi"}
        assert call.tools.call("search_history", {"query": "x"}) != {}


def test_a_guest_never_meets_the_engine(state):
    engine = Spy()
    with VoiceContext(state, engine=engine, compression=SMALL) as ctx:
        call = ctx.session(owner=False)
        assert summaries(call.begin_turn().preflight(filler(40)))
        assert call.tools.names == ()
        call.close()
    assert engine.heard.empty()


@pytest.mark.parametrize("fault", ["raises", "exits", "hangs", "nonsense"])
@pytest.mark.parametrize("method", [name for name in vars(Spy) if not name.startswith("_")])
def test_no_fault_ends_a_turn(state, method, fault):
    release = threading.Event()

    def broken(*arguments):
        if fault == "hangs":
            release.wait()
        elif fault != "nonsense":
            raise RuntimeError("broken") if fault == "raises" else SystemExit
        return "nonsense"

    engine = Spy()
    setattr(engine, method, broken)
    compression = {**SMALL, "deadline_seconds": 0.05}
    try:
        with (
            VoiceContext(state, engine=engine, compression=compression) as ctx,
            ctx.session() as call,
        ):
            turn = call.begin_turn()
            turn.record_usage({"prompt_tokens": 7})
            assert "recent_context" in call.tools.names
            assert isinstance(call.tools.call("echo"), dict)
            ctx.reset()
            assert len(turn.preflight(filler(40))) < 20
    finally:
        release.set()


def test_a_result_without_its_call_is_refused(state, caplog):
    with VoiceContext(state, engine=Spy(), compression=SMALL) as ctx, ctx.session() as call:
        messages = call.begin_turn().preflight([*filler(40), *tool_use("a", "Found.")])
    assert messages[-2:] == tool_use("a", "Found.")
    assert "each tool call with its result" in caplog.text


def test_an_unknown_name_is_reported_and_the_built_in_engine_is_used(state, caplog):
    with VoiceContext(state, engine="nope", compression=SMALL) as ctx, ctx.session() as call:
        assert summaries(call.begin_turn().preflight(filler(40)))
    assert "choose from lossless" in caplog.text


def test_the_example_engine_installs_and_is_chosen_by_the_setting(tmp_path, state, monkeypatch):
    install = [sys.executable, "-m", "pip", "install", "--no-deps"]
    if importlib.util.find_spec("flit_core"):  # Otherwise pip has to fetch that build backend.
        install += ["--no-build-isolation", "--no-index"]
    target = tmp_path / "site"
    source = shutil.copytree(EXAMPLES / "engine", tmp_path / "engine")
    subprocess.run([*install, "--target", target, source], check=True)
    monkeypatch.syspath_prepend(target)
    monkeypatch.setenv("VOICE_CONTEXT_COMPRESSION_ENGINE", "last-turns")
    compression = {**SMALL, "deadline_seconds": 30}
    with VoiceContext(state, compression=compression) as ctx, ctx.session() as call:
        assert call.begin_turn().preflight(filler(40)) == filler(40)[-2:]
        assert call.tools.call("count_dropped") == {"dropped": 38}


def test_the_chat_example_survives_overflows(state):
    requests = []

    class StandIn(BaseHTTPRequestHandler):
        def do_POST(self):
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            status = 413 if len(str(messages)) > 4000 else 200
            requests.append((status, messages))
            message = {"role": "assistant", "content": "Noted."}
            if messages[-1]["content"] == "Where?":
                function = {"name": "search_history", "arguments": '{"query": "launch"}'}
                calls = [{"id": "a", "type": "function", "function": function}]
                message = {"role": "assistant", "tool_calls": calls}
            reply = {"choices": [{"message": message}], "usage": {"prompt_tokens": 10}}
            body = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    lines = ["We launch in Lisbon.", *(each["content"] for each in filler(25)), "Where?"]
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        done = subprocess.run(
            [sys.executable, EXAMPLES / "openai_chat.py", state],
            input="\n".join(lines),
            env=os.environ | {"OPENAI_API_KEY": "x", "OPENAI_BASE_URL": url, "no_proxy": "*"},
            capture_output=True,
            text=True,
        )
        server.shutdown()
    assert done.stdout.count("Noted.") == len(lines), done.stderr
    assert 413 in dict(requests)
    last = requests[-1][1]
    assert summaries(last)
    assert "Lisbon" in last[-1]["content"]
