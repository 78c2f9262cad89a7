"""`mcp`, with the SDK's own client."""

import asyncio
import json
import re
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from typer.testing import CliRunner

from tests.helpers.cli import COMMAND
from voice_context import VoiceContext, VoiceContextError
from voice_context._agents.setup.agents import TOOLS
from voice_context._cli.app import app
from voice_context._mcp.server import STATE_URI, build_server


def process(state, *flags):
    arguments = [*COMMAND[1:], "mcp", "--dir", str(state), *flags]
    return StdioServerParameters(command=COMMAND[0], args=arguments)


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    reply = json.loads(result.content[0].text)
    assert result.is_error == ("error" in reply)
    return reply


async def test_an_agent_writes_reads_and_hears_of_changes(ctx, state):
    async with Client(process(state, "--project", "blog")) as client:
        draft = await call(client, "add_draft", name="Draft A", text="Slow down, walrus!")
        await call(client, "set_pending", what="Paste Draft A", kind="paste", where=None)
        assert ctx.recent_context()["pending_action"]["project"] == "blog"
        assert draft["id"] in str(await call(client, "search_history", query="walrus"))
        assert (await call(client, "clear_pending"))["status"] == "done"
        assert "note" in await call(client, "clear_pending")
        assert (await call(client, "close_draft", name="Draft A"))["status"] == "closed"
        for _ in range(2):
            await call(client, "add_result", subject="Posted", key="once")
        async with client.listen(resource_subscriptions=[STATE_URI]) as changes:
            ctx.set_pending("Written elsewhere")
            assert (await asyncio.wait_for(anext(aiter(changes)), 20)).uri == STATE_URI
        reply = json.loads((await client.read_resource(STATE_URI)).contents[0].text)
    assert reply["pending_action"]["what"] == "Written elsewhere"
    assert len(reply["last_results"]) == 1


@pytest.mark.filterwarnings("ignore:.*subscribe")
async def test_an_older_voice_host_only_reads(ctx, state):
    heard = asyncio.Queue()
    server = process(state, "--read-only")
    async with Client(server, mode="legacy", message_handler=heard.put) as client:
        tools = (await client.list_tools()).tools
        assert [(tool.name, tool.input_schema) for tool in tools] == [
            (tool["name"], tool["parameters"]) for tool in ctx.tools.declarations("json-schema")
        ]
        assert "no such tool" in (await call(client, "add_draft", name="A", path="a.md"))["error"]
        await client.subscribe_resource(STATE_URI)
        ctx.add_result("Deployed")
        assert (await asyncio.wait_for(heard.get(), 20)).params.uri == STATE_URI
        assert (await call(client, "recent_context"))["active_drafts"] == []


@pytest.mark.parametrize("is_local", [True, False])
async def test_a_path_is_opened_only_for_a_client_on_this_machine(ctx, tmp_path, is_local):
    (file := tmp_path / "diary.md").write_text("The walrus is back")
    server = build_server(ctx, read_only=False, **({"is_local": True} if is_local else {}))
    async with Client(server) as client:
        assert (await call(client, "add_draft", name="A", path=str(file)))["path"] == str(file)
    assert bool(ctx.search("walrus")) == is_local


async def test_errors_say_what_to_change(ctx):
    async with Client(build_server(ctx, read_only=False)) as client:
        for tool, arguments, words in [
            ("add_draft", {}, "'name': Field required"),
            ("add_draft", {"name": "A", "sumary": "B"}, "summary"),
            ("add_result", {"subject": ["A"]}, "subject"),
            ("close_draft", {"name": "A"}, "no draft named"),
            ("clear_pending", {"outcome": "maybe"}, "cancelled"),
            ("search_history", {}, "query is missing"),
        ]:
            assert words in (await call(client, tool, **arguments))["error"]
        assert [each.uri for each in (await client.list_resources()).resources] == [STATE_URI]
        with pytest.raises(MCPError, match=STATE_URI):
            await client.read_resource("voice-context://other")


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "voice_context._mcp.server")
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(VoiceContextError, match=r"pip install.* .mcp[<>]"):
        CliRunner().invoke(app, ["mcp"], catch_exceptions=False)


async def test_only_a_voice_hosts_read_is_a_delivery(ctx, state, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ctx.add_result("Deployed")
    for read_only, delivery in [(False, "None yet"), (True, "Just now")]:
        with VoiceContext(state) as served:
            async with Client(build_server(served, read_only=read_only)) as client:
                assert (await call(client, "recent_context"))["last_results"]
        report = CliRunner().invoke(app, ["doctor", "--dir", str(state)], catch_exceptions=False)
        assert report.exit_code == 0
        assert re.search(f"last delivery +{delivery}", report.output)


async def test_init_allows_the_tools_that_there_are(ctx):
    async with Client(build_server(ctx, read_only=False)) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == set(TOOLS)
