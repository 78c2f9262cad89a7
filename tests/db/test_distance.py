"""How often a turn crosses the network, and that what it is told does not suffer for it."""

import os
import socket
import sqlite3
import threading
from contextlib import closing, suppress
from datetime import timedelta

import pytest

from tests.helpers.forwarder import Forwarder
from voice_context import LiveCall, VoiceContext
from voice_context._api import upkeep
from voice_context._api.proxied import proxied_call_of
from voice_context._base import background
from voice_context._db import postgres_copy
from voice_context._db.postgres_link import Link
from voice_context._engines.pieces import Piece

QUESTION = "When is the plumber coming about the boiler in Porto?"


def give_history(ctx, clock):
    for day in range(4):
        session, at = f"call-{day}", clock.ago(days=5 - day)
        for n in range(120 if day == 1 else 6):
            said = f"Parcel {day}{n} weighs {n + 2} kilos and goes to Braga."
            ctx.add_turn(("user", "assistant")[n % 2], said, session, at=at + timedelta(seconds=n))
    ctx.add_turn("user", "The plumber comes on 14 May about the boiler.", "call-2", at=at)
    ctx.add_note("Allergic to penicillin", pinned=True)
    ctx.add_draft("Complaint", text="The boiler in Porto has leaked since March.")
    ctx.add_result("The refund went through")
    ctx.set_pending("Sign the lease")
    ctx.compact()


@pytest.fixture
def network(postgres):
    with closing(Forwarder(postgres.port)) as forwarder:
        yield forwarder


@pytest.fixture
def open_far(postgres, database, network, state, clock):
    def open(**settings):
        url = postgres.url_by(database, network.port)
        return VoiceContext(state, database=url, person=str(state), clock=clock, **settings)

    return open


@pytest.fixture
def other_worker(database, state, clock):
    with VoiceContext(state, database=database, person=str(state), clock=clock) as ctx:
        yield ctx


@pytest.fixture
def trips(network, monkeypatch):
    """Those on the wire of all but the work that nobody waits for. Each entry is one."""
    made, exchange, script = [], Link.exchange, Link.script

    def counted(send):
        def run(link, what):
            with socket.socket(fileno=os.dup(link.fileno())) as ours:
                name = ours.getsockname()[1]
            before = network.trips.get(name, 0)
            answer = send(link, what)
            if threading.current_thread() is threading.main_thread() or "reads" in thread():
                made.extend([what] * (network.trips.get(name, 0) - before))
            return answer

        return run

    def thread():
        return threading.current_thread().name

    monkeypatch.setattr(Link, "exchange", counted(exchange))
    monkeypatch.setattr(Link, "script", counted(script))
    # Or it would make the first trip for us.
    monkeypatch.setattr("voice_context._recall.recall.Recall.warm_up", lambda _: None)
    return made


@pytest.mark.parametrize("retention_days", [None, 30])
@pytest.mark.parametrize("first", ["briefing", "block"])
def test_a_briefing_a_block_and_a_search_take_one_round_trip(
    open_far, other_worker, clock, trips, first, retention_days
):
    give_history(other_worker, clock)
    with open_far() as earlier:
        earlier.search("a connection")
    with open_far(retention_days=retention_days) as ctx, ctx.session() as call:
        asks = {
            "briefing": (lambda: call.injector.next_injection().text, "penicillin"),
            "block": (lambda: call.injector.current_block(QUESTION).text, "14 May"),
            "search": (lambda: call.tools.call("search_history", {"query": "plumber"}), "14 May"),
        }
        with other_worker.session() as beside:
            for ask, expected in [asks[first], *asks.values()]:
                trips.clear()
                assert expected in str(ask())
                assert len(trips) == 1
                beside.add_turn("user", "Hello from the other phone")
                call.add_turn("user", "And another thing")


async def test_so_do_those_of_a_live_call(open_far, other_worker, clock, trips):
    give_history(other_worker, clock)
    with open_far(voice_notes=True) as ctx:
        ctx.search("a connection")
        trips.clear()
        async with LiveCall(ctx) as call:
            assert "remember" in str(call.declarations("json-schema")) and not trips
            assert "penicillin" in (await call.next_injection()).text
            assert "14 May" in (await call.block(QUESTION)).text
            assert len(trips) == 2


def test_a_deletion_costs_one_more_at_most(open_far, other_worker, trips, postgres, database):
    other_worker.add_result("The refund went through")
    gone = other_worker.add_turn("user", "The plumber comes on 14 May.", "earlier")
    with open_far() as ctx, ctx.session() as call:
        assert "14 May" in call.injector.current_block(QUESTION).text
        for table, column in (("turns", "id"), ("search_documents", "record")):
            query = f"DELETE FROM voice_context.{table} WHERE {column} = '{gone.id}'"
            postgres.as_admin(query, database)
        trips.clear()
        assert "14 May" not in str(call.tools.call("search_history", {"query": "plumber"}))
        assert len(trips) == 2


@pytest.mark.parametrize("most", [5_000, 146, 10], ids=["copied", "outgrown", "too long"])
def test_a_call_is_told_what_it_would_be_from_a_directory(
    open_far, other_worker, tmp_path, clock, monkeypatch, most
):
    monkeypatch.setattr(postgres_copy, "_MOST_RECORDS", most)
    monkeypatch.setattr(postgres_copy, "_MOST_IF_DISTANT", most)
    changes = [
        lambda ctx: ctx.add_turn("user", "Actually the plumber comes on 20 May instead.", "late"),
        lambda ctx: ctx.add_draft("Complaint", text="The boiler in Porto is cold."),
        lambda ctx: ctx.add_note("The plumber is called Rui", topic="plumber"),
        lambda ctx: ctx.add_note("The plumber is called Ana", topic="plumber"),
        lambda ctx: ctx.clear_pending(),
        lambda ctx: ctx.close_draft("Complaint"),
        lambda ctx: ctx.forget(session="late"),
        lambda ctx: ctx.pause(),
        lambda ctx: ctx.resume(),
        lambda ctx: ctx.reset(),
        upkeep.erase_person,
    ]
    with VoiceContext(tmp_path / "near", clock=clock) as near, open_far() as far:
        for writer in (near, other_worker):
            give_history(writer, clock)
        told = set()
        with near.session() as one, far.session() as other:
            for change in changes:
                clock.advance(minutes=2)
                change(near), change(other_worker)
                blocks = [each.injector.current_block(QUESTION) for each in (one, other)]
                expected, found = (block and block.text for block in blocks)
                assert found == expected
                told.add(found)
    assert len(told) > 7


def test_a_write_that_commits_after_a_later_one_of_anothers_is_not_missed(
    open_far, other_worker, database, state
):
    turn = other_worker.add_turn("user", "The plumber comes on 14 May.", "earlier")
    other_worker.add_result("The refund went through")
    with open_far() as ctx, ctx.session() as call:
        background.drain_all()
        with other_worker._memory.store.transaction() as journal:
            journal.turns.mark_interrupted(turn.id)
            journal.turns.get(turn.id)  # Now it has been sent, and has its transaction's id.
            with VoiceContext(database=database, person=f"{state} 2") as another:
                another.add_result("Later")
            assert "interrupted" not in str(call.tools.call("search_history", {"query": "plumber"}))
        assert "interrupted" in str(call.tools.call("search_history", {"query": "plumber"}))


def test_what_expires_during_a_call_is_not_told(open_far, other_worker, clock):
    other_worker.add_result("The refund went through", at=clock.ago(hours=23))
    other_worker.add_result("The order was placed")
    with open_far(retention_days=1) as ctx, ctx.session() as call:
        assert "refund" in call.injector.current_block().text
        clock.advance(hours=2)
        told = call.injector.current_block("And my refund?").text
    assert "order" in told and "refund" not in told


def test_each_tool_answers_in_a_call_as_it_does_outside_one(open_far, other_worker, clock):
    give_history(other_worker, clock)
    with open_far() as ctx, ctx.session() as call:
        summary = ctx.tools.call("describe_history")["summaries"][0]["id"]
        ids = [summary, *(hit.id for hit in ctx.search("boiler"))]
        questions = [
            ("recent_context", {}),
            ("recent_context", {"about": "the complaint"}),
            ("search_history", {"query": "plumber boiler"}),
            ("search_history", {"query": "parcel", "type": "summary"}),
            ("describe_history", {}),
            *(("expand_history", {"id": id}) for id in ids),
        ]
        assert {name for name, _ in questions} == set(ctx.tools.names)
        for question in questions:
            reply = call.tools.call(*question)
            assert "error" not in reply and reply == ctx.tools.call(*question)


def test_a_copy_holds_neither_too_much_nor_what_was_forgotten_here(
    open_far, other_worker, monkeypatch
):
    def is_held(words):
        with suppress(AttributeError):
            return words in ctx._memory.store._copy._held._copy.db.serialize()

    monkeypatch.setattr(postgres_copy, "_MOST_RECORDS", 200)
    monkeypatch.setattr(postgres_copy, "_MOST_IF_DISTANT", 200)
    monkeypatch.setattr("voice_context._recall.recall.Recall.warm_up", lambda _: None)
    with open_far() as ctx, ctx.session() as call:
        note = ctx.add_note("Owes the plumber")
        assert call.injector.current_block() and is_held(b"plumber")
        ctx.forget(note.id)
        assert not is_held(b"plumber")
        call.injector.current_block()
        for number in range(12):
            other_worker.add_result(f"Parcel {number}", text=f"{number} went to Braga. " * 5_000)
        assert "Parcel 11" in call.injector.current_block().text and not is_held(b"Braga")


def test_a_chat_call_is_found_in_one_round_trip(open_far, other_worker, trips):
    other_worker.add_turn("user", "My boiler is broken", "earlier", source="chat")
    with open_far() as ctx:
        ctx.search("boiler")
        trips.clear()
        proxied_call_of(ctx, [Piece("user", "My boiler is broken")])
        assert len(trips) == 1


def test_a_copy_is_freed_with_its_context_and_without_the_collector(open_far, monkeypatch):
    made, empty = [], postgres_copy._new_copy
    monkeypatch.setattr(postgres_copy, "_new_copy", lambda: made.append(empty()) or made[-1])
    with open_far() as ctx:
        ctx.add_result("The refund went through")
        with ctx.session() as call:
            assert call.injector.current_block()
            ctx.reset()
            call.injector.current_block()
        background.drain_all()
    assert len(made) > 1
    for db in made:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            db.execute("SELECT 1")
