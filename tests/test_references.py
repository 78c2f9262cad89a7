import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from voice_context._recall.references import Resolver


@pytest.fixture
def resolver(ctx):
    return Resolver(ctx._store, None)


@pytest.fixture
def ask(resolver):
    def ask(phrase):
        """The title that matched, the set of titles that tied, or None."""
        match = resolver.resolve(phrase)
        assert len(match.items) <= 3
        if match.status == "ambiguous":
            return {item.title for item in match.items[:2]}
        return match.items[0].title if match.status == "match" else None

    return ask


@pytest.fixture
def day(ctx, clock):
    for minutes, name, summary in [
        (300, "Landlord Email", "Asks Corin to repair the boiler"),
        (200, "Launch Post A", "Announces the bakery, playful tone"),
        (190, "Launch Post B", "Announces the bakery, formal tone"),
        (90, "Café Menü", "Soups and sandwiches"),
        (70, "東京旅行の計画", "Three days"),
        (20, "Email to Philippa", "Moves the workshop to June"),
        (10, "First Aid Checklist", "Plasters and bandages"),
    ]:
        ctx.add_draft(name, summary, at=clock.ago(minutes=minutes))
    ctx.add_result("Guesthouse booked", task_id="task-1046", at=clock.ago(minutes=120))
    ctx.add_result("Upgraded Postgres", task_id="task-1052", at=clock.ago(minutes=30))


CASES = {
    "Um, can you read me that landlord email again?": "Landlord Email",
    "the one about boilers": "Landlord Email",
    "launch post A": "Launch Post A",
    "open launch post be": "Launch Post B",
    "the email to Filippa": "Email to Philippa",
    "the land lord one": "Landlord Email",
    "is the guest house sorted?": "Guesthouse booked",
    "the cafe menu": "Café Menü",
    "東京旅行": "東京旅行の計画",
    "task ten forty-six": "Guesthouse booked",
    "task one oh five two": "Upgraded Postgres",
    "task one thousand and forty six": "Guesthouse booked",
    "the email": "Email to Philippa",
    "make the post a bit shorter": "Launch Post B",
    "that result": "Upgraded Postgres",
    "what you just wrote": "First Aid Checklist",
    "the first draft": "Landlord Email",
    "the first aid checklist": "First Aid Checklist",
    "the second post": "Launch Post B",
    "the previous draft": "Email to Philippa",
    "the result before the last one": "Guesthouse booked",
    "the draft after the landlord email": "Launch Post A",
    "the one from an hour and a half ago": "Café Menü",
    "the result from a couple of hours ago": "Guesthouse booked",
    "the launch post, not the formal one": "Launch Post A",
    "the email that isn't to Philippa": "Landlord Email",
    "the one announcing the bakery": {"Launch Post A", "Launch Post B"},
    "post the one about the boiler": "Landlord Email",
    "not that post, the previous one": "Launch Post A",
    "cut the second line of the landlord email": "Landlord Email",
    "the draft from five or six hours ago": "Landlord Email",
    "draft number two": "Launch Post A",
    "go back one draft": "Email to Philippa",
    "the middle draft": "Café Menü",
    "there were two emails, the earlier one": "Landlord Email",
    "the second draft, no, sorry, the first": "Landlord Email",
    "task ten forty-six, wait, no, ten fifty-two": "Upgraded Postgres",
    "the first draft, no, the second, no, the third": "Launch Post B",
    "task 1046, no, not 1052": "Guesthouse booked",
    "launch post A, sorry, make it 2 lines": "Launch Post A",
    "print the result on the guesthouse": "Guesthouse booked",
    "print the draft with the sandwiches": "Café Menü",
    "put my landlord email on the screen": "Landlord Email",
    "the tax return you did two hours ago": None,
    "the middle school email": None,
    "what time is it?": None,
    "task 146": None,
    "the landlord email, I'm having second thoughts": "Landlord Email",
    "not this draft, go one back": "Email to Philippa",
    "go back about five hours": "Landlord Email",
    "what about the task? 1047": None,
    "task 10.46": "Guesthouse booked",
    "never mind the menu, I want the landlord email": "Landlord Email",
    "I'm after the landlord email": "Landlord Email",
    "share the draft with the team": "First Aid Checklist",
    "add a boiler photo to the cafe menu": "Café Menü",
    "text me that result": "Upgraded Postgres",
    "read that again": "First Aid Checklist",
    "the lunch post B": "Launch Post B",
    "the draft that's about five hours old": "Landlord Email",
    "find me what you drafted two hours ago": "Café Menü",
    "what did you write five hours ago? I was baking bread": "Landlord Email",
    "the draft from 19 minutes ago": "Email to Philippa",
    "did an email go out to Osric?": None,
    "launch post D": None,
    "the one about zebras and giraffes crossing a river at dawn": None,
    "the email to Osric": None,
    "the Redis upgrade": None,
    "task ten forty-seven": None,
    "the ninth draft": None,
    "the one from three weeks ago": None,
    "what's pending?": None,
    "": None,
}


def test_ways_of_referring(day, ask):
    assert {phrase: ask(phrase) for phrase in CASES} == CASES


@pytest.mark.parametrize(
    ("phrase", "title"),
    [
        ("the F A Q", "Shipping FAQ"),
        ("the Q one report", None),
        ("the Q three report", "Q3 Report"),
        ("the thank-you", "Thank-you to Mirela"),
        ("the draft, thanks", "Questions for Dr. Anvari"),
        ("the job ad", "Baker Job Ad"),
        ("the questions for Dr. Pemberly", None),
        ("task 401", "Ovens serviced"),
        ("the one from 14 minutes ago", "Ovens serviced"),
        ("the kids are in bed, is there anything that needs my attention?", "Sign the lease"),
        ("what's on my shopping list?", "Shopping List"),
        ("I need to check that result", "Ovens serviced"),
        ("open the job ad, what do I need to change?", "Baker Job Ad"),
        ("the business plan", "Business Plan"),
        ("is something waiting for my blessing?", "Sign the lease"),
        ("is anything pending for Osric?", None),
        ("what am I holding up?", "Sign the lease"),
        ("is the water bill still outstanding?", None),
    ],
)
def test_names_and_numbers_as_they_are_spoken_and_heard(ctx, clock, ask, phrase, title):
    names = ["Shipping FAQ", "Q3 Report", "Thank-you to Mirela", "Baker Job Ad", "Shopping List"]
    for name in [*names, "Business Plan", "Floor Plan"]:
        ctx.add_draft(name, at=clock.ago(hours=3))
    ctx.add_draft("Questions for Dr. Anvari", at=clock.ago(hours=2))
    ctx.add_result("Ovens serviced", task_id="task-4401", at=clock.ago(minutes=41))
    ctx.set_pending("Sign the lease", at=clock.ago(minutes=2))
    assert ask(phrase) == title


def test_a_time_that_may_be_misheard_does_not_overrule_a_fair_fit(ctx, clock, ask):
    ctx.add_draft("Cover Letter", at=clock.ago(minutes=40))
    ctx.add_draft("Menu", at=clock.ago(minutes=11))
    assert ask("the draft from fourteen minutes ago") == {"Cover Letter", "Menu"}


def test_nothing_recorded(resolver, state):
    match = resolver.resolve("the draft")
    assert (match.status, match.items) == ("none", [])
    assert not state.exists()


def test_none_still_offers_the_nearest_guess(day, resolver):
    match = resolver.resolve("the Redis upgrade")
    assert (match.status, match.items[0].title) == ("none", "Upgraded Postgres")


def test_a_related_word_guides_the_guess(ctx, resolver):
    for subject in ["Bouquet ordered", "Invoice paid", "Tyres changed", "Passport renewed"]:
        ctx.add_result(subject)
    assert resolver.resolve("what about the floral stuff?").items[0].title == "Bouquet ordered"


def test_a_project_tells_items_apart(ctx, state, ask):
    ctx.add_draft("Menu", "Soups")
    file = state / "voice-session-context.json"
    content = json.loads(file.read_text("utf-8"))
    content["active_drafts"] += [
        {"name": "Release Steps", "project": "orchard"},
        {"name": "Release Dates", "project": "harbour"},
    ]
    file.write_text(json.dumps(content), "utf-8")
    assert ask("the orchard release") == "Release Steps"


def test_status_is_followed_as_it_changes(ctx, resolver, ask):
    ctx.set_pending("Order a dough mixer")
    assert ask("anything waiting on me?") == "Order a dough mixer"
    ctx.clear_pending(outcome="cancelled")
    ctx.add_result("Oven repaired")
    assert ask("anything waiting on me?") is None
    assert ask("the thing we called off") == "Order a dough mixer"
    assert resolver.resolve("the dough mixer").items[0].status == "cancelled"


def test_versions_are_one_candidate(ctx, clock, resolver):
    for minutes, summary in [(30, "Opens with a storm"), (20, "Opens with a joke"), (10, "Brief")]:
        draft = ctx.add_draft("Intro Script", summary, at=clock.ago(minutes=minutes))
    for phrase, version in {
        "the intro script": 3,
        "the one with the storm": 3,
        "the first version of the intro script": 1,
        "version two of the intro": 2,
        "the previous version of the script": 2,
        "the version with the joke": 2,
    }.items():
        match = resolver.resolve(phrase)
        assert match.status == "match", phrase
        assert [(item.id, item.version) for item in match.items] == [(draft.id, version)], phrase


def test_recent_items_win_ties_and_old_ones_are_still_found(ctx, clock, ask):
    ctx.add_draft("Old Rent Email", "Disputes the rent", at=clock.ago(days=40))
    ctx.add_draft("Wedding Toast", "For Mirela", at=clock.ago(days=30))
    ctx.add_draft("Note to Agent", "Asks about the rent", at=clock.ago(hours=1))
    assert ask("the one about the rent") == "Note to Agent"
    assert ask("the first draft") == "Note to Agent"
    assert ask("the wedding toast") == "Wedding Toast"


def test_an_unadopted_edit_counts_until_it_is_undone(ctx, state, ask):
    ctx.add_draft("Menu", "Soups")
    file = state / "voice-session-context.json"
    original = file.read_text("utf-8")
    content = json.loads(original)
    content["active_drafts"].append({"name": "Zoning Appeal"})
    file.write_text(json.dumps(content), "utf-8")
    assert ask("the zoning appeal") == "Zoning Appeal"
    file.write_text(original, "utf-8")
    assert ask("the zoning appeal") is None
    file.write_text(json.dumps(content), "utf-8")
    assert ask("the zoning appeal") == "Zoning Appeal"
    ctx.add_result("Adopts the edit")
    assert ask("the zoning appeal") == "Zoning Appeal"


def test_the_index_starts_again_after_a_deletion(ctx, ask):
    draft = ctx.add_draft("Secret Plan", "A surprise party")
    for n in range(3):
        ctx.add_draft(f"Filler {n}")
    assert ask("the surprise party") == "Secret Plan"
    with ctx._store.recording() as journal:
        journal.db.execute("DELETE FROM items WHERE id = ?", (draft.id,))
        journal.db.execute("UPDATE state SET generation = generation + 1")
    assert ask("the surprise party") is None


class FakeSemantic:
    """Finds every phrase similar to the one text that holds `word`."""

    def __init__(self, word):
        self.word, self.scores = word, {}

    def new_index(self):
        return self

    def add(self, key, text):
        self.scores[key] = 0.6 if self.word in text else 0.05

    def abandon(self):
        pass

    def similarities(self, query, patient):
        return self

    def of(self, key):
        return self.scores.get(key)

    def top(self, n):
        return sorted(self.scores.items(), key=lambda pair: -pair[1])[:n]


def test_meaning_finds_a_paraphrase_but_does_not_overrule_words(ctx, day):
    resolver = Resolver(ctx._store, FakeSemantic("boiler"))
    match = resolver.resolve("the one about having no hot water")
    assert (match.status, match.items[0].title) == ("match", "Landlord Email")
    assert resolver.resolve("the cafe menu").items[0].title == "Café Menü"
    assert resolver.resolve("the email to Osric").status == "none"


def test_resolving_while_others_write(ctx, ask):
    def write_and_ask(n):
        ctx.add_result(f"Batch {n}", task_id=f"task-{700 + n}")
        return ask(f"task {700 + n}")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write_and_ask, range(12))) == [f"Batch {n}" for n in range(12)]


CUES = """the not one before after first last version two hundred oh half hours ago , draft email ²
no number back middle a b i it add to job pending anything 4 14 minutes"""


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.text(st.characters()) | st.lists(st.sampled_from(CUES.split())).map(" ".join))
def test_any_string_is_a_phrase(day, resolver, phrase):
    assert resolver.resolve(phrase).status in ("match", "ambiguous", "none")
