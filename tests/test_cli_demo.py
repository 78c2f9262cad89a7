import json

from tests.cli import run
from voice_context._cli.story import play


def test_the_story_shows_what_the_model_is_given():
    steps = list(play())
    briefing, update, refresh, ending = (step for step in steps if step.actor == "injection")
    [answer] = (step for step in steps if step.actor == "tool")

    assert "Mini Draft A" in briefing.given
    assert "the blog editor" in update.given
    assert json.loads(answer.given)["pending_action"]["age"] == "12 minutes ago"
    assert "refresh" in refresh.text
    assert "no longer pending" in ending.given.lower()
    assert steps[-1].actor == "silence"


def test_the_demo_ignores_the_persons_state_and_settings(tmp_path):
    settings = tmp_path / "voice-context.toml"
    settings.write_text("not toml")
    env = {
        "TMPDIR": str(tmp_path),
        "VOICE_CONTEXT_DIR": str(tmp_path / "state"),
        "VOICE_CONTEXT_IDLE_SECONDS": "99999",
        "VOICE_CONTEXT_WINDOW_SIZE": "nonsense",
    }
    played = run("demo", env=env, cwd=tmp_path)
    assert "Nothing is injected" in played.stdout
    assert played.stderr == ""
    assert list(tmp_path.iterdir()) == [settings]
