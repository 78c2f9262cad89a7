"""What the sidecar gives the page, without a browser."""

import httpx
import pytest

from tests.sidecar import connected, in_process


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
