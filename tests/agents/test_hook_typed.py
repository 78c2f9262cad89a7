"""What the person types to an agent can be searched, and is never taken for talk."""

from datetime import timedelta

import pytest

from tests.helpers import cli, coding_agent, files
from tests.helpers.coding_agent import Agent
from voice_context import VoiceContext
from voice_context._api import views
from voice_context._base.times import utc_now

agent = coding_agent.agent
PROMPT = "Rename the walrus module"


@pytest.fixture
def ctx(agent):
    with VoiceContext(agent.state, solo=True) as context:
        yield context


def typed(ctx, query):
    return [(hit.speaker, hit.text) for hit in ctx.search(query, type="turn")]


def request(ctx):
    return ctx.recent_context()["agents"][0].get("request")


@pytest.mark.parametrize(("name", "title"), [("claude", "Claude Code"), ("gemini", "Gemini CLI")])
def test_a_prompt_and_a_picked_option_are_found(agent, ctx, name, title):
    list(Agent(agent.state, name).replay(f"{name}-question"))
    answer = "Which database should billing use? — Postgres"
    assert typed(ctx, "Postgres") == [(f"answer to {title}", answer)]
    assert typed(ctx, "pick") == [(f"typed to {title}", "Pick")]


@pytest.mark.parametrize(
    "notice",
    [
        "[SYSTEM NOTIFICATION - NOT USER INPUT]\nThe otter job ended.",
        "[IMPORTANT: Background process otter completed]",
        "<system-reminder>The otter changed.</system-reminder>",
        '<cross-session-message from="b">Otter?</cross-session-message>\nAnswer it.',
        "Another session sent a message:\n<teammate-message>Otter</teammate-message>",
        "<task-notification>Otter</task-notification>\nRead the output file.",
        "<scheduled_wakeup>Otter</scheduled_wakeup>",
    ],
)
def test_a_notice_leaves_the_request(agent, ctx, notice):
    agent.prompt(PROMPT)
    agent.prompt(notice)
    assert (request(ctx), typed(ctx, "otter")) == (PROMPT, [])


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        (f"<system-reminder>Be brief.</system-reminder>\n{PROMPT}", PROMPT),
        (f"<ide_opened_file>a.py</ide_opened_file> {PROMPT}", PROMPT),
        ("[URGENT] Fix the build", "[URGENT] Fix the build"),
        ("<div>Hi</div>", "<div>Hi</div>"),
        ("<my-button> is broken", "<my-button> is broken"),
    ],
)
def test_the_persons_own_words_are_the_request(agent, ctx, prompt, words):
    agent.prompt("Earlier")
    agent.prompt(prompt)
    assert request(ctx) == words


@pytest.fixture
def anywhere(place, monkeypatch):
    if place.database:
        monkeypatch.setenv("VOICE_CONTEXT_DATABASE", place.database)


def test_it_is_no_talk_and_pushes_none_out(anywhere, agent, ctx):
    ctx.add_turn("user", "The garage door code is in the blue drawer.", session="call")
    agent.write("post.md", "# Post")
    for n in range(45):
        agent.prompt(f"Call it the walrus garage door code {n}")
    agent.prompt("Thanks")
    agent.stop("")
    ctx.compact()
    with ctx.session() as call:
        briefing = call.injector.next_injection().text
        block = call.injector.current_block("What is the garage door code?").text
        last_call = call.tools.call("search_history", {"last_call": True})
    agents = Agent(agent.state, session="next").send("SessionStart")
    for shown in (briefing, block, last_call, agents, views.listing(ctx, "calls")):
        assert "blue drawer" in str(shown)
        assert "walrus" not in str(shown)
    with ctx._memory.store.snapshot() as journal:
        assert [each.session for each in journal.learning.unread()] == ["call"]
        assert {each.session for each in journal.summaries.unsummarised()} <= {"call"}


def test_it_expires_and_is_still_no_talk_after_an_import(agent, ctx, tmp_path):
    agent.prompt(PROMPT)
    cli.run("--dir", str(agent.state), "export", str(export := tmp_path / "all.jsonl"))
    cli.run("--dir", str(copy := tmp_path / "copy"), "import", str(export))
    with VoiceContext(copy) as imported:
        assert typed(imported, "walrus")
        assert "last_talk" not in imported.recent_context()
    with VoiceContext(copy, retention_days=1, clock=lambda: utc_now() + timedelta(days=2)) as later:
        assert later.search("walrus") == []


def test_a_loops_prompt_is_kept_once(agent, ctx):
    for _ in range(3):
        agent.prompt(PROMPT)
    with ctx._memory.store.snapshot() as journal:
        assert journal.count("turns") == 1


def test_a_secret_is_masked_with_its_question_in_view(agent, ctx):
    agent.stop("What is your PIN?")
    agent.prompt("482913")
    asked = {"questions": [{"question": "What is the card's PIN?"}]}
    answers = {"answers": {"What is the card's PIN?": "731904"}}
    agent.send("PostToolUse", tool_name="AskUserQuestion", tool_input=asked, tool_response=answers)
    assert typed(ctx, "card")
    stored = files.everything_on_disk(agent.state)
    assert b"482913" not in stored
    assert b"731904" not in stored


def test_nothing_is_kept_while_paused_or_of_excluded_work(agent, ctx):
    agent.configure('exclude_pattern = "guest"')
    ctx.pause()
    agent.prompt("Walrus one")
    ctx.resume()
    agent.prompt("<task_context>guest</task_context> Walrus two")
    agent.prompt("Walrus three")
    agent.shell("cat guest.txt")
    assert ctx.search("walrus") == []


@pytest.mark.parametrize("by", ["id", "session"])
def test_forgetting_it_takes_the_request_too(agent, ctx, by):
    agent.prompt(PROMPT)
    agent.stop("")
    (hit,) = ctx.search("walrus")
    ctx.forget(**{by: getattr(hit, by)})
    assert request(ctx) is None
    assert b"walrus" not in files.everything_on_disk(agent.state)


@pytest.mark.parametrize("ending", ["Stop", "SessionEnd"])
def test_a_prompt_from_a_pause_is_never_kept_or_shown(agent, ctx, ending):
    agent.prompt("Feed the otter")
    ctx.pause()
    agent.prompt(PROMPT)
    assert request(ctx) is None
    ctx.resume()
    agent.ask("git push")
    agent.send(ending)
    assert request(ctx) is None
    assert b"walrus" not in files.everything_on_disk(agent.state)
    agent.prompt("Feed the seal")
    assert request(ctx) == "Feed the seal"


def test_an_answer_goes_with_a_turn_that_proves_to_be_excluded(agent, ctx):
    agent.configure('exclude_pattern = "guest"')
    agent.prompt("Pick one")
    asked = {"questions": [{"question": "Which?"}]}
    answer = {"answers": {"Which?": "Walrus"}}
    agent.send("PostToolUse", tool_name="AskUserQuestion", tool_input=asked, tool_response=answer)
    assert typed(ctx, "walrus")
    agent.shell("cat guest.txt")
    assert typed(ctx, "walrus") == []


def test_pasted_markup_is_no_notice(agent, ctx):
    agent.prompt("Why does the walrus not render:\n<error-message text='x'/>")
    assert typed(ctx, "walrus")


def test_a_prompt_is_taken_back_also_after_a_notice(agent, ctx):
    agent.configure('exclude_pattern = "guest"')
    agent.prompt("Walrus")
    agent.prompt("<task-notification>Done</task-notification>")
    assert typed(ctx, "walrus")
    agent.shell("cat guest.txt")
    assert typed(ctx, "walrus") == []
