"""What has been released keeps working. Add to these lists and fixtures; never take from them."""

import inspect
import json
import shutil
from pathlib import Path

import orjson
import pytest
from typer.main import get_command

import voice_context
from tests.files import load, names
from tests.sidecar import in_process
from voice_context import VoiceContext
from voice_context._cli.app import app
from voice_context._sidecar.methods import METHODS
from voice_context._store import exporting, health
from voice_context._store.importing import import_file

FIXTURES = Path(__file__).parent / "fixtures"


def members(thing):
    """Each public attribute, with its parameters if it is a method."""
    found = {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}
    return {
        name: list(inspect.signature(value).parameters) if inspect.isroutine(value) else []
        for name, value in found.items()
    }


def surface(ctx, sidecar):
    from voice_context.integrations import livekit, pipecat

    with (
        ctx.session() as call,
        voice_context.RemoteContext(sidecar.rpc_url, sidecar.tokens.read) as remote,
    ):
        objects = [ctx, ctx.aio, call, call.tools, call.injector, call.begin_turn(), remote]
        python = {type(each).__name__: members(each) for each in objects}
    for name in ("ContextEngine", "Event", "Hit", "Item", "Turn"):
        python[name] = members(getattr(voice_context, name))
    return {
        "exports": {"voice_context": voice_context.__all__},
        "integrations": {
            each.__name__: list(inspect.signature(each).parameters)
            for each in (livekit.add_memory, pipecat.VoiceMemory)
        },
        "commands": {
            name: [option for parameter in command.params for option in parameter.opts]
            for name, command in get_command(app).commands.items()
        },
        "rpc": {
            name: list(method.model_fields)
            for name, method in METHODS.items()
            if not name.startswith("_")
        },
        "tools": {
            tool["name"]: list(tool["parameters"]["properties"])
            for tool in ctx.tools.declarations("json-schema")
        },
        "settings": {"names": list(type(ctx._store.settings).model_fields)},
        **python,
    }


async def test_the_public_names(ctx):
    """A new name fails this too: make it private, or add it to the file on purpose."""
    async with in_process(ctx) as sidecar:
        assert surface(ctx, sidecar) == json.loads((FIXTURES / "public.json").read_text())


def exported(ctx):
    lines = exporting.export(ctx._store)
    return [orjson.loads(orjson.dumps(line, option=orjson.OPT_UTC_Z)) for line in lines]


@pytest.fixture
def stored():
    lines = (FIXTURES / "format-1.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def test_a_directory_of_format_1_opens_whole(state, stored):
    shutil.copytree(FIXTURES / "format-1", state)
    with VoiceContext(state) as ctx:
        assert exported(ctx) == stored
        assert ctx.paused
        assert ctx.recent_context("the landlord email")["match"]["items"][0]["status"] == "closed"
        assert "still broken" in ctx.search("boiler")[0].text
        assert "March 3" in ctx.tools.call("describe_history")["summaries"][0]["text"]
        assert ctx.add_result("A retry", key="deploy-41").title == "Pricing page deployed"
        ctx.add_draft("New")
        assert (names(load(state)), load(state)["theirs"]) == (
            ["Mini Draft B", "发布草稿", "New"],
            {"a": 1},
        )
        checked = health.inspect(ctx._store)
    assert checked.damage is checked.index_problem is None


def test_an_export_of_format_1_imports_whole(ctx, stored):
    import_file(ctx._store, FIXTURES / "format-1.jsonl", lambda done, total: None)
    assert exported(ctx) == stored
