"""The commands that decide whose a call is."""

import jwt
import pytest

from tests.helpers.cli import run
from tests.helpers.people import SECRET, answer_to, calling
from tests.helpers.sidecar import as_command
from tests.helpers.standins.openai import script, serve_openai
from voice_context import InputError, VoiceContext


@pytest.mark.parametrize("how", ["default", "flag", "init", "init, and the setting off"])
async def test_whose_the_printed_url_is(state, tmp_path, how):
    if "init" in how:
        run("init", "--claude", "--dir", state, cwd=tmp_path, env={"HOME": str(tmp_path)})
    if "off" in how:
        (tmp_path / "voice-context.toml").write_text("solo = false")
    run("note", "The owner keeps bees", "--dir", state)
    is_solo, flags = how in ("flag", "init"), ["--inject", *["--solo"] * (how == "flag")]
    async with serve_openai(script()) as provider:
        with as_command(state, *flags, "--upstream-openai", provider.url) as (process, sidecar):
            async with calling(sidecar, provider, sidecar.tokens.relay) as app:
                await answer_to(app, "Hello")
            process.terminate()
            banner, log = process.stdout.read(), process.stderr.read()
    assert ("bees" in str(app.call.items)) == is_solo
    for said in (banner, log, run("doctor", "--dir", state, cwd=tmp_path).stdout):
        assert ("--solo" in said and "--anyone" in said) == (not is_solo)


def test_a_token_for_anyone(tmp_path):
    options = {"env": {"VOICE_CONTEXT_TOKEN_SECRET": SECRET}, "cwd": tmp_path}
    token = run("token", "--anyone", "--grant", "relay", **options).stdout.strip()
    assert jwt.decode(token, SECRET, ["HS256"]).keys() == {"anyone", "grant", "exp", "jti"}
    zoned = run("token", "a", "--grant", "read", "--timezone", "Asia/Tokyo", **options).stdout
    assert jwt.decode(zoned.strip(), SECRET, ["HS256"])["zoneinfo"] == "Asia/Tokyo"
    run("token", "alice", "--anyone", "--grant", "relay", status=2, **options)
    run("token", "--grant", "relay", status=2, **options)
    assert "no sidecar" in run("token", "--revoke", token, status=1, **options).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("blank", ["", " ", "\t\n", "\u3000"])
def test_a_name_that_went_missing_opens_no_memory(state, monkeypatch, blank):
    with pytest.raises(InputError, match="blank"):
        VoiceContext(state, person=blank)
    monkeypatch.setenv("VOICE_CONTEXT_PERSON", blank)
    with pytest.raises(InputError, match="VOICE_CONTEXT_PERSON"):
        VoiceContext(state)
    assert "blank" in run("note", "Private", "--dir", state, status=1).stderr
    assert not state.exists()


def test_the_demo_leaves_a_database_alone(postgres):
    with VoiceContext(database=(url := postgres.new_database())) as ctx:
        ctx.set_pending("The real action")
        env = {"VOICE_CONTEXT_DATABASE": url, "VOICE_CONTEXT_SUMMARISER_URL": "not a URL"}
        assert run("demo", env=env).stderr == ""
        assert ctx.recent_context()["pending_action"]["what"] == "The real action"
        assert not ctx.search("pricing")
