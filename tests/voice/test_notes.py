import asyncio
import json
from datetime import UTC, date, datetime

import pytest

from tests.helpers.cli import run
from tests.helpers.files import everything_on_disk, load
from tests.helpers.learning import standing
from tests.helpers.sidecar import connected, in_process, reached
from voice_context import InputError, LiveCall, VoiceContext


def briefing(ctx):
    with ctx.session() as call:
        return call.injector.next_injection().text


@pytest.fixture
def noting(state, clock):
    with VoiceContext(state, clock=clock, voice_notes=True) as ctx:
        yield ctx


def say(call, clock, *texts):
    for n, text in enumerate(texts):
        clock.advance(seconds=10)
        call.add_turn("assistant" if n % 2 else "user", text)


def test_a_note_follows_the_pending_action_however_old(ctx, clock, state):
    ctx.add_note("Launch is on Friday", topic="launch date")
    clock.advance(days=200)
    for n in range(60):
        ctx.add_result(f"Checked batch {n} of the nightly import")
    ctx.set_pending("Paste the post")
    lines = briefing(ctx).splitlines()
    assert "Paste the post" in lines[1]
    assert lines[2].startswith('Note on "launch date"') and "Launch is on Friday" in lines[2]
    assert ctx.recent_context()["notes"][0]["text"] == "Launch is on Friday"
    assert "Friday" not in json.dumps(load(state))


def test_the_same_topic_supersedes_and_history_keeps_the_last(ctx):
    old = ctx.add_note("Launch is on Tuesday", topic="Launch date")
    with ctx.session() as call:
        call.injector.confirm(call.injector.next_injection())
        ctx.add_note("Launch is on Friday", topic="launch  date")
        update = call.injector.next_injection().text
    assert "no longer holds" in update and "Friday" in update
    assert "Tuesday" not in briefing(ctx)
    assert [(hit.id, hit.status) for hit in ctx.search("Tuesday")] == [(old.id, "superseded")]


def test_many_notes_keep_to_the_budget_and_say_what_is_left_out(ctx):
    for n in range(80):
        ctx.add_note(f"Supplier number {n} delivers on the first Monday of the month")
    with ctx.session() as call:
        injection = call.injector.next_injection()
    assert injection.tokens <= 850
    assert "number 79" in injection.text and "more notes not listed" in injection.text


def test_notes_are_exported_closed_and_forgotten(ctx, state, tmp_path):
    run("note", "The vet is Dr Okonedo", "--topic", "vet", "--dir", state)
    run("export", tmp_path / "all.jsonl", "--dir", state)
    run("import", tmp_path / "all.jsonl", "--dir", tmp_path / "other")
    with VoiceContext(tmp_path / "other") as other:
        assert "Okonedo" in briefing(other)
        other.close_draft(other.recent_context()["notes"][0]["id"])
        assert "notes" not in other.recent_context()
    ctx.forget(ctx.search("vet")[0].id)
    assert b"Okonedo" not in everything_on_disk(state)


def test_a_voice_note_is_marked_bounded_and_goes_with_its_call(noting):
    with noting.session("call-1") as call:
        assert "error" in call.tools.call("remember", {"text": "x" * 500})
        replies = [call.tools.call("remember", {"text": f"Fact {n}"}) for n in range(32)]
    assert ["error" in reply for reply in replies] == [False] * 30 + [True] * 2
    assert "heard by voice" in briefing(noting)
    assert noting.forget(session="call-1") == 30


async def test_who_gets_the_voice_tools(noting, tmp_path):
    both = {"remember", "forget_that"}
    with noting.session() as call, noting.session(owner=False) as guest:
        assert both <= set(call.tools.names) and not guest.tools.names
        noting.pause()
        assert both.isdisjoint(call.tools.names)
        assert "error" in call.tools.call("remember", {"text": "No"})
        noting.resume()
    assert both.isdisjoint(VoiceContext(tmp_path / "plain").tools.names)
    async with in_process(noting) as sidecar, connected(sidecar, "read") as client:
        assert both.isdisjoint(tool["name"] for tool in await client.call("list_tools"))
        reply = await client.call("call_tool", name="remember", arguments={"text": "No"})
    assert "error" in reply and "notes" not in noting.recent_context()


@pytest.mark.parametrize("late", [False, True])
def test_forget_that_withdraws_the_last_exchange(noting, clock, state, late):
    request = "Keep the zeppelin off the record"
    with noting.session() as call:
        say(call, clock, "Order more flour", "Will do", "I am buying a zeppelin", "A zeppelin!")
        call.tools.call("remember", {"text": "Buying a zeppelin"})
        call.injector.note_speech()
        say(call, clock, *[] if late else [request])
        call.tools.call("forget_that")
        say(call, clock, *[request] if late else [])
        say(call, clock, "And more yeast")
    noting.close()
    assert b"zeppelin" not in everything_on_disk(state).lower()
    assert noting.search("flour") and noting.search("yeast")


def test_a_block_hands_over_and_stays_the_same(ctx, clock):
    with ctx.session() as first:
        say(first, clock, "I am Maria, order 48213 arrived broken")
    assert "48213" in str(ctx.recent_context()["last_talk"])
    clock.advance(seconds=5)
    with ctx.session() as call:
        before = call.injector.current_block("hello").text
        say(call, clock, "Is there any news about my parcel")
        clock.advance(minutes=2)
        after = call.injector.current_block("any news").text
    assert "48213" in before and "parcel" not in after
    assert before.partition("It is now")[0] == after.partition("It is now")[0]


def test_a_redial_is_told_the_old_call_once_that_ends(ctx, clock):
    ctx.add_draft("A")
    old = ctx.session()
    say(old, clock, "I am Maria, order 48213 arrived broken")
    with ctx.session() as call:
        call.injector.confirm(first := call.injector.next_injection())
        assert "48213" not in first.text and call.injector.next_injection() is None
        old.close()
        call.injector.confirm(second := call.injector.next_injection())
        assert "48213" in second.text and call.injector.next_injection() is None


def test_time_is_the_persons(state, clock):
    clock.now = clock.now.replace(2026, 5, 13, 3, 30)  # Tuesday evening in Los Angeles.
    with VoiceContext(state, clock=clock, timezone="America/Los_Angeles") as ctx:
        ctx.add_turn("user", "The plumber comes tomorrow")
        ctx.add_draft("Note to the plumber")
        clock.advance(hours=37)
        hit = ctx.tools.call("search_history", {"query": "plumber", "type": "turn"})["hits"][0]
        assert (hit["when"], hit["age"]) == ("Tue 12 May 20:30", "2 days ago")
        assert "Tue 12 May, 2 days ago:\n20:30 draft" in briefing(ctx)
        assert "It is now Thu 14 May 09:30." in briefing(ctx)
    with pytest.raises(InputError, match="Europe/Paris"):
        VoiceContext(state, timezone="Pacific Time")


EXCHANGES = ("Order more flour", "Will do", "I am buying a zeppelin", "A zeppelin!")


@pytest.mark.parametrize("late", [False, True])
def test_a_repeated_forget_that_erases_no_more_until_it_is_asked_for(noting, clock, late):
    with noting.session() as call:
        say(call, clock, *EXCHANGES)
        call.injector.note_speech()
        say(call, clock, *[] if late else ["Off the record"])
        call.tools.call("forget_that")
        assert call.tools.call("forget_that")["withdrawn"] == 0
        say(call, clock, *["Off the record"] if late else [])
        assert noting.search("flour") and not noting.search("zeppelin")
        say(call, clock, "And the one before")
        call.tools.call("forget_that")
        assert not noting.search("flour")


def test_forget_that_finds_the_remark_when_the_model_answers_first(noting, clock):
    with noting.session() as call:
        say(call, clock, *EXCHANGES, "That's off the record", "Of course.")
        call.tools.call("forget_that")
    assert noting.search("flour") and not noting.search("zeppelin")


def test_forget_that_takes_the_tool_results_of_that_exchange(state, clock):
    async def talk(ctx):
        async with LiveCall(ctx) as call:
            for place in ("Oslo", "Zanzibar"):
                call.record("user", f"Find a flight to {place}")
                call.record_tool_result("flights", {"to": place}, ["LH1", "BA2"])
                call.record("assistant", "There are two")
                clock.advance(seconds=10)
            call.record("user", "Off the record")
            await call.call_tool("forget_that")

    with VoiceContext(state, clock=clock, voice_notes=True, capture_tools=["flights"]) as ctx:
        asyncio.run(talk(ctx))
        assert ctx.search("Oslo", type="result") and not ctx.search("Zanzibar")


def test_remember_without_arguments_names_what_is_missing(noting):
    assert noting.tools.call("remember") == {"error": "The argument text is missing."}


def test_a_note_is_closed_by_its_topic(ctx):
    ctx.add_note("Launch is on Thursday", topic="launch date")
    note = ctx.add_note("Launch is on Friday", topic="launch date")
    assert ctx.close_draft("Launch Date").id == note.id
    assert not ctx.recent_context().get("notes")


# Written beats heard.


def remember(ctx, text, topic=""):
    with ctx.session() as call:
        return call.tools.call("remember", {"text": text, "topic": topic})


def test_a_claim_stands_beside_what_was_written(noting):
    noting.add_note("Balance due", "billing")
    assert remember(noting, "Paid in full", "Billing")["written"] == ["Balance due"]
    remember(noting, "Paid half", "billing")
    assert standing(noting) == ["Balance due", "Paid half"]
    assert 'only a claim: written notes overrule it): "Paid half"' in briefing(noting)
    settled = noting.add_note("Settled", "billing")
    assert standing(noting) == ["Settled"]
    noting.forget(settled.id)
    assert standing(noting) == ["Balance due", "Paid half"]
    assert noting.close_draft("billing").title == "Balance due"


def test_the_same_words_heard_leave_a_written_note_as_it_is(noting):
    note = noting.add_note("Allergic to penicillin", pinned=True)
    remember(noting, "allergic to penicillin.")
    assert [each["id"] for each in noting.recent_context()["notes"]] == [note.id]


async def test_a_claim_from_before_the_caller_was_identified_replaces_nothing(noting, state):
    with VoiceContext(state, person="ann") as ann:
        ann.add_note("Balance due", "billing")
        async with LiveCall(noting, anonymous=True) as call:
            await call.call_tool("remember", {"text": "Paid in full", "topic": "billing"})
            await call.identify("ann")
        assert sorted(standing(ann)) == ["Balance due", "Paid in full"]


def test_an_imported_claim_replaces_nothing(ctx, state):
    ctx.add_note("Balance due", "billing", at=ctx._memory.clock().replace(year=2020))
    line = {"type": "note", "text": "Paid in full", "topic": "billing", "source": "voice"}
    run("import", "-", "--dir", state, input=json.dumps(line).encode())
    assert standing(ctx) == ["Balance due", "Paid in full"]


def test_remember_names_what_it_replaced(noting, clock):
    assert "replaced" not in remember(noting, "Allergic to penicillin", "allergy")
    clock.advance(seconds=5)
    reply = remember(noting, "Allergic to shellfish", "allergy")
    assert reply["replaced"] == ["Allergic to penicillin"] and "another topic" in reply["note"]


def test_case_and_a_full_stop_make_no_second_note(place):
    with place.open() as ctx:
        for text in ("Prefers mornings", "prefers mornings.", "Prefers  mornings!"):
            ctx.add_note(text)
        assert standing(ctx) == ["Prefers  mornings!"]


# A last day, and pins.


def test_a_note_is_current_until_the_end_of_its_day_in_the_persons_zone(place, clock):
    clock.now = datetime(2027, 5, 15, 6, 30, tzinfo=UTC)  # Still the 14th in Los Angeles.
    with place.open(timezone="America/Los_Angeles") as ctx, ctx.session() as call:
        ctx.add_note("Lives in Venice")
        ctx.add_note("Physio with Imogen", until=date(2027, 5, 14), pinned=True)
        call.injector.confirm(told := call.injector.next_injection())
        assert 'until 14 May): "Physio' in told.text
        clock.advance(hours=1)
        call.injector.note_speech()
        assert '"Physio with Imogen" no longer holds' in call.injector.next_injection().text
        assert standing(ctx) == ["Lives in Venice"]
        assert "Imogen" not in call.injector.current_block("When is physio?").text
        assert [hit.status for hit in ctx.search("physio")] == ["expired"]
    clock.advance(days=3)
    with place.open(retention_days=1) as ctx:
        assert not ctx.search("physio")  # Its pin has ended with it.


@pytest.mark.parametrize("where", ["local", "remote"])
async def test_until_takes_a_date_and_refuses_anything_else(ctx, state, where):
    async with reached(ctx, where) as reachable:
        note = await reachable.aio.add_note("Physio", until=date(2099, 5, 14))
        assert note.fields["until"] == "2099-05-14"
        for bad in ("Friday", "14/05/2099", datetime(2099, 5, 14, tzinfo=UTC), 5):
            with pytest.raises(InputError, match="until"):
                await reachable.aio.add_note("Physio", until=bad)


def test_until_on_the_command_line(state):
    assert "expired" in run("note", "Old", "--until", "2020-01-01", "--dir", state).stdout
    run("note", "New", "--until", "2099-01-01", "--dir", state)
    assert "2027-05-14" in run("note", "Bad", "--until", "soon", "--dir", state, status=2).stderr
    listed = run("list", "notes", "--dir", state).stdout
    assert "New | until 2099-01-01" in listed and "Old" not in listed and "1 in all" in listed
    assert "expired" in run("list", "notes", "--all", "--dir", state).stdout


def test_pinned_notes_are_told_whatever_else_wants_the_room(state, clock):
    with VoiceContext(state, clock=clock, briefing_tokens=200) as ctx:
        pinned = [f"Must never be given medicine number {n}" for n in range(15)]
        for text in pinned:
            ctx.add_note(text, pinned=True)
        for n in range(250):
            ctx.add_note(f"Supplier {n} delivers on Mondays")
        ctx.add_draft("Post", summary="The pricing post")
        with ctx.session() as call:
            texts = [briefing(ctx), call.injector.current_block("hello").text, str(standing(ctx))]
    assert all(note in text for note in pinned for text in texts)


def test_a_repeat_keeps_the_pin(ctx):
    ctx.add_note("Nut allergy", pinned=True)
    assert ctx.add_note("nut allergy").is_pinned
