"""`forget` and `pause` hold, and the journal grows only with content."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
from openai import AsyncOpenAI

from tests.helpers.cli import run
from tests.helpers.files import events, everything_on_disk, load, names, save
from tests.helpers.injections import delivered
from tests.helpers.relay import eventually, relay
from tests.helpers.standins.openai import KEY, script, serve_openai
from voice_context import VoiceContext
from voice_context._base.files import file_lock

WORD = "zanzibar"


def assert_gone(ctx, word=WORD):
    ctx.close()
    assert word.encode() not in everything_on_disk(ctx.directory).lower()


def inject(call):
    call.injector.note_speech()
    return delivered(call)


def size(ctx):
    ctx.close()
    with closing(sqlite3.connect(ctx.directory / "journal.sqlite3")) as db:
        db.execute("VACUUM")
        return len(db.serialize())


@pytest.mark.parametrize("write", ["set_pending", "add_draft", "add_result"])
def test_a_live_call_does_not_repeat_a_forgotten_item(ctx, write):
    item = getattr(ctx, write)(f"Book the {WORD} flight")
    with ctx.session() as call:
        assert WORD in inject(call)
        ctx.forget(item.id)
        assert WORD not in inject(call)
    assert_gone(ctx)


def test_an_injection_confirmed_after_the_forget(ctx):
    action = ctx.set_pending(f"Book the {WORD} flight")
    with ctx.session() as call:
        offered = call.injector.next_injection()
        ctx.forget(action.id)
        call.injector.confirm(offered)
        assert WORD not in inject(call)
    assert_gone(ctx)


def test_a_queued_log_entry_does_not_write_the_words_back(ctx, tmp_path):
    draft = ctx.add_draft(f"The {WORD} trip")
    with VoiceContext(tmp_path / "other") as other:
        other.add_draft("Elsewhere")
        with file_lock(other.directory / ".lock", 5):
            other.tools.call("recent_context")
            ctx.tools.call("search_history", {"query": WORD})
            assert ctx.forget(draft.id) == 1
    assert_gone(ctx)


def test_a_search_while_paused_is_not_stored(ctx, state):
    ctx.pause()
    with ctx.session() as call:
        call.tools.call("search_history", {"query": WORD})
        call.tools.call("recent_context", {"about": WORD})
        call.tools.call("expand_history", {"id": WORD})
        assert call.add_turn("user", WORD) is None
    ctx.resume()
    assert_gone(ctx)
    assert WORD not in run("export", "--dir", state).stdout


def test_talk_from_a_pause_that_arrives_late(ctx, clock):
    ctx.pause()
    clock.advance(seconds=10)
    ctx.resume()
    with ctx.session() as call:
        assert call.add_turn("user", WORD, at=clock.ago(seconds=5)) is None


@pytest.mark.parametrize(
    ("said", "query", "word"),
    [
        (f"Did I mention {WORD}?", WORD, WORD),
        ("Did I tell you that I have HIV?", "HIV test", "hiv test"),
        ("What did I say about my divorces?", "divorce", "divorce"),
        ("我们明天去桑给巴尔吗", "桑给巴尔", "桑给巴尔"),
    ],
)
def test_the_call_that_a_forgotten_turn_caused(ctx, clock, said, query, word):
    with ctx.session() as call:
        call.tools.call("search_history", {"query": query})
        clock.advance(seconds=2)
        ctx.forget(call.add_turn("user", said).id)
    assert_gone(ctx, word)


def test_a_session_named_with_a_decomposed_accent(ctx):
    ctx.add_turn("user", WORD, "cafe\u0301")
    assert ctx.forget(session="cafe\u0301") == 1
    assert_gone(ctx)


@pytest.mark.parametrize("seconds", [0, 1])
def test_forgetting_everything_takes_own_keys(ctx, state, clock, seconds):
    ctx.add_draft("A")
    save(state, load(state) | {"trip": WORD})
    ctx.add_draft("B")
    clock.advance(seconds=seconds)
    ctx.forget(before=clock.ago(seconds=-1))
    assert_gone(ctx)


def test_only_entries_that_can_hold_the_words_are_blanked(ctx):
    turn = ctx.add_turn("user", f"We fly to {WORD} on Monday", "old")
    ctx.add_result("Pricing page deployed")
    ctx.tools.call("search_history", {"query": "pricing"})
    ctx.tools.call("recent_context")
    ctx.tools.call("search_history", {"query": WORD})
    ctx.forget(turn.id)
    replies = [str(event.data["reply"]) for event in events(ctx, "tool_call")]
    assert ["Pricing" in reply for reply in replies] == [True, True, False]
    assert "forgotten" in replies[2]
    assert_gone(ctx)


@pytest.mark.parametrize("writes", [0, 5, 300])
@pytest.mark.parametrize("edited", [False, True])
def test_a_stale_copy_of_the_file_brings_nothing_back(ctx, state, writes, edited):
    draft = ctx.add_draft(f"The {WORD} trip")
    stale = load(state)
    ctx.forget(draft.id)
    for n in range(writes):
        ctx.add_result(f"Result {n}")
    stale["active_drafts"] += [{"name": "Added"}] * edited
    save(state, stale)
    assert names(ctx.recent_context()) == ["Added"] * edited
    ctx.add_result("Next")
    assert_gone(ctx)


async def test_a_relayed_turn_outlasts_a_held_lock(ctx, state, monkeypatch, caplog):
    ctx.add_draft("A")
    write = (backend := ctx._memory.store.backend).write
    monkeypatch.setattr(backend, "write", lambda timeout: write(0.1))  # A writer gives up sooner.
    async with (
        serve_openai(script()) as provider,
        relay(ctx, openai=provider.url) as sidecar,
        AsyncOpenAI(api_key=KEY, websocket_base_url=sidecar.openai_url) as client,
        client.realtime.connect(model="gpt-realtime-2.1") as connection,
    ):
        with file_lock(state / ".lock", 5):
            content = [{"type": "input_text", "text": f"We fly to {WORD}"}]
            item = {"type": "message", "role": "user", "content": content}
            await connection.conversation.item.create(item=item)
            await connection.response.create()
            await eventually(lambda: "(record_waiting" in caplog.text)
        hits = await eventually(lambda: ctx.search(WORD, type="turn"))
        assert sum(WORD in hit.text for hit in hits) == 1, [hit.text for hit in hits]


def test_the_same_draft_saved_again(ctx):
    text = " ".join(f"word{n}" for n in range(650))
    ctx.add_draft("A", text=text)
    before = size(ctx)
    for _ in range(50):
        ctx.add_draft("A", text=text)
    assert size(ctx) - before < 50 * 1000


def test_forgotten_writes_leave_little(ctx, clock):
    sizes = []
    for _ in range(3):
        for n in range(100):
            ctx.add_result(f"Result {n}")
        clock.advance(seconds=2)
        ctx.forget(before=clock.ago(seconds=1))
        sizes.append(size(ctx))
    assert sizes[2] - sizes[0] <= 8192


@pytest.mark.parametrize("about", [None, "the harbour plan number 7"])
def test_a_block_for_every_turn(ctx, clock, about):
    for n in range(30):
        ctx.add_draft(f"Harbour plan number {n}", summary=f"Berths and cranes for pier {n}")
    before = size(ctx)
    with ctx.session() as call:
        for _ in range(100):
            clock.advance(minutes=1)
            call.injector.note_speech()
            call.injector.confirm(block := call.injector.current_block(about))
    assert size(ctx) - before < 100 * len(block.text) / 3


def test_the_writer_is_told_of_masking(ctx, state):
    assert ctx.add_draft("A", text="password: s3cr3tpw99").masked == 1
    assert ctx.set_pending("Set DB_PASS=s3cr3tpw99").masked == 1
    assert ctx.add_result("Done", text="password: s3cr3tpw99").masked == 1
    assert ctx.add_result("It said [masked] already").masked == 0
    told = run("result", "Set DB_PASS=s3cr3tpw99", "--json", "--dir", state)
    assert json.loads(told.stdout)["masked"] == 1
    assert "mask" in told.stderr


@pytest.mark.parametrize("seed", range(12))
def test_no_interleaving_brings_words_back(state, clock, seed):
    rng, kept, gone, paused = random.Random(seed), {}, set(), False
    chatter = "It was a lovely day and we had such a nice time, really. "
    ctx = VoiceContext(state, clock=clock)
    calls = [ctx.session("one"), ctx.session("two")]
    for step in range(120):
        clock.advance(seconds=rng.choice([1, 5, 40, 400]))
        call, word = rng.choice(calls), "".join(rng.choices("bcdfgkmpqvwxz", k=10))
        known, output = rng.choice([*kept, "lovely"]), ""
        act = rng.choice(["turn"] * 5 + ["item", "tool", "inject", "forget"] * 2 + ["other"])
        if act == "turn":
            if rng.random() < 0.3:
                call.tools.call("search_history", {"query": word})
            text = f"Call it {word}. {chatter * rng.choice([0, 1, 20])}"
            if turn := call.add_turn("user", text):
                kept[word] = (turn.id, call.id)
            else:
                assert paused
                gone.add(word)
        elif act == "item":
            write = rng.choice([ctx.add_draft, ctx.set_pending, ctx.add_result])
            kept[word] = (write(f"{chatter[: rng.choice([0, 20, 57])]} {word} plan").id, None)
        elif act == "tool":
            name, arguments = rng.choice(
                [
                    ("search_history", {"query": known}),
                    ("recent_context", {"about": known}),
                    ("recent_context", {}),
                    ("describe_history", {}),
                    ("expand_history", {"id": kept.get(known, ["none"])[0]}),
                ]
            )
            output = call.tools.call(name, arguments, compact=rng.random() < 0.5)
        elif act == "inject":
            output = inject(call), call.injector.current_block(known)
        elif act == "forget" and known in kept:
            id, session = kept[known]
            if session and rng.random() < 0.15:
                ctx.forget(session=session)
                words = [each for each in kept if kept[each][1] == session]
            else:
                ctx.forget(id)
                words = [known]
            gone.update(each for each in words if kept.pop(each))
        elif act == "other":
            ctx.compact()
            paused = not paused and rng.random() < 0.4
            ctx.pause() if paused else ctx.resume()
        assert [each for each in gone if each in str(output)] == [], (step, act)
    for call in calls:
        call.close()
    assert all(ctx.search(word) for word in kept)
    log = [event.data for event in events(ctx)]
    assert [(each, data) for data in log for each in gone if each in str(data)] == []
    disk = everything_on_disk(state)
    assert gone and [each for each in gone if each.encode() in disk] == []
