"""A pass is told only when nothing speaks against it."""

import pytest

from tests.helpers import coding_agent
from tests.helpers.coding_agent import Agent
from voice_context import VoiceContext

agent = coding_agent.agent
RED, GREEN = "2 failed, 10 passed in 1s", "12 passed in 1s"
FAILED = "The last test or build failed (2 failed, 10 passed). Done."
PASSED = "Done. The last test or build passed (12 passed)."
UNTOLD = "Done."


def run(agent, command, output="", code=0, *, arguments=(), response=(), **fields):
    fields |= {"tool_name": "Bash", "tool_input": {"command": command, **dict(arguments)}}
    if code:
        agent.send("PostToolUseFailure", error=f"Exit code {code}\n{output}", **fields)
    else:
        agent.send("PostToolUse", tool_response={"stdout": output, **dict(response)}, **fields)


def told(agent, *commands):
    agent.prompt("Fix it")
    for command in commands:
        run(agent, *command)
    agent.stop("Done.")
    return agent.subjects[-1]


@pytest.mark.parametrize(
    "later",
    [
        ("mypy .", "Success"),
        ("ruff check .", "All checks passed!"),
        ("npm run build", "built"),
        ("pytest tests/test_a.py::test_one", "1 passed"),
        ("pytest tests/unit", "5 passed"),
        ("pytest -k price", "1 passed, 11 deselected"),
        ("pytest --lf", "2 passed"),
        ("pytest --ignore=tests/test_price.py", "10 passed"),
        ("pytest -m 'not slow'", "10 passed"),
        ("SKIP_DB=1 pytest", "10 passed"),
        ("cd web && pytest", "3 passed"),
        ("pytest --collect-only", "12 tests collected"),
        ("pytest > out.log || true", ""),
        ("pytest | head -1", "test session starts"),
        ("pytest &", ""),
        ("true || pytest", ""),
        ("python3.13 -m pytest", GREEN),
        ("uv run --python 3.13 pytest", GREEN),
        ("pushd web && pytest", GREEN),
        ("export DB=sqlite && pytest", GREEN),
        ("git commit -m '12 passed'", "[main 1a2b] 12 passed"),
    ],
)
def test_a_failure_stands_until_a_run_that_covers_it_passes(agent, later):
    agent.save("web/x", "")
    assert told(agent, ("pytest", RED, 1), later) == FAILED


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("pytest", "pytest"),
        ("pytest -x -q", "timeout 60 uv run python -m pytest -vv --tb=short -n 2 2>&1 | tail -5"),
        ("pytest tests/test_a.py::test_one", "pytest tests/"),
        ("pytest -k price", "pytest"),
        ("npm test", "npm run test"),
        ("go test ./api", "go test ./..."),
        ("source .venv/bin/activate && sh t.sh", "sh t.sh"),
        ("pytest && mypy", "pytest"),
    ],
)
def test_the_same_check_or_a_wider_one_clears_it(agent, first, again):
    assert told(agent, (first, RED, 1), (again, GREEN)) == PASSED


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("mypy", "pytest"),
        ("ruff check .", "pytest"),
        ("./run_tests.sh", "npm run build"),
        ("docker compose run app pytest", "mypy"),
        ("bash -c 'make test'", "mypy"),
        ("pytest -k add", "mypy"),
        ("make", "mypy"),
        ("make -j4 all", "pytest"),
        ("make test lint", "make test"),
        ("go test ./api", "go test"),
        ("npm run test:e2e", "npm test"),
    ],
)
def test_a_failure_needs_no_count(agent, first, later):
    subject = told(agent, (first, "It broke.", 1), (later, GREEN))
    assert subject == "The last test or build failed. Done."


@pytest.mark.parametrize(
    ("command", "output", "subject"),
    [
        ("pytest || true", RED, FAILED),
        ("pytest; mypy", RED + "\n" + "Checked a file.\n" * 99, FAILED),
        ("pytest --color=yes | tail", "\x1b[31m2 failed\x1b[0m, \x1b[32m10 passed", FAILED),
        ("pytest | tail", GREEN, PASSED),
        ("pytest | tail", f"KeyboardInterrupt\n{GREEN}", UNTOLD),
        ("make test | tail", f"{GREEN}\nmake: *** [test] Error 1", UNTOLD),
        ("npm run build | tail; mypy", "Success", UNTOLD),
        ("echo $(npm run build)", "ok", UNTOLD),
        ("pytest", "12 skipped in 1s", UNTOLD),
        ("cargo test nomatch", "running 0 tests\ntest result: ok. 0 passed; 0 failed", UNTOLD),
        ("mvn test -DskipTests", "BUILD SUCCESS", UNTOLD),
        ("make test -n", "pytest", UNTOLD),
        ("npm test | tail", f"{GREEN}\ncoverage threshold (80%) not met", UNTOLD),
        ("pytest -s", f"gave up after 3 failed attempts\n{GREEN}", PASSED),
        ("pip install pytest", "Installed", UNTOLD),
    ],
)
def test_a_status_that_is_not_the_checks_own(agent, command, output, subject):
    assert told(agent, (command, output)) == subject


def test_a_command_that_we_do_not_know_fails_as_a_check_only_if_it_says_so(agent):
    assert told(agent, ("python poll.py", "No network", 1), ("pytest", GREEN)) == UNTOLD
    subject = told(agent, ("mvn clean install", "BUILD FAILURE", 1), ("pytest", GREEN))
    assert subject == "The last test or build failed. Done."


@pytest.mark.parametrize("first", ["sh t.sh", "npm t", "gcc main.c", "psql -d test"])
def test_a_failed_command_that_may_be_a_check_bars_a_pass_until_it_succeeds(agent, first):
    assert told(agent, (first, "It broke.", 1), ("pytest", GREEN)) == UNTOLD
    other = Agent(agent.state, session="another")
    assert told(other, (first, "It broke.", 1), (first, "ok"), ("pytest", GREEN)) == PASSED
    other = Agent(agent.state, session="a third")
    assert told(other, (first, "It broke.", 1), (first, "ok")) == UNTOLD


@pytest.mark.parametrize(
    "earlier",
    [
        [("ruff check .", "F401", 1), ("ruff check --fix .", "Fixed 1")],
        [("npm ci", "No lock file", 1), ("npm install", "added 3")],
        [("cd nope && pytest", "bash: line 1: cd: nope: No such file or directory", 1)],
        [("python -c 'import app'", "ImportError", 1)],
        [("grep TODO src", "", 1)],
    ],
)
def test_a_mishap_on_the_way_is_no_failed_check(agent, earlier):
    assert told(agent, *earlier, ("pytest", GREEN)) == PASSED


def test_a_commit_whose_hook_fails_outdates_a_pass(agent):
    assert told(agent, ("pytest", GREEN), ("git commit -m Fix", RED, 1)) == UNTOLD


def test_a_notice_is_not_given_an_old_verdict(agent):
    assert told(agent, ("pytest", GREEN)) == PASSED
    agent.prompt("<task-notification>failed</task-notification>")
    agent.stop("The background run broke.")
    assert agent.subjects[-1] == "The background run broke."
    assert told(agent, ("pytest", RED, 1)) == FAILED
    agent.prompt("<cross-session-message>Any news?</cross-session-message>")
    agent.stop("No new tasks.")
    assert agent.subjects[-1] == FAILED


def test_a_later_step_may_be_what_failed(agent):
    assert told(agent, ("pytest && git push", f"{GREEN}\nrejected", 1)) == UNTOLD
    assert told(Agent(agent.state, session="b"), ("pytest && grep TODO a", GREEN, 1)) == UNTOLD


def test_a_mistyped_path_is_no_failure(agent):
    assert told(agent, ("pytest tset", "no tests ran", 4), ("pytest", GREEN)) == PASSED


@pytest.mark.parametrize(
    "how",
    [
        {"arguments": {"run_in_background": True}},
        {"response": {"backgroundTaskId": "b1"}},
        {"response": {"interrupted": True}},
        {"code": 130, "is_interrupt": True},
        {"response": {"llmContent": "Command was cancelled by user before it could complete."}},
        {"response": {"llmContent": "Output: 3 passed\nSignal: 9\nProcess Group PGID: 7"}},
    ],
)
def test_a_check_that_has_not_ended_leaves_the_outcome_open(agent, how):
    agent.prompt("Fix it")
    run(agent, "pytest", "3 passed", **how)
    run(agent, "mypy", "Success")
    agent.stop("Done.")
    assert agent.subjects == [UNTOLD]


@pytest.mark.parametrize(
    ("command", "subject"),
    [
        ("sed -i s/a/b/ app.py", UNTOLD),
        ("cat > app.py <<EOF\nx = 1\nEOF", UNTOLD),
        ("python rewrite.py", UNTOLD),
        ("git checkout main", UNTOLD),
        ("ruff check --fix", UNTOLD),
        ("find . -name '*.py' -delete", UNTOLD),
        ("git add -A && git commit -m Fix && git push", PASSED),
        ("sed -n 1,5p app.py 2> /dev/null", PASSED),
        ("ruff check && mypy", PASSED),
    ],
)
def test_what_may_have_changed_files_outdates_a_pass(agent, command, subject):
    assert told(agent, ("pytest", GREEN), (command, "ok")) == subject


def test_an_edit_by_any_tool_or_in_the_same_command_outdates_a_pass(agent):
    assert told(agent, ("pytest && git stash pop", GREEN)) == UNTOLD
    agent.prompt("Again")
    run(agent, "pytest", GREEN)
    agent.send("PostToolUse", tool_name="NotebookEdit", tool_input={"notebook_path": "a.ipynb"})
    agent.stop("Did it.")
    assert agent.subjects[-1] == "Did it."


def test_a_failure_outlasts_a_notice_and_a_subagents_pass(agent):
    agent.prompt("Fix it")
    run(agent, "pytest", RED, 1, agent_id="first")
    agent.stop("I have asked for a review.")
    run(agent, "pytest", GREEN, agent_id="second", cwd=str(agent.root / "worktree"))
    agent.prompt("<task-notification>Reviewed.</task-notification>")
    agent.stop("Done.")
    assert agent.subjects[-1] == FAILED
    with VoiceContext(agent.state) as ctx:
        assert "2 failed" in ctx.recent_context()["agents"][0]["reason"]


def test_an_earlier_requests_failure_is_not_retold_but_bars_a_pass(agent):
    assert told(agent, ("pytest", RED, 1)) == FAILED
    assert told(agent, ("mypy", "Success")) == UNTOLD
    assert told(Agent(agent.state, session="another"), ("tox", GREEN)) == PASSED
    assert told(agent, ("pytest", "13 passed")).endswith("passed (13 passed).")
