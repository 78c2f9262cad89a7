"""Everyone in one place, as an operator is shown them."""

import math
import os
import shutil
import subprocess
import time

import pytest

from voice_context._api import people
from voice_context._api.parts import parts_of
from voice_context._api.people import Census, anonymous_problems
from voice_context._api.upkeep import erase_person
from voice_context._base.names import person_option, spelt_out
from voice_context._base.person import PersonKey
from voice_context._journal.events import Lease

ALIKE = ["ann", "ann ", " ann", "a nn", "a  nn", "a\u00a0nn", "a\tnn", "ann\u200b", "ann\ufe0f"]
ALIKE += ["ann<U+200B>", "\u00e4nn", "a\u0308nn", "\u202enna", "ann\n", "$(ann)'\"`\\ ", "-a'n"]


@pytest.fixture
def census(place, monkeypatch):
    monkeypatch.setattr(people, "_REST_SECONDS", 0)
    monkeypatch.setattr(people, "_REST_FOR_WORK", 0)
    with place.open(None) as own:
        yield Census(own)


def store(place, *names):
    for name in names:
        place.clock.advance(minutes=1)
        with place.open(name) as theirs:
            theirs.add_note("Prefers mornings")


def listing(census, *arguments, **more):
    census.go_round(math.inf)
    return census.listing(*arguments, **more)


def names(census, *arguments, **more):
    return [each["person"] for each in listing(census, *arguments, **more)["entries"]]


def writing(context):
    return parts_of(context).memory.store.transaction()


def test_names_that_look_alike_are_told_apart_and_survive_a_shell():
    labels = [spelt_out(name) for name in ALIKE]
    assert len({" ".join(label.split()) for label in labels}) == len(ALIKE)
    assert all(label.isprintable() for label in labels)
    assert spelt_out("Zoë O'Neil <a/b> שרה 李") == "Zoë O'Neil <a/b> שרה 李"
    assert person_option("a\0b") is None
    line = "printf '%s\\0' " + " ".join(map(person_option, ALIKE))
    printed = subprocess.run([shutil.which("bash"), "-c", line], env={}, capture_output=True).stdout
    assert printed.decode().split("\0")[1::2] == ALIKE


def test_calls_on_any_sidecar_come_first_and_then_the_most_recent(place, census):
    store(place, "ann", "bob", "cat", "dan")
    assert names(census) == ["dan", "cat", "bob", "ann"]
    for name, seconds in (("ann", 90), ("bob", -1)):
        with place.open(name) as theirs, writing(theirs) as journal:
            journal.events.renew(Lease("c", "elsewhere", 1, time.time() + seconds), place.clock())
    store(place, "cat")
    found = listing(census)
    assert [(each["person"], each["live"]) for each in found["entries"]] == [
        ("ann", True), ("cat", False), ("dan", False), ("bob", False),
    ]  # fmt: skip
    assert found["live"] == 1


def test_only_the_last_or_current_call_says_why(place, census):
    def codes():
        ann.close()
        return [each["code"] for each in listing(census)["entries"][0]["problems"]]

    store(place, "ann")
    with place.open("ann") as ann:
        with ann.session("first") as first:
            first._call.report("no_tools", "there are none.")
            with ann.session("second") as second:
                second._call.report("no_transcript", "it is off.")
                assert codes() == ["no_transcript", "no_tools"]
            assert codes() == ["no_tools"]
        assert codes() == ["no_transcript"]
        with place.open(None, retention_days=1) as own:
            place.clock.advance(days=2)
            assert listing(Census(own))["entries"][0]["problems"] == []
        with ann.session("third"):
            pass
        assert codes() == []


def test_part_of_a_name_or_number_finds_anyone(place, census):
    store(place, "Zoë Straße", "+44 20 7946 0958", "tel:+14155550134", "a.*b", "line 4 of 15")
    for search, found in {
        "zoe strass": "Zoë Straße",
        "020 7946-0958": "+44 20 7946 0958",
        "(415)": "tel:+14155550134",
        ".*": "a.*b",
        PersonKey.of("a.*b").hex()[:8]: "a.*b",
    }.items():
        assert names(census, search) == [found]
    for meant, typed in (("Zoë Straße", "zoe strase"), ("+44 20 7946 0958", "+442079460985")):
        assert [each["person"] for each in census.similar(typed)["entries"]] == [meant]


def test_whoever_has_no_stored_name_is_shown_by_id_until_it_is_given(place, census):
    store(place, "ann")
    with place.open(PersonKey.of("ann")) as theirs, writing(theirs) as journal:
        journal.state.name = None  # As format 2 left it.
    [entry] = listing(census)["entries"]
    assert (entry["id"], entry["person"]) == (PersonKey.of("ann").hex(), None)
    assert names(census, "ann") == names(census, calling={"ann", "bob"}) == ["ann"]


def test_an_erased_name_is_not_shown_even_before_the_next_round(place, census):
    store(place, "annabel", "annika")
    assert len(names(census)) == 2
    with place.open("annabel") as theirs:
        erase_person(theirs)
    assert [each["person"] for each in census.similar("annabe")["entries"]] in ([], ["annika"])
    assert [each["person"] for each in census.listing("ann")["entries"]] == ["annika"]
    assert "annabel" not in place.raw()


def test_a_request_reads_only_some_and_says_so(place, monkeypatch):
    monkeypatch.setattr(people, "_AT_ONCE_IN_A_DATABASE", 2)
    monkeypatch.setattr(people, "_AT_ONCE_IN_A_DIRECTORY", 2)
    monkeypatch.setattr(people, "_REST_SECONDS", 600)
    store(place, *"abcde")
    with place.open(None) as own:
        census, seen = Census(own), []
        for _ in range(3):
            census.go_round(0)
            seen.append(((found := census.listing())["total"], found["unread"]))
        assert seen == [(2, 3), (4, 1), (5, 0)]
        store(place, "f")
        assert listing(census)["total"] == 5  # It rests.
        assert names(census, calling={"f"})[0] == "f"


@pytest.mark.parametrize("place", ["directory"], indirect=True)
def test_a_journal_is_opened_again_only_when_it_has_changed(place, census, monkeypatch):
    store(place, "ann", "bob")
    for signal in place.state.glob("*/.changed"):
        os.utime(signal, (1, 1))
    listing(census)
    opened, real = [], people.SQLite
    monkeypatch.setattr(people, "SQLite", lambda at: opened.append(at.name) or real(at))
    store(place, "ann")
    assert names(census) == ["ann", "bob"]
    assert set(opened) == {PersonKey.of("ann").folder}


@pytest.mark.parametrize("place", ["directory"], indirect=True)
def test_a_damaged_journal_is_shown_and_hides_nobody(place, census):
    store(place, "ann", "bob")
    (place.state / PersonKey.of("bob").folder / "journal.sqlite3").write_bytes(b"junk" * 999)
    ann, bob = listing(census)["entries"]
    assert (ann["person"], bob["problems"][0]["code"]) == ("ann", "store_fault")


def test_anonymous_calls_show_their_problems_but_no_words(place, census):
    with place.open(None) as own:
        own.add_note("The diagnosis is gout")
        with own.session("mine") as mine:
            mine._call.report("no_tools", "gout")
        call = parts_of(own).open_call("theirs", owner=True, anonymous=True)
        call.report("provider_refused", "it said gout.")
        call._own.memory.activity.flush()
        own.close()
        found, problems = listing(census), anonymous_problems(own)
        call.close()
        call.clean_up()
        assert (found["entries"], found["live_anonymous"]) == ([], 1)
        assert [each["code"] for each in problems] == ["provider_refused"]
        assert "gout" not in str(problems)
        place.clock.advance(days=1)
        assert anonymous_problems(own) == []
