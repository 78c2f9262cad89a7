"""The forms of docs/recall.md. Accuracy is held by `python -m benchmarks.references`."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers.files import load, save


def title(item):
    return item.get("name") or item.get("subject") or item.get("what")


@pytest.fixture
def clock(clock):
    clock.now = datetime(2026, 5, 13, 17).astimezone()
    return clock


@pytest.fixture
def ask(ctx):
    def ask(phrase, keywords=None):
        """The title that matched, the set of titles that tied, or None."""
        match = ctx.recent_context(phrase, keywords)["match"]
        assert "note" not in match  # A fault would pass for `none`.
        titles = [*map(title, match["items"])]
        assert len(titles) <= 3
        if match["status"] == "ambiguous":
            return set(titles[:2])
        return titles[0] if match["status"] == "match" else None

    return ask


@pytest.fixture
def day(ctx, clock):
    ctx.add_draft("Wedding Toast", "For Mirela", at=clock.ago(days=7))
    ctx.add_draft("Budget", "Flour and wages", at=clock.ago(days=1))
    for minutes, name, summary in [
        (300, "Landlord Email", "Asks Corin to repair the boiler"),
        (220, "Launch Post A", "Announces the bakery, playful tone"),
        (200, "Launch Post B", "Announces the bakery, formal tone"),
        (90, "Café Menü", "Soups and sandwiches"),
        (60, "東京旅行の計画", "Three days"),
        (20, "Email to Philippa", "Moves the workshop to June"),
        (10, "First Aid Checklist", "Plasters and bandages"),
    ]:
        ctx.add_draft(name, summary, at=clock.ago(minutes=minutes))
    ctx.add_turn("user", "Let's call that the grumpy one.", at=clock.ago(minutes=299))
    ctx.add_result("Guesthouse booked", task_id="task-1046", at=clock.ago(minutes=140))
    ctx.add_result("Upgraded Postgres", task_id="task-1052", at=clock.ago(minutes=30))
    ctx.set_pending("Order a dough mixer", at=clock.ago(minutes=45))
    ctx.clear_pending("cancelled", at=clock.ago(minutes=44))
    ctx.set_pending("Sign the lease", at=clock.ago(minutes=40))


FORMS = {
    "the one about the boiler": "Landlord Email",
    "the grumpy one": "Landlord Email",
    "the email": "Email to Philippa",
    "that result": "Upgraded Postgres",
    "the second post": "Launch Post B",
    "draft number two": "Landlord Email",
    "go back one": "Email to Philippa",
    "the draft after the budget": "Landlord Email",
    "an hour and a half ago": "Café Menü",
    "yesterday": "Budget",
    "last week": "Wedding Toast",
    "task ten forty-six": "Guesthouse booked",
    "one oh four six": "Guesthouse booked",
    "the post, not the formal one": "Launch Post A",
    "what's pending?": "Sign the lease",
    "the one we called off": "Order a dough mixer",
}
CORRECTION, VERSION = "the second post, no, the third", "the first version of the intro"

GENERAL = {
    "Um, can you read me that landlord email again?": "Landlord Email",
    "the last draft": "First Aid Checklist",
    "the previous draft": "Email to Philippa",
    "the first aid checklist": "First Aid Checklist",
    "the email to Phillipa": "Email to Philippa",
    "the guest house": "Guesthouse booked",
    "the cafe menu": "Café Menü",
    "東京旅行": "東京旅行の計画",
    "the one announcing the bakery": {"Launch Post A", "Launch Post B"},
    "the email to Osric": None,
    "task ten forty-seven": None,
    "the last task that completed": "Upgraded Postgres",
    "the second draft on the list": "Landlord Email",
    "the zebra draft from yesterday": None,
    "is the refund still pending?": None,
    "the tenth draft": None,
    "what time is it?": None,
}


@pytest.mark.parametrize(("phrase", "meant"), (FORMS | GENERAL).items())
def test_ways_of_referring(day, ask, phrase, meant):
    assert ask(phrase) == meant


def test_every_documented_form_is_tried():
    page = (Path(__file__).parents[2] / "docs/recall.md").read_text("utf-8")
    table = page.split("## What a phrase can say")[1].split("\n## ")[0]
    cells = (row.split("|")[2] for row in table.splitlines() if row.startswith("|"))
    assert set(re.findall('"(.+?)"', " ".join(cells))) == {*FORMS, CORRECTION, VERSION}


def test_a_correction_overrules_what_came_before(ctx, day, ask):
    ctx.add_draft("Launch Post C", "Announces the bakery, in verse")
    assert ask(CORRECTION) == "Launch Post C"


def test_a_doubled_digit_of_a_task_id_may_be_heard_as_one(ctx, day, ask):
    ctx.add_result("Ovens serviced", task_id="task-4401")
    assert ask("task 401") == "Ovens serviced"


@pytest.mark.parametrize(
    ("phrase", "version"),
    [
        ("the intro script", 3),
        ("the one with the storm", 3),
        (VERSION, 1),
        ("version two of the intro", 2),
    ],
)
def test_versions_are_one_candidate(ctx, clock, phrase, version):
    for minutes, summary in [(30, "Opens with a storm"), (20, "Opens with a joke"), (10, "Brief")]:
        draft = ctx.add_draft("Intro Script", summary, at=clock.ago(minutes=minutes))
    match = ctx.recent_context(phrase)["match"]
    assert match["status"] == "match"
    assert [(item["id"], item["version"]) for item in match["items"]] == [(draft.id, version)]


def test_nothing_recorded(ask, state):
    assert ask("the draft") is None
    assert not state.exists()


def test_none_still_offers_the_nearest_guess(ctx, day):
    match = ctx.recent_context("the Redis upgrade")["match"]
    assert (match["status"], title(match["items"][0])) == ("none", "Upgraded Postgres")


@pytest.mark.parametrize("phrase", ["the one about having no hot water", "el correo al casero"])
def test_keywords_bring_up_a_paraphrase_or_a_translation(ctx, day, phrase):
    match = ctx.recent_context(phrase, "landlord heating boiler")["match"]
    assert title(match["items"][0]) == "Landlord Email"


def test_keywords_are_guesses_that_neither_make_nor_overrule_a_match(day, ask):
    assert ask("the one about having no hot water", "landlord boiler") is None
    assert ask("the cafe menu", "landlord boiler") == "Café Menü"


def test_keywords_alone_are_taken_as_the_phrase(day, ask):
    assert ask(None, "landlord boiler") == "Landlord Email"


def test_candidates_hold_the_rest_of_the_day_once(ctx, day):
    reply = ctx.recent_context("das Ding da")
    candidates = reply["match"]["candidates"]
    shown = [*reply["active_drafts"], *reply["last_results"], *reply["match"]["items"]]
    assert not any(title(item) in line for item in shown for line in candidates)
    assert "cancelled action, 45 minutes ago: Order a dough mixer" in candidates
    assert any("Landlord Email" in line and "grumpy" in line for line in candidates)
    assert len(candidates) == 7
    assert "more" not in reply["match"]


def test_candidates_put_the_likelier_first_and_count_what_is_left_out(ctx, clock):
    for n in range(4):
        ctx.add_result(f"Plumber {n} quoted for the boiler", at=clock.ago(hours=9 - n))
    for n in range(80):
        ctx.add_result(f"Checked batch {n}", at=clock.ago(minutes=80 - n))
    match = ctx.recent_context("das Ding da", "boiler")["match"]
    assert "Plumber" in match["candidates"][0]
    assert "batch 76" in match["candidates"][1]
    assert match["more"].startswith(f"{84 - 3 - 3 - len(match['candidates'])} not shown")


def test_a_project_tells_items_apart(ctx, state, ask):
    ctx.add_draft("Menu", "Soups")
    content = load(state)
    content["active_drafts"] += [
        {"name": "Release Steps", "project": "orchard"},
        {"name": "Release Dates", "project": "harbour"},
    ]
    save(state, content)
    assert ask("the orchard release") == "Release Steps"


def test_status_is_followed_as_it_changes(ctx, ask):
    ctx.set_pending("Order a dough mixer")
    assert ask("what's pending?") == "Order a dough mixer"
    ctx.clear_pending(outcome="cancelled")
    assert ask("what's pending?") is None
    assert ctx.recent_context("the dough mixer")["match"]["items"][0]["status"] == "cancelled"


def test_recent_items_win_ties_and_old_ones_are_still_found(ctx, clock, ask):
    ctx.add_draft("Old Rent Email", "Disputes the rent", at=clock.ago(days=40))
    ctx.add_draft("Wedding Toast", "For Mirela", at=clock.ago(days=30))
    ctx.add_draft("Note to Agent", "Asks about the rent", at=clock.ago(hours=1))
    assert ask("the one about the rent") == "Note to Agent"
    assert ask("the first draft") == "Note to Agent"
    assert ask("the wedding toast") == "Wedding Toast"


def test_an_unadopted_edit_counts_until_it_is_undone(ctx, state, ask):
    ctx.add_draft("Menu", "Soups")
    original = load(state)
    edited = original | {"active_drafts": [*original["active_drafts"], {"name": "Zoning Appeal"}]}
    save(state, edited)
    assert ask("the zoning appeal") == "Zoning Appeal"
    save(state, original)
    assert ask("the zoning appeal") is None
    save(state, edited)
    ctx.add_result("Adopts the edit")
    assert ask("the zoning appeal") == "Zoning Appeal"


def test_a_forgotten_item_is_no_candidate(ctx, day, ask):
    draft = ctx.add_draft("Secret Plan", "A surprise party")
    assert ask("the surprise party") == "Secret Plan"
    ctx.forget(draft.id)
    assert "Secret" not in str(ctx.recent_context("the surprise party"))


def test_resolving_while_others_write(ctx, ask):
    def write_and_ask(n):
        ctx.add_result(f"Batch {n}", task_id=f"task-{700 + n}")
        return ask(f"task {700 + n}")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write_and_ask, range(12))) == [f"Batch {n}" for n in range(12)]


CUES = """the not one before after first last version two hundred oh half hours ago , draft email ²
no number back middle a b i it add to job pending anything 4 14 minutes"""
PHRASES = st.text(st.characters()) | st.lists(st.sampled_from(CUES.split())).map(" ".join)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(PHRASES.filter(str.strip), st.none() | PHRASES)
def test_any_string_is_a_phrase(day, ask, phrase, keywords):
    ask(phrase, keywords)
