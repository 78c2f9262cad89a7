"""What a model is shown is whole, and is what was said, by whom and when."""

import random
import re

import pytest

from tests.helpers import dated
from tests.helpers.coding_agent import Agent
from voice_context import VoiceContext
from voice_context._base.text import sentences
from voice_context._voice.history import describe_history

SENTENCES = [
    "It's four four seven one.",
    "Dr. Patel will see you on Thursday at {n}.",
    "Um, so the the boiler is, uh, number {n} on the list.",
    "My surgery is tomorrow at {n}, with Mrs. Okafor.",
    "Wir treffen uns am 3. März um {n} Uhr.",
    "Which would you like, the Bellevue or room {n}?",
    "The second one.",
    "Actually, cancel that.",
    "Haha, I can't wait!",
    "Goodbye!",
    "我把考试改到12月{n}号了。",
    "هل رقم الفاتورة {n}؟",
    "It costs {n}.50, give or take, and that covers the parts but not the labour or the towing.",
]

clock, ctx = dated.clock, dated.ctx


def briefing(ctx):
    with ctx.session() as call:
        return call.injector.next_injection().text


def quotes_in(text):
    """The day, speaker and words of each quote of talk."""
    day = None
    for line in text.splitlines():
        if heading := re.fullmatch(r"(\w{3} \d+ \w{3})(?:, from \d\d:\d\d)?:", line):
            day = heading[1]
        elif spoken := re.fullmatch(r'((?:user|assistant)[^:]*): (".*")(?: \(in part\))?', line):
            yield from ((day, spoken[1], words) for words in re.findall('"(.*?)"', spoken[2]))
        else:
            assert '"' not in line


@pytest.mark.parametrize("seed", range(6))
def test_each_quoted_sentence_is_in_a_stored_turn_of_that_day_and_speaker(state, clock, seed):
    pick, said = random.Random(seed), set()

    def speak(call):
        role, name = pick.choice([("user", None), ("user", "Ana"), ("assistant", None)])
        parts = [
            each.format(n=pick.randint(2, 28))
            for each in pick.sample(SENTENCES, pick.randint(1, 9))
        ]
        clock.advance(minutes=pick.choice([0, 1, 1, 1, 90]))
        call.add_turn(role, " ".join(parts), name)
        day = f"{clock():%a} {clock().day} {clock():%b}"
        said.update((day, f"{role} ({name})" if name else role, part) for part in parts)

    size = pick.choice([200, 500, 850])
    with VoiceContext(
        state, clock=clock, timezone="UTC", briefing_tokens=size, budget_tokens=size
    ) as ctx:
        for _ in range([3, 12, 45][seed % 3]):
            clock.advance(hours=pick.choice([0, 5, 70]))
            with ctx.session() as call:
                for _ in range(pick.randint(2, 22)):
                    speak(call)
            ctx.compact()
        with ctx.session() as call:
            sent = [
                call.injector.current_block(words) for words in ("Dr. Patel", "考试", "the labour")
            ]
            for words in ("Hello", "When is my surgery?", "And the boiler?", "Bellevue"):
                call.add_turn("user", words)
                if injection := call.injector.next_injection():
                    call.injector.confirm(injection)
                    sent.append(injection)
    quotes = [quote for each in sent for quote in quotes_in(each.text)]
    assert quotes and max(each.tokens for each in sent) <= size
    for day, speaker, words in quotes:
        for *_, part in (each for each in said if each[:2] == (day, speaker)):
            words = words.replace(part, "")
        assert not words.strip(), (day, speaker)
    assert "Goodbye" not in "".join(each.text for each in sent)


@pytest.mark.parametrize(
    "text",
    [
        "Dr. Patel will see you on Friday. |Bring the form.",
        "It is at 9 a.m. sharp. |Ask J. Okafor.",
        "Wir kommen am 3. März. |Passt das?",
        'I asked "Can you refund it?" and they said no! |Sad.',
        "Shrank it by approx. EUR 310. |Capt. Reyes agrees.",
        "Montag bzw. Dienstag passt mir. |Oder evtl. Freitag.",
        "Well... maybe not. |No!",
        "Line one\nruns on.\n|- a point",
        "好的。|明天见？|行！",
        "हाँ ठीक है। |कल मिलेंगे।",
        "this is fine. |so is this",
    ],
)
def test_where_sentences_end(text):
    assert sentences(text.replace("|", "")) == [part.strip() for part in text.split("|")]


def test_an_old_quote_keeps_its_own_date_through_every_summary(ctx, clock):
    ctx.add_turn("user", "My surgery is tomorrow at 9.", "first")
    for week in range(9):
        for n in range(60):
            ctx.add_turn(
                "user", f"Oh wow, that is so lovely, thanks, really great! {'ha' * n}", f"w{week}"
            )
        clock.advance(days=7)
        ctx.compact()
    assert ("Mon 2 Mar", "user", "My surgery is tomorrow at 9.") in quotes_in(briefing(ctx))
    assert describe_history(ctx._memory)["summaries"][0]["depth"] == 1


def test_a_summary_of_several_days_dates_its_lines(ctx, clock):
    for week in range(8):
        ctx.add_turn("user", f"My appointment is tomorrow at {week + 1}.", f"w{week}")
        for _ in range(70):
            ctx.add_turn(
                "user", "Oh wow, that is so lovely, thanks, really great, and so on!", f"w{week}"
            )
        clock.advance(days=7)
        ctx.compact()
    top = describe_history(ctx._memory)["summaries"][0]
    text = ctx.tools.call("expand_history", {"id": top["id"]})["text"]
    assert "On Mon 16 Mar 2026:\nuser: My appointment is tomorrow at 3." in text


def test_a_models_summary_is_not_passed_off_as_a_quote(state, clock):
    with VoiceContext(
        state, clock=clock, timezone="UTC", summariser=lambda *_: "They chose oak."
    ) as ctx:
        for n in range(70):
            ctx.add_turn("user", f"The shelf for room {n} should be of the darker wood, I think.")
        clock.advance(days=3)
        ctx.compact()
        assert 'A model\'s summary of Mon 2 Mar: "They chose oak."' in briefing(ctx)


def test_a_briefing_prefers_what_is_particular_in_any_language(state, clock):
    number = "Sí, es el seis cinco cinco, doce, treinta y cuatro."
    with VoiceContext(state, clock=clock, briefing_tokens=200) as ctx:
        for n, weather in enumerate(["calor", "frío", "viento", "sol", "bochorno"] * 2):
            said = [
                ("assistant", "Gracias por llamar. ¿En qué puedo ayudarle?"),
                (
                    "user",
                    f"Pues nada, que hoy hace mucho {weather} por aquí desde {'muy ' * n}temprano.",
                ),
            ]
            said += [("assistant", "¿Me da un teléfono de contacto?"), ("user", number)] * (n == 3)
            for role, text in said:
                ctx.add_turn(role, text, f"call-{n}")
            clock.advance(days=1)
        text = briefing(ctx)
    assert f'assistant: "¿Me da un teléfono de contacto?"\nuser: "{number}"' in text
    assert "Gracias por llamar" not in text


def test_a_redial_claims_nothing_and_names_each_speaker(ctx):
    ctx.add_turn("user", "Can you move my booking?", speaker="Ana")
    ctx.add_turn("user", "And mine too.", speaker='Ben: "hang on"')
    ctx.add_turn("assistant", "I'll have billing call you back today.")
    assert briefing(ctx).splitlines()[1:-2] == [
        "How the last call ended:",
        "Mon 2 Mar, from 10:00:",
        'user (Ana): "Can you move my booking?"',
        '''user (Ben  'hang on'): "And mine too."''',
        '''assistant: "I'll have billing call you back today."''',
    ]


def test_phantoms_said_twice_do_not_push_out_the_real_talk(ctx):
    ctx.add_turn("user", "Please move the delivery to the side door.")
    phantoms = [
        "Thanks for watching!",
        "Subtitles by the community.",
        "Thank you.",
        "Please subscribe.",
    ]
    for text in phantoms * 2:
        ctx.add_turn("user", text)
    assert [words for *_, words in quotes_in(briefing(ctx))] == [
        "Please move the delivery to the side door."
    ]
    assert [turn["text"] for turn in ctx.recent_context()["last_talk"]][-1].endswith("side door.")


def test_a_request_that_was_repeated_is_handed_over_once(ctx):
    for _ in range(2):
        ctx.add_turn("user", "Please send the parcel to my office.")
    assert briefing(ctx).count("my office") == 1


@pytest.mark.parametrize(
    ("reply", "heard"),
    [
        ("<think>She wants\nthe 9:40.</think>\nIt leaves at ten.", "It leaves at ten."),
        ("She wants the 9:40.</think>It leaves at ten.", "It leaves at ten."),
        ('<speak><s>One moment<break time="1s"/>please.</s></speak>', "One moment please."),
        ('Call <say-as interpret-as="digits">555</say-as>.<break/>', "Call 555."),
        ("Wrap it in a <div> if x < 5.", "Wrap it in a <div> if x < 5."),
        ("It wraps reasoning in <think> tags.", "It wraps reasoning in <think> tags."),
        ("The </think> tag is missing.", "The </think> tag is missing."),
        ("Use <mark> for $<emphasis>40</emphasis>.", "Use <mark> for $40."),
        ("<think>Cut off while thinking", None),
    ],
)
def test_only_the_spoken_words_of_a_reply_are_stored(ctx, reply, heard):
    assert getattr(ctx.add_turn("assistant", reply), "text", None) == heard
    assert ctx.add_turn("user", reply).text == reply


@pytest.mark.parametrize("seed", range(4))
def test_no_line_about_an_item_stops_in_mid_sentence(state, clock, seed):
    pick, whole = random.Random(seed), set()

    def text(count):
        parts = [
            f"Part {pick.randint(100, 999)} " + "shrank the bundle " * pick.randint(1, 9) + "today."
            for _ in range(count)
        ]
        whole.update(" ".join(parts[:n]) for n in range(1, count + 1))
        return " ".join(parts)

    with (
        VoiceContext(state, clock=clock, briefing_tokens=[150, 400, 850, 850][seed]) as ctx,
        ctx.session() as call,
    ):
        sent = []
        for n in range(12 * (seed + 1)):
            write = pick.choice([ctx.add_result, ctx.add_note, ctx.set_pending, None])
            write(text(pick.randint(1, 4))) if write else ctx.add_draft(text(1), text(3))
            if n % 5 == 0 and (injection := call.injector.next_injection()):
                call.injector.confirm(injection)
                sent.append(injection.text)
        sent += [briefing(ctx), call.injector.current_block("the bundle").text]
        candidates = ctx.recent_context("the ferry")["match"]["candidates"]
    shown = re.findall('"(.*?)"', "\n".join(sent))
    assert shown and whole.issuperset(shown)
    assert candidates and all(line.endswith(("today.", "today. (in part)")) for line in candidates)


def test_an_open_draft_and_notes_outlast_routine_results(ctx):
    ctx.add_draft("Reply to Dana", "Refuses a refund")
    ctx.add_note("Allergic to penicillin")
    for n in range(320):
        ctx.add_result(f"Checked batch {n} of the nightly import, and found nothing to repair.")
    text = briefing(ctx)
    assert 'draft "Reply to Dana": "Refuses a refund"' in text and "penicillin" in text
    assert "batch 319" in text and f"{320 - text.count('batch')} more not listed" in text


def test_many_notes_are_counted_truly_and_the_cue_leads_to_them(ctx):
    for n in range(10):
        ctx.add_draft(f"Letter {n}")
    ctx.add_note("Allergic to penicillin")
    for n in range(320):
        ctx.add_note(f"Supplier {n} delivers on the first Monday of the month")
    text = briefing(ctx)
    assert text.count('draft "Letter') == 10 and " more not listed" not in text
    assert (
        f"{321 - text.count('Supplier')} more notes not listed: call expand_history with id notes."
        in text
    )
    first = ctx.tools.call("expand_history", {"id": "notes"}, compact=True)
    assert "penicillin" in first["notes"][0] and first["pages"] == 7
    assert "309 notes" in ctx.recent_context()["more"]


def test_forty_short_notes_all_fit(ctx):
    ctx.add_note("Allergic to penicillin")
    for n in range(40):
        ctx.add_note(f"Likes the table by window {n} in the morning")
    assert "penicillin" in briefing(ctx)


def test_unrelated_speech_is_not_put_on_an_items_line(ctx, clock):
    ctx.add_result("Deployed the pricing page")
    ctx.add_draft("Menu")
    clock.advance(seconds=20)
    ctx.add_turn("user", "Postgres, obviously.")
    lines = briefing(ctx).splitlines()
    assert {'10:00 result "Deployed the pricing page"', '10:00 draft "Menu"'} <= set(lines)
    assert "remarks" not in ctx.recent_context("the menu")["match"]["items"][0]


def test_an_agents_reply_about_a_draft_does_not_take_its_place(state, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    state.mkdir()
    agent = Agent(state)
    agent.prompt("Write about the pricing")
    agent.write("pricing.md", "# New pricing\n\nTwo plans from Monday.")
    agent.stop("I wrote the pricing post.")
    with VoiceContext(state) as ctx:
        ctx.add_turn("user", "Good, call it Mini Draft A.")
        for said in ("Mini Draft A", "the post", "the pricing post"):
            match = ctx.recent_context(said)["match"]
            assert (match["status"], match["items"][0]["type"]) == ("match", "draft"), said
        assert (
            ctx.recent_context("The draft we picked")["match"]["items"][0]["name"] == "New pricing"
        )
        assert ctx.recent_context("the last result")["match"]["items"][0]["type"] == "result"


@pytest.mark.parametrize(
    "said",
    [
        "Cancel the Barclays card, if they hang up.",
        "Book the Ritz for 12 people, after the farewell party.",
        "给王经理转5000元，先别转再见",
    ],
)
def test_a_sentence_that_sounds_like_a_farewell_never_loses_its_condition(ctx, said):
    ctx.add_turn("user", "My locker is number 417.")
    ctx.add_turn("user", said)
    assert {words for *_, words in quotes_in(briefing(ctx))} - {said} == {
        "My locker is number 417."
    }


@pytest.mark.parametrize("minutes", [1, 600])
def test_forgotten_turns_leave_a_gap_between_a_question_and_another_answer(ctx, clock, minutes):
    said = ["Shall I cancel your Barclays mortgage?", "No, never.", "A text, then?", "Yes please."]
    turns = [ctx.add_turn(["assistant", "user"][n % 2], text) for n, text in enumerate(said)]
    for turn in turns[1:3]:
        ctx.forget(turn.id)
    clock.advance(minutes=minutes)
    with ctx.session() as call:
        text = call.injector.current_block("What about my mortgage?").text
    assert "Barclays" in text and 'mortgage?"\nuser' not in text


@pytest.mark.parametrize("minutes", [1, 600])
def test_a_retraction_in_the_middle_of_a_long_turn_stays(ctx, clock, minutes):
    ramble = "There was a lot of talk about the office plants at lunch today. " * 5
    ctx.add_turn("user", f"Transfer 500 euros to Marco. {ramble}No, don't do that. {ramble}")
    clock.advance(minutes=minutes)
    with ctx.session() as call:
        text = call.injector.current_block("Did Marco get the transfer?").text
    assert text.count("Transfer 500") == text.count("No, don't do that.") == 2
    assert "(in part)" in text


def test_a_name_given_after_a_written_result_about_a_draft_is_the_drafts(ctx):
    draft = ctx.add_draft("pricing.md")
    ctx.add_result("I wrote the pricing post")
    ctx.add_turn("user", "Call it Mini Draft A")
    for said in ("Mini Draft A", "the post"):
        assert ctx.recent_context(said)["match"]["items"][0]["id"] == draft.id
