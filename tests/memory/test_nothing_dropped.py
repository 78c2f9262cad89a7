"""What is said or imported is stored, and only a secret is masked."""

import json

import pytest

from tests.helpers.cli import run
from tests.helpers.files import events, everything_on_disk
from tests.helpers.sidecar import reached
from voice_context import LiveCall

CARDS = ["4111111111111111", "5555 5555 5555 4444"]
DIALOGUES = [
    ([("assistant", "Please key in your PIN"), ("user", "DTMF: 4829#")], "4829"),
    ([("assistant", "What is the CVV?"), ("user", "731.")], "731"),
    ([("user", "My card number is 4539 1488"), ("user", "0343 6467")], "6467"),
]


def said(ctx):
    return [each.data["text"] for each in events(ctx, "turn")]


def import_(state, records, status=0):
    text = records if isinstance(records, str) else "\n".join(map(json.dumps, records))
    done = run("import", "-", "--dir", state, input=text.encode(), status=status)
    return done.stdout + done.stderr


def store(ctx, way, dialogue):
    if way == "import":
        import_(ctx.directory, [{"role": role, "text": text} for role, text in dialogue])
        return
    with ctx.session("call") as call:
        for count, (role, text) in enumerate(dialogue, 1):
            if way == "writer":
                ctx.add_turn(role, text, "call")
            if "session" in way:
                call.add_turn(role, text)
            if "list" in way:
                call.begin_turn().preflight(
                    [{"role": r, "content": t} for r, t in dialogue[:count]]
                )


WAYS = ["writer", "session", "list", "session and list", "import"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("dialogue", "secret"), DIALOGUES)
def test_an_answer_is_masked_by_its_question(ctx, way, dialogue, secret):
    store(ctx, way, dialogue)
    assert len(said(ctx)) == 2 and "[masked]" in said(ctx)[1] and secret not in str(said(ctx))


@pytest.mark.parametrize("way", WAYS)
def test_an_answer_is_spared_by_its_question(ctx, way):
    store(ctx, way, [("assistant", "What is your member number?"), ("user", CARDS[1])])
    assert said(ctx)[1] == CARDS[1]


def test_another_calls_question_masks_nothing(ctx):
    ctx.add_turn("assistant", "Please key in your PIN", "one")
    assert ctx.add_turn("user", "4829", "two").text == "4829"


def test_ids_that_look_like_cards_stay_apart(ctx, state, tmp_path):
    for id in CARDS:
        with ctx.session(id) as call:
            assert call.add_turn("user", f"Caller {id[0]} here", speaker=id).speaker == id
            call.tools.call("describe_history")
        assert ctx.add_result("Done", task_id=id).fields["task_id"] == id
    assert [each.data["session"] for each in events(ctx, "tool_call")] == CARDS
    import_(tmp_path / "copy", run("export", "--dir", state).stdout)
    assert (
        "Erased 1 " in run("forget", "--session", CARDS[1], "-y", "--dir", tmp_path / "copy").stdout
    )
    assert ctx.forget(session=CARDS[0]) == 1
    assert [hit.session for hit in ctx.search("caller", type="turn")] == [CARDS[1]]


@pytest.mark.parametrize("where", ["local", "remote"])
async def test_labelled_speech_is_stored(ctx, where):
    speech = ["[Speaker 1]: book the hotel", "[BEEP] Please cancel my order", "SYSTEM: is down"]
    async with reached(ctx, where) as context, LiveCall(context) as call:
        for text in speech:
            call.record("user", text)
    assert said(ctx) == speech


@pytest.mark.parametrize("id", [str, int])
@pytest.mark.parametrize("sessions", [["a", "b"], [None, None]])
def test_conversations_that_number_their_turns_alike(ctx, state, id, sessions):
    files = [
        [
            {"type": "turn", "id": id(n), "role": "user", "text": f"Talk {c} turn {n}", "ts": 1.7e9}
            | ({"session": session} if session else {})
            for n in range(2)
        ]
        for c, session in enumerate(sessions)
    ]
    assert "4 records" in import_(state, files[0] + files[1])
    assert ["0 records" in import_(state, each) for each in files] == [True, True]
    assert len(set(said(ctx))) == 4


def test_undated_conversations_that_number_their_turns_alike(ctx, state):
    def talk(*texts):
        return [{"id": n, "role": "user", "text": text} for n, text in enumerate(texts)]

    first = talk("Hello", "Book Rome?", "Yes") + talk("Hello", "Cancel Paris?", "Yes")
    assert "6 records" in import_(state, first) and "0 records" in import_(state, first)
    assert "3 records" in import_(state, talk("Hi", "Move Oslo?", "Yes"))
    results = [{"type": "result", "id": "r", "subject": "Done", "text": text} for text in "AB"]
    assert "2 records" in import_(state, results)


def test_items_with_the_same_id_from_two_programs(ctx, state):
    records = [{"type": "draft", "id": "1", "name": name} for name in ("Letter", "Advert")]
    records.append({"type": "turn", "id": "1", "role": "user", "text": "Hello"})
    assert "3 records" in import_(state, records) and "0 records" in import_(state, records)


@pytest.mark.parametrize("version", [1, 2])
def test_an_item_never_becomes_a_version_of_another_type(ctx, state, version):
    draft = ctx.add_draft("Letter")
    note = [{"type": "note", "id": draft.id, "version": version, "text": "Keeps bees"}]
    assert "1 record" in import_(state, note) and "0 records" in import_(state, note)
    assert [each["name"] for each in ctx.recent_context()["active_drafts"]] == ["Letter"]
    assert [hit.type for hit in ctx.search("bees")] == ["note"]


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_turns(ctx, state, indent):
    turns = [{"role": "user", "content": "Yes"}, {"role": "assistant", "text": " "}] * 2
    turns[-1] = {"role": "assistant", "content": None}
    text = "\ufeff" + json.dumps(turns, indent=indent).replace("\n", "\r\n")
    told = import_(state, text)
    assert "2 records" in told and "2 blank turns" in told and "0 records" in import_(state, text)
    assert said(ctx) == ["Yes", "Yes"]


def test_a_bare_note(ctx, state):
    line = {"type": "note", "text": "Prefers mornings", "topic": "time", "pinned": True}
    assert "1 record" in import_(state, [line]) and "0 records" in import_(state, [line])
    (note,) = ctx.recent_context()["notes"]
    assert (note["text"], note["topic"]) == ("Prefers mornings", "time")


@pytest.mark.parametrize(
    "text",
    [
        "WEBVTT\n\n00:01.000 --> 00:04.000\n<v Ann>Hello",
        "1\n00:00:01,000 --> 00:00:04,000\nHello",
        "role,text\nuser,Hello",
        "[00:01] Ann: Hello",
        '["Hello"]',
        '{"messages": [{"role": "user", "content": "Hello"}]}',
    ],
)
def test_another_shape_is_refused_with_the_one_that_is_wanted(state, text):
    assert '{"role": "user", "text"' in import_(state, text, status=1)
    assert b"Hello" not in everything_on_disk(state)
