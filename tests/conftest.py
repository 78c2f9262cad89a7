import gc
import json
import os
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from tests.helpers.place import Place
from tests.helpers.postgres import Postgres, programs
from voice_context import VoiceContext

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")
# Hypothesis mixes in the constants of our loaded modules, so that despite its seed a test's
# examples would depend on which tests ran before it.
providers._get_local_constants = providers.Constants

# After each of these, the product goes on without what it was waiting for.
DEADLINES = (
    "_base.background._FLUSH_SECONDS",
    "_live.call._HANDOVER_SECONDS",
    "_live.call._READ_SECONDS",
    "_live.call._SLOW_SECONDS",
    "_live.provider_call._CHECK_SECONDS",
    "_memory.retention._PATIENCE_SECONDS",
    "_sidecar.calls._GOODBYE_SECONDS",
    "_sidecar.chat.calls._LOOKUP_SECONDS",
    "_sidecar.chat.proxy._MEMORY_SECONDS",
    "_sidecar.relay.bridge._GREETING_SECONDS",
    "_sidecar.relay.bridge._SETTLING_SECONDS",
    "_sidecar.revocations._PATIENCE_SECONDS",
    "_sidecar.talk._HANDOVER_SECONDS",
)
STRETCHED_SECONDS = 8  # Less than a wait for a lock, so that a test still sees what is held up.


def pytest_collection_finish():
    """Every SDK is loaded by now. To look through them, a collection would stop a test for long."""
    gc.freeze()


class FakeClock:
    """Stands still until told. It starts at the real time, as files' own times are real."""

    def __init__(self):
        self.now = datetime.now(UTC).replace(microsecond=0)

    def __call__(self):
        return self.now

    def advance(self, **amount):
        self.now += timedelta(**amount)

    def ago(self, **amount):
        return self.now - timedelta(**amount)


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("VOICE_CONTEXT_"):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _stretched_deadlines(request, monkeypatch):
    """A busy machine can miss any of them, which must not fail a test about something else."""
    if not request.node.get_closest_marker("real_deadlines"):
        for name in DEADLINES:
            monkeypatch.setattr(f"voice_context.{name}", STRETCHED_SECONDS)


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed.")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def database(postgres):
    """Shared, so a test names people of its own."""
    return postgres.new_database()


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def brisk(monkeypatch):
    """A call looks for news and deadlines ten times as often, so there is less to wait for."""
    monkeypatch.setattr("voice_context._live.call._BETWEEN_UPDATES_SECONDS", 0.02)
    monkeypatch.setattr("voice_context._live.call._BETWEEN_LOOKS_SECONDS", 0.02)
    monkeypatch.setattr("voice_context._sidecar.relay.bridge._TICK_SECONDS", 0.02)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture(params=["directory", "database"])
def place(request, state, clock):
    server = request.getfixturevalue("postgres") if request.param == "database" else None
    return Place(state, clock, server)


@pytest.fixture
def ctx(state, clock):
    with VoiceContext(state, clock=clock, solo=True) as context:
        yield context


@pytest.fixture
def chat_server():
    """Answers each request with the next of `replies`: (status, text, finish reason)."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            httpd.requests.append((self.path, self.headers, body))
            status, text, reason = httpd.replies.pop(0)
            choice = {"message": {"content": text}, "finish_reason": reason}
            reply = {"choices": [choice]} if status == 200 else {"error": {"message": text}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.replies = [], []
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()
