import json
import logging
import re

import jsonschema
import pytest
from google.genai import types as gemini
from openai.types.realtime import RealtimeFunctionTool

from tests.helpers.files import events, names, save
from voice_context import InputError, VoiceContext
from voice_context._base.times import iso, spoken_age

FOUR_KEYS = {"updated_at", "active_drafts", "pending_action", "last_results"}


def test_nothing_recorded(ctx, state):
    reply = ctx.tools.call("recent_context", {})
    assert list(reply) == ["note"]
    assert reply["note"].startswith("no context recorded yet")
    ctx.close()
    assert not state.exists()


@pytest.mark.parametrize(
    ("minutes", "extra"),
    [
        (-4, {"age_hours": 0}),
        (90, {"age_hours": 1.5}),
        (359, {"age_hours": 6.0}),
        (360, {"age_hours": 6.0, "stale": True, "note": "6 hours ago"}),
        (-6, {"freshness": "unknown", "note": "Confirm"}),
    ],
)
def test_freshness_is_the_same_before_and_after_adoption(ctx, state, clock, minutes, extra):
    save(state, {"updated_at": iso(clock.ago(minutes=minutes)), "active_drafts": [{"name": "A"}]})
    reply = ctx.recent_context()
    ctx._memory.store.catch_up()
    assert ctx.recent_context() == reply
    assert set(reply) == FOUR_KEYS | set(extra)
    assert extra.get("note", "") in reply.get("note", "")
    assert all(reply[key] == value for key, value in extra.items() if key != "note")


@pytest.mark.parametrize("found", [{}, {"updated_at": "last week"}])
def test_an_undated_file_is_of_unknown_freshness_until_the_next_write(ctx, state, found):
    save(state, {**found, "active_drafts": ["A"]})
    assert ctx.recent_context()["freshness"] == "unknown"
    ctx.add_result("R")
    assert ctx.recent_context()["age_hours"] == 0


def test_an_unreadable_file_with_no_good_state_is_only_an_error(ctx, state):
    save(state, b"{oops")
    assert list(ctx.recent_context()) == ["error"]


def test_the_last_good_state_may_be_one_that_was_never_adopted(ctx, state):
    save(state, {"active_drafts": ["A"]})
    ctx.recent_context()
    save(state, b"{oops")
    assert names(ctx.recent_context()) == ["A"]


def test_an_old_action_stays_old_when_something_else_is_written(ctx, clock):
    ctx.set_pending("Paste it")
    clock.advance(hours=97)
    ctx.add_result("Unrelated")
    reply = ctx.recent_context()
    assert (reply["pending_action"]["age"], reply["pending_action"]["stale"]) == (
        "4 days ago",
        True,
    )
    assert "stale" not in reply
    assert "stale" not in reply["last_results"][0]


@pytest.mark.parametrize(
    ("seconds", "spoken"),
    [(-5, "just now"), (60, "1 minute ago"), (725, "12 minutes ago"), (6900, "2 hours ago")],
)
def test_spoken_ages(seconds, spoken):
    assert spoken_age(seconds) == spoken


def test_the_reply_says_what_was_pruned_and_is_the_callers_own(ctx):
    for name in "ABCDE":
        ctx.add_draft(name)
    ctx.recent_context()["active_drafts"].clear()
    assert names(ctx.recent_context()) == ["C", "D", "E"]
    assert "2 drafts" in ctx.recent_context()["more"]


def test_declarations_pass_each_providers_own_types(ctx):
    for declaration in ctx.tools.declarations("gemini"):
        gemini.FunctionDeclaration.model_validate(declaration)
    for declaration in ctx.tools.declarations("openai"):
        assert not RealtimeFunctionTool.model_validate(declaration).model_extra
    for declaration in ctx.tools.declarations("json-schema"):
        jsonschema.Draft202012Validator.check_schema(declaration["parameters"])
    first = ctx.tools.declarations("openai")[0]
    assert first["name"] == "recent_context"
    assert '"the post"' in first["description"]
    with pytest.raises(InputError, match="'gemini'"):
        ctx.tools.declarations("claude")


@pytest.mark.parametrize("arguments", [None, {}, "", "{}", {"invented": "../../etc/passwd"}])
def test_arguments_as_models_send_them(ctx, arguments):
    ctx.add_draft("A")
    assert names(ctx.tools.call("recent_context", arguments)) == ["A"]


@pytest.mark.parametrize(
    ("name", "arguments"), [("x", {}), ([], {}), ("recent_context", "{"), ("recent_context", [1])]
)
def test_a_bad_call_is_an_error_reply(ctx, name, arguments):
    assert list(json.loads(json.dumps(ctx.tools.call(name, arguments)))) == ["error"]


def test_each_call_logs_one_line_and_shows_in_the_live_view(ctx, clock, caplog):
    ctx.add_draft("A")
    with caplog.at_level(logging.INFO, "voice_context"), ctx.session("call-1") as call:
        reply = call.tools.call("recent_context")
    assert caplog.messages == [
        f"recent_context updated_at={iso(clock())} drafts=1 pending=0 results=0"
    ]
    [event] = events(ctx, "tool_call")
    assert (event.data["session"], event.data["reply"]) == ("call-1", reply)


def test_a_guest_gets_nothing_and_leaves_nothing(ctx):
    ctx.add_draft("Private")
    with ctx.session("visitor", owner=False) as call:
        assert call.tools.declarations("openai") == []
        assert list(call.tools.call("recent_context")) == ["error"]
        assert call.add_turn("user", "hello") is None
        assert call.injector.next_injection() is call.injector.current_block() is None
    assert [event.kind for event in events(ctx)] == ["draft"]


@pytest.mark.parametrize("keywords", ["boiler heating", ["boiler", "heating"]])
def test_keywords_as_models_send_them(ctx, keywords):
    draft = ctx.add_draft("Landlord email", "Asks to fix the boiler")
    ctx.add_draft("Menu")
    reply = ctx.tools.call("recent_context", {"about": "la calefacción", "keywords": keywords})
    assert reply["match"]["items"][0]["id"] == draft.id


@pytest.fixture
def day(ctx, clock):
    """Each item's kept text, by its title."""
    texts = {}
    for n, topic in enumerate(["boiler", "menu", "lease", "ovens", "flour", "wages", "signs"]):
        name = f"Re: {topic}" if n % 2 else f"Letter on the {topic}, " + "and so on " * 9 + "to Ana"
        subject = f"Checked the {topic}: " + "all is well, " * n + "nothing to do"
        texts |= {name: f"Draft text {n}", subject: f"Result text {n}"}
        ctx.add_draft(name, f"Asks about the {topic}", text=texts[name], source="claude")
        ctx.add_result(subject, task_id=f"task-{n}", text=texts[subject])
        clock.advance(minutes=1)
        ctx.add_turn("user", f"Good, that settles number {n}.")
        clock.advance(minutes=20)
    ctx.set_pending("Paste the menu")
    return texts


@pytest.mark.parametrize("arguments", [{}, {"about": "the boiler letter"}, {"about": "the signs"}])
def test_compact_keeps_the_four_keys_and_drops_long_ids_and_timestamps(ctx, day, arguments):
    full = ctx.tools.call("recent_context", arguments)
    compact = ctx.tools.call("recent_context", arguments, compact=True)
    assert set(compact) >= FOUR_KEYS
    assert names(compact) == names(full)
    assert compact["pending_action"] == {"what": "Paste the menu", "age": "just now"}
    for key in ("status", "candidates"):
        assert compact.get("match", {}).get(key) == full.get("match", {}).get(key)
    assert not re.search(r"[0-9a-f]{14}|\d{4}-\d\d-\d\d", json.dumps(compact))
    assert len(json.dumps(compact)) < len(json.dumps(full))


def test_compact_still_says_what_is_stale_or_empty(ctx, clock):
    ctx.add_draft("A")
    clock.advance(days=4)
    reply = ctx.tools.call("recent_context", compact=True)
    assert (reply["pending_action"], reply["last_results"]) == (None, [])
    [draft] = reply["active_drafts"]
    assert draft == {"name": "A", "age": "4 days ago", "stale": True, "when": draft["when"]}
    assert draft["when"].endswith(f"{clock.ago(days=4).astimezone():%H:%M}")
    assert (reply["updated_at"], reply["stale"]) == ("4 days ago", True)


@pytest.mark.parametrize("about", ["the boiler letter", "the signs", "das Ding da"])
def test_expand_history_takes_whatever_a_compact_reply_shows(ctx, day, about):
    def opened(shown):
        return ctx.tools.call("expand_history", {"id": shown}, compact=True).get("text")

    def text_of(start):
        [text] = [text for title, text in day.items() if title.startswith(start.rstrip("…"))]
        return text

    reply = ctx.tools.call("recent_context", {"about": about}, compact=True)
    for item in (*reply["active_drafts"], *reply["last_results"], *reply["match"]["items"]):
        title = item.get("name") or item["subject"]
        for shown in filter(None, (title, item.get("id"), item.get("task_id"))):
            assert opened(shown) == text_of(title), shown
    assert reply["match"]["candidates"]
    for line in reply["match"]["candidates"]:
        title = re.split(r": Asks| \(user then", line.split(": ", 1)[1])[0]
        assert opened(line) == opened(title) == text_of(title), line


def test_a_candidates_line_opens_its_own_item_whatever_else_it_names(ctx, clock):
    long = "A letter to the landlord about the boiler that broke in the winter of last year"
    names = ["Menu", "Menu for May", "Re: Menu", "2 days ago: Menu", long, f"{long} again", "draft"]
    for name in names:
        ctx.add_draft(name, f"Follows: {long} again", text=name)
        clock.advance(minutes=1)
    for n in range(6):
        ctx.add_draft(f"Newer {n}")
    lines = ctx.recent_context("das Ding da")["match"]["candidates"]
    clock.advance(hours=3)
    opened = [ctx.tools.call("expand_history", {"id": line}).get("text") for line in lines]
    assert sorted(filter(None, opened)) == sorted(names)


def test_expand_history_takes_the_short_ids_of_a_search(ctx, day):
    full = ctx.tools.call("search_history", {"query": "settles the boiler"})["hits"]
    short = ctx.tools.call("search_history", {"query": "settles the boiler"}, compact=True)["hits"]
    assert {"turn", "draft"} <= {hit["type"] for hit in full}
    for hit, brief in zip(full, short, strict=True):
        assert len(brief["id"]) < len(hit["id"])
        assert ctx.tools.call("expand_history", {"id": brief["id"]})["id"] == hit["id"]


def test_the_tools_setting_picks_what_is_declared_and_answered(state, monkeypatch):
    monkeypatch.setenv("VOICE_CONTEXT_TOOLS", "expand_history, recent_context")
    with VoiceContext(state) as ctx, ctx.session() as call:
        for tools in (ctx.tools, call.tools):
            declared = tuple(each["name"] for each in tools.declarations("gemini"))
            assert declared == tools.names == ("recent_context", "expand_history")
            assert "no such tool" in tools.call("search_history", {"query": "x"})["error"]
    assert VoiceContext(state, tools=[]).tools.declarations("openai") == []
    with pytest.raises(InputError, match="'recent_context'"):
        VoiceContext(state, tools=["recent"])
