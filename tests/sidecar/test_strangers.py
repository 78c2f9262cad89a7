"""What must not pass from one caller to another: a withheld number's memory, and a handle."""

import threading
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from tests.helpers.chat import Conversation, chat_url, post, user
from tests.helpers.line import database_down
from tests.helpers.people import Place, answer_to, calling
from tests.helpers.relay import eventually
from tests.helpers.standins.gemini import Gemini, serving
from tests.sidecar import test_relay_gemini as google
from voice_context import RemoteContext, VoiceContext, VoiceContextError
from voice_context._base.recent import Recent
from voice_context._base.times import utc_now
from voice_context._memory import handles

DOG = "My dog is called Biscuit."


@pytest.mark.parametrize("number", ["anonymous", "null", "+266696687", "sip:anonymous@x.invalid"])
async def test_a_withheld_number_in_the_url_names_nobody(folder, model, provider, number):
    with VoiceContext(folder.directory, clock=folder.clock, person=number) as stranger:
        stranger.add_note(DOG)
    token = f"{folder.for_anyone('relay')}/for/{quote(number)}"
    async with folder.sidecar(chat=model.url, openai=provider.url, inject=True) as sidecar:
        await Conversation(chat_url(sidecar, token)).say("Who is my dog?")
        assert "Biscuit" not in model.told
        url = chat_url(sidecar, folder.for_anyone("relay"))
        await Conversation(url, headers={"X-OpenWebUI-User-Id": number}).say("Who is my dog?")
        assert "Biscuit" not in model.told
        async with calling(sidecar, provider, token) as app:
            assert "Biscuit" not in await answer_to(app, "Who is my dog?")
        url = f"{sidecar.rpc_url}?person={number}"  # There a bare + is read as a space.
        refused = pytest.raises(VoiceContextError, match="names nobody")
        with RemoteContext(url, folder.for_anyone("write")) as remote, refused:
            await remote.aio.search("dog")


async def test_a_withheld_number_does_not_open_the_tokens_own_memory(folder, model):
    with folder.context("alice") as alice:
        alice.add_note(DOG)
    async with folder.sidecar(chat=model.url) as sidecar:
        url = chat_url(sidecar, folder.token("alice", "relay"))
        withheld = {"Voice-Context-Person": "anonymous"}
        assert (await post(url, [user("Who is my dog?")], headers=withheld)).status_code == 403


class Dialler:
    def __init__(self, place, sidecar, gemini):
        self.place, self.sidecar, self.gemini = place, sidecar, gemini

    def dial(self, person, **resumption):
        sidecar = self.sidecar
        url = sidecar.gemini_url.replace(sidecar.tokens.relay, self.place.token(person, "relay"))
        theirs = SimpleNamespace(gemini_url=url, ca_file=sidecar.ca_file)
        return google.connect(theirs, session_resumption=resumption)

    async def handle_of(self, person):
        async with self.dial(person) as app:
            handle = self.gemini.call.offer_handle()
            await google.next_message(app)
        handles._waiting.flush()
        return handle

    async def resumes(self, person, handle):
        async with self.dial(person, handle=handle):
            return handle in str(await eventually(lambda: self.gemini.call.setup))


@pytest.fixture
async def phone(state, postgres, monkeypatch):
    monkeypatch.setattr("voice_context._db.postgres_server._RETRY_SECONDS", 0)
    place = Place(state, utc_now, postgres.new_database())
    async with serving(Gemini()) as gemini, place.sidecar(gemini=gemini.url) as sidecar:
        phone = Dialler(place, sidecar, gemini)
        phone.outage = lambda: database_down(postgres, place.database)
        phone.as_another_sidecar = lambda: monkeypatch.setattr(handles, "_seen", Recent())
        yield phone


async def test_in_an_outage_only_a_handle_known_as_the_callers_passes(phone):
    before = await phone.handle_of("alice")
    with phone.outage():
        during = await phone.handle_of("alice")
        for handle in (before, during):
            assert not await phone.resumes("bob", handle)
            assert await phone.resumes("alice", handle)
        phone.as_another_sidecar()
        assert not await phone.resumes("bob", before)


async def test_a_handle_from_an_outage_is_known_to_other_sidecars_afterwards(phone):
    with phone.outage():
        handle = await phone.handle_of("alice")
    await phone.handle_of("carol")
    phone.as_another_sidecar()
    assert not await phone.resumes("bob", handle)
    assert await phone.resumes("alice", handle)


async def test_nor_does_a_handle_pass_while_the_store_is_silent(phone, monkeypatch):
    handle, answered = await phone.handle_of("alice"), threading.Event()
    monkeypatch.setattr("voice_context._live.provider_call._CHECK_SECONDS", 0.5)
    monkeypatch.setattr(handles._waiting, "flush", answered.wait)
    try:
        assert not await phone.resumes("bob", handle)
    finally:
        answered.set()
