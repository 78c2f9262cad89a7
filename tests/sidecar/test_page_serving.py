"""What the sidecar gives the page, without a browser."""

import json

import httpx
import pytest

from tests.helpers.sidecar import connected, in_process
from voice_context import VoiceContext


@pytest.fixture
async def sidecar(ctx):
    async with in_process(ctx) as sidecar:
        yield sidecar


async def test_only_the_pages_own_files_are_served_and_under_a_strict_policy(sidecar):
    async with httpx.AsyncClient(base_url=sidecar.url.partition("?")[0], trust_env=False) as web:
        for path in (sidecar.url, "/page/", "/page/main.js"):
            headers = (await web.get(path)).raise_for_status().headers
            assert headers["content-security-policy"].startswith("default-src 'none'")
            assert "unsafe" not in headers["content-security-policy"]
            assert headers["referrer-policy"] == "no-referrer"
        for path in ("/page/missing.js", "/page/..%2Froutes.py", "/page/%00"):
            assert (await web.get(path)).status_code == 404


async def test_the_pages_methods_are_not_advertised_and_check_their_input(sidecar):
    async with connected(sidecar, "read") as client:
        assert "_page" not in (await client.error_of("nonsense"))["message"]
        assert (await client.error_of("_page.record", id="gone"))["code"] == -32602
        assert (await client.error_of("_page.state", after=-1))["code"] == -32602
        assert (await client.call("_page.state", after=999))["timeline"]["whole"]


async def test_a_broken_state_file_is_shown_beside_the_last_good_state(sidecar, ctx, state):
    ctx.add_draft("Post")
    (state / "voice-session-context.json").write_text("{broken")
    async with connected(sidecar) as client:
        shown = await client.call("_page.state")
    assert "cannot be read" in shown["problem"]
    assert [item["title"] for item in shown["items"]] == ["Post"]


async def test_a_browser_without_a_token_gets_the_page_and_a_program_the_reason(sidecar):
    async with httpx.AsyncClient(base_url=sidecar.url.partition("?")[0], trust_env=False) as web:
        browser, program = await web.get("/", headers={"Accept": "text/html"}), await web.get("/")
    assert (browser.status_code, program.status_code) == (401, 401)
    assert "<html" in browser.text
    assert "<html" not in program.text


async def test_a_compaction_of_a_hosts_messages_is_in_the_timeline(sidecar, ctx):
    talk = [{"role": "user", "content": f"Message {n}. " + "word " * 400} for n in range(70)]
    with ctx.session("long") as call:
        assert len(call.begin_turn().before_request(talk)) < len(talk)
    ctx.close()
    async with connected(sidecar) as client:
        assert '"compaction"' in json.dumps((await client.call("_page.state"))["timeline"])


async def test_the_page_is_told_whose_memory_it_shows(state):
    with VoiceContext(state, person="alice") as ctx:
        async with in_process(ctx) as sidecar, connected(sidecar) as client:
            assert (await client.call("_page.state"))["person"] == "alice"
