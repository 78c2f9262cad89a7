"""After `forget`, `erase` or retention nothing is left, and nothing else is lost."""

import asyncio
import json
import random
import sqlite3
import threading
from contextlib import closing
from functools import partial

import pytest

from tests.helpers.cli import run
from tests.helpers.files import events, everything_on_disk
from tests.helpers.injections import delivered
from tests.helpers.learning import standing
from tests.helpers.place import Place
from tests.helpers.relay import eventually
from tests.helpers.sidecar import in_process
from voice_context import LiveCall, StoreError, VoiceContext
from voice_context._api.note_form import Seen, save_note
from voice_context._api.upkeep import erase_person, health_of
from voice_context._base.background import unhurried
from voice_context._base.errors import StoreDown
from voice_context._base.files import file_lock
from voice_context._base.settings import Settings
from voice_context._db import sqlite_traces
from voice_context._memory import activity

WORD = "zanzibar"


def brief(call):
    call.injector.reset()
    return delivered(call)


# No trace.


@pytest.mark.parametrize("seed", range(2))
def test_many_summarised_calls_are_forgotten_one_by_one(place, seed):
    rng, said = random.Random(seed), {}
    filler = "we talked it over for a while and then decided on the other one after all".split()  # noqa: SIM905
    with place.open() as ctx:
        for number in range(12 if place.database else 30):
            with ctx.session(id := f"call-{number}") as call:
                said[id] = []
                for turn in range(rng.randint(4, 60)):
                    said[id].append(word := "".join(rng.choices("bcdfgkmpqvwxz", k=12)))
                    rest = " ".join(rng.choices(filler, k=rng.randint(2, 40)))
                    call.add_turn(("user", "assistant")[turn % 2], f"Call it {word}, as {rest}.")
                    place.clock.advance(seconds=5)
                brief(call)
                call.tools.call(
                    "search_history", {"query": rng.choice(rng.choice([*said.values()]))}
                )
                call.tools.call("describe_history")
            place.clock.advance(hours=3)
            ctx.compact()
        for id in rng.sample(sorted(said), len(said)):
            assert ctx.forget(session=id) == len(words := said.pop(id))
            raw = place.raw()
            assert [word for word in words if word in raw] == [], id
            assert all(ctx.search(each[0]) for each in rng.sample([*said.values()], len(said) // 4))
            ctx.compact()


def test_writers_go_on_during_a_forget_and_the_journal_stays_sound(ctx, state, monkeypatch):
    monkeypatch.setitem(sqlite_traces._ROWS_A_STEP, "search_words", 20)
    doomed = [ctx.add_turn("user", f"We fly to {WORD}{n}x on day {n}", "old") for n in range(150)]
    stop, written = threading.Event(), []

    def talk():
        with VoiceContext(state) as other, other.session("live") as call:
            while not stop.wait(0.002):
                written.append(call.add_turn("user", f"Remark word{len(written)}x"))

    (talker := threading.Thread(target=talk)).start()
    try:
        for n in range(0, 150, 15):
            ctx.forget(doomed[n].id)
    finally:
        stop.set()
        talker.join()
    assert len(written) > 10 and all(written)
    for n, turn in enumerate(written):
        assert ctx.search(f"word{n}x")[0].id == turn.id
    ctx.close()
    disk = everything_on_disk(state)
    assert [n for n in range(150) if f"{WORD}{n}x".encode() not in disk] == [*range(0, 150, 15)]
    with closing(sqlite3.connect(state / "journal.sqlite3")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        db.execute("INSERT INTO search_words (search_words, rank) VALUES ('integrity-check', 1)")


def test_a_forget_that_was_cut_short_is_finished_by_the_next_call(ctx, state, monkeypatch):
    turn = ctx.add_turn("user", f"We fly to {WORD}")
    with monkeypatch.context() as patch:
        patch.setattr(ctx._memory.store.backend, "scrub", lambda: None)
        ctx.forget(turn.id)
    ctx.close()
    assert WORD.encode() in everything_on_disk(state)
    ctx.session().close()
    ctx.close()
    assert WORD.encode() not in everything_on_disk(state)
    assert health_of(state, Settings()).index_problem is None


# The log.


def test_common_words_blank_no_other_entry(place):
    with place.open() as ctx:
        turn = ctx.add_turn("user", "Lunch is on Friday what about that", "old")
        ctx.add_result("What we know about the Friday outage")
        ctx.tools.call("search_history", {"query": "what about the outage", "type": "result"})
        ctx.tools.call("recent_context", {"about": "what about that"})
        (before,), _ = [[each.data] for each in events(ctx, "tool_call")]
        ctx.forget(turn.id)
        first, second = [each.data for each in events(ctx, "tool_call")]
    assert first == before and second["arguments"] == {"about": "what about that"}
    assert "lunch" not in place.raw()


@pytest.mark.parametrize(
    ("said", "query", "is_own_call", "goes"),
    [
        ("Lunch is on Friday what about that", "flights on Friday", False, False),
        ("Was ist mit dem Essen am Freitag", "was ist mit der Rechnung", True, False),
        ("Qué pasa con la comida del viernes", "la factura de mayo", True, False),
        ("Lunch is on Friday what about that", "Friday lunch", False, True),
        ("I think that I have the flu", "flu", False, True),
        ("У меня диабет второго типа", "диабетом", True, True),
    ],
)
def test_a_query_goes_only_if_it_is_about_the_record(ctx, said, query, is_own_call, goes):
    with ctx.session("own" if is_own_call else "other") as call:
        call.tools.call("search_history", {"query": query})
    ctx.close()
    ctx.forget(ctx.add_turn("user", said, "own").id)
    (logged,) = events(ctx, "tool_call")
    assert logged.data["arguments"] == {"query": "(forgotten)" if goes else query}


def test_a_speakers_name_goes_with_their_last_turn(ctx, state):
    said = [f"My locker is number {n}." for n in (417, 523)]
    turns = [ctx.add_turn("user", text, "old", "Drusilla") for text in said]
    ctx.add_turn("user", "Mine is number 9.", "old", "Ben")
    with ctx.session() as call:
        assert "Drusilla" in brief(call)
    ctx.forget(turns[0].id)
    assert "Drusilla" in events(ctx, "injection")[0].data["text"]
    ctx.forget(turns[1].id)
    assert b"drusilla" not in everything_on_disk(state).lower()


def test_a_long_history_goes_in_steps(place, monkeypatch):
    monkeypatch.setattr("voice_context._memory.derived._ROWS_A_STEP", 7)
    with place.open() as ctx:
        with ctx.session("old") as call:
            for n in range(40):
                call.add_turn("user", f"We fly to {WORD} on day {n}. " * 5)
                call.tools.call("describe_history")
        ctx.add_turn("user", "The boiler leaks", "new")
        ctx.compact()
        ctx.tools.call("search_history", {"query": WORD})
        assert ctx.forget(session="old") == 40 == events(ctx, "forgotten")[0].data["records"]
        assert ctx.search("boiler")
    assert WORD not in place.raw()


def test_a_briefing_loses_only_what_quoted_the_record(place):
    with place.open() as ctx:
        drafts = [
            ctx.add_draft(f"Harbour plan number {n}", f"Berths and cranes for pier {n}")
            for n in range(11, 15)
        ]
        ctx.add_turn("user", "I liked harbour plan number 13 best.", "old")
        with ctx.session() as call:
            told = brief(call)
        ctx.forget(drafts[1].id)
        (logged,) = events(ctx, "injection")
    for quotation in ("Harbour plan number 12", "Berths and cranes for pier 12"):
        assert quotation in told
        told = told.replace(quotation, "(forgotten)")
    assert logged.data["text"] == told


# Notes.


@pytest.mark.parametrize("how", ["topic", "correction", "both"])
def test_a_note_goes_with_its_earlier_wordings(place, how):
    with place.open() as ctx:
        note = ctx.add_note(f"Lives in {WORD}", None if how == "correction" else "home")
        if how != "correction":
            note = ctx.add_note("Lives in Porto", "home")
        if how != "topic":
            saved = save_note(ctx, "Lives in Braga", None, Seen(note.id, note.version))["saved"]
            assert saved["id"] == note.id
        assert len(standing(ctx)) == 1
        ctx.forget(note.id)
        assert standing(ctx) == [] == ctx.search("lives")
    assert not any(word in place.raw() for word in (WORD, "porto", "braga"))


@pytest.mark.parametrize("how", ["session", "id", "forget_that"])
def test_what_a_forgotten_note_had_replaced_stands_again(place, how):
    with place.open(voice_notes=True) as ctx:
        with ctx.session("first") as call:
            call.tools.call("remember", {"text": "Lives in Porto", "topic": "home"})
        place.clock.advance(days=1)
        with ctx.session("second") as call:
            for text in (f"Lives in {WORD}", f"Lives near {WORD}"):
                id = call.tools.call("remember", {"text": text, "topic": "home"})["id"]
            if how == "forget_that":
                call.tools.call("forget_that")
            else:
                ctx.forget(id) if how == "id" else ctx.forget(session="second")
            assert "Porto" in brief(call)
        assert standing(ctx) == ["Lives in Porto"]
    assert WORD not in place.raw()


@pytest.mark.parametrize("older", [{"pinned": True}, {"at": "old"}])
def test_a_mistaken_note_takes_no_established_one_with_it(ctx, clock, older):
    ctx.add_note(
        "Lives in Porto", "home", **({"at": clock.ago(days=9)} if "at" in older else older)
    )
    assert ctx.forget(ctx.add_note("Lives in Lisbon", "home").id) == 1
    assert standing(ctx) == ["Lives in Porto"]


def test_a_note_that_was_closed_or_overtaken_restores_nothing(ctx):
    first, second, _ = (ctx.add_note(f"Room {n}", "room", source=f"desk {n}") for n in "123")
    ctx.forget(second.id)
    assert standing(ctx) == ["Room 3"]
    ctx.forget(ctx.close_draft("room").id)
    assert standing(ctx) == [] and [hit.id for hit in ctx.search("room")] == [first.id]


@pytest.mark.parametrize("earlier", [[], ["Order more flour", "Will do"]])
def test_forget_that_says_what_it_left(state, clock, earlier):
    with VoiceContext(state, clock=clock, voice_notes=True) as ctx, ctx.session() as call:
        ctx.add_turn("user", f"We fly to {WORD}", "yesterday", at=clock.ago(days=1))
        for n, text in enumerate([*earlier, "Forget what I told you yesterday"]):
            clock.advance(seconds=10)
            call.add_turn(("user", "assistant")[n % 2], text)
        note = call.tools.call("forget_that")["note"]
        assert ctx.search(WORD) and "another call" in note and "still remembered" in note
        assert ("are erased" in note) == bool(earlier)


# Erasing.


def test_a_pause_outlasts_an_erasure(place):
    with place.open() as ctx:
        ctx.add_turn("user", f"We fly to {WORD}")
        ctx.pause()
        erase_person(ctx)
    with place.open() as ctx:
        assert ctx.paused and ctx.add_turn("user", "Hello") is None
    assert WORD not in place.raw()


def test_a_call_that_began_during_an_outage_is_erased_too(postgres, state, clock, monkeypatch):
    place = Place(state, clock, postgres)
    with place.open() as ctx, place.open() as elsewhere:
        ctx.add_note("An old note")

        def is_down(timeout):
            raise StoreDown("It does not answer.")

        with monkeypatch.context() as patch:
            patch.setattr(ctx._memory.store.backend, "write", is_down)
            call = ctx.session()
            ctx.close()
        with monkeypatch.context() as patch:  # As for another process, which sees only leases.
            patch.setattr(activity, "_leases", activity._Leases())
            erase_person(elsewhere)
        assert call.add_turn("user", f"We fly to {WORD}") is None
        call.tools.call("search_history", {"query": WORD})
        call.close()
        with ctx.session() as later:
            assert later.add_turn("user", "A new start")
    assert WORD not in place.raw()


def test_the_next_call_may_have_the_erased_ones_id(place):
    with place.open() as ctx:
        with ctx.session("kitchen") as call:
            call.add_turn("user", f"We fly to {WORD}")
            erase_person(ctx)
        with ctx.session("kitchen") as call:
            assert call.add_turn("user", "A new start")


# Backups.


@pytest.fixture(params=["export", "copy"])
def back_up(request, ctx, tmp_path):
    def back_up():
        if request.param == "export":
            run("export", tmp_path / "backup", "--dir", ctx.directory)
        else:
            with closing(sqlite3.connect(ctx.directory / "journal.sqlite3")) as db:
                db.execute("VACUUM INTO ?", [str(tmp_path / "backup")])
        return tmp_path / "backup"

    return back_up


@pytest.mark.parametrize("how", ["id", "session", "before"])
def test_a_backup_brings_back_nothing_that_was_forgotten(ctx, state, clock, back_up, how):
    turn = ctx.add_turn("user", f"We fly to {WORD}", "old", at=clock.ago(days=9))
    ctx.add_turn("user", "The boiler leaks", "new")
    ctx.tools.call("search_history", {"query": WORD})
    ctx.close()
    backup = back_up()
    ctx.forget(**{how: {"id": turn.id, "session": "old", "before": clock.ago(days=5)}[how]})
    for _ in range(2):  # The restored journal knows of the forget too.
        assert "1 record that you have forgotten" in run("restore", backup, "--dir", state).stdout
        assert ctx.search("boiler") and WORD.encode() not in everything_on_disk(state)


def test_a_backup_brings_back_no_log_of_a_forgotten_call(ctx, state, clock, back_up):
    with ctx.session("old") as call:
        call.add_turn("user", "Hello")
        clock.advance(seconds=5)
        call.tools.call("search_history", {"query": WORD})
    ctx.close()
    backup = back_up()
    ctx.forget(session="old")
    run("restore", backup, "--dir", state)
    assert WORD.encode() not in everything_on_disk(state)


def test_older_talk_that_was_imported_after_a_forget_is_restored(ctx, state, clock, back_up):
    ctx.add_turn("user", "Gone", at=clock.ago(days=9))
    ctx.forget(before=clock.ago(days=5))
    line = {"role": "user", "text": "The boiler leaks", "ts": clock.ago(days=20).isoformat()}
    run("import", "-", "--dir", state, input=json.dumps(line).encode())
    run("restore", back_up(), "--dir", state)
    assert ctx.search("boiler")


def test_an_import_of_our_export_leaves_out_what_was_forgotten(place, tmp_path):
    options = ["--person", "alice", "--dir", place.state]
    options += ["--database", place.database] if place.database else []
    with place.open() as ctx:
        note = ctx.add_note(f"Lives in {WORD}")
        ctx.tools.call("recent_context")
        ctx.close()
        run("export", tmp_path / "backup", *options)
        ctx.forget(note.id)
    assert "Skipped 1 record" in run("import", tmp_path / "backup", *options).stdout
    assert WORD not in place.raw()


@pytest.mark.parametrize("how", ["forget", "id", "retention", "damaged", "erase in a call"])
def test_a_journal_that_was_set_aside_is_reached(state, clock, tmp_path, how):
    options = ["--person", "alice", "--dir", state]
    with VoiceContext(state, person="alice", clock=clock) as ctx:
        ctx.add_turn("user", "The boiler leaks", "kept")
        run("export", tmp_path / "backup", *options)
        turn = ctx.add_turn("user", f"We fly to {WORD}", "later", at=clock.ago(days=45))
        ctx.add_turn("user", "The roof leaks", "other")
        ctx.close()
        run("restore", tmp_path / "backup", *options)
        (aside,) = ctx.directory.glob("journal.replaced-*.sqlite3")
        if how == "damaged":
            aside.write_bytes(bytes(100) + aside.read_bytes()[100:])
        (ctx.directory / ".restoring-killed").mkdir()
        (ctx.directory / ".restoring-killed/journal.sqlite3").write_text(WORD * (how == "forget"))
    days = 30 if how == "retention" else None
    with VoiceContext(state, person="alice", retention_days=days) as ctx, ctx.session():
        if "erase" in how:
            erase_person(ctx)
        elif how == "id":
            assert "Erased 1 " in run("forget", turn.id, "--yes", *options).stdout
        elif not days:
            ctx.forget(session="later")
    disk = everything_on_disk(state)
    assert WORD.encode() not in disk
    assert (b"roof" in disk) == (how in ("forget", "id", "retention"))


def test_a_journal_that_was_set_aside_is_not_deleted_for_being_read(
    ctx, state, back_up, monkeypatch
):
    monkeypatch.setattr("voice_context._db.sqlite._CHECKPOINT_TRIES", 2)
    ctx.add_turn("user", f"We fly to {WORD}", "old")
    run("restore", back_up(), "--dir", state)
    (aside,) = state.glob("journal.replaced-*.sqlite3")
    with closing(sqlite3.connect(aside, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM turns").fetchall()
        with pytest.raises(StoreError, match="reading the journal"):
            ctx.forget(session="old")
    ctx.forget(session="old")
    assert aside.exists() and WORD.encode() not in everything_on_disk(state)


def test_retention_keeps_no_pinned_note_from_being_imported(state, clock, tmp_path):
    with VoiceContext(tmp_path / "other") as other:
        other.add_note("Allergic to nuts", pinned=True, at=clock.ago(days=100))
    run("export", tmp_path / "backup", "--dir", tmp_path / "other")
    with VoiceContext(state, retention_days=30) as ctx:
        ctx.add_turn("user", "Expired", at=clock.ago(days=45))
        assert "Imported 1 " in run("import", tmp_path / "backup", "--dir", state).stdout
        assert ctx.forget(before=clock.ago(days=1)) == 1
        assert "Skipped 1 " in run("import", tmp_path / "backup", "--dir", state).stdout


# Retention.


def a_history(place, person, days_ago):
    place.clock.advance(days=-days_ago)
    with place.open(person) as ctx, ctx.session() as call:
        call.add_turn("user", f"We fly to {WORD} on the third of May.")
        ctx.add_note(f"Dreams of {WORD}")
        ctx.add_note("Allergic to penicillin", pinned=True)
        brief(call)
    place.clock.advance(days=days_ago)


def is_swept(place):
    """The hourly sweep may have been first to erase, and closing a context does not wait for it."""
    unhurried.drain()
    return WORD not in place.raw()


@pytest.mark.parametrize("days_ago", [45, 200])
@pytest.mark.parametrize("read", ["briefing", "block", "tool", "recent_context", "search"])
def test_what_has_expired_is_never_sent(place, read, days_ago):
    a_history(place, "alice", days_ago)
    with place.open(retention_days=30) as ctx:
        if read in ("recent_context", "search"):
            told = getattr(ctx, read)(f"{WORD} penicillin")
        else:
            with ctx.session() as call:
                told = {
                    "briefing": call.injector.next_injection,
                    "block": partial(call.injector.current_block, WORD),
                    "tool": partial(call.tools.call, "recent_context", {"about": "flight"}),
                }[read]()
    assert "penicillin" in str(told) and WORD not in str(told).lower()
    assert is_swept(place)


def test_it_expires_during_a_call(place):
    a_history(place, "alice", 29)
    with place.open(retention_days=30) as ctx, ctx.session() as call:
        assert WORD in brief(call)
        place.clock.advance(days=1, seconds=1)
        assert WORD not in brief(call)


def test_the_log_expires_behind_any_number_of_pinned_notes(place):
    place.clock.advance(days=-45)
    with place.open() as ctx:
        for n in range(210):
            ctx.add_note(f"Order {n} goes to the side door", pinned=True)
        with ctx.session() as call:
            call.tools.call("recent_context", {"about": WORD})
    place.clock.advance(days=45)
    assert WORD in place.raw()
    with place.open(retention_days=30) as ctx:
        ctx.add_note("Keeps bees")
    assert WORD not in place.raw() and "order 209" in place.raw()


def test_nothing_is_sent_while_it_cannot_be_erased(state, clock, monkeypatch):
    monkeypatch.setattr("voice_context._memory.retention._PATIENCE_SECONDS", 0.1)
    place = Place(state, clock, None)
    a_history(place, "alice", 45)
    with place.open(retention_days=30) as ctx, file_lock(ctx.directory / ".lock", 5):
        call = ctx.session()
        assert brief(call) == "" and "error" in call.tools.call("recent_context")
        assert list(ctx.recent_context(WORD)) == ["error"]
        with pytest.raises(StoreError, match="being erased"):
            ctx.search(WORD)
        call.close()


def test_after_a_jump_nothing_is_sent_until_the_clock_has_kept_to_it_for_a_day(place):
    a_history(place, "alice", 500)
    with place.open(retention_days=30) as ctx, ctx.session() as call:
        assert brief(call) == "" and WORD in place.raw()
        assert "on hold" in ctx.recent_context(WORD)["error"]
        place.clock.advance(days=1)
        told = brief(call)
    assert "penicillin" in told and WORD not in told and is_swept(place)


def test_a_hold_ends_when_another_process_is_first_to_erase(place, monkeypatch):
    a_history(place, "alice", 500)
    with place.open(retention_days=30) as ctx, place.open() as other:
        other.add_draft("Harbour plan")
        assert "on hold" in ctx.recent_context(WORD)["error"]
        retention = ctx._memory.store.retention

        def overtaken(clear=retention.clear):  # Between finding them due and erasing them.
            other.forget(before=place.clock.ago(days=30))
            return clear()

        monkeypatch.setattr(retention, "clear", overtaken)
        assert "Harbour plan" in str(ctx.recent_context())


async def test_a_sidecar_reaches_people_who_do_not_come_back(place):
    for person, days_ago in [("alice", 45), ("bob", 500)]:
        a_history(place, person, days_ago)
    with place.open("carol") as carol:
        carol.add_note("Keeps bees")
    with place.open(None, retention_days=30) as own:
        async with in_process(own):
            await eventually(lambda: WORD not in place.raw())
    for person, notes in [("bob", ["Allergic to penicillin"]), ("carol", ["Keeps bees"])]:
        with place.open(person) as ctx:
            assert standing(ctx) == notes


async def test_a_program_reaches_only_those_who_have_such_a_period(place):
    place.clock.advance(days=-45)
    for person, days, text in [("bob", 30, WORD), ("carol", 365, "bees"), ("dan", None, "kites")]:
        with place.open(person, retention_days=days) as ctx:
            ctx.add_turn("user", f"All about {text}")
    place.clock.advance(days=45)
    with place.open(retention_days=30) as ctx:
        async with LiveCall(ctx):
            await eventually(lambda: WORD not in place.raw())
            await asyncio.sleep(0.2)
    assert "bees" in place.raw() and "kites" in place.raw()


def test_a_pinned_note_is_told_however_many_follow(ctx, state):
    run("note", "Allergic to penicillin", "--pin", "--dir", state)
    for n in range(210):
        ctx.add_note(f"The delivery for order {n} goes to the side door of the warehouse")
    with ctx.session() as call:
        assert "penicillin" in brief(call)
