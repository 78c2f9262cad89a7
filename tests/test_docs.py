"""What the docs tell people to do really works."""

import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest
from typer.main import get_command

from tests.helpers.cli import run
from voice_context._base.problems import Problem
from voice_context._base.settings import Settings
from voice_context._cli.app import app


def page(name):
    return (Path(__file__).parent.parent / name).read_text(encoding="utf-8")


def block(language, text):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_readme_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(block("python", page("README.md")), {})
    answer, injection = capsys.readouterr().out.split("\n", 1)
    assert answer == "Paste Mini Draft A"
    assert "the blog editor" in injection


def test_the_commands_of_the_convention(tmp_path):
    (tmp_path / "drafts").mkdir()
    (tmp_path / "drafts/a.md").write_text("New prices")
    commands = re.findall(r"\| `voice-context (.+)` \|", page("CLAUDE.md"))
    outputs = [run(*shlex.split(command), cwd=tmp_path) for command in commands]
    assert not any(output.stderr for output in outputs)
    assert "Pricing page deployed" in outputs[-1].stdout


def test_the_file_of_the_convention(state):
    state.mkdir(exist_ok=True)
    (state / "voice-session-context.json").write_text(block("json", page("CLAUDE.md")))
    assert "Paste Mini Draft A" in run("recent", "--dir", state).stdout


def test_every_command_is_documented():
    documented = set(re.findall(r"`([a-z]+)[ `]", page("docs/commands.md")))
    assert set(get_command(app).commands) <= documented


@pytest.mark.parametrize("name", ["docs/python.md", "docs/fleet.md", "docs/learning.md"])
def test_the_manuals_whole_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


def test_every_setting_is_documented():
    manual = page("docs/settings.md")
    assert [each.name for each in fields(Settings) if f"`{each.name}" not in manual] == []


def test_the_manual_lists_the_codes_of_problems():
    rows = re.findall(r"(?m)^\| (`.*?`) \|", page("docs/calls.md").partition("## Problems")[2])
    assert set(re.findall(r"\w+", " ".join(rows))) == {problem.code for problem in Problem}


def test_links_lead_somewhere():
    root, broken = Path(__file__).parent.parent, []
    for source in (root / "README.md", root / "CHANGELOG.md", *root.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!http)([^)]+)\)", source.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = source.parent / name if name else source
            if target.exists() and anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                found = anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]
            else:
                found = target.exists()
            broken += [] if found else [f"{source.name}: {link}"]
    assert broken == []
