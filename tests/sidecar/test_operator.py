"""The page with a token for anyone, in a real Chromium."""

import re
import shlex
import socket
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from tests.helpers.browser import MARKUP
from tests.helpers.page import press, serving, show_list
from tests.helpers.people import Place
from tests.helpers.sidecar import request
from voice_context._api.parts import parts_of
from voice_context._api.upkeep import erase_person
from voice_context._base.person import PersonKey
from voice_context._base.problems import Problem
from voice_context._cli.tokens import _revoke


class Line(Place):
    """A place of its own, so that names are as they are given."""

    def name(self, person):
        return person

    def store(self, *names):
        for name in names:
            self.clock.advance(seconds=1)
            with self.context(name) as theirs:
                theirs.add_note(f"Ticket of {name[:9]}")

    @contextmanager
    def page(self, tab, token=None, query="", **settings):
        with self.context(**settings) as self.own, serving(self.own) as sidecar:
            self.origin = sidecar.url.partition("/?")[0]
            tab.goto(f"{self.origin}/?token={token or self.for_anyone('write')}{query}")
            yield sidecar
            tab.close()  # Before its sidecar stops, or it would try to reconnect.


@pytest.fixture
def line(state, clock):
    return Line(state, clock)


@pytest.fixture(params=["directory", "database"])
def either(request, line):
    if request.param == "database":
        line.database = request.getfixturevalue("postgres").new_database()
    return line


def listed(tab):
    return tab.locator("#persons .name")


def test_people_are_listed_paged_found_and_followed(tab, either):
    either.store("+1 415 555 0134", *(f"Caller {n}" for n in range(26)))
    with either.page(tab, either.for_anyone("read")):
        expect(tab.locator("#people-total")).to_have_text("27 in all")
        expect(listed(tab).first).to_have_text("Caller 25")
        expect(tab.locator("main")).to_be_hidden()
        press(tab, "Next")
        expect(listed(tab)).to_have_text(["Caller 0", "+1 415 555 0134"])
        tab.keyboard.press("/")
        tab.keyboard.type("4155550")
        expect(listed(tab)).to_have_text(["+1 415 555 0134"])
        tab.fill("#name", "zebedee")
        expect(tab.locator("#persons")).to_have_attribute("data-empty", re.compile("Nobody's name"))
        tab.keyboard.press("Escape")

        with either.context("Caller 0") as theirs, theirs.session("silent") as call:
            call._call.report("no_transcript", "it is off.")
            first = tab.locator("#persons li").first
            expect(first).to_contain_text(re.compile("Caller 0On a call.*it is off. no_transcript"))
        theirs.close()
        first.click()
        expect(tab.locator("#read-only")).to_be_visible()
        expect(tab.locator("#sessions")).to_contain_text(re.compile("Not live.*it is off"))
        show_list(tab, "Calls")
        expect(tab.locator("#entries")).to_contain_text("it is off")


def test_nothing_of_one_person_outlasts_a_move_to_another(tab, line):
    line.store("ann", "anton", "bob")
    with line.page(tab):
        tab.fill("#name", "an")
        expect(listed(tab)).to_have_text(["anton", "ann"])
        press(tab, "ann")
        press(tab, "Ticket of ann")
        expect(tab.locator("#reader")).to_contain_text("Memory of ann")
        tab.reload()
        expect(tab.locator("#reader")).to_contain_text("Ticket of ann")
        tab.go_back()
        tab.fill("#phrase", "ticket")
        press(tab, "All people")
        press(tab, "bob")
        expect(tab).to_have_title("bob · voice-context")
        press(tab, "Ticket of bob")
        assert "of ann" not in tab.content() and tab.input_value("#phrase") == ""
        press(tab, "Forget note")
        expect(tab.locator("#confirm")).to_contain_text("Memory of bob")

        tab.evaluate("history.go(-3)")
        expect(tab.locator("#whose")).to_have_text("Memory of ann")
        expect(tab.locator("#notes")).to_contain_text("Ticket of ann")
        assert "bob" not in tab.content() and tab.locator("dialog[open]").count() == 0
        assert tab.url == f"{line.origin}/page/"
        press(tab, "Ticket of ann")
        press(tab, "Forget note")
        press(tab, "Forget for good")
        expect(tab.locator("#flash")).to_contain_text("forgotten")
        tab.evaluate("history.back()")
        expect(listed(tab)).to_have_text(["anton"])
        expect(tab.locator("#name")).to_have_value("an")
    with line.context("ann") as ann, line.context("bob") as bob:
        assert (len(ann.search("ticket")), len(bob.search("ticket"))) == (0, 1)


def test_any_name_is_whole_stays_text_and_fits_a_phone(tab, line):
    long = "customers/../" + "x" * 380
    shown = {f"{long}1": f"{long}1", f"{long}2": f"{long}2", MARKUP: MARKUP}
    shown["\u202ea&b=#+%\n "] = "<U+202E>a&b=#+%<U+000A><U+0020>"
    line.store(*shown, "y" * 401)
    tab.set_viewport_size({"width": 390, "height": 800})
    with line.page(tab):
        expect(listed(tab)).to_have_text(["y" * 401, *reversed(shown.values())])
        expect(tab.locator("#persons button")).to_have_count(len(shown))
        for label in list(shown.values())[1:]:
            assert tab.evaluate("document.documentElement.scrollWidth") <= 390
            tab.get_by_text(label, exact=True).click()
            expect(tab.locator("#notes")).to_contain_text("Ticket")
            expect(tab.locator("#whose")).to_have_text(f"Memory of {label}")
            expect(tab).to_have_title(f"{label} · voice-context")
            assert tab.evaluate("document.documentElement.scrollWidth") <= 390
            assert tab.locator(".planted").count() == 0
            press(tab, "All people")
            expect(listed(tab)).to_have_count(len(shown) + 1)


def test_a_mistyped_name_says_so_offers_others_and_is_not_created(tab, either):
    either.store("Al O'Neil", "bob")
    with either.page(tab, query="&person=al%20o'neill"):
        expect(tab.locator("#stranger")).to_contain_text("Nothing is stored under this name")
        expect(tab.locator("#similar .name")).to_have_text(["Al O'Neil"])
        expect(tab.locator("#welcome")).to_be_hidden()
        expect(tab.locator("#pause")).to_be_hidden()
        hint = shlex.split(tab.inner_text("#note-command"))
        assert hint[-2:] == ["--person", "al o'neill"]
        tab.fill("#phrase", "ticket")
        show_list(tab, "Calls")
        expect(tab.locator("#list-total")).to_have_text("0 in all")
        expect(tab.locator("#found")).to_be_visible()
        stored = parts_of(either.own).memory.commons.people(anonymous=False)
        assert set(stored) == {PersonKey.of("Al O'Neil"), PersonKey.of("bob")}

        show_list(tab, "Now")
        either.store("al o'neill")
        expect(tab.locator("#notes")).to_contain_text("Ticket")
        expect(tab.locator("#stranger")).to_be_hidden()


def test_only_a_token_for_anyone_lists_and_it_sees_nothing_of_the_owners(tab, line):
    line.store("annabel")
    with line.page(tab, line.token("annabe", "write"), person=None) as sidecar:
        expect(tab.locator("#stranger")).to_be_visible()
        expect(tab.locator("#everyone")).to_be_hidden()
        for token in (line.token("annabe", "write"), sidecar.tokens.write):
            for method in ("_page.people", "_page.similar"):
                url, message = f"{line.origin}/rpc?token={token}", request(method, 1)
                reply = httpx.post(url, json=message, trust_env=False).json()
                assert reply["error"]["code"] == -32001
        assert "annabel" not in tab.content()

        line.own.add_note("The diagnosis is gout")
        parts_of(line.own).memory.activity.report(Problem.PROVIDER_REFUSED, "it said gout.")
        with line.context("annabel") as theirs:
            erase_person(theirs)
        tab.goto(f"{line.origin}/?token={line.for_anyone('read')}")
        expect(tab.locator("#anonymous")).to_contain_text("provider_refused")
        expect(tab.locator("#persons")).to_have_attribute("data-empty", re.compile("Nobody is"))
        assert "gout" not in tab.content()


@pytest.mark.parametrize("end", ["expired", "revoked"])
def test_a_token_that_ends_says_why(tab, line, end):
    tab.expected_errors = ["401", "Authentication failed"]
    line.store("ann")
    with line.page(tab, token := line.for_anyone("read")):
        expect(listed(tab)).to_have_text(["ann"])
        if end == "expired":
            line.clock.advance(hours=1)
        else:
            _revoke(parts_of(line.own), token)
        for _and_after_a_reload in range(2):
            expect(tab.locator("#notices")).to_contain_text(re.compile(f"token has (been )?{end}"))
            expect(listed(tab)).to_have_count(0)
            expect(tab.locator("#persons[data-empty]")).to_have_count(0)
            tab.reload()


def test_a_database_that_is_down_is_not_nobody_or_nothing(tab, line):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        line.database = f"postgresql://voice@127.0.0.1:{closed.getsockname()[1]}/voice"
        with line.page(tab):
            expect(tab.locator("#notices")).to_contain_text(re.compile("be listed.*PostgreSQL"))
            expect(tab.locator("#persons[data-empty]")).to_have_count(0)
            tab.goto(f"{line.origin}/?token={line.for_anyone('read')}&person=ann")
            expect(tab.locator("#notices")).to_contain_text("PostgreSQL")
            expect(tab.locator("#whose")).to_have_text("Memory of ann")
            expect(tab.locator("#stranger")).to_be_hidden()
            expect(tab.locator("#welcome")).to_be_hidden()
