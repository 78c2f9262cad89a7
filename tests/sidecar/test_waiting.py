"""Turns that wait for the store, across the end of their call and of the sidecar."""

import asyncio
import json
import shutil
import signal
import sys
import threading
import time
from contextlib import ExitStack, asynccontextmanager

import pytest

from tests.helpers.chat import Conversation, chat_url
from tests.helpers.cli import run
from tests.helpers.files import everything_on_disk
from tests.helpers.line import database_down, journal_locked, until_metric
from tests.helpers.people import SECRET, Place, answer_to, calling, rpc
from tests.helpers.relay import eventually
from tests.helpers.sidecar import PATIENCE_SECONDS, as_command
from tests.helpers.standins.openai import script, serve_openai
from tests.sidecar.test_relay_openai import turns
from voice_context import StoreError
from voice_context._api.parts import parts_of
from voice_context._api.upkeep import erase_person, identify_call
from voice_context._base.person import PersonKey
from voice_context._base.times import utc_now
from voice_context._engines.transcript import Transcript
from voice_context._live.provider_call import ProviderCall
from voice_context._memory.store import Store
from voice_context._memory.waiting import drop_waiting
from voice_context._sidecar.keeper import Keeper

TALK = ["My boiler is a Vaillant", "Okay.", "It rattles at night", "Okay."]


@pytest.fixture(autouse=True)
def _brisk_keeper(monkeypatch):
    monkeypatch.setattr("voice_context._sidecar.keeper._TICK_SECONDS", 0.02)
    monkeypatch.setattr("voice_context._sidecar.keeper._SLOW_SECONDS", 0.05)
    monkeypatch.setattr("voice_context._base.background._FLUSH_SECONDS", 0.2)
    monkeypatch.setattr("voice_context._db.postgres_server._RETRY_SECONDS", 0.05)
    monkeypatch.setattr("voice_context._live.call._HANDOVER_SECONDS", 0.2)


@pytest.fixture
async def provider():
    async with serve_openai() as provider:
        yield provider


@pytest.fixture
def line(state, postgres):
    """On a database of its own, and on the real clock, which dates spans and erasures."""

    place = Place(state, utc_now, postgres.new_database())
    place.down = lambda: database_down(postgres, place.database)
    return place


@pytest.fixture
def kept(monkeypatch):
    """The writes of each call that a keeper looks after."""
    calls, look_after = set(), Keeper.look_after
    monkeypatch.setattr(
        Keeper, "look_after", lambda self, each: calls.add(each) or look_after(self, each)
    )
    return calls


def files(place):
    return sorted(place.directory.glob("waiting/*.json"))


def on_disk(place):
    return "".join(path.read_text() for path in files(place))


async def talk(sidecar, provider, token, texts=TALK[::2], **ours):
    async with calling(sidecar, provider, token, **ours) as app:
        for text in texts:
            await answer_to(app, text)


async def stop_during_an_outage(line, provider):
    with line.down():
        async with line.sidecar(openai=provider.url) as sidecar:
            await talk(sidecar, provider, line.token("alice", "relay"), call="first")
    assert "Vaillant" in on_disk(line)


async def until_back(line):
    """An outage is remembered for a moment after the last attempt to connect has failed."""
    with line.context("alice") as alice:
        await eventually(lambda: not alice._memory.store.window().problem)


@asynccontextmanager
async def restarted(place, **options):
    async with place.sidecar(**options) as sidecar:
        await eventually(lambda: not files(place), PATIENCE_SECONDS)
        yield sidecar


async def restart(place):
    async with restarted(place):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
async def test_turns_outlast_the_process_and_are_stored_once(line, provider, stop, monkeypatch):
    monkeypatch.setenv("VOICE_CONTEXT_DATABASE", line.database)
    monkeypatch.setenv("VOICE_CONTEXT_TOKEN_SECRET", SECRET)
    options = ("--upstream-openai", provider.url, "--upstream-gemini", provider.url)
    with as_command(line.directory, *options, "--drain-seconds=0") as (process, sidecar):
        async with calling(sidecar, provider, line.token("alice", "relay")) as app:
            await answer_to(app, TALK[0])
            await eventually(lambda: line.turns("alice") == TALK[:2])
            with line.down():
                await answer_to(app, TALK[2])
                if stop == signal.SIGKILL:
                    await eventually(lambda: on_disk(line).count("store_turn") == 2)
                process.send_signal(stop)
                status = await asyncio.to_thread(process.wait, 2 * PATIENCE_SECONDS)
    assert status == (-stop if stop == signal.SIGKILL else 0)
    [file] = files(line)
    assert file.stat().st_mode & 0o777 == 0o600
    copy = file.read_bytes()
    await restart(line)
    file.write_bytes(copy)  # As if it had been killed just before it deleted the file.
    await restart(line)
    assert line.turns("alice") == TALK


async def test_they_wait_through_a_restart_into_the_same_outage(line, provider):
    await stop_during_an_outage(line, provider)
    with line.down():
        async with line.sidecar() as sidecar:
            await until_metric(sidecar, "turns_waiting", lambda count: count == len(TALK))
    async with restarted(line) as sidecar, rpc(sidecar, line.for_anyone("read")) as operator:
        [listed] = (await operator.call("list_people"))["people"]
    assert any("out of reach, and is back" in each["message"] for each in listed["problems"])
    assert listed["person"] == line.name("alice") and line.turns("alice") == TALK


@pytest.mark.parametrize("is_from_elsewhere", [False, True])
@pytest.mark.parametrize("how", ["session", "before", "erase"])
async def test_what_was_forgotten_or_erased_meanwhile_stays_out(
    line, provider, tmp_path, how, is_from_elsewhere
):
    with line.context("alice") as alice:
        alice.add_note("Has a boiler")
    await stop_during_an_outage(line, provider)
    with line.context("alice", tmp_path / "other" if is_from_elsewhere else None) as alice:
        await eventually(lambda: not alice._memory.window().problem)
        if how == "erase":
            erase_person(alice)
        else:
            alice.forget(**{how: "first" if how == "session" else line.clock()})
    assert bool(files(line)) == is_from_elsewhere
    await restart(line)
    assert line.turns("alice") == []


async def test_forgetting_another_call_spares_them(line, provider):
    await stop_during_an_outage(line, provider)
    with line.context("alice") as alice:
        await eventually(lambda: not alice._memory.window().problem)
        alice.forget(session="another")
    await restart(line)
    assert line.turns("alice") == TALK


async def test_a_locked_directory_is_waited_out_too(state, provider, monkeypatch):

    place = Place(state, utc_now)
    with place.context("alice") as alice, place.context("bob") as bob:
        with journal_locked(alice), journal_locked(bob), monkeypatch.context() as patch:
            patch.setattr(Store.transaction.__wrapped__, "__defaults__", (0.1,))
            async with place.sidecar(openai=provider.url) as sidecar:
                for person in ("alice", "bob"):
                    await talk(sidecar, provider, place.token(person, "relay"))
        erase_person(bob)
    assert len(files(place)) == 1
    await restart(place)
    assert (place.turns("alice"), place.turns("bob")) == (TALK, [])


async def test_an_ended_call_is_let_go_and_stored_when_the_database_is_back(
    line, provider, monkeypatch
):
    monkeypatch.setattr("voice_context._sidecar.keeper._RELEASE_SECONDS", 0.1)
    monkeypatch.setattr("voice_context._api.writes._KEEP_SECONDS", 0)
    async with line.sidecar(openai=provider.url) as sidecar:
        with line.down():
            await talk(sidecar, provider, line.token("alice", "relay"))
            await eventually(lambda: on_disk(line).count("store_turn") == len(TALK))
            await asyncio.sleep(0.3)
        await eventually(lambda: not files(line), PATIENCE_SECONDS)
    assert line.turns("alice") == TALK


async def test_secrets_are_masked_before_they_reach_the_disk(line, model):
    question = "What is the security code on the back of your card?"
    model.replies += [question, "Thanks."]
    with line.down():
        async with (
            serve_openai(script(question, "Thanks.")) as provider,
            line.sidecar(openai=provider.url, chat=model.url) as sidecar,
        ):
            texts = ["My card is 4111 1111 1111 1111", "It is 737"]
            await talk(sidecar, provider, line.token("alice", "relay"), texts)
            chat = Conversation(chat_url(sidecar, line.token("bob", "relay")))
            for text in texts:
                await chat.say(text)
    assert on_disk(line).count("Thanks.") == 2
    assert "1111 1111" not in on_disk(line) and "is 737" not in on_disk(line)
    await restart(line)
    assert line.turns("alice") == line.turns("bob") and len(line.turns("bob")) == 4


async def test_nothing_goes_to_disk_of_someone_who_is_known_to_have_paused(line, provider):
    with line.context("alice") as alice:
        alice.pause()
    async with (
        line.sidecar(openai=provider.url, inject=True) as sidecar,
        calling(sidecar, provider, line.token("alice", "relay")) as app,
    ):
        with line.down():
            await answer_to(app, TALK[0])
            async with calling(sidecar, provider, line.token("bob", "relay")) as other:
                await answer_to(other, TALK[2])
                await eventually(lambda: "rattles" in on_disk(line))
            assert b"Vaillant" not in everything_on_disk(line.directory)


async def test_nor_in_a_call_that_begins_during_the_outage(line, provider, monkeypatch):
    monkeypatch.setattr("voice_context._sidecar.people.IDLE", 0)
    async with line.sidecar(openai=provider.url) as sidecar:
        async with rpc(sidecar, line.token("alice", "write")) as client:
            await client.call("pause")
        with line.down():
            await talk(sidecar, provider, line.token("alice", "relay"), TALK[:1])
            await talk(sidecar, provider, line.token("bob", "relay"), TALK[2:3])
            await eventually(lambda: "rattles" in on_disk(line))
            assert b"Vaillant" not in everything_on_disk(line.directory)


async def test_talk_after_an_unseen_resume_waits_in_memory(line, provider, postgres, monkeypatch):
    monkeypatch.setattr("voice_context._sidecar.keeper._RELEASE_SECONDS", 0)
    async with line.sidecar(openai=provider.url) as sidecar:
        async with rpc(sidecar, line.token("alice", "write")) as client:
            await client.call("pause")
        # As another machine would.
        postgres.as_admin("UPDATE voice_context.state SET paused = FALSE", line.database)
        postgres.as_admin("DELETE FROM voice_context.withheld", line.database)
        with line.down():
            await talk(sidecar, provider, line.token("alice", "relay"))
            await talk(sidecar, provider, line.token("bob", "relay"), ["Good morning"])
            await eventually(lambda: "Good morning" in on_disk(line))
        await until_metric(sidecar, "turns_waiting", lambda count: count == 0)
        await eventually(lambda: not files(line), PATIENCE_SECONDS)
    assert line.turns("alice") == TALK


@pytest.mark.parametrize("is_live", [True, False])
async def test_a_forgotten_turn_leaves_the_messages_before_a_waiting_one(
    line, model, is_live, monkeypatch
):
    model.replies += ["Which make?", "Since when?", "I will send someone.", "Goodbye."]
    outage, store_request = threading.Event(), Transcript.store_request

    def fail_in_the_sidecar(*given, **named):
        if outage.is_set():
            raise StoreError("It is out of reach.")
        store_request(*given, **named)

    def forget():
        with line.context("alice") as alice:
            alice.forget(alice.search("Vaillant", type="turn")[0].id)

    monkeypatch.setattr(Transcript, "store_request", fail_in_the_sidecar)
    async with line.sidecar(chat=model.url) as sidecar:
        chat = Conversation(chat_url(sidecar, line.token("alice", "relay")))
        await chat.say("My boiler is broken")
        await chat.say("It is a Vaillant")
        await eventually(lambda: len(line.turns("alice")) == 4)
        outage.set()
        await chat.say("Since Monday")
        await eventually(lambda: "Vaillant" in on_disk(line))
        if is_live:
            await asyncio.to_thread(forget)
        await chat.say("Thank you")
    if not is_live:
        forget()
    assert "Thank you" in on_disk(line) and "Vaillant" not in on_disk(line)
    outage.clear()
    await restart(line)
    assert line.turns("alice") == [text for text in chat.talk if "Vaillant" not in text]


async def test_the_first_part_of_a_card_number_does_not_stay_on_disk(line, provider):
    with line.down():
        async with (
            line.sidecar(openai=provider.url) as sidecar,
            calling(sidecar, provider, line.token("alice", "relay")) as app,
        ):
            await answer_to(app, "4539 1488")
            await eventually(lambda: "4539 1488" in on_disk(line))
            await answer_to(app, "0343 6467")
    assert "4539 1488" not in on_disk(line)
    await restart(line)
    assert line.turns("alice") == ["[masked]", "Okay."] * 2


async def test_a_resume_is_noticed_before_the_next_turn(line, provider, kept):
    with line.context("alice") as alice, ExitStack() as outage:
        alice.pause()
        async with (
            line.sidecar(openai=provider.url) as sidecar,
            calling(sidecar, provider, line.token("alice", "relay")) as app,
        ):
            await answer_to(app, "Off the record")
            await until_metric(sidecar, "turns_waiting", lambda count: count == 0)
            alice.resume()
            await eventually(lambda: not any(each.call.origin().seems_paused for each in kept))
            outage.enter_context(line.down())
            await answer_to(app, TALK[0])
    await restart(line)
    assert line.turns("alice") == TALK[:2]


async def test_what_is_forgotten_during_the_call_does_not_return_to_the_disk(line, provider):
    with line.down():
        async with (
            line.sidecar(openai=provider.url) as sidecar,
            calling(sidecar, provider, line.token("alice", "relay")) as app,
        ):
            await answer_to(app, TALK[0])
            await eventually(lambda: on_disk(line).count("store_turn") == 2)
            # As `forget` does, on a machine that can reach the database.
            drop_waiting(line.directory, PersonKey.of(line.name("alice")), None, None)
            await answer_to(app, TALK[2])
    assert "rattles" in on_disk(line) and "Vaillant" not in on_disk(line)


@pytest.mark.parametrize("stored", [0, 3])
async def test_a_chat_call_waits_without_its_whole_history(line, model, stored):
    said = [f"Room {name} has a leak" for name in "ABCDEFGH"]
    model.replies += [f"I have noted leak {name}." for name in "ABCDEFGH"]
    with ExitStack() as outage:
        async with line.sidecar(chat=model.url) as sidecar:
            chat = Conversation(chat_url(sidecar, line.token("alice", "relay")))
            for number, text in enumerate(said):
                if number == stored:
                    await until_metric(sidecar, "turns_waiting", lambda count: count == 0)
                    outage.enter_context(line.down())
                await chat.ask(text[:10])  # A guess, while they are still speaking.
                model.replies.insert(0, f"Leak number {number} is noted.")
                await chat.say(text)
    assert on_disk(line).count(said[0]) <= (0 if stored else 4)
    await restart(line)
    assert line.turns("alice") == chat.talk


async def test_a_chat_call_that_went_on_elsewhere_is_stored_once(line, model, tmp_path):
    model.replies += ["Which make?", "Since when?", "I will send someone."]
    with line.down():
        async with line.sidecar(chat=model.url) as sidecar:
            chat = Conversation(chat_url(sidecar, token := line.token("alice", "relay")))
            await chat.say("My boiler is broken")
            await chat.say("It is a Vaillant")
    await until_back(line)
    async with line.sidecar(tmp_path / "other", chat=model.url) as sidecar:
        chat.base_url = chat_url(sidecar, token)
        await chat.say("Since Monday")
    await restart(line)
    assert sorted(line.turns("alice")) == sorted(chat.talk)


@pytest.mark.parametrize("is_identified", [True, False])
async def test_an_anonymous_calls_turns_go_only_to_whoever_it_was_given_to(
    line, provider, postgres, is_identified
):

    token = line.for_anyone("relay")
    with ExitStack() as outage:
        async with (
            line.sidecar(openai=provider.url) as sidecar,
            calling(sidecar, provider, token, call="c1") as app,
        ):
            if is_identified:
                async with rpc(sidecar, line.token("alice", "write")) as backend:
                    await backend.call("identify", call="c1")
            outage.enter_context(line.down())
            await answer_to(app, TALK[0])
    await restart(line)
    assert line.turns("alice") == TALK[:2] * is_identified
    stored = postgres.as_admin("SELECT count(*) FROM voice_context.turns", line.database)
    assert stored == [(2 * is_identified,)]


async def test_identifying_a_call_leaves_its_waiting_turns_for_the_person(line, provider):
    with ExitStack() as outage:
        async with (
            line.sidecar(openai=provider.url) as sidecar,
            calling(sidecar, provider, line.for_anyone("relay"), call="c1") as app,
        ):
            await answer_to(app, TALK[0])
            await until_metric(sidecar, "turns_waiting", lambda count: count == 0)
            outage.enter_context(line.down())
            await answer_to(app, TALK[2])
    await until_back(line)
    with line.context("alice") as alice:
        identify_call(alice, "c1", with_zone=False)
    await restart(line)
    assert line.turns("alice") == TALK


async def test_a_stop_that_loses_turns_is_a_failure(line, provider):
    line.directory.mkdir(parents=True)
    (line.directory / "waiting").write_text("A file, where the folder would go.")
    with line.down(), pytest.raises(StoreError, match="neither stored nor kept: 4"):
        async with line.sidecar(openai=provider.url) as sidecar:
            await talk(sidecar, provider, line.token("alice", "relay"))


async def test_after_a_week_they_are_not_stored_and_that_is_a_failure(line, provider):
    await stop_during_an_outage(line, provider)
    [file] = files(line)
    content = json.loads(file.read_text())
    content["origin"]["opened_at"] = time.time() - 8 * 86_400
    file.write_text(json.dumps(content))
    with pytest.raises(StoreError, match="neither stored nor kept: 4"):
        await restart(line)
    await until_back(line)
    assert line.turns("alice") == []


async def test_a_damaged_file_is_left_and_holds_up_no_other(line, provider, caplog):
    await stop_during_an_outage(line, provider)
    [file] = files(line)
    damaged = shutil.copy(file, file.with_name("0" + file.name))
    damaged.write_text(file.read_text()[:-9])
    async with line.sidecar():
        await eventually(lambda: files(line) == [damaged], PATIENCE_SECONDS)
    assert line.turns("alice") == TALK and f"{damaged} is damaged" in caplog.text


async def test_they_do_not_go_into_a_directory_for_lack_of_a_setting(line, provider, caplog):
    await stop_during_an_outage(line, provider)
    async with Place(line.directory, line.clock).sidecar():
        await eventually(lambda: "with its `database` setting again" in caplog.text)
    assert "Turns of 1 call wait" in run("doctor", "--dir", line.directory).stdout
    await restart(line)
    assert line.turns("alice") == TALK


async def test_an_interruption_is_kept_with_its_turn(line):

    with line.down(), line.context("alice", capture_tools=["*"]) as alice:
        line.directory.mkdir()
        keeper, call = Keeper(parts_of(alice)), ProviderCall(alice)
        keeper.look_after(call.writes)
        call.record("assistant", "The engineer can come on", key="reply")
        call.mark_interrupted("reply")
        call.record_tool_result("slots", {"day": "Friday"}, ["9:00", "14:00"])
        call.end(None)
        await keeper.close()
    assert "engineer" in on_disk(line)
    await restart(line)
    with line.context("alice") as alice:
        assert turns(alice) == [("assistant", "The engineer can come on", True)]
        assert "14:00" in json.dumps(alice.recent_context())
