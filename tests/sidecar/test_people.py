"""One sidecar for many people, in a directory and in a database."""

import asyncio
import gc
import json
import logging
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path
from types import SimpleNamespace

import jwt
import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.helpers.cli import run
from tests.helpers.files import events
from tests.helpers.people import SECRET, Place, answer_to, calling, relay_refusal, relay_url, rpc
from tests.helpers.postgres import PASSWORD
from tests.helpers.relay import eventually, relay
from tests.helpers.sidecar import as_command
from tests.helpers.standins.gemini import Gemini, serving
from tests.helpers.standins.openai import KEY
from tests.sidecar import test_relay_gemini as google
from tests.sidecar.test_access import get_page, handshake_status
from voice_context import LiveCall, RemoteContext, StoreError, VoiceContext
from voice_context._api.upkeep import erase_person
from voice_context._sidecar import people
from voice_context._sidecar.files import load_signer

ROOT = Path(__file__).parents[2]


# People are kept apart.


async def test_no_word_crosses_between_two_calls(place, provider):
    async with place.sidecar(openai=provider.url, inject=True) as sidecar:
        for person, what in ("alice", "Collect the insulin"), ("bob", "Sell the trombone"):
            async with rpc(sidecar, place.token(person, "write")) as client:
                await client.call("set_pending", what=what)
        async with (
            calling(sidecar, provider, place.token("alice", "relay")) as alice,
            calling(sidecar, provider, place.token("bob", "relay")) as bob,
            calling(sidecar, provider, sidecar.tokens.relay) as owner,
        ):
            assert "insulin" in await answer_to(alice, "I have diabetes")
            assert "trombone" in await answer_to(bob, "I quit the orchestra")
            await answer_to(owner, "Hello")
        async with calling(sidecar, provider, place.token("alice", "relay")) as again:
            await eventually(lambda: "diabetes" in str(again.call.injections))
    hers = str([alice.call.items, again.call.items, place.turns("alice")])
    his, owners = str([bob.call.items, place.turns("bob")]), str(owner.call.items)
    assert "I have diabetes" in place.turns("alice") and "I quit the orchestra" in his
    assert not any(word in his + owners for word in ("insulin", "diabetes"))
    assert not any(word in hers + owners for word in ("trombone", "orchestra"))


async def test_a_write_on_one_sidecar_reaches_a_call_on_another(
    tmp_path, clock, database, provider
):
    place = Place(tmp_path / "first", clock, database)
    async with (
        place.sidecar() as first,
        place.sidecar(tmp_path / "second", openai=provider.url, inject=True) as second,
        calling(second, provider, place.token("alice", "relay")) as alice,
    ):
        with RemoteContext(first.rpc_url, place.token("alice", "write")) as remote:
            await remote.aio.add_result("The refund went through")
        await eventually(lambda: "refund" in str(alice.call.injections))
    assert not [*tmp_path.glob("*/person-*"), *tmp_path.glob("*/token-secret")]


async def test_erasing_a_person_during_their_call(place, provider):
    async with place.sidecar(openai=provider.url, inject=True) as sidecar:
        with place.context("alice") as context:
            context.set_pending("Collect the insulin")
            async with calling(sidecar, provider, place.token("alice", "relay")) as alice:
                await answer_to(alice, "I have diabetes")
                await eventually(lambda: len(place.turns("alice")) == 2)
                assert await asyncio.to_thread(erase_person, context) == 3
                assert "insulin" not in await answer_to(alice, "And asthma")
        async with calling(sidecar, provider, place.token("alice", "relay")) as later:
            await answer_to(later, "A fresh start")
    seen = str([later.call.items, place.turns("alice")])
    assert "A fresh start" in place.turns("alice")
    assert not any(word in seen for word in ("insulin", "diabetes", "asthma"))


async def test_a_person_who_was_erased_while_idle_starts_afresh(place):
    async with place.sidecar() as sidecar:
        async with rpc(sidecar, place.token("alice", "write")) as client:
            await client.call("add_result", subject="Insulin ordered")
        with place.context("alice") as context:
            erase_person(context)
        async with rpc(sidecar, place.token("alice", "write")) as client:
            assert "Insulin" not in str(await client.call("recent_context"))
            await client.call("add_result", subject="Tea ordered")
            found = await client.call("search", query="ordered")
    assert len(found) == 1 and "Tea" in str(found)


async def test_a_resumption_handle_continues_only_its_own_persons_call(place):
    with place.context("alice") as alice, place.context("bob") as bob:
        alice.add_draft("Insulin diary", text="Monday")
        async with (
            serving(Gemini(clock=place.clock)) as gemini,
            place.sidecar(gemini=gemini.url, inject=True) as sidecar,
        ):

            def dial(person, **resumption):
                url = sidecar.gemini_url.replace(sidecar.tokens.relay, place.token(person, "relay"))
                theirs = SimpleNamespace(gemini_url=url, ca_file=sidecar.ca_file)
                return google.connect(theirs, session_resumption=resumption)

            async with dial("alice") as app:
                handle = gemini.call.offer_handle()
                await google.next_message(app)
            await eventually(lambda: gemini.call.closed)
            async with dial("bob", handle=handle):
                await eventually(lambda: gemini.call.setup)
            assert handle not in str(gemini.call.setup) and "Insulin" not in gemini.call.context
            assert "not_resumed" in str(await eventually(lambda: events(bob, "problem")))
            async with dial("alice", handle=handle):
                await eventually(lambda: handle in str(gemini.call.setup))


async def test_a_sideband_is_its_tokens_persons_and_outlasts_the_connection(
    place, provider, monkeypatch
):
    monkeypatch.setattr(people, "IDLE", 0)
    call = provider.dial("rtc_1")
    async with place.sidecar(openai=provider.url) as sidecar:
        async with rpc(sidecar, place.token("alice", "write")) as client:
            await client.call("set_pending", what="Collect the insulin")
            await client.call("attach", call_id="rtc_1", api_key=KEY, transcribe=True)
        await eventually(
            lambda: call.injections and call.session["audio"]["input"]["transcription"]
        )
        call.say("I have diabetes")
        await eventually(lambda: "I have diabetes" in place.turns("alice"))
    assert "insulin" in call.injections[0] and "I have diabetes" not in place.turns(None)


async def test_a_remote_call_keeps_its_tools_results_for_its_person(place):
    async with place.sidecar() as sidecar:
        token = place.token("alice", "write")
        with RemoteContext(sidecar.rpc_url, token, capture_tools=["order_*"]) as remote:
            async with LiveCall(remote) as call:
                call.record_tool_result("weather", {}, "Sleet")
                call.record_tool_result("order_status", {"id": 7}, "The trombone has shipped")
    with place.context("alice") as hers, place.context("bob") as his:
        assert hers.search("trombone") and not hers.search("sleet") and not his.search("trombone")


async def test_a_persons_token_reads_no_file_of_the_sidecars_machine(folder, tmp_path):
    (path := tmp_path / "private.txt").write_text("Marmalade")
    async with folder.sidecar() as sidecar, rpc(sidecar, folder.token("a", "write")) as client:
        draft = await client.call("add_draft", name="Mine", path=str(path))
        seen = [await client.call("_page.record", id=draft["id"])]
        for tool in await client.call("list_tools"):
            arguments = {"id": draft["id"]}
            seen.append(await client.call("call_tool", name=tool["name"], arguments=arguments))
    assert "Mine" in str(seen) and "Marmalade" not in str(seen)


# What a token opens.


async def test_each_grant_opens_only_its_own_doors(folder):
    async with folder.sidecar() as sidecar:
        relaying, reading, writing = (folder.token("a", g) for g in ("relay", "read", "write"))
        assert await handshake_status(f"{sidecar.rpc_url}?token={relaying}") == 403
        assert (await get_page(sidecar, relaying))[0] == 403
        for token in (reading, writing):
            assert (await get_page(sidecar, token))[0] == 200
            assert (await relay_refusal(sidecar, token))[0] == 403
        async with rpc(sidecar, reading) as client:
            assert (await client.error_of("reset"))["code"] == -32001


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"exp": 1}, "expired"),
        ({"exp": None}, "`exp`"),
        ({"exp": "never"}, "`exp`"),
        ({"exp": 1_900_000_000_000}, "`exp`"),
        ({"exp": float("nan")}, "`exp`"),
        ({"nbf": 9_000_000_000}, "`nbf`"),
        ({"aud": "billing"}, "`aud`"),
        ({"sub": None}, "`sub`"),
        ({"sub": ""}, "`sub`"),
        ({"sub": 7}, "`sub`"),
        ({"grant": "admin"}, "`grant`"),
        ({"secret": SECRET[::-1]}, "not signed"),
        ({"secret": None, "algorithm": "none"}, "not signed"),
    ],
)
async def test_a_bad_token_is_told_why(folder, changes, cause):
    async with folder.sidecar() as sidecar:
        status, text = await get_page(sidecar, token := folder.token("alice", "read", **changes))
        assert status == 401 and cause in text and token not in text
        status, text = await relay_refusal(sidecar, folder.token("alice", "relay", **changes))
        assert status == 403 and cause in text


async def test_expiry_ends_a_connection_but_never_a_call(folder, provider):
    reading, relaying = folder.token("alice", "read"), folder.token("alice", "relay")
    async with (
        folder.sidecar(openai=provider.url) as sidecar,
        calling(sidecar, provider, relaying) as alice,
        rpc(sidecar, reading) as client,
        rpc(sidecar, sidecar.tokens.read) as owner,
    ):
        folder.clock.advance(minutes=11)
        with pytest.raises(ConnectionClosed, match=r"1008.*expired"):
            await client.receive()
        assert await answer_to(alice, "Still there?") and await owner.call("recent_context")
        assert "expired" in (await relay_refusal(sidecar, relaying))[1]
    assert "Still there?" in folder.turns("alice")


async def test_a_remote_context_says_why_it_is_turned_away(folder, monkeypatch, caplog):
    monkeypatch.setattr(people, "EACH", 1)
    token = folder.token("alice", "write") + "\n"  # As `voice-context token` prints it.
    async with folder.sidecar() as sidecar:
        with RemoteContext(sidecar.rpc_url, token, read_seconds=10) as remote:
            await remote.aio.add_note("In time")
            with RemoteContext(sidecar.rpc_url, token, read_seconds=10) as second:
                assert "already has 1 connections" in (await second.aio.recent_context())["error"]
            folder.clock.advance(minutes=11)
            await eventually(lambda: "The token has expired" in caplog.text)
            with pytest.raises(StoreError, match="The token has expired"):
                await remote.aio.add_note("Too late")


async def test_a_token_reaches_neither_the_provider_nor_the_log(folder, caplog):
    caplog.set_level(logging.DEBUG, "voice_context")
    token, requests = folder.token("alice", "relay"), []

    async def note(socket):
        requests.append((socket.request.path, dict(socket.request.headers)))

    async with serve(note, "127.0.0.1", 0) as upstream:
        port = upstream.sockets[0].getsockname()[1]
        async with folder.sidecar(openai=f"ws://127.0.0.1:{port}") as sidecar:
            url = f"{relay_url(sidecar, token)}/realtime"
            headers = {"X-Original-URI": url, "X-Other": "kept"}
            async with connect(url, proxy=None, additional_headers=headers) as socket:
                await socket.wait_closed()
    assert "kept" in str(requests)
    assert token not in str(requests) + caplog.text and SECRET not in caplog.text


# Bounds.


async def test_one_person_cannot_use_everything_up(folder, provider, monkeypatch):
    monkeypatch.setattr(people, "EACH", 1)
    reading, relaying = folder.token("alice", "read"), folder.token("alice", "relay")
    async with (
        folder.sidecar(openai=provider.url) as sidecar,
        rpc(sidecar, reading),
        calling(sidecar, provider, relaying),
    ):
        assert await handshake_status(f"{sidecar.rpc_url}?token={reading}") == 429
        assert (await relay_refusal(sidecar, relaying))[0] == 429
        async with AsyncExitStack() as stack:
            for token in (folder.token("bob", "relay"), *[sidecar.tokens.relay] * 2):
                await stack.enter_async_context(calling(sidecar, provider, token))


@pytest.mark.skipif(sys.platform != "linux", reason="It counts /proc/self/fd.")
async def test_nothing_is_kept_of_people_who_have_left(place, provider, monkeypatch):
    monkeypatch.setattr(people, "IDLE", 1)
    gc.collect()
    gc.freeze()  # So that each count looks only at this test's objects.

    def held():
        gc.collect()
        contexts = sum(issubclass(type(each), VoiceContext) for each in gc.get_objects())
        return contexts, threading.active_count(), len(os.listdir("/proc/self/fd"))

    async with place.sidecar(openai=provider.url, inject=True) as sidecar:
        for number in range(25):
            token = place.token(f"caller {number}", "relay")
            async with calling(sidecar, provider, token) as app:
                await answer_to(app, "Hello")
            if number == 2:
                most = [count + slack for count, slack in zip(held(), (0, 5, 15), strict=True)]
        await eventually(lambda: all(map(int.__le__, held(), most)))
    assert "Hello" in place.turns("caller 3")


# The command, and the secret.


async def test_the_directorys_own_secret_lasts_until_it_is_rotated(ctx, state):
    token = run("token", "Zoë/../x", "--grant", "write", "--ttl", "2h", "--dir", state).stdout
    assert token.count("\n") == 1
    assert sys.platform == "win32" or stat.S_IMODE((state / "token-secret").stat().st_mode) == 0o600
    for _ in range(2):
        async with relay(ctx) as sidecar, rpc(sidecar, token.strip()) as client:
            await client.call("add_result", subject="Tea ordered")
    with VoiceContext(state, person="Zoë/../x") as hers:
        assert hers.search("tea") and not ctx.search("tea")
    async with relay(ctx, rotate_tokens=True) as sidecar:
        assert (await get_page(sidecar, token.strip()))[0] == 401


def test_all_who_race_to_make_the_secret_get_the_same(state):
    with ThreadPoolExecutor(8) as pool:
        tokens = pool.map(lambda _: load_signer(state, None).issue("a", "read", 1), range(8))
    assert [load_signer(state, None).verify(token, 0).person for token in tokens] == ["a"] * 8


def test_with_a_shared_secret_the_command_needs_no_directory(tmp_path):
    env = {"VOICE_CONTEXT_TOKEN_SECRET": SECRET}
    token = run("token", "alice", "--grant", "relay", env=env, cwd=tmp_path).stdout.strip()
    claims = jwt.decode(token, SECRET, ["HS256"])
    assert (claims["sub"], claims["grant"]) == ("alice", "relay") and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "secret", "cause"),
    [
        (["token", "alice", "--grant", "read"], "hunter2", "at least 32 bytes"),
        (["serve", "--port", "0"], "hunter2", "at least 32 bytes"),
        (["token", "", "--grant", "read"], SECRET, "1 to 400 characters"),
        (["token", "alice", "--grant", "read", "--ttl", "0m"], SECRET, "--ttl"),
    ],
)
def test_bad_input_is_refused(tmp_path, arguments, secret, cause):
    refusal = run(*arguments, status=1, env={"VOICE_CONTEXT_TOKEN_SECRET": secret}, cwd=tmp_path)
    assert cause in refusal.stderr and secret not in refusal.stderr and not refusal.stdout


# A database in trouble.


async def test_calls_go_on_while_the_database_is_down(state, clock, postgres, provider, caplog):
    place = Place(state, clock, postgres.new_database())
    name = place.database.rpartition("/")[2]

    def switch(on):
        """Only this database: other tests share the server."""
        postgres.as_admin(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {on}")
        others = f"pg_stat_activity WHERE datname = '{name}'"
        postgres.as_admin(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")

    switch(on=False)
    async with (
        place.sidecar(openai=provider.url, inject=True) as sidecar,
        calling(sidecar, provider, place.token("alice", "relay")) as alice,
        rpc(sidecar, place.token("alice", "write")) as client,
    ):
        assert await answer_to(alice, "Hello")
        assert "PostgreSQL" in (await client.error_of("add_result", subject="Lost"))["message"]
        switch(on=True)
        async with asyncio.timeout(10):
            while "error" in await client.reply_to("add_result", subject="Refunded", key="1"):
                await asyncio.sleep(0.1)
        await eventually(lambda: "Refunded" in str(alice.call.injections))
        switch(on=False)
        assert await answer_to(alice, "Still there?")
        switch(on=True)
    assert "without memory until the database answers" in caplog.text
    assert PASSWORD not in caplog.text


async def test_a_remote_calls_turn_waits_for_the_database(state, clock, postgres, caplog):
    place = Place(state, clock, postgres.new_database())
    name = place.database.rpartition("/")[2]
    async with place.sidecar() as sidecar:
        with RemoteContext(sidecar.rpc_url, place.token("alice", "write")) as remote:
            async with LiveCall(remote) as call:
                call.record("user", "Before")
                await eventually(lambda: place.turns("alice"))
                postgres.as_admin(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
                others = f"pg_stat_activity WHERE datname = '{name}'"
                postgres.as_admin(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
                call.record("user", "During")
                await eventually(lambda: "(record_waiting" in caplog.text)
                postgres.as_admin(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
            await remote.aio.add_note("It is back")
    assert place.turns("alice") == ["Before", "During"]


def test_serve_stops_for_what_will_not_mend_itself(state, postgres):
    for url, remedy in [
        (postgres.url("postgres", role="admin"), "CREATE ROLE"),
        (f"postgresql://voice:{PASSWORD}@x@127.0.0.1:{postgres.port}/a", "Percent-encode"),
    ]:
        env = {"VOICE_CONTEXT_DATABASE": url}
        stopped = run("serve", "--port", "0", "--dir", state, env=env, status=1)
        assert remedy in stopped.stderr and PASSWORD not in stopped.stderr


def test_serve_shows_no_password_and_no_secret(state, postgres, monkeypatch):
    monkeypatch.setenv("VOICE_CONTEXT_DATABASE", postgres.url("missing"))
    monkeypatch.setenv("VOICE_CONTEXT_TOKEN_SECRET", SECRET)
    with as_command(state) as (process, announcement):
        process.terminate()
        shown = process.stdout.read() + process.stderr.read()
    assert "without memory" in shown and "journal" not in shown
    assert PASSWORD not in shown and SECRET not in shown + json.dumps(announcement.model_dump())


def test_the_fleet_example(database, tmp_path):
    example = [sys.executable, ROOT / "examples/fleet/two_sidecars.py"]
    env = os.environ | {"VOICE_CONTEXT_DATABASE": database}
    assert subprocess.check_output(example, env=env, cwd=tmp_path, text=True).splitlines() == [
        "Alice, on the second sidecar: Confirm the dentist on Friday",
        "Bob, on the second sidecar: nothing",
        "Alice, once erased: nothing",
    ]
