"""Many people on one sidecar, and calls that a stand-in answers."""

import secrets
from contextlib import asynccontextmanager

import jwt
import pytest
from openai import AsyncOpenAI
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.helpers.relay import relay
from tests.helpers.sidecar import Client
from tests.helpers.standins.openai import KEY
from tests.sidecar.test_relay_openai import App, turns, words
from voice_context import VoiceContext

SECRET = "a dummy secret of more than 32 bytes"


class Place:
    """Where people are kept, and the backend that issues their tokens."""

    def __init__(self, directory, clock, database=None):
        self.directory, self.clock, self.database = directory, clock, database
        self._suffix = secrets.token_hex(4)

    def name(self, person):
        return f"{person} {self._suffix}"

    def context(self, person=None, directory=None, **settings):
        settings |= {"database": self.database, "token_secret": SECRET}
        person = person and self.name(person)
        return VoiceContext(
            directory or self.directory, clock=self.clock, person=person, **settings
        )

    def token(self, person, grant, /, secret=SECRET, algorithm="HS256", **changes):
        expires = self.clock().timestamp() + 600
        claims = {"sub": self.name(person), "grant": grant, "exp": expires} | changes
        return jwt.encode({k: v for k, v in claims.items() if v is not None}, secret, algorithm)

    def for_anyone(self, grant):
        return self.token("", grant, sub=None, anyone=True)

    def turns(self, person):
        with self.context(person) as context:
            return [text for _, text, _ in turns(context)]

    @asynccontextmanager
    async def sidecar(self, directory=None, settings=None, **options):
        with self.context(directory=directory, **settings or {}) as own:
            async with relay(own, **options) as sidecar:
                yield sidecar


def headers(ours):
    return {f"Voice-Context-{name.capitalize()}": value for name, value in ours.items()}


def relay_url(sidecar, token):
    return sidecar.openai_url.replace(sidecar.tokens.relay, token)


@asynccontextmanager
async def calling(sidecar, provider, token, **ours):
    """`ours` are the Voice-Context headers."""
    client = AsyncOpenAI(api_key=KEY, websocket_base_url=relay_url(sidecar, token))
    model = {"model": "gpt-realtime-2.1", "extra_headers": headers(ours)}
    async with client, client.realtime.connect(**model) as connection:
        await (app := App(connection, provider.calls[-1])).configure()
        yield app


async def answer_to(app, text):
    await app.write(text)
    await app.connection.response.create()
    return "".join(words(await app.reply()))


@asynccontextmanager
async def rpc(sidecar, token, **ours):
    url = f"{sidecar.rpc_url}?token={token}"
    async with connect(url, additional_headers=headers(ours), proxy=None) as socket:
        yield Client(socket)


async def relay_refusal(sidecar, token, origin=None, **ours):
    with pytest.raises(InvalidStatus) as refusal:
        await connect(
            f"{relay_url(sidecar, token)}/realtime",
            origin=origin,
            additional_headers=headers(ours),
            proxy=None,
        )
    return refusal.value.response.status_code, refusal.value.response.body.decode()
