"""What an operator sees: health, readiness, metrics, and a line for each call."""

import hashlib
import logging
import re

import pytest

from tests.helpers.chat import Conversation, chat_url
from tests.helpers.line import database_down, get, metrics, until_metric
from tests.helpers.people import Place, answer_to, calling, relay_refusal, rpc
from tests.helpers.relay import eventually, relay
from tests.helpers.standins.openai import KEY, serve_openai
from voice_context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._memory.model import ModelError


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.INFO, "voice_context")
    return lambda start: [each for each in caplog.messages if each.startswith(start)]


async def test_probes_need_no_token_and_metrics_an_operators(folder):
    async with folder.sidecar() as sidecar:
        for path in ("/healthz", "/readyz"):
            assert (await get(sidecar, path, Host="balancer.internal")).status_code == 200
        tokens = [sidecar.tokens.read, folder.for_anyone("read")]
        tokens += [None, sidecar.tokens.relay, folder.token("alice", "write")]
        statuses = [(await get(sidecar, "/metrics", each)).status_code for each in tokens]
        assert statuses == [200, 200, 401, 403, 403]
        assert (await get(sidecar, "/metrics", tokens[0], Host="other.test")).status_code == 403


async def test_a_call_is_counted_and_logged_without_words_names_or_tokens(folder, provider, lines):
    with folder.context("alice") as alice:
        alice.add_note("Owns a Vaillant boiler")
    token = folder.token("alice", "relay")
    async with folder.sidecar(openai=provider.url, inject=True) as sidecar:
        async with calling(sidecar, provider, token, call="our-7") as app:
            await answer_to(app, "It rattles")
            await app.say("Nobody transcribes this")
            await until_metric(sidecar, "added_seconds_count frame", bool)
            assert (await metrics(sidecar))["calls relay"] == 1
        [line] = await eventually(lambda: lines("Call ended"))
        counts = await metrics(sidecar)
        shown = line + (await get(sidecar, "/metrics", sidecar.tokens.read)).text
    assert (counts["calls relay"], counts["calls_ended_total relay"]) == (0, 1)
    assert counts["problems_total no_transcript"] == 1
    assert counts["added_seconds_count injection"] and counts["added_seconds_count tool"]
    tokens = sum(count for name, count in counts.items() if "injected_tokens_total" in name)
    assert tokens > 0
    assert re.fullmatch(
        rf"Call ended: way=relay id='our-7' seconds=\d+ end=closed injected={tokens:.0f} "
        "problems=no_transcript",
        line,
    )
    assert not any(each in shown for each in ("alice", "Vaillant", "rattles", token, KEY))


async def test_each_way_of_calling_gets_one_line(folder, provider, model, lines):
    async with folder.sidecar(openai=provider.url, chat=model.url) as sidecar:
        async with calling(sidecar, provider, folder.token("alice", "relay")) as app:
            app.call.close(1011)
            await eventually(lambda: lines("Call ended"))
        async with rpc(sidecar, folder.token("alice", "write")) as client:
            await client.call(
                "close_session", session=(await client.call("open_session"))["session"]
            )
        chat = Conversation(chat_url(sidecar, folder.token("alice", "relay")))
        await chat.say("First of two turns")
        await chat.say("Second of two turns")
    ends = [re.search(r"way=(\S+).*end=(\S+)", line).groups() for line in lines("Call ended")]
    assert ends == [("relay", "provider:1011"), ("rpc", "closed"), ("chat", "stopped")]


async def test_an_anonymous_calls_id_is_in_no_line(folder, provider, lines, caplog):
    async with folder.sidecar(openai=provider.url) as sidecar:
        async with calling(sidecar, provider, folder.for_anyone("relay"), call="secret-7") as app:
            await app.say("Nobody transcribes this")
        [line] = await eventually(lambda: lines("Call ended"))
    assert f"id='sha256:{hashlib.sha256(b'secret-7').hexdigest()[:12]}'" in line
    assert "no_transcript in" in caplog.text and "secret-7" not in "".join(lines(""))


async def test_each_refusal_gets_one_line(folder, lines, monkeypatch):
    expired = folder.token("alice", "relay", exp=1)
    async with serve_openai() as provider, folder.sidecar(openai=provider.url) as sidecar:
        token = folder.token("alice", "relay")
        assert (await relay_refusal(sidecar, expired))[0] == 403
        assert (await relay_refusal(sidecar, token))[0] == 401  # The provider wants its key.
        monkeypatch.setattr("voice_context._sidecar.calls.MOST", {"relay": 1})
        async with calling(sidecar, provider, token):
            assert (await relay_refusal(sidecar, token))[0] == 503
            ready = await get(sidecar, "/readyz")
            assert ready.status_code == 503 and "already has 1" in ready.json()["why"]
            assert (await metrics(sidecar))["ready"] == 0
        await until_metric(sidecar, "ready", bool)
        assert (await metrics(sidecar))["calls_refused_total 503"] == 1
    assert lines("Call refused") == [
        "Call refused: way=relay status=403 why='The token has expired. Ask for a new one.'",
        "Call refused: way=relay status=401 why='The provider did not take it.'",
        "Call refused: way=relay status=503 why='The sidecar already has 1 relay calls.'",
    ]
    assert len(lines("Call ended")) == 1


async def test_an_outage_shows_but_leaves_it_ready(state, clock, postgres, provider):
    place = Place(state, clock, postgres.new_database())
    async with place.sidecar(openai=provider.url) as sidecar:
        await until_metric(sidecar, "store_up", bool)
        with database_down(postgres, place.database):
            await until_metric(sidecar, "store_up", lambda up: not up)
            ready = await get(sidecar, "/readyz")
            assert ready.json() == {"ready": True, "why": None, "store_up": False}
            assert ready.status_code == 200
            async with calling(sidecar, provider, place.token("alice", "relay")) as app:
                await answer_to(app, "Is anybody there?")
            await until_metric(sidecar, "turns_waiting", lambda count: count == 2)
            await until_metric(sidecar, "problems_total record_waiting", bool)
        await until_metric(sidecar, "store_up", bool)
        await until_metric(sidecar, "turns_waiting", lambda count: count == 0)
    assert len(place.turns("alice")) == 2


async def test_the_background_models_use_is_counted(state):
    answers = iter(["Four words in all", None])
    with VoiceContext(state, summariser=lambda prompt, most: next(answers)) as ctx:
        async with relay(ctx) as sidecar:
            parts_of(ctx).model.ask("Sum up", 10)
            with pytest.raises(ModelError):
                parts_of(ctx).model.ask("Sum up", 10)
            counts = await metrics(sidecar)
    assert counts["model_requests_total answered"] == counts["model_requests_total failed"] == 1
    assert counts["model_tokens_total answer"] > counts["model_tokens_total prompt"] > 0
