import json
from contextlib import closing

import pytest

from tests.helpers.cli import run
from voice_context._cli.demo import Story


@pytest.fixture(scope="module")
def steps():
    with closing(Story()) as story:
        return list(story.steps())


def test_the_story_shows_what_the_model_is_given(steps):
    briefing, first, several, refresh, ending, back = (s for s in steps if s.actor == "injection")

    assert "Customer email" in briefing.given
    assert "Reply to Dana" in first.given
    assert "Pricing FAQ" in several.given  # It was out of the window again before this update.
    assert "the blog editor" in several.given
    assert "refresh" in refresh.text
    assert "no longer pending" in ending.given.lower()
    assert [step.minute for step in steps if step.actor == "silence"] == [45]
    assert "Pricing page deployed" in back.given


def test_the_nickname_finds_a_draft_that_has_left_the_window(steps):
    [answer] = (json.loads(step.given) for step in steps if step.actor == "tool")
    refresh = next(step.given for step in steps if "Silent refresh" in step.text)

    assert "Dana" not in json.dumps(answer["active_drafts"])
    assert answer["match"]["status"] == "match"
    assert "Reply to Dana" in json.dumps(answer["match"]["items"][0])
    assert any("Reply to Dana" in line and "grumpy" in line for line in refresh.splitlines())


def test_the_model_of_a_later_call_knows_what_was_only_said():
    with closing(Story()) as story:
        list(story.steps())
        briefing, block = (step.given for step in story.later_call() if step.given)
    assert "seat 23C" in briefing and "seat 23C" in block
    assert "can't wait" not in briefing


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
