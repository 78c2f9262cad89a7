"""Readers that each hold a connection and want another would stall once the pool is used up."""

import threading

import pytest

from voice_context import VoiceContext
from voice_context._api.views import on_change
from voice_context._db import postgres_server
from voice_context._db.postgres_server import Server

ASKED = [
    ("recent_context", {"about": "the pricing page"}),
    ("search_history", {"query": "pricing page"}),
    ("expand_history", {"id": "Pricing page deployed"}),
]


@pytest.fixture
def ana(postgres, state, monkeypatch):
    """With retention, a snapshot takes its connection at once."""
    monkeypatch.setattr(postgres_server, "_CONNECTIONS", 1)
    database = postgres.new_database()
    with VoiceContext(state, database=database, person="ana", retention_days=30) as context:
        context.add_result("Pricing page deployed", text="It went live at noon.")
        yield context


@pytest.fixture
def stalls(monkeypatch):
    seen, none_free = [], Server._none_free
    monkeypatch.setattr(Server, "_none_free", lambda self: seen.append(self) or none_free(self))
    return seen


@pytest.mark.parametrize(("tool", "arguments"), ASKED)
def test_a_tool_needs_one_connection_at_a_time(ana, stalls, tool, arguments):
    assert "Pricing page deployed" in str(ana.tools.call(tool, arguments, compact=True))
    assert not stalls


def test_watching_needs_one_connection_at_a_time(ana, stalls):
    looked = threading.Event()
    stop = on_change(ana, looked.set)
    try:
        assert looked.wait(60)
    finally:
        stop()
    assert not stalls
