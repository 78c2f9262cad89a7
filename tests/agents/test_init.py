"""`init`, in temporary folders with a temporary home."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from voice_context import InputError, VoiceContext
from voice_context._agents.registry import AGENTS
from voice_context._agents.setup.agents import Target, convention
from voice_context._agents.setup.editing import JsonText
from voice_context._cli.app import app

ALL = ("--claude", "--codex", "--gemini", "--opencode")
THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint 'hook"}]}
THEIRS = {"model": "é", "hooks": {"PostToolUse": [THEIR_HOOK]}}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    for name in ("home", "blog"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("HERMES_HOME", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path / "blog")
    return tmp_path / "blog"


def init(*arguments):
    return CliRunner().invoke(app, ["init", *map(str, arguments)], catch_exceptions=False).output


def put(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def load(name):
    return json.loads(Path(name).read_bytes())


def tree():
    paths = (path for path in Path().rglob("*") if path.parts[0] not in ("state", ".git"))
    return {str(path): path.is_file() and path.read_bytes() for path in paths}


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


def test_each_agent_gets_its_convention_hooks_and_server(root):
    assert "/hooks" in init(*ALL)
    for agent, name, timeout in [
        ("claude", ".claude/settings.json", 15),
        ("codex", ".codex/hooks.json", 15),
        ("gemini", ".gemini/settings.json", 15_000),
    ]:
        hooks = load(name)["hooks"]
        matchers = {event: groups[0].get("matcher") for event, groups in hooks.items()}
        assert matchers == dict.fromkeys(AGENTS[agent].events) | AGENTS[agent].matchers
        for event, groups in hooks.items():
            # Codex warns at every start if these two ask for more.
            capped = agent == "codex" and event in ("SessionEnd", "Interrupt")
            assert groups[0]["hooks"][0]["timeout"] == (3 if capped else timeout)
    for servers in (
        load(".mcp.json")["mcpServers"],
        load(".gemini/settings.json")["mcpServers"],
        tomllib.loads(Path(".codex/config.toml").read_text())["mcp_servers"],
    ):
        assert servers["voice-context"]["args"][-3:] == ["mcp", "--dir", str(root / "state")]
    assert all("When to write" in Path(f"{n}.md").read_text() for n in ("CLAUDE", "AGENTS"))
    assert "Nothing to change" in init(*ALL)
    init("--remove")
    assert tree() == {}
    assert (root / "state/journal.sqlite3").exists()


def test_agents_are_detected(root, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="--claude, --codex or --gemini"):
        init()
    (root.parent / "home/.gemini").mkdir()
    init()
    assert set(tree()) == {
        "GEMINI.md",
        ".gemini",
        ".gemini/settings.json",
        ".gemini/voice-context.toml",
    }


def test_a_dry_run_writes_nothing(root):
    assert "Would create .mcp.json" in init("--claude", "--dry-run")
    assert not list(root.iterdir())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".claude/settings.json", json.dumps(THEIRS)),
        (".claude/settings.json", json.dumps(THEIRS, indent="\t").replace("\n", "\r\n")),
        (".claude/settings.json", json.dumps(THEIRS, indent=4).encode("utf-16")),
        (".claude/settings.json", '{"hooks": null}'),
        (".claude/settings.json", ""),
        (".mcp.json", '\ufeff{\n  "mcpServers": {}\n}\n'),
        (".gemini/settings.json", '// mine\n{\n  "url": "a://b" // why }\n  /* end */\n}'),
        (".codex/config.toml", '# mine\r\n[mcp_servers.other]\r\ncommand = "x" # why'),
        ("CLAUDE.md", "# Caf\xe9\r\n\r\nNo last newline".encode("cp1252")),
        ("CLAUDE.md", "\ufeff# 草稿\r\n".encode("utf-16-be")),
        ("CLAUDE.md", "# 草稿\n".encode("shift_jis")),
        ("CLAUDE.md", "\ufeff"),
        ("AGENTS.md", ""),
    ],
)
def test_removal_gives_back_every_byte(name, content):
    put(name, content)
    Path(name).chmod(0o640)
    before = tree()
    init(*ALL)
    assert tree()[name] != before[name]
    assert Path(name).stat().st_mode & 0o777 == 0o640
    assert "Nothing to change" in init(*ALL)
    init(*ALL, "--project", "renamed")
    init("--remove")
    assert tree() == before


def test_later_edits_survive_an_update_and_removal():
    put(".claude/settings.json", json.dumps(THEIRS))
    init("--claude", "--gemini")
    settings = load(".claude/settings.json")
    assert settings["hooks"]["PostToolUse"][0] == THEIR_HOOK
    settings["hooks"]["Stop"][0]["hooks"].append({"command": "beep"})
    put(".claude/settings.json", json.dumps(settings, indent=2))
    put("CLAUDE.md", Path("CLAUDE.md").read_text() + "Use tabs.\n")
    gemini = Path(".gemini/settings.json")
    put(gemini, gemini.read_text().replace('"timeout"', '// slow disk\n"timeout"', 1))
    init("--claude", "--gemini", "--project", "renamed")
    init("--remove")
    hooks = load(".claude/settings.json")["hooks"]
    assert hooks == {**THEIRS["hooks"], "Stop": [{"hooks": [{"command": "beep"}]}]}
    assert Path("CLAUDE.md").read_text() == "Use tabs.\n"
    assert "// slow disk" in gemini.read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".gemini/settings.json", '{"a": '),
        (".mcp.json", "[]"),
        (".codex/hooks.json", '{"hooks": []}'),
        (".codex/config.toml", "model = "),
        ("GEMINI.md", "<!-- voice-context: end -->\n"),
    ],
)
def test_one_bad_file_means_that_nothing_is_written(name, content):
    put(name, content)
    before = tree()
    with pytest.raises(InputError, match=re.escape(name)):
        init(*ALL)
    assert tree() == before
    assert not Path("state").exists()


def test_the_users_own_servers_are_left_alone():
    put(".mcp.json", '{"mcpServers": {"voice-context": {"command": "mine"}}}')
    put(".codex/config.toml", 'mcp_servers = {other = {command = "x"}}')
    before = tree()
    assert init(*ALL).count("Skipped the MCP entry") == 2
    assert before.items() <= tree().items()


def test_toml_around_our_table_survives_an_update_and_removal():
    config, mine = Path(".codex/config.toml"), '# About x\n[mcp_servers.x]\ncommand = "x"\n'
    init("--codex")
    put(config, config.read_text().replace("args = [", "args = [\n  ") + mine)
    init("--codex", "--dir", "elsewhere")
    assert "elsewhere" in config.read_text() and config.read_text().endswith(mine)
    init("--remove")
    assert config.read_text() == mine


def test_a_source_folder_called_state_is_not_taken():
    put("state/reducer.js", "")
    with pytest.raises(InputError, match="--dir"):
        init("--claude")


def test_linked_instructions_stay_linked():
    put("AGENTS.md", "Ours\n")
    Path("CLAUDE.md").symlink_to("AGENTS.md")
    init(*ALL)
    init("--remove", "--codex")
    assert Path("AGENTS.md").read_text().count("When to write") == 1
    init("--remove")
    assert Path("CLAUDE.md").is_symlink()
    assert Path("AGENTS.md").read_text() == "Ours\n"


def test_local_leaves_git_nothing_to_report():
    git("init")
    for name in ("CLAUDE.md", "AGENTS.md", ".mcp.json", ".claude/settings.json"):
        put(name, "{}")
    Path("GEMINI.md").symlink_to("AGENTS.md")
    git("add", ".")
    before = tree(), git("status", "--porcelain"), Path(".git/info/exclude").read_text()
    output = init(*ALL, "--local")
    assert re.findall(r"in (\S+): git tracks it", output) == [
        ".mcp.json",
        "AGENTS.md",
        "GEMINI.md",
        "AGENTS.md",
    ]
    assert load(".claude/settings.local.json")["hooks"]
    assert git("status", "--porcelain") == before[1]
    assert "Nothing to change" in init(*ALL, "--local")
    init("--remove")
    assert (tree(), git("status", "--porcelain"), Path(".git/info/exclude").read_text()) == before


def test_what_is_written_runs_from_anywhere_with_awkward_paths(tmp_path, monkeypatch):
    odd = tmp_path / 'it\'s "my" $HOME'
    odd.mkdir()
    (odd / "voice-context").symlink_to(Path(sys.executable).with_name("voice-context"))
    monkeypatch.setattr(sys, "argv", [str(odd / "voice-context")])
    init("--claude", "--dir", odd / "shared")
    assert "Nothing to change" in init("--claude")

    def shell(command, input=""):
        subprocess.run(command, shell=True, check=True, cwd=tmp_path, input=input, text=True)

    shell(re.search(r"`(.* result .*)`", Path("CLAUDE.md").read_text())[1])
    event = {"hook_event_name": "PermissionRequest", "tool_name": "Bash", "session_id": "s"}
    hook = load(".claude/settings.json")["hooks"]["PermissionRequest"][0]["hooks"][0]
    shell(hook["command"], json.dumps({**event, "tool_input": {"command": "make deploy"}}))
    with VoiceContext(odd / "shared") as ctx:
        reply = ctx.recent_context()
    assert reply["last_results"][0]["project"] == reply["pending_action"]["project"] == "blog"


def test_the_repositorys_own_convention_is_in_step():
    text = convention(Target(("voice-context",), Path(), Path("state"))).replace(" --dir state", "")
    assert (Path(__file__).parents[2] / "CLAUDE.md").read_text("utf-8") == text


@given(
    st.dictionaries(st.text('a/*"\\,}'), st.lists(st.text("/*,]")), min_size=1, max_size=4),
    st.sampled_from([None, 0, 2, "\t"]),
    st.sampled_from(["", " // c,\n", "/* ] */"]),
)
def test_json_edits_change_only_what_they_name(data, indent, comment):
    text = json.dumps(data, indent=indent, separators=(f"{comment},{comment}", ":"))
    document = JsonText(f"{text[:-1]}{comment}}}")
    comments = document.text.count(comment.strip() or "\0")
    document.set("new", value=[1])
    for key in data:
        document.append(key, value=2)
        assert document.get(key) == [*data[key], 2]
        document.delete(key)
    assert document.data == {"new": [1]}
    assert document.text.count(comment.strip() or "\0") == comments


def test_the_advised_hidden_directory_is_found(root):
    put("state/app.json", "1")
    assert "need --dir" not in init("--claude", "--dir", ".voice-context")
    CliRunner().invoke(app, ["result", "Hello"], catch_exceptions=False)
    assert [path.name for path in Path("state").iterdir()] == ["app.json"]
    assert "Hello" in Path(".voice-context/voice-session-context.json").read_text()
    assert "need --dir" in init("--claude", "--dir", "elsewhere")


def test_only_recording_and_reading_are_allowed():
    put(".claude/settings.json", '{"permissions": {"allow": ["Bash(ls:*)"]}}')
    assert "Claude Code may run these of our commands without asking: draft," in init(*ALL)
    mine, *rules = load(".claude/settings.json")["permissions"]["allow"]
    shell, tools = tomllib.loads(Path(".gemini/voice-context.toml").read_text())["rule"]
    prefixes = [rule[5:-3] for rule in rules if rule.startswith("Bash(")]
    assert (mine, prefixes) == ("Bash(ls:*)", shell["commandPrefix"])
    assert " ".join(sorted({prefix.split()[-1] for prefix in prefixes})) == (
        "cancel close done draft history list note pending recent result search"
    )
    assert rules[len(prefixes) :] == [f"mcp__voice-context__{name}" for name in tools["toolName"]]
    for command in re.findall(r"\| `(.*)` \|", Path("CLAUDE.md").read_text()):
        assert command.startswith(tuple(prefixes))
    gemini = load(".gemini/settings.json")
    assert "tools" not in gemini  # That would forbid every other shell command.
    assert gemini["policyPaths"][0] == "~/.gemini/policies"
    init("--claude", "--dir", "elsewhere")
    assert "/state" not in Path(".claude/settings.json").read_text()
    init("--remove")
    assert load(".claude/settings.json") == {"permissions": {"allow": ["Bash(ls:*)"]}}


@pytest.mark.parametrize("config", [None, "[sandbox_workspace_write]\nnetwork_access = true\n"])
def test_a_shared_directory_is_writable_from_the_sandbox(tmp_path, config):
    Path(".codex").mkdir()
    if config:
        put(".codex/config.toml", config)
    before = tree()
    for shared in (tmp_path / "one", tmp_path / "two"):
        assert f"sandbox may write to {shared}" in init("--codex", "--dir", shared)
        sandbox = tomllib.loads(Path(".codex/config.toml").read_text())["sandbox_workspace_write"]
        assert sandbox["writable_roots"] == [str(shared)]
    init("--remove")
    assert tree() == before


@pytest.mark.parametrize("folder", [".", "../home"])
def test_the_users_writable_roots_are_not_hidden(tmp_path, folder):
    put(f"{folder}/.codex/config.toml", '[sandbox_workspace_write]\nwritable_roots = ["/x"]\n')
    assert "to your own sandbox_workspace_write" in init("--codex", "--dir", tmp_path / "one")
    assert '"] # voice' not in Path(".codex/config.toml").read_text()


@pytest.mark.parametrize(
    "config",
    [
        "[sandbox_workspace_write]\nwritable_roots = []\n",
        "sandbox_workspace_write = {network_access = true}\n",
        'a = """\n[sandbox_workspace_write]\n"""\n[sandbox_workspace_write]\nb = 1\n',
    ],
)
def test_a_sandbox_table_that_cannot_take_our_line_is_left_alone(tmp_path, config):
    put(".codex/config.toml", config)
    printed = init("--codex", "--dir", tmp_path / "one")
    assert "Skipped the sandbox's writable root" in printed
    assert f'writable_roots = ["{tmp_path / "one"}"]' in printed
    assert Path(".codex/config.toml").read_text().startswith(config)


def test_the_released_subscriptions_are_upgraded():
    init("--claude")
    current = load(".claude/settings.json")
    hooks = {name: current["hooks"][name] for name in ("SessionStart", "Stop")}
    hooks["PostToolUse"] = [{**current["hooks"]["PostToolUse"][0], "matcher": "Write|Bash"}]
    put(".claude/settings.json", json.dumps({"hooks": hooks}))
    init("--claude")
    assert load(".claude/settings.json") == current


def test_the_hermes_plugin_goes_only_with_its_project(root, monkeypatch):
    home = root.parent / "home"
    assert "hermes plugins enable voice-context" in init("--hermes")
    assert "Nothing to change" in init("--hermes")
    monkeypatch.chdir(root.parent)
    assert "Nothing to change" in init("--remove")
    monkeypatch.chdir(root)
    init("--remove")
    assert tree() == {} and not list(home.iterdir())


def test_a_plugin_of_the_users_own_is_left_alone():
    Path(".opencode").mkdir()
    put(".opencode/plugins/voice-context.js", "// mine")
    before = tree()
    assert "it is a file of your own" in init("--opencode")
    init("--remove")
    assert tree() == before


def test_folders_of_one_name_get_labels_of_their_own(tmp_path, monkeypatch):
    def label_in(folder, *options):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        return re.search('labelled "(.*)"', init("--claude", "--dir", tmp_path / "all", *options))[
            1
        ]

    folders = ["work/app", "play/app", "old/play/app"]
    for _ in range(2):
        assert list(map(label_in, folders)) == ["app", "play/app", "old/play/app"]
    assert label_in("copy/app", "--project", "app") == label_in("copy/app") == "app"
    assert label_in("more/app", "--project", "app") == "app"
    (tmp_path / "all" / ".labels.json").unlink()  # As an earlier release left them.
    assert list(map(label_in, ["work/app", "more/app"])) == ["app", "more/app"]
