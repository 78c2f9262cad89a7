"""Released names keep working. Add to fixtures/public.json; never take from it.

A new name fails a test here too: make it private, or add it to the file on purpose.
"""

import inspect
import json
import re
import threading
import tomllib
from contextlib import asynccontextmanager
from dataclasses import fields, is_dataclass
from typing import get_args

import httpx
import jwt
import pytest
from typer.main import get_command

import voice_context
from tests.helpers.chat import KEY, Conversation, chat_url, serve_chat, user
from tests.helpers.cli import run
from tests.helpers.coding_agent import Agent
from tests.helpers.files import load
from tests.helpers.formats import FIXTURES
from tests.helpers.line import get
from tests.helpers.people import SECRET, Place, headers, rpc
from tests.helpers.relay import eventually, relay
from tests.helpers.sidecar import in_process, request
from voice_context import LiveCall, RemoteContext, VoiceContext
from voice_context._api.call import Moment
from voice_context._api.operations import parameters_of
from voice_context._api.views import last_seq
from voice_context._base import measures, records
from voice_context._base.agent_status import AgentState
from voice_context._base.problems import Problem
from voice_context._base.settings import Channel, Settings
from voice_context._cli.app import app
from voice_context._providers.registry import Api
from voice_context._sidecar.calls import Way
from voice_context._sidecar.rpc.jsonrpc import Code
from voice_context._sidecar.rpc.methods import METHODS
from voice_context._sidecar.tokens import Grant
from voice_context._voice.tools import Dialect

PUBLIC = json.loads((FIXTURES / "public.json").read_text())


def parameters(function):
    return list(inspect.signature(function).parameters)


def members(thing):
    """Each public attribute, with its parameters if it is a method. No property is run."""
    found = {
        name: None if isinstance(getattr(type(thing), name, 0), property) else getattr(thing, name)
        for name in dir(thing)
        if not name.startswith("_")
    }
    return {
        name: parameters(value) if inspect.isroutine(value) else [] for name, value in found.items()
    }


async def test_python(ctx):
    async with in_process(ctx) as sidecar, LiveCall(ctx) as live:
        with (
            ctx.session() as call,
            RemoteContext(sidecar.rpc_url, sidecar.tokens.read) as remote,
            remote.session() as far,
        ):
            objects = [ctx, ctx.aio, call, call.tools, call.injector, call.begin_turn()]
            assert type(far) is type(call)
            found = {type(each).__name__: members(each) for each in [*objects, remote, live]}
    for name in ("ContextEngine", "Event", "Hit", "Injection", "Item", "Turn"):
        found[name] = members(getattr(voice_context, name))
    made = (VoiceContext, RemoteContext, LiveCall, voice_context.attach)
    found["arguments"] = {each.__name__: parameters(each) for each in made}
    found["exports"] = {"voice_context": voice_context.__all__}
    assert found == {name: PUBLIC[name] for name in found}


def test_the_frameworks():
    from voice_context.integrations import livekit, pipecat

    found = {n: parameters(getattr(m, n)) for m in (livekit, pipecat) for n in m.__all__}
    found["add_memory().identify"] = parameters(livekit.MemoryToolset.identify)
    found["VoiceMemory.identify"] = parameters(pipecat.VoiceMemory.identify)
    assert found == PUBLIC["integrations"]


def test_commands():
    root = get_command(app)
    found = {
        name: [option for each in command.params for option in (*each.opts, *each.secondary_opts)]
        for name, command in {"": root, **root.commands}.items()
    }
    assert found == PUBLIC["commands"]


def test_settings():
    groups = {each.name: each.type for each in fields(Settings) if is_dataclass(each.type)}
    found = {
        name: [f.name for f in fields(of)] for name, of in {"names": Settings, **groups}.items()
    }
    assert found == PUBLIC["settings"]


def test_the_package():
    project = tomllib.loads((FIXTURES.parents[1] / "pyproject.toml").read_text())["project"]
    found = {"extras": [*project["optional-dependencies"]], "scripts": [*project["scripts"]]}
    assert found == PUBLIC["package"]


def test_the_values_that_programs_give_and_compare():
    kinds = {
        "status": records.Status,
        "role": records.Role,
        "item type": records.ItemType,
        "hit type": records.HitType,
        "injection kind": records.InjectionKind,
        "list": records.ListName,
        "agent state": AgentState,
        "dialect": Dialect,
        "moment": Moment,
        "api": Api,
        "grant": Grant,
        "gemini channel": Channel,
        "way": Way,
    }
    found = {name: sorted(get_args(kind)) for name, kind in kinds.items()}
    found["problem code"] = sorted(each.code for each in Problem)
    found["rpc error"] = sorted(Code)
    assert found == PUBLIC["values"]


def test_tools(state):
    with VoiceContext(state, voice_notes=True) as ctx, ctx.session() as call:
        declared = call.tools.declarations("json-schema")
    found = {tool["name"]: list(tool["parameters"]["properties"]) for tool in declared}
    assert found == PUBLIC["tools"]


def test_rpc_methods():
    found = {  # Parameters go by name, so their order is free.
        name: sorted(
            [*parameters_of(method.function).model_fields, *["session"] * (method.of == "call")]
        )
        for name, method in METHODS.items()
        if not name.startswith("_")
    }
    assert found == PUBLIC["rpc"]


def test_events(state, clock):
    settings = {"learn_notes": True, "compression": {"context_tokens": 200}}
    model = {"summariser": lambda prompt, max_tokens: '{"summary": "About a move."}'}
    with VoiceContext(state, clock=clock, **settings, **model) as ctx:
        ctx.add_draft("A", "A post", "a.md", "Hello", source="editor")
        ctx.set_pending("Paste A", "paste", "the blog")
        ctx.add_result("Deployed", "task-1")
        ctx.add_note("Physio", "health", pinned=True, until=clock().date())
        with ctx.session() as call:
            call.add_turn("user", "We live in Porto now, in a flat near the river.")
            call.injector.confirm(call.injector.next_injection())
            call.tools.call("recent_context")
            call.add_turn("nobody", "This is reported.")
            said = [{"role": role, "content": "word " * 50} for role in ["user", "assistant"] * 4]
            call.begin_turn().preflight(said)
        ctx.compact()
        Agent(state).prompt("Fix the build")
        ctx.pause()
        ctx.resume()
        ctx.reset()
        ctx.forget(ctx.add_result("A slip").id)
        ctx.close()
        found, last, stop = {}, last_seq(ctx), threading.Event()
        for event in ctx.watch(0, stop=stop):
            found.setdefault(event.kind, sorted(event.data))
            if event.seq == last:
                stop.set()
    assert found == PUBLIC["events"]


@pytest.fixture
def place(state, clock):
    return Place(state, clock)


async def test_keys_in_files_tokens_and_replies(place, state):
    with place.context() as own, place.context("alice") as alice:
        for each in (own, alice):
            each.add_result("Deployed")
    people = json.loads(run("list", "people", "--json", "--dir", state).stdout)
    token = ("token", "--grant=read", "--dir", state)
    found = {
        "state file": load(state),
        "list people": people["entries"][0],
        "token": _claims(*token, "alice", "--timezone=Europe/Paris"),
        "token --anyone": _claims(*token, "--anyone"),
    }
    async with (
        place.sidecar() as sidecar,
        rpc(sidecar, place.for_anyone("write")) as backend,
        rpc(sidecar, place.token("alice", "write")) as client,
    ):
        found["sidecar.json"] = json.loads((state / "sidecar.json").read_text())
        found["sidecar.json tokens"] = found["sidecar.json"]["tokens"]
        found["/readyz"] = (await get(sidecar, "/readyz")).json()
        found["list_people"] = await backend.call("list_people")
        [found["list_people people"]] = found["list_people"]["people"]
        found["open_session"] = await backend.call("open_session", session="a", anonymous=True)
        await backend.call("add_turn", role="user", text="Hello", session="a")
        found["identify"] = await client.call("identify", call="a")
        await client.call("open_session", session="b")
        found["next_injection"] = await client.call("next_injection", session="b")
        for method in ("briefing", "subscribe"):
            found[method] = await client.call(method)
        await client.call("pause")
        found["event"] = await client.event()
    assert {name: sorted(keys) for name, keys in found.items()} == PUBLIC["keys"]


def _claims(*command):
    token = run(*command, env={"VOICE_CONTEXT_TOKEN_SECRET": SECRET}).stdout.strip()
    return jwt.decode(token, SECRET, ["HS256"])


async def test_mcp_tools(ctx):
    async with relay(ctx) as sidecar, httpx.AsyncClient(trust_env=False, timeout=60) as http:
        accept = {"Accept": "application/json, text/event-stream"}
        url = f"{sidecar.mcp_url}?token={sidecar.tokens.write}"
        reply = await http.post(url, json=request("tools/list", 1), headers=accept)
    tools = reply.json()["result"]["tools"]
    assert {t["name"]: sorted(t["inputSchema"]["properties"]) for t in tools} == PUBLIC["mcp"]


async def test_metrics(ctx):
    async with relay(ctx) as sidecar:
        for each in get_args(measures.Measure):  # A series appears once it has been counted.
            measures.measure(each, "any")
        text = (await get(sidecar, "/metrics", sidecar.tokens.read)).text
    series = re.findall(r"(?m)^(voice_context_\w+)(\S*) ", text)
    found = {name: sorted(re.findall(r"(\w+)=", labels)) for name, labels in series}
    assert {n: v for n, v in found.items() if not n.endswith("_created")} == PUBLIC["metrics"]


@asynccontextmanager
async def relaying(place):
    """One stand-in answers for every provider."""
    async with serve_chat() as server:
        host = server.url.removesuffix("/v1")
        async with place.sidecar(openai=host, gemini=host, chat=server.url) as sidecar:
            yield sidecar


async def test_paths(place):
    found = {}
    async with relaying(place) as sidecar, httpx.AsyncClient(trust_env=False, timeout=60) as http:
        base, token = sidecar.mcp_url.removesuffix("/mcp"), place.for_anyone("relay")
        for name in PUBLIC["paths"]:
            method, path = name.replace("TOKEN", token).split()
            key, body = sidecar.tokens.read, request("ping", 1)
            if path.startswith("/relay/"):
                key, body = KEY, {"messages": [user("Hello")]}
            given = {"headers": {"Authorization": f"Bearer {key}"}, "json": body}
            found[name] = (await http.request(method, base + path, **given)).status_code
        addresses = sidecar.model_dump(include=set(PUBLIC["addresses"]))
    assert found == PUBLIC["paths"]
    tokens = {sidecar.tokens.relay: "RELAY", sidecar.tokens.write: "WRITE"}
    for name, url in addresses.items():
        url = re.sub(r"127.0.0.1:\d+", "HOST", url)
        addresses[name] = re.sub("|".join(tokens), lambda token: tokens[token[0]], url)
    assert addresses == PUBLIC["addresses"]


async def test_headers(place):
    given = {"person": place.name("alice"), "call": "our-id", "timezone": "Nowhere/Land"}
    assert list(headers(given)) == PUBLIC["headers"]
    async with relaying(place) as sidecar:
        url = chat_url(sidecar, place.for_anyone("relay"))
        await Conversation(url, headers=headers(given)).say("My boiler rattles")
        with place.context("alice") as alice:
            hits = await eventually(lambda: alice.search("boiler", type="turn"))
    assert {hit.session for hit in hits} == {"our-id"}
    assert (
        "Nowhere/Land"
        in run("export", "--dir", place.directory, "--person", given["person"]).stdout
    )
