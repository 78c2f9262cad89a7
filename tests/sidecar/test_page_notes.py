"""Adding, correcting and bringing back notes on the page."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.helpers.browser import MARKUP
from tests.helpers.page import events, press, show_list

pytestmark = pytest.mark.usefixtures("width")


def standing(ctx):
    return sorted(note["text"] for note in ctx.recent_context().get("notes", []))


def correct(page, note, text):
    press(page, note)
    press(page, "Correct")
    page.fill("#note-text", text)


def submit(page, label):
    expect(page.locator("#note-save")).to_have_text(label)
    page.click("#note-save")


def test_saving_says_what_it_would_replace_and_that_can_be_brought_back(page, ctx):
    ctx.add_note(f"Penicillin {MARKUP}", "allergy", pinned=True)
    show_list(page, "Notes")
    press(page, "Add a note")
    page.fill("#note-text", "Shellfish")
    page.fill("#note-topic", "Allergy")
    page.locator("#note-save").dblclick(delay=200)
    expect(page.locator("#note-others")).to_contain_text(f"Penicillin {MARKUP}allergy · pinned")
    assert standing(ctx) == [f"Penicillin {MARKUP}"]

    ctx.add_note("Peanuts", "allergy")  # The person has agreed to replace another.
    submit(page, "Replace it")
    expect(page.locator("#note-others")).to_contain_text("Peanuts")
    assert standing(ctx) == ["Peanuts"]
    submit(page, "Replace it")
    expect(page.locator("#entries b")).to_have_text(["Shellfish"])

    page.check("#ended")
    press(page, "Penicillin")
    press(page, "Bring back")
    submit(page, "Bring back")
    expect(page.locator("#note-others")).to_contain_text("Shellfish")
    page.fill("#note-topic", "drug allergy")
    submit(page, "Bring back")
    expect(page.locator("#entries li", has_text="drug allergy")).to_contain_text("pinned")
    assert standing(ctx) == [f"Penicillin {MARKUP}", "Shellfish"]


def test_a_closed_note_an_expired_one_and_an_old_wording_come_back(page, ctx, clock):
    ctx.close_draft(ctx.add_note("Gate code is blue").id)
    ctx.add_note("Physio on Monday", until=clock.ago(days=3).date())
    show_list(page, "Notes")
    page.check("#ended")
    for note in ("Gate code", "Physio"):
        press(page, note)
        press(page, "Bring back")
        submit(page, "Bring back")
        expect(page.locator("#reader")).to_be_hidden()
    assert standing(ctx) == ["Gate code is blue", "Physio on Monday"]

    correct(page, "Physio", "Physio on Friday")
    submit(page, "Save")
    press(page, "Physio on Friday")
    page.locator(".versions button").last.click()
    press(page, "Bring back")
    submit(page, "Bring back")
    expect(page.locator("#reader")).to_be_hidden()
    assert standing(ctx) == ["Gate code is blue", "Physio on Monday"]


def test_of_two_corrections_the_later_must_see_the_earlier(page, browser, sidecar, ctx, clock):
    last_day = (clock() + timedelta(days=9)).date()
    ctx.add_note("Launch on Tuesday", pinned=True, until=last_day)
    correct(page, "Launch on Tuesday", "Launch on Friday")
    before = len(events(ctx))
    with browser.new_page() as other:
        other.goto(sidecar.url)
        correct(other, "Launch on Tuesday", "Launch on Monday")
        submit(other, "Save")
        expect(other.locator("#note")).to_be_hidden()
    assert [event.kind for event in events(ctx)[before:]] == ["note"]

    submit(page, "Save")
    expect(page.locator("#note-error")).to_contain_text("was changed meanwhile")
    expect(page.locator("#note-others")).to_contain_text("Launch on Monday")
    expect(page.locator("#note-text")).to_have_value("Launch on Friday")
    assert standing(ctx) == ["Launch on Monday"]
    submit(page, "Save mine over it")
    expect(page.locator("#notes b")).to_have_text(["Launch on Friday"])
    expect(page.locator("#notes")).to_contain_text(f"pinned · until {last_day}")


@pytest.mark.parametrize(
    ("end", "told", "way_on"),
    [
        ("forget", "was forgotten meanwhile", "Save as a new note"),
        ("close_draft", "was closed meanwhile", "Bring back with my text"),
    ],
)
def test_typed_text_outlasts_its_note(page, ctx, end, told, way_on):
    note = ctx.add_note("Launch on Tuesday")
    correct(page, "Launch on Tuesday", "Launch on Friday")
    getattr(ctx, end)(note.id)
    expect(page.locator("#reader-buttons").get_by_text("Correct")).to_have_count(0)
    submit(page, "Save")
    expect(page.locator("#note-error")).to_contain_text(told)
    assert standing(ctx) == []
    submit(page, way_on)
    expect(page.locator("#notes b")).to_have_text(["Launch on Friday"])
