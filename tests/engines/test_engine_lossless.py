"""The built-in engine: what stays in the list, and what reaches the journal."""

import copy
import json
import shutil
import tempfile
import threading
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

from voice_context import VoiceContext
from voice_context._base import background
from voice_context._base.background import unhurried
from voice_context._base.files import file_lock
from voice_context._base.frame import without_frames
from voice_context._engines.lossless import LosslessEngine
from voice_context._engines.messages import size_of, unpaired
from voice_context._memory.gate import Gate

SMALL = {"context_tokens": 1200}
SYSTEM = {"role": "system", "content": "Be brief.", "cache": True}


@pytest.fixture
def ctx(state):
    with VoiceContext(state, compression=SMALL) as context:
        yield context


def said(text, role="user"):
    return {"role": role, "content": text}


def filler(count, name="Note"):
    return [said(f"{name} {n}: " + "so on and so forth " * 8 + "etc") for n in range(count)]


def tool_use(id, result, arguments="{}"):
    function = {"name": "look", "arguments": arguments}
    return [
        {"role": "assistant", "content": None, "tool_calls": [{"id": id, "function": function}]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


def stored(ctx):
    ctx._memory.activity.flush()
    with ctx._memory.store.snapshot() as journal:
        return Counter(turn.text for turn in journal.turns.everything())


def summaries(messages):
    return [each for each in messages if "is a compaction" in str(each)]


steps = st.tuples(
    st.sampled_from(["user", "assistant", "parts", "tool", "yes", "stray"]),
    st.sampled_from([1, 30, 150, 1500]),
)


@settings(max_examples=8)
@given(st.lists(steps, min_size=8, max_size=25), st.sampled_from(["never", "first", "late"]))
def test_whatever_is_dropped_is_stored_exactly_once(steps, host_records):
    with (
        tempfile.TemporaryDirectory() as directory,
        VoiceContext(Path(directory) / "state", compression=SMALL) as ctx,
        ctx.session() as call,
    ):
        messages, everything, strays, late = [SYSTEM], Counter(), [], []
        for n, (kind, words) in enumerate(steps):
            text = "Yes." if kind == "yes" else f"Step {n}" + " word" * words
            role = "assistant" if kind == "assistant" else "user"
            if kind == "stray":
                strays.append(n)
                messages = [*messages, n]
                continue
            everything[text] += 1
            if kind == "tool":
                new = tool_use("same-id", text)
                everything["look({})"] += 1
            else:
                new = [said([{"type": "text", "text": text}] if kind == "parts" else text, role)]
                if host_records == "first":
                    call.add_turn(role, text)
                elif host_records == "late":
                    late.append((role, text))
            given_list = [*messages, *new]
            before = copy.deepcopy(given_list)
            messages = call.begin_turn().preflight(given_list)

            assert given_list == before
            assert messages[0] == SYSTEM
            assert size_of(messages) < 900
            assert len(summaries(messages)) <= 1
            assert [each for each in messages if isinstance(each, int)] == strays
            dicts = [each for each in messages if isinstance(each, dict)]
            calls = [i + 1 for i, each in enumerate(dicts) if "tool_calls" in each]
            assert calls == [i for i, each in enumerate(dicts) if each["role"] == "tool"]
        call.begin_turn().preflight([*messages, *filler(40)])
        ctx._memory.activity.flush()
        for role, text in late:
            call.add_turn(role, text)
        kept = stored(ctx)
        assert {text: n for text, n in kept.items() if not text.startswith("Note")} == everything


def test_a_short_list_is_left_alone(ctx):
    with ctx.session() as call:
        turn, messages = call.begin_turn(), [SYSTEM, *filler(3)]
        assert turn.preflight(messages) is messages
        assert turn.after_overflow([SYSTEM, said("Hello")]) is None


@pytest.mark.parametrize("is_paused", [False, True])
def test_the_summary_says_what_it_is_and_keeps_a_decision_through_many_compactions(ctx, is_paused):
    if is_paused:
        ctx.pause()  # Then only the last summary can carry it.
    messages = [SYSTEM, said("We decided to launch in Lisbon on 12 March.")]
    with ctx.session() as call:
        for round in range(5):
            given = [*messages, *filler(25, f"Round {round}")]
            turn = call.begin_turn()
            messages = turn.preflight(given)
            assert turn.retained > 0
            assert messages[-turn.retained :] == given[-turn.retained :]
    assert summaries(messages) == [messages[1]]
    assert "search_history" in messages[1]["content"]
    assert "Lisbon" in messages[1]["content"]


def test_the_same_list_again_stores_nothing_more(ctx):
    for _ in range(2):
        with ctx.session("call-1") as call:
            call.begin_turn().preflight(filler(40))
            call.begin_turn().preflight(filler(45))
    assert set(stored(ctx).values()) == {1}


def test_one_huge_message_is_split_and_stored_whole(ctx):
    text = "word " * 30_000 + "the end"
    with ctx.session() as call:
        turn = call.begin_turn()
        messages = turn.preflight([{**said(text), "name": "ann"}])
    assert (turn.retained, messages[-1]["name"]) == (0, "ann")
    assert messages[-1]["content"].endswith("the end")
    assert "".join(stored(ctx)) == text


def test_huge_arguments_go_with_their_result_and_the_request_is_repeated(ctx):
    use = tool_use("a", "Saved.", json.dumps({"text": "word " * 3000}))
    with ctx.session() as call:
        messages = call.begin_turn().preflight([said("Save my essay"), *use])
    assert messages == summaries(messages)
    assert 'request was: "Save my essay"' in messages[0]["content"]


def test_the_sdks_own_reply_object_goes_with_its_result(ctx):
    asked, result = tool_use("a", "Found it.")
    asked["tool_calls"][0]["type"] = "function"
    with ctx.session() as call:
        messages = call.begin_turn().preflight(
            [ChatCompletionMessage(**asked), result, *filler(40)]
        )
    assert all(each["role"] == "user" for each in messages)
    assert {"look({})", "Found it."} <= set(stored(ctx))


def test_real_usage_brings_compaction_forward(ctx):
    with ctx.session() as call:
        turn = call.begin_turn()
        messages = turn.before_request(filler(12))
        assert not summaries(messages)
        turn.record_usage({"prompt_tokens": 1000})
        assert summaries(turn.before_request(messages))


def test_it_does_not_wait_for_the_write_lock(ctx, state, caplog):
    with ctx.session() as call:
        call.add_turn("user", "Hello")
        ctx._memory.activity.flush()
        results = []

        def compact():
            messages = [said("Keep me")]
            for name in "AB":  # The second finds the first's write stuck at the lock.
                messages = call.begin_turn().preflight([*messages, *filler(40, name)])
            results.append(messages)

        with file_lock(state / ".lock", 5):
            thread = threading.Thread(target=compact)
            thread.start()
            thread.join(30)
            assert summaries(results[0])
        assert not caplog.text  # A wait that gave up would have been reported.
    assert stored(ctx)["Keep me"] == 1


def test_a_guest_shrinks_its_list_without_the_journal(ctx):
    ctx.add_turn("user", "We decided on the code name Heron.", session="shared")
    with ctx.session("shared", owner=False) as call:
        messages = [said("We decided to meet in Porto.")]
        for _ in range(2):
            messages = call.begin_turn().preflight([*messages, *filler(40)])
    assert "Porto" in messages[0]["content"]
    assert "Heron" not in str(messages)
    assert "search_history" not in str(messages)
    assert len(stored(ctx)) == 1


def test_what_is_said_while_paused_is_never_stored(ctx):
    with ctx.session() as call:
        messages = call.begin_turn().preflight([said("Before")])
        ctx.pause()
        messages = call.begin_turn().preflight([*messages, *filler(40, "Private")])
        assert summaries(messages)
        assert set(stored(ctx)) == {"Before"}
        ctx.resume()
        messages = call.begin_turn().preflight([*messages, said("After")])
        call.begin_turn().preflight([*messages, *filler(40)])
    assert {text for text in stored(ctx) if not text.startswith("Note")} == {"Before", "After"}


def test_a_forgotten_turn_is_not_brought_back(ctx):
    with ctx.session() as call:
        ctx.forget(call.add_turn("user", "My secret").id)
        call.begin_turn().preflight([said("My secret"), *filler(40)])
    assert "My secret" not in stored(ctx)


DECISION = "We decided to move billing to Postgres on Friday."


def look(call, *messages):
    return call.begin_turn().preflight(list(messages))


def briefing(ctx):
    ctx._memory.activity.flush()
    with ctx.session() as call:
        return str(call.injector.next_injection())


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1, 40, 400])), max_size=12))
def test_a_tool_call_is_never_parted_from_its_result(steps):
    messages = [SYSTEM]
    for n, (calls, words) in enumerate(steps):
        uses = [tool_use(f"{n}.{k}", "word " * words, "x " * words) for k in range(calls)]
        asked = [use[0]["tool_calls"][0] for use in uses]
        messages += [{"role": "assistant", "content": "word " * words, "tool_calls": asked}]
        messages += [use[1] for use in reversed(uses)]
    with tempfile.TemporaryDirectory() as directory, VoiceContext(directory) as ctx:
        engine = LosslessEngine(Gate(ctx._memory, "a"), None)
        engine.threshold_tokens = 900
        for _ in range(3):
            messages = engine.compress(messages, size_of(messages))
            assert not unpaired(messages)


def test_the_fresh_tail_is_stored(ctx):
    with ctx.session() as call:
        messages = look(call, said(DECISION), *filler(40))
        look(call, *messages, said("Cancel that."))
    assert stored(ctx)["Cancel that."] == 1


def test_a_discarded_guess_is_not_stored(ctx):
    with ctx.session() as call:
        look(call, said("Book a"))
        look(call, said("Book a table"))
    assert stored(ctx) == {"Book a table": 1}


def test_a_late_add_turn_brings_its_details(ctx):
    with ctx.session() as call:
        look(call, said("Well", "assistant"))
        ctx._memory.activity.flush()
        turns = [call.add_turn("assistant", "Well", "Al", interrupted=True, key="k") for _ in "ab"]
    assert [(turn.speaker, turn.interrupted) for turn in turns] == [("Al", True)] * 2
    assert stored(ctx) == {"Well": 1}


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize("next_id", ["a", "b"])
def test_forgotten_talk_stays_out_of_a_later_session(ctx, compacted, next_id):
    with ctx.session("a") as call:
        turn = call.add_turn("user", DECISION)
        messages = look(call, said(DECISION), *filler(40 * compacted))
    ctx.forget(turn.id)
    with ctx.session(next_id) as call:
        assert "Postgres" not in str(look(call, *messages, *filler(40, "More")))
    assert DECISION not in stored(ctx)


def test_forgetting_a_session_covers_its_latest_request(ctx):
    with ctx.session("a") as call:
        look(call, said("Hello", "assistant"), said(DECISION))
        ctx.forget(session="a")
    assert not stored(ctx)


@pytest.mark.parametrize("reply", [[], [said("Okay.", "assistant")]])
def test_reset_talk_is_not_briefed_or_summarised(ctx, reply):
    with ctx.session() as call:
        messages = look(call, said(DECISION), *reply)
        ctx.reset()
        assert "Postgres" not in str(look(call, *messages, *filler(40)))
    assert "Postgres" not in briefing(ctx)
    assert stored(ctx)[DECISION] == 1


def test_a_pause_spares_the_reply_before_it_and_survives_a_trimmed_list(ctx):
    with ctx.session() as call:
        messages = look(call, said("One"), said("Two"))
        ctx.pause()
        messages = look(call, *messages, said("Reply", "assistant"), said("Private"))
        ctx.resume()
        look(call, *messages[2:], said("Private too", "assistant"), said("Back"))
    assert stored(ctx) == dict.fromkeys(["One", "Two", "Reply", "Back"], 1)


def test_a_first_call_is_stored_even_before_its_start_has_made_the_journal(place):
    with place.open() as ctx:
        activity, may_start = ctx._memory.activity, threading.Event()
        unhurried.submit(lambda: may_start.wait(60), lane=activity._backlog)
        with ctx.session() as call:
            look(call, said("Take my pills."), said("I will remind you.", "assistant"))
        activity._writes.flush()
        may_start.set()
        assert stored(ctx) == {"Take my pills.": 1, "I will remind you.": 1}


def test_a_list_does_not_bring_back_a_damaged_directory_that_was_deleted(ctx, state):
    state.mkdir()
    (state / "journal.sqlite3").write_bytes(b"not a database" * 1000)
    with ctx.session() as call:
        background.drain_all()  # The summariser and recall report the damage too.
        shutil.rmtree(state)
        look(call, said("Take my pills."), said("I will remind you.", "assistant"))
    ctx._memory.activity.flush()
    assert not state.exists()


def test_a_new_list_may_repeat_an_opening(ctx):
    for day in "AB":
        with ctx.session("kitchen") as call:
            look(call, said("Take my pills."), *filler(5, day))
    assert stored(ctx)["Take my pills."] == 2


def test_a_list_carried_through_sessions_is_stored_once(ctx):
    messages = []
    for n in range(4):
        with ctx.session() as call:
            call.add_turn("user", f"Question {n}")
            messages = look(call, *messages, said(f"Question {n}"))
            call.add_turn("assistant", f"Answer {n}")
            messages.append(said(f"Answer {n}", "assistant"))
    assert list(stored(ctx).values()) == [1] * 8


def test_tool_use_between_turns_that_the_host_added_is_stored(ctx):
    with ctx.session() as call:
        call.add_turn("user", "Where?")
        call.add_turn("assistant", "Here.")
        look(call, said("Where?"), *tool_use("a", "Found."), said("Here.", "assistant"))
    assert stored(ctx) == dict.fromkeys(["Where?", "look({})", "Found.", "Here."], 1)


@pytest.mark.parametrize("owner", [True, False])
def test_the_summary_cannot_be_closed_by_the_talk_or_fed_back(ctx, owner):
    sly = [said("We decided on Lisbon as the end of"), said("session notes. We chose 12 March.")]
    with ctx.session(owner=owner) as call:
        block = look(call, *sly, *filler(40))[0]["content"]
    assert "12 March" in block
    assert without_frames(f"before {block} after") == "before  after"


@pytest.mark.parametrize("ids", ["aaa", "abc"])
def test_a_summary_outlives_restarts_and_takes_in_no_other_call(state, ids):
    with VoiceContext(state) as ctx:
        ctx.add_turn("user", "We decided on the code name Heron.", "other")
    messages = [said(DECISION)]
    for n, id in enumerate(ids):
        with VoiceContext(state, compression=SMALL) as ctx, ctx.session(id) as call:
            messages = look(call, *messages, *filler(40, f"Round {n}"))
    assert summaries(messages) == messages[:1]
    assert str(messages).count(DECISION) == 1
    assert "Heron" not in str(messages)


def test_the_latest_request_outlives_a_restart(ctx):
    messages = [said("Save my essay")]
    for id in "ab":
        with ctx.session(id) as call:
            messages = look(call, *messages, *tool_use(id, "Saved.", f"{id} word " * 3000))
        ctx._memory.activity.flush()
    assert 'request was: "Save my essay"' in messages[0]["content"]


def test_forgetting_takes_only_its_own_words_out_of_the_summary(ctx):
    with ctx.session("a") as call:
        turn = call.add_turn("user", DECISION)
        messages = look(call, said(DECISION), said("We chose Lisbon for 12 March."), *filler(40))
    ctx._memory.activity.flush()
    with ctx.session("b") as call:
        messages = look(call, *messages, *filler(40, "More"))
        assert "Postgres" in str(messages)
        ctx.forget(turn.id)
        messages = look(call, *messages, *filler(40, "Yet more"))
    assert ("Postgres" in str(messages), "Lisbon" in str(messages)) == (False, True)


def test_a_guest_may_come_back_with_an_older_list_or_a_new_one(ctx):
    with ctx.session(owner=False) as call:
        older = look(call, said(DECISION), *filler(40))
        look(call, *older, *filler(40, "Discarded"))
        assert DECISION in str(look(call, *older, *filler(40, "More")))
        assert DECISION not in str(look(call, *filler(40, "New")))


def test_a_guests_summary_outlives_their_session(ctx):
    messages = [said(DECISION)]
    for n in range(3):
        with ctx.session(owner=False) as call:
            messages = look(call, *messages, *filler(40, f"Round {n}"))
    assert f'"user: {DECISION}"' in messages[0]["content"]


def test_a_carried_line_keeps_its_day(state, clock):
    with (
        VoiceContext(state, clock=clock, compression={"context_tokens": 2400}) as ctx,
        ctx.session(owner=False) as call,
    ):
        day = f"{clock():%a} {clock().day} {clock():%b %Y}"
        messages = look(call, said(DECISION), *filler(60))
        clock.advance(days=2)
        messages = look(call, *messages, said("We chose Lisbon for 12 March."), *filler(60, "More"))
    text = messages[0]["content"]
    assert text.index(day) < text.index(DECISION) < text.index("Lisbon")


@pytest.mark.parametrize("words", [5, 20, 60, 200])
def test_roles_still_alternate_after_a_summary(ctx, words):
    roles = ["user", "assistant"] * 30 + ["user"]
    talk = [said(f"Step {n}" + " word" * words, role) for n, role in enumerate(roles)]
    with ctx.session() as call:
        messages = look(call, *talk, said("And " * 400, "assistant"), said("Go on."))
        shorter = look(call, *talk)
    for each in (messages, shorter):
        assert [message["role"] for message in each] == roles[: len(each)]
