import json

import pytest

from tests.cli import run
from tests.files import load, save
from tests.sidecar import connected, in_process
from voice_context import InputError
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
    assert ctx.recent_context("the post")["match"] == {"status": "none", "items": []}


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
