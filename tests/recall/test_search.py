import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers.files import everything_on_disk
from voice_context import Turn, VoiceContext
from voice_context._journal.search import Filters
from voice_context._journal.values import new_id
from voice_context._recall.search import evidence
from voice_context._recall.search.searcher import Searcher


def say(ctx, text, session=None, **details):
    """In a session of its own unless given one, so that no neighbour comes with it."""
    return ctx.add_turn("user", text, session=session or new_id("call"), **details)


def say_many(ctx, texts, at, session=None):
    with ctx._memory.store.transaction() as journal:
        for text in texts:
            place = session or new_id("call")
            journal.turns.add(Turn(id=new_id("turn"), role="user", text=text, at=at, session=place))


def ids(hits):
    return [hit.id for hit in hits]


def test_an_empty_directory_has_no_hits_and_is_not_created(ctx, state):
    assert ctx.search("anything") == []
    assert not state.exists()


def test_a_hit_carries_its_real_date_and_speaker(ctx, clock):
    turn = say(ctx, "Shipped it yesterday", "call-1", speaker="Ana", at=clock.ago(days=7))
    ctx.add_turn("assistant", "The invoice is ready", session="call-2")
    [hit] = ctx.search("shipping")
    assert (hit.id, hit.type, hit.text) == (turn.id, "turn", "Shipped it yesterday")
    assert (hit.at, hit.speaker, hit.session) == (clock.ago(days=7), "Ana", "call-1")
    assert ctx.search("invoice")[0].speaker == "assistant"


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("pricing email drafted", "um what about that email on pricing"),
        ("FIXME: login is broken", "FIXME: login"),
        ("So what's next?", "what's next?"),
        ("Port it to C++", "C++"),
        ("That is not it", "NOT"),
        ("To be or not to be", "to be or not to be"),
        ("The landlord called", '"landlord'),
        ("The landlord called", "landlord* AND (words: NEAR"),
        ("I bought a kayak", "what did I buy"),
        ("Meet at the café", "CAFE"),
        ("Send the resume", "résumé"),
        ("Flight to Łódź", "lodz"),
        ("Die Straße ist zu", "strasse"),
        ("Черновик готов", "черновик"),
        ("मसौदा तैयार है", "मसौदा"),
        ("请把发布草稿发给我", "草稿"),
        ("请把发布草稿发给我", "稿"),
        ("请把README发给我", "readme"),
        ("明日のミーティングの資料", "ミーティング"),
        ("초안을 보내 주세요", "초안"),
        ("ส่งร่างเอกสารให้ฉัน", "เอกสาร"),
        ("Launched 🚀", "🚀"),
        ("Fix user_profile.py", "profile"),
    ],
)
def test_ordinary_words_in_any_script_are_found(ctx, text, query):
    turn = say(ctx, text)
    say(ctx, "Plan C: 天气很好")
    assert ids(ctx.search(query)) == [turn.id]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text() | st.text("\"'*^:()+-#@ \0aANDOR草́") | st.just("31 June 2023 99 years ago"))
def test_any_string_is_a_query_and_can_be_indexed(ctx, query):
    turn = say(ctx, f"Zanzibar {query}")
    ctx.search(query)
    assert ids(ctx.search("zanzibar", session=turn.session)) == [turn.id]


def test_a_write_from_another_context_is_found_at_once(ctx, state):
    assert ctx.search("pricing") == []
    with VoiceContext(state) as other:
        result = other.add_result("Pricing page deployed", task_id="task-41")
    assert ids(ctx.search("pricing")) == ids(ctx.search("task 41")) == [result.id]


def test_the_answer_comes_with_the_question_despite_another_session_between(ctx):
    question = say(ctx, "Which hotel did you book?", "call-1")
    say(ctx, "Nice weather", "call-2")
    answer = say(ctx, "The Bellevue", "call-1")
    assert ids(ctx.search("hotel")) == [question.id, answer.id]


def test_a_named_speaker_comes_first(ctx):
    turns = {name: say(ctx, "I adopted a dog", speaker=name) for name in ("Zoë Park", "Ben")}
    assert ctx.search("what did Zoe adopt")[0].id == turns["Zoë Park"].id
    assert ids(ctx.search("Ben")) == [turns["Ben"].id]


@pytest.mark.parametrize(
    "when", ["on 8 May 2023", "on May 8th", "in May", "in 2023", "on 2023-05-08", "a year ago"]
)
def test_a_named_date_comes_first(ctx, clock, when):
    clock.now = datetime(2024, 4, 1, tzinfo=UTC)
    wanted = say(ctx, "The budget is fine", at=datetime(2023, 5, 8, 12).astimezone())
    say(ctx, "The budget is fine")
    assert ctx.search(f"the budget {when}")[0].id == wanted.id


def test_a_question_with_only_a_day_gives_that_day(ctx, clock):
    clock.now = datetime(2024, 4, 1, 12).astimezone()
    wanted = say(ctx, "The boiler is broken", at=clock.ago(days=1))
    say_many(ctx, ["We talk a lot"] * 50, clock.ago(days=30))
    say_many(ctx, ["Good morning"] * 50, clock.now)
    assert ctx.search("what did we talk about yesterday")[0].id == wanted.id


def test_a_recap_puts_what_was_settled_first(ctx, clock):
    settled = say(ctx, "We agree on oak shelves", at=clock.ago(days=1))
    say(ctx, "Rain will ruin every summer picnic", at=clock.ago(days=1))
    assert ctx.search("what did we decide yesterday")[0].id == settled.id


def test_a_draft_is_found_by_its_text_and_shows_the_passage(ctx):
    text = "Filler words. " * 300 + "The deposits were never returned. " + "More filler. " * 300
    draft = ctx.add_draft("Landlord email", summary="About the flat", text=text)
    [hit] = ctx.search("deposit")
    assert (hit.id, hit.type, hit.status, hit.version) == (draft.id, "draft", "active", 1)
    assert hit.text.startswith("Landlord email — About the flat — …")
    assert "deposits were never" in hit.text
    assert len(hit.text) < 350


def test_an_item_is_one_hit_in_its_latest_version_that_matches(ctx):
    ctx.add_draft("Post", text="Pricing for penguins")
    ctx.add_draft("Post", text="Pricing for otters " + "and more " * 200)
    assert [hit.version for hit in ctx.search("pricing")] == [2]
    assert [(hit.version, hit.status) for hit in ctx.search("penguin")] == [(1, "superseded")]
    ctx.close_draft("Post")
    assert ctx.search("otters")[0].status == "closed"


def test_many_versions_do_not_crowd_out_other_hits(ctx):
    turn = say(ctx, "pricing")
    for number in range(45):
        ctx.add_draft("Pricing post", text=f"Take {number}")
    assert turn.id in ids(ctx.search("pricing post", limit=2))


def test_filters_apply_before_any_cap(ctx, clock, monkeypatch):
    monkeypatch.setattr(evidence, "_PER_WORD", 20)
    turn = say(ctx, "budget", "old", at=clock.ago(days=9))
    result = ctx.add_result("budget", at=clock.ago(days=5))
    say_many(ctx, ["budget"] * 100, clock.now)
    assert ids(ctx.search("budget", session="old")) == [turn.id]
    assert ids(ctx.search("budget", type="result")) == [result.id]
    assert ids(ctx.search("budget", until=clock.ago(days=6))) == [turn.id]
    week = {"since": clock.ago(days=7), "until": clock.ago(days=1)}
    assert ids(ctx.search("budget", **week)) == [result.id]
    assert len(ctx.search("budget", limit=50)) == 50


def test_neighbours_obey_the_filters(ctx, clock):
    say(ctx, "Hello", "call", at=clock.ago(minutes=9))
    turn = say(ctx, "The budget", "call")
    assert ids(ctx.search("budget", since=clock.ago(minutes=1))) == [turn.id]


def test_an_old_turn_with_two_common_words_is_found(ctx, clock, monkeypatch):
    monkeypatch.setattr(evidence, "_PER_WORD", 20)
    turn = say(ctx, "budget meeting")
    say_many(ctx, ["budget", "meeting"] * 50, clock.now)
    assert ctx.search("budget meeting")[0].id == turn.id


def test_no_words_with_filters_gives_the_newest(ctx, clock):
    turns = [say(ctx, "Hello", "call", at=clock.ago(minutes=age)) for age in (1, 3, 2)]
    assert ctx.search("?!") == []
    assert ids(ctx.search("?!", limit=2, session="call")) == [turns[0].id, turns[2].id]


def test_an_unadopted_edit_is_found(ctx, state):
    ctx.add_draft("Post", summary="On otters")
    file = state / "voice-session-context.json"
    content = json.loads(file.read_text())
    content["active_drafts"][0]["summary"] = "On penguins"
    content["active_drafts"].append({"name": "Landlord email"})
    file.write_text(json.dumps(content))
    assert [hit.text for hit in ctx.search("the landlord")] == ["Landlord email"]
    assert [hit.text for hit in ctx.search("penguin")] == ["Post — On penguins"]
    assert [hit.text for hit in ctx.search("post")] == ["Post — On penguins"]
    assert ctx.search("landlord", type="turn") == []


def test_remove_leaves_no_word_in_the_index(ctx, state):
    kept = say(ctx, "The budget", "call")
    gone = [say(ctx, "budget zanzibar", "call"), ctx.add_draft("Trip", text="zanzibar")]
    for record in gone:
        ctx.forget(record.id)
    assert b"anzibar" not in everything_on_disk(state)
    assert ctx.search("zanzibar") == []
    assert ids(ctx.search("budget")) == [kept.id]


class Synonyms:
    """Stands in for the model: it knows that a physician is a doctor."""

    def __init__(self, available=True):
        self.available, self.added = available, []

    def new_index(self):
        self.added = []
        return self

    def add(self, key, text):
        self.added.append((key, text))

    def abandon(self):
        pass

    def nearest(self, query, count, among, wait_for_model):
        near = {key: 0.8 if "physician" in text else 0.05 for key, text in self.added}
        keys = [key for key in near if among is None or key in among] if self.available else []
        return {key: near[key] for key in keys}


def search(searcher, query, **filters):
    return searcher.search(query, 10, Filters(**filters), wait_for_model=True)


def test_meaning_finds_a_paraphrase_and_obeys_filters(ctx):
    searcher = Searcher(ctx._memory, Synonyms())
    turn = say(ctx, "I saw the physician")
    say(ctx, "Nice weather")
    assert ids(search(searcher, "doctor")) == [turn.id]
    draft = ctx.add_draft("Letter", text="Dear physician")
    assert ids(search(searcher, "doctor", type="draft")) == [draft.id]


def test_words_still_work_without_the_model(ctx):
    turn = say(ctx, "I saw the physician")
    assert ids(search(Searcher(ctx._memory, Synonyms(available=False)), "physician")) == [turn.id]


def test_each_document_is_embedded_once_until_the_generation_changes(ctx):
    model = Synonyms()
    searcher = Searcher(ctx._memory, model)
    gone, _ = say(ctx, "I saw the physician"), say(ctx, "Nice weather")
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(search, [searcher] * 8, ["doctor"] * 8))
    assert len(model.added) == 2
    with ctx._memory.store.transaction() as journal:
        journal.search.remove([gone.id])
        journal.state.start_generation()
    assert search(searcher, "doctor") == []
    assert [text for _, text in model.added] == ["Nice weather"]


@pytest.mark.parametrize("query", ["edge-cache", "what about edge-cache", "edge cache"])
def test_an_exact_compound_name_comes_first(ctx, clock, query):
    exact = say(ctx, "We should restart edge-cache before the release goes out to everyone")
    say_many(ctx, ["Put the cache on the edge", "The edge has a cold cache"] * 80, clock.now)
    assert ctx.search(query)[0].id == exact.id


@pytest.mark.parametrize(
    ("first", "correction", "query"),
    [
        ("The launch is Tuesday", "the launch moved to Friday", "when is the launch"),
        ("The launch is Tuesday", "Actually, make that Friday", "when is the launch"),
        ("The budget is 500", "Our budget is 700 now", "what is the budget"),
        ("The venue is the library", "We changed the venue to the barn", "venue"),
        ("Start ist am Dienstag", "Start ist jetzt am Freitag", "wann ist der Start"),
    ],
)
def test_a_correction_comes_before_what_it_corrects(ctx, clock, first, correction, query):
    turns = []
    for text in ("Hello", first, "Noted", correction, "Noted"):
        turns.append(say(ctx, text, "call"))
        clock.advance(seconds=5)
    assert ids(ctx.search(query, limit=2)) == [turns[3].id, turns[1].id]
    assert ids(ctx.search(query, limit=1)) == [turns[3].id]


def test_a_correction_in_a_later_call_comes_before_a_better_fit(ctx, clock):
    first = say(ctx, "The launch party is next Tuesday")
    clock.advance(days=1)
    correction = say(ctx, "We changed the launch party")
    assert ids(ctx.search("when is the launch party")) == [correction.id, first.id]


@pytest.mark.parametrize("later", ["Has the launch moved?", "I am nervous about the launch"])
def test_a_later_mention_is_not_a_correction(ctx, clock, later):
    answer = say(ctx, "The launch is Tuesday")
    clock.advance(hours=1)
    say(ctx, later)
    assert ctx.search("when is the launch")[0].id == answer.id


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Katherine", "Catherine"),
        ("Stephen", "Steven"),
        ("Sara", "Sarah"),
        ("Jon", "John"),
        ("Philip", "Phillip"),
        ("Meyer", "Maier"),
        ("Pemberly", "Pembley"),
        ("Lindqvist", "Lindquist"),
        ("25,000", "twenty five thousand"),
        ("25000", "twenty-five thousand"),
        ("25000", "25,000"),
        ("2,000,000", "two million"),
        ("2,000,000", "2 million"),
        ("2 million", "two million"),
        ("48213", "four eight two one three"),
        ("12", "twelve"),
        ("database", "data base"),
        ("Rechnung", "Rechnungen"),
        ("Haus", "Häuser"),
        ("Марина", "Мариной"),
        ("faktura", "fakturę"),
        ("factura", "facturas"),
        ("reunião", "reuniões"),
        ("fattura", "fatture"),
        ("toplantı", "toplantıyı"),
    ],
)
@pytest.mark.parametrize("swap", [False, True])
def test_another_spelling_or_form_is_found(ctx, one, other, swap):
    stored, asked = (other, one) if swap else (one, other)
    turn = say(ctx, f"Note {stored} down")
    say(ctx, "A base for the data: five thousand and twenty, or a factory in Marineland")
    assert ids(ctx.search(asked))[:1] == [turn.id]
    assert ids(ctx.search(f"what did I say about the {asked}"))[:1] == [turn.id]


def test_a_number_in_another_language_finds_its_digits(ctx):
    turn = say(ctx, "Es kostet 25.000 Euro")
    assert ids(ctx.search("fünfundzwanzigtausend")) == [turn.id]


def test_parts_that_only_look_alike_are_not_found(ctx):
    say(ctx, "A base for the data: five thousand and twenty, or a factory")
    assert ctx.search("database") == ctx.search("25000") == ctx.search("factura") == []


@pytest.mark.parametrize(("stored", "asked"), [("card", "car"), ("3f9a7c2", "3f9a7c1")])
def test_a_short_word_or_an_id_must_be_exact(ctx, stored, asked):
    say(ctx, f"Here is the {stored}")
    assert ctx.search(f"where is the {asked}") == []


def test_each_of_two_numbers_finds_its_own_digits(ctx):
    turns = [say(ctx, f"Room {number}") for number in (412, 58)]
    assert set(ids(ctx.search("four twelve or fifty eight"))) == set(ids(turns))


def test_an_age_in_several_number_words_is_read_whole(ctx, clock):
    wanted = say(ctx, "The boiler is broken", at=clock.ago(days=25))
    say(ctx, "The fence is down", at=clock.ago(days=5))
    assert ids(ctx.search("what did we talk about twenty five days ago")) == [wanted.id]


def test_the_spelling_asked_for_comes_before_one_like_it(ctx):
    turns = [say(ctx, f"Ring {name}") for name in ("Catherine", "Katherine")]
    assert ids(ctx.search("Catherine")) == ids(turns)


def test_a_speaker_is_found_by_a_name_that_sounds_the_same(ctx):
    turns = [say(ctx, "I adopted a dog", speaker=name) for name in ("Katherine", "Ben")]
    assert ctx.search("what did Catherine adopt")[0].id == turns[0].id


def test_a_passage_shows_the_other_spelling(ctx):
    ctx.add_draft("Brief", text="Filler words. " * 300 + "Die Rechnungen sind bezahlt.")
    assert "Rechnungen" in ctx.search("Rechnung")[0].text


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("الفاتورة", "فاتورة"),
        ("مصطفى", "مصطفي"),
        ("٤٥٨٢", "4582"),
        ("४५८२", "٤٥٨٢"),
        ("Faturaları", "fatura"),
        ("והחשבונית", "חשבונית"),
        ("Zahnarzttermin", "Termin"),
    ],
)
@pytest.mark.parametrize("swap", [False, True])
def test_words_that_share_a_run_of_letters_find_each_other(ctx, one, other, swap):
    stored, asked = (other, one) if swap else (one, other)
    assert ctx.search(asked) == []
    say(ctx, "stazione فاتح 4583 fatal", "other")
    turn = say(ctx, stored)
    assert ids(ctx.search(asked)) == [turn.id]
    assert ctx.search("nazione") == []
    ctx.forget(turn.id)
    assert ctx.search(asked) == []


def test_a_date_without_a_year_is_in_the_past(state, clock):
    clock.now = datetime(2027, 1, 4, 12, tzinfo=UTC)
    with VoiceContext(state, clock=clock, timezone="UTC") as ctx:
        turn = say(ctx, "We chose the oak shelves", at=clock.ago(days=5))
        assert ids(ctx.search("what did we decide in December")) == [turn.id]
        hits = ctx.tools.call("search_history", {"day": "30 December"})["hits"]
        assert [hit["id"] for hit in hits] == [turn.id]
