import json
from datetime import UTC, datetime

import pytest

from tests.helpers.cli import run
from tests.helpers.files import load, save
from tests.helpers.sidecar import connected, in_process
from voice_context import InputError, VoiceContext
from voice_context._voice.history import expand_history


def test_about_finds_what_has_left_the_window_with_its_status(ctx, clock):
    email = ctx.add_draft("Landlord email", summary="Asks to fix the boiler", at=clock.ago(days=2))
    ctx.close_draft("Landlord email")
    ctx.add_draft("Launch post")
    match = ctx.tools.call("recent_context", {"about": "the landlord email"})["match"]
    assert match["status"] == "match"
    expected = {"id": email.id, "type": "draft", "status": "closed", "age": "2 days ago"}
    assert expected.items() <= match["items"][0].items()


def test_about_with_nothing_recorded(ctx):
    match = ctx.recent_context("the post")["match"]
    assert match == {"status": "none", "items": [], "candidates": []}


def test_search_history_dates_its_hits_and_filters(ctx, clock):
    ctx.add_turn("user", "We shipped the importer yesterday", "old", at=clock.ago(days=7))
    with ctx.session("new") as call:
        call.add_turn("user", "Is the importer fast?")

        def ages(**arguments):
            reply = call.tools.call("search_history", {"query": "importer", **arguments})
            return sorted(hit["age"] for hit in reply["hits"])

        assert ages(newer_than_hours=0, type="") == ["7 days ago", "just now"]
        assert ages(older_than_hours="24") == ["7 days ago"]
        assert ages(this_call_only=True) == ages(newer_than_hours=1) == ["just now"]
        assert ages(type="draft") == []


def test_a_draft_is_read_in_pages_that_add_up(ctx):
    text = "".join(f"Sentence {n} of the post goes here. " for n in range(100))
    draft = ctx.add_draft("Post", text="An early try.")
    ctx.add_draft("Post", text=text)
    first = ctx.tools.call("expand_history", {"id": "post"})
    pages = [
        ctx.tools.call("expand_history", {"id": draft.id, "page": float(n + 1)})
        for n in range(first["pages"])
    ]
    assert "".join(page["text"] for page in pages) == text
    assert all(len(p["text"]) <= 900 and p["text"].strip().endswith(".") for p in pages)
    assert ["more" in page for page in pages] == [True] * (len(pages) - 1) + [False]
    assert ctx.tools.call("expand_history", {"id": "Post", "version": 1})["text"] == "An early try."


def test_a_turn_comes_with_its_neighbours_from_its_own_conversation(ctx):
    turns = []
    for n in range(7):
        turns.append(ctx.add_turn("user", f"Turn {n}", "a"))
        ctx.add_turn("user", "Elsewhere", "b")
    reply = ctx.tools.call("expand_history", {"id": turns[3].id})
    spoken = [each["text"] for each in (*reply["before"], reply, *reply["after"])]
    assert spoken == [f"Turn {n}" for n in range(1, 6)]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({}, "id is missing"),
        ({"id": "notes.md"}, "Nothing has that id"),
        ({"id": "A", "page": 2}, "pages 1 to 1"),
        ({"id": "A", "page": "next"}, "must be a number"),
        ({"id": "A", "version": 1e30}, "versions 1 to 1"),
    ],
)
def test_a_bad_expansion_says_why(ctx, tmp_path, arguments, error):
    (tmp_path / "notes.md").write_text("A model never chooses a path.")
    ctx.add_draft("A", text="Short")
    assert error in ctx.tools.call("expand_history", arguments)["error"]


@pytest.mark.parametrize("bad", [{"limit": -1}, {"type": "email"}, {"since": "today"}])
def test_bad_search_filters_are_refused(ctx, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        ctx.search("x", **bad)


def test_the_commands(ctx, state):
    draft = ctx.add_draft("Landlord email", text="The boiler is broken")
    assert "Landlord email (draft, active" in run("recent", "the email", "--dir", state).stdout
    hits = json.loads(run("search", "boiler", "--since", "2h", "--json", "--dir", state).stdout)
    assert [hit["id"] for hit in hits] == [draft.id]


async def test_the_rpc_methods(ctx):
    draft = ctx.add_draft("Landlord email", text="The boiler is broken")
    async with in_process(ctx) as sidecar, connected(sidecar, "read") as client:
        reply = await client.call("recent_context", about="the email")
        [hit] = await client.call("search", query="boiler", type="draft")
    assert reply["match"]["items"][0]["id"] == hit["id"] == draft.id


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Acme™", "acme"),
        ("Johnʼs", "john"),
        ("an e-mail", "email"),
        ("It costs 1,200", "1200"),
        ("Hello", "what did I just say"),
        ("blah blah. " * 80 + "We run at 4417.", "running"),
    ],
)
def test_the_excerpt_holds_what_was_asked_for(ctx, text, query):
    ctx.add_turn("user", text)
    [hit] = ctx.tools.call("search_history", {"query": query})["hits"]
    assert text[-5:] in hit["text"]


def test_the_tools_agree_about_an_edit_that_is_not_adopted_yet(ctx, state):
    action = ctx.set_pending("Paste the post")
    ctx.add_draft("Post", summary="Old", text="Body")
    file = load(state) | {"pending_action": None}
    file["active_drafts"][0]["summary"] = "New"
    save(state, file)
    assert ctx.search("paste")[0].status == "closed"
    assert expand_history(ctx._recall, {"id": action.id})["status"] == "closed"
    assert {"summary": "New", "text": "Body"}.items() <= expand_history(
        ctx._recall, {"id": "post"}
    ).items()


def texts(reply):
    return [hit["text"] for hit in reply["hits"] if hit["type"] == "turn"]


DECISION = "We decided to replace the boiler in March"
DETAIL = "The plumber quoted 900 for the boiler"


@pytest.fixture
def two_days(ctx, clock):
    clock.now = datetime(2024, 4, 10, 12).astimezone()
    ctx.add_turn("user", "We decided on the logo yesterday", "old", at=clock.ago(days=9))
    fillers = ["Okay", "Yeah, right", "Mm-hmm", "Thanks", "Uh, whoops", "Bye"]
    for n, text in enumerate([DETAIL, DECISION, *fillers]):
        ctx.add_turn("user", text, "tuesday", at=clock.ago(days=1, minutes=-n))


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": "what did we decide yesterday"},
        {"query": "what did we discuss last time"},
        {"query": "what did we talk about on Tuesday"},
        {"day": "2024-04-09"},
        {"day": "yesterday", "query": "decisions"},
        {"last_call": True},
        {"newer_than_hours": 48, "older_than_hours": 2},
    ],
)
def test_a_day_a_span_or_the_last_call_gives_its_telling_turns(ctx, two_days, arguments):
    with ctx.session("now") as call:
        call.add_turn("user", "Good morning, what did we decide yesterday or last time?")
        assert texts(call.tools.call("search_history", arguments)) == [DECISION, DETAIL]


def test_a_day_or_the_last_call_narrows_a_topic(ctx, two_days):
    for narrowed in ({"day": "2024-04-09"}, {"last_call": True}):
        assert texts(ctx.tools.call("search_history", {"query": "logo", **narrowed})) == []
        assert (
            texts(ctx.tools.call("search_history", {"query": "plumber", **narrowed}))[0] == DETAIL
        )


def test_a_silent_day_gives_nothing(ctx, clock, two_days):
    clock.advance(days=3)
    assert ctx.search("what did we decide yesterday") == []


def test_a_day_as_the_subject_is_searched_as_a_word(ctx, clock):
    turn = ctx.add_turn("user", "The launch is on Friday", at=clock.ago(days=20))
    assert [hit.id for hit in ctx.search("what did we decide about Friday")] == [turn.id]


def test_the_first_call_has_no_last_call(ctx):
    with ctx.session() as call:
        call.add_turn("user", DECISION)
        assert call.tools.call("search_history", {"last_call": True})["hits"] == []


@pytest.mark.parametrize("day", ["2024-13-45", "soon", 7])
def test_a_bad_day_says_why(ctx, day):
    assert "YYYY-MM-DD" in ctx.tools.call("search_history", {"day": day})["error"]


@pytest.mark.parametrize("compact", [False, True])
def test_an_interrupted_reply_stays_marked(ctx, compact):
    ctx.add_turn("assistant", "The code is four", "a", interrupted=True)
    ctx.add_turn("assistant", "The door is blue", "b")
    for query, is_cut in (("code", True), ("door", False)):
        assert ctx.search(query)[0].interrupted is is_cut
        [hit] = ctx.tools.call("search_history", {"query": query}, compact=compact)["hits"]
        assert hit.get("interrupted", False) is is_cut


def test_a_nickname_finds_its_item(ctx, clock):
    draft = ctx.add_draft("Landlord email")
    clock.advance(seconds=5)
    turn = ctx.add_turn("user", "Let's call that the grumpy one")
    assert [hit.id for hit in ctx.search("the grumpy one")] == [turn.id, draft.id]


@pytest.mark.parametrize("asked", [{"day": "2024-04-09"}, {"query": "what did we say on Tuesday"}])
def test_days_are_the_persons(state, clock, asked):
    clock.now = datetime(2024, 4, 11, 20, tzinfo=UTC)
    with VoiceContext(state, clock=clock, timezone="America/Los_Angeles") as ctx:
        for day, text in ((9, DECISION), (10, DETAIL)):  # Each on the evening before, there.
            ctx.add_turn("user", text, at=datetime(2024, 4, day, 3, 30, tzinfo=UTC))
        assert texts(ctx.tools.call("search_history", asked)) == [DETAIL]
