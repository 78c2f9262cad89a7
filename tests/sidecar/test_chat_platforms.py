"""Each platform's requests, through the real proxy to a strict chat server.

The fixture says which parts come from an SDK's types. How a platform treats its history comes only
from its documentation and from developers' reports. No hosted platform was reached.
"""

import json
import logging
import re
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from tests.helpers.chat import KEY, SYSTEM, assistant, chat_url, user, words_of
from tests.helpers.relay import eventually
from voice_context import VoiceContext

ROOT = Path(__file__).parents[2]
PLATFORMS = json.loads((ROOT / "tests/fixtures/platforms.json").read_text())["chat"]
NUMBER = PLATFORMS["vapi"]["typed_fields"]["customer"]["number"]
GREETING, DOG, QUESTION = "Hello, how can I help?", "My dog is called Biscuit.", "Who is my dog?"

each_platform = pytest.mark.parametrize("name", PLATFORMS)


class Call:
    """A call on a platform that is set up as the manual says."""

    def __init__(self, model, base_url, name, id, person):
        if person and "PERSON" not in PLATFORMS[name]["headers"].values():
            base_url = base_url.replace("/chat/", f"/for/{quote(person)}/chat/")
        ours = {"BASE": base_url, "KEY": KEY, "MODEL": "m", "CALL": id, "PERSON": person}
        filled = re.sub("|".join(ours), lambda word: ours[word[0]], json.dumps(PLATFORMS[name]))
        self.model, self.shape, self.history = model, json.loads(filled), [assistant(GREETING)]

    async def post(self, messages, reply, **more):
        shape, self.model.replies = self.shape, [reply]
        messages = [each | shape.get("in_messages", {}) for each in messages]
        body = {"model": "m", "stream": True, "messages": messages}
        body |= shape.get("fields", {}) | shape.get("typed_fields", {}) | more
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=20) as client:
            response = await client.post(shape["url"], json=body, headers=shape["headers"])
        assert words_of(response) == reply
        return response

    async def guess(self, words, reply):
        """A request whose exchange the platform then drops."""
        return await self.post([SYSTEM, *self.history, user(words)], reply)

    async def say(self, words, reply, *, kept_as=None):
        await self.guess(words, reply)
        self.history += [user(words), assistant(kept_as or reply)]


@pytest.fixture
async def call_on(folder, model):
    async with folder.sidecar(chat=model.url) as sidecar:
        url = chat_url(sidecar, folder.for_anyone("relay"))
        yield lambda name, id="call-1", person=NUMBER: Call(model, url, name, id, person)


@pytest.fixture
def stored(folder):
    """Waits for the last words, and gives what was said in each of the caller's conversations."""

    def conversations():
        with (
            VoiceContext(folder.directory, clock=folder.clock, person=NUMBER) as ctx,
            ctx._memory.store.snapshot() as journal,
        ):
            turns = sorted(journal.turns.everything(), key=lambda turn: turn.at)
        sessions = dict.fromkeys(turn.session for turn in turns)
        return [[turn.text for turn in turns if turn.session == each] for each in sessions]

    async def stored(last_words):
        await eventually(lambda: any(last_words in each for each in conversations()))
        return conversations()

    return stored


@each_platform
def test_the_manual_gives_these_settings(name):
    manual = (ROOT / "docs/platforms.md").read_text(encoding="utf-8")
    row = re.search(rf"(?im)^\| (kyutai )?{name.replace('-', ' ')}.*", manual)[0]
    assert dict(re.findall(r"`([^`]+)`: `([^`]+)`", row)) == {
        key: "true" if value is True else value
        for key, value in PLATFORMS[name]["settings"].items()
    }


@each_platform
async def test_a_call_is_known_in_that_persons_next(call_on, model, stored, clock, name):
    call = call_on(name)
    await call.say(DOG, "A fine name.")
    await call.say("Book him in for Friday.", "He is booked.")
    clock.advance(minutes=1)

    await call_on(name, "call-2").say(QUESTION, "You told me.")
    assert DOG in model.told
    await call_on(name, "call-3", person="+12025550199").say(QUESTION, "I do not know.")
    assert "Biscuit" not in json.dumps(model.bodies[-1])

    assert await stored("You told me.") == [
        [GREETING, DOG, "A fine name.", "Book him in for Friday.", "He is booked."],
        [GREETING, QUESTION, "You told me."],
    ]


@each_platform
async def test_the_model_and_the_log_get_nothing_of_the_platforms(call_on, model, caplog, name):
    caplog.set_level(logging.DEBUG, "voice_context")
    await call_on(name).say(DOG, "A fine name.")

    messages = [SYSTEM, assistant(GREETING), user(DOG)]
    assert model.bodies == [{"model": "m", "stream": True, "messages": messages}]
    (request,) = model.requests
    assert request.url.query == ""
    assert {*map(str.lower, PLATFORMS[name]["headers"])} & {*request.headers} == {"authorization"}
    assert "private" not in caplog.text


@pytest.mark.parametrize(
    ("name", "nobody"), [*((name, "") for name in PLATFORMS), ("elevenlabs", "anonymous")]
)
async def test_callers_who_are_not_named_share_nothing(call_on, model, name, nobody):
    """Vapi's body still has the number. ElevenLabs' header is empty, or has a withheld one."""
    await call_on(name).say(DOG, "A fine name.")
    await call_on(name, "call-2", person=nobody).say("My cat is called Pepper.", "Noted.")
    await call_on(name, "call-3", person=nobody).say("Who are my dog and my cat?", "I do not know.")

    assert not re.search("Biscuit|Pepper", json.dumps(model.bodies[-1]))


@pytest.mark.parametrize("name", ["vapi", "elevenlabs", "tavus"])
async def test_asking_while_the_person_speaks_stores_one_turn(call_on, stored, name):
    call = call_on(name)
    await call.guess("My dog", "What about him?")
    await call.guess("My dog is cold", "Get him a coat.")
    await call.say(DOG, "A fine name.")
    await call.guess("Book him in", "For when?")
    await call.say("Book him in for Friday.", "He is booked.")

    assert await stored("He is booked.") == [
        [GREETING, DOG, "A fine name.", "Book him in for Friday.", "He is booked."]
    ]


@pytest.mark.parametrize(
    ("name", "heard"),
    [
        ("elevenlabs", "We open at 9, and..."),
        ("unmute", "We open at 9, and"),
        ("vapi", "We open at nine and"),  # By default it transcribes its own speech.
    ],
)
async def test_an_interrupted_reply_is_stored_as_heard(call_on, stored, name, heard):
    call = call_on(name)
    await call.say("When are you open?", "We open at 9, and close at 6 on weekdays.", kept_as=heard)
    await call.say("Nine is fine.", "See you then.")

    assert await stored("See you then.") == [
        [GREETING, "When are you open?", heard, "Nine is fine.", "See you then."]
    ]


@pytest.mark.parametrize("name", ["agora", "deepgram"])
async def test_a_history_that_slides_is_stored_whole(call_on, model, stored, name):
    call, said = call_on(name), [GREETING]
    for n, words in enumerate([DOG, "Yes.", "Make it Friday.", "Yes.", "At noon.", QUESTION]):
        if words == QUESTION:
            await stored(said[-1])
        del call.history[:-2]
        await call.say(words, f"Answer {n}.")
        said += [words, f"Answer {n}."]

    assert DOG in model.told
    assert await stored("Answer 5.") == [said]


async def test_unmutes_mark_for_silence_is_not_stored(call_on, stored):
    call = call_on("unmute")
    await call.say(DOG, "A fine name.")
    await call.say("...", "Are you there?")
    await call.say("Yes, sorry.", "No matter.")

    assert await stored("No matter.") == [
        [GREETING, DOG, "A fine name.", "Are you there?", "Yes, sorry.", "No matter."]
    ]


@pytest.mark.parametrize("is_unmute", [True, False])
async def test_only_the_hello_that_unmute_makes_up_is_left_out(call_on, model, stored, is_unmute):
    basics = "# BASICS\n\nYou're in a speech conversation with a human user. Their text is…"
    call = call_on("unmute")
    messages = [SYSTEM | {"content": basics} if is_unmute else SYSTEM]
    for words, reply in ("Hello.", GREETING), ("Hello.", "Yes?"), (DOG, "A fine name."):
        await call.post([*messages, user(words)], reply)
        messages += [user(words), assistant(reply)]

    assert model.bodies[-1]["messages"][1] == user("Hello.")
    assert await stored("A fine name.") == [
        ["Hello.", GREETING, "Hello.", "Yes?", DOG, "A fine name."][is_unmute:]
    ]


async def test_open_webuis_request_for_a_title_is_no_turn(call_on, model, stored):
    call, task = call_on("open-webui"), user(f"### Task:\nGive this chat a title.\nUSER: {DOG}")
    await call.say(DOG, "A fine name.")
    await call.post([task], "Pets", stream=False)
    assert model.bodies[-1]["messages"] == [task]
    await call.say("Thank you.", "You are welcome.")

    assert await stored("You are welcome.") == [
        [GREETING, DOG, "A fine name.", "Thank you.", "You are welcome."]
    ]


async def test_hume_gets_no_fingerprint_to_take_for_the_calls_id(call_on):
    assert "fp_1" in (await call_on("vapi").guess(DOG, "A fine name.")).text
    assert "fp_1" not in (await call_on("hume").guess(DOG, "A fine name.")).text
