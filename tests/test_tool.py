import json
import logging

import jsonschema
import pytest
from google.genai import types as gemini
from openai.types.realtime import RealtimeFunctionTool

from tests.files import events, names, save
from voice_context import InputError
from voice_context._times import iso, spoken_age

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
    ctx._store.catch_up()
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
