"""How to point each coding agent at the scripted model, run it, and spell its tool calls."""

import json
import re

from tests_real.machine import Machine
from tests_real.model import Model, Step


class Agent:
    name: str
    convention = "AGENTS.md"
    headless: tuple[str, ...]  # Takes one prompt.
    again: tuple[str, ...]  # Takes another, in the last session.
    interactive: tuple[str, ...]  # Takes a first prompt, and asks before it runs a command.

    def __init__(self, machine: Machine, model: Model) -> None:
        self.machine, self.model = machine, model
        machine.run("git", "init", "--quiet")
        self.configure()
        machine.voice_context("init", f"--{self.name}")

    def configure(self) -> None:
        raise NotImplementedError

    def ours(self, arguments: str) -> Step:
        """One of our commands, spelled as the convention teaches it."""
        taught = (self.machine.project / self.convention).read_text()
        return self.shell(f"{re.search(r'`([^`]*) recent`', taught)[1]} {arguments}")

    def shell(self, command: str) -> Step:
        raise NotImplementedError

    def as_arguments(self, prompt: str) -> list[str]:
        return [prompt]

    def ask(self, prompt: str, *steps: Step, again: bool = False) -> list[str]:
        """Runs one turn, and returns what the model was sent."""
        self.model.steps, self.model.requests = list(steps), []
        fails = isinstance(steps[-1], int)
        command = [*(self.again if again else self.headless), *self.as_arguments(prompt)]
        output = self.machine.run(*command, check=not fails)
        assert self.model.requests, output
        return self.model.requests


class Claude(Agent):
    name, convention = "claude", "CLAUDE.md"
    # Only edits are accepted for us. With nobody to ask, any other prompt is a refusal.
    headless = ("claude", "--permission-mode", "acceptEdits", "-p")
    again = (*headless, "--continue")
    interactive = ("claude", "--strict-mcp-config", "--permission-mode", "default")

    def configure(self) -> None:
        self.machine.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        trusted = {str(self.machine.project): {"hasTrustDialogAccepted": True}}
        key = {"customApiKeyResponses": {"approved": ["dummy"], "rejected": []}}
        self.machine.put(
            ".claude.json", {"hasCompletedOnboarding": True, "projects": trusted} | key
        )

    def shell(self, command: str) -> Step:
        return "Bash", {"command": command}

    def write(self, path: str, text: str) -> Step:
        return "Write", {"file_path": str(self.machine.project / path), "content": text}

    def tool(self, name: str, /, **arguments: str) -> Step:
        return f"mcp__voice-context__{name}", arguments


class Codex(Agent):
    name = "codex"
    # The flag stands for the user's /hooks. The sandbox stays on.
    headless = ("codex", "exec", "--dangerously-bypass-hook-trust")
    again = (*headless, "resume", "--last")

    def configure(self) -> None:
        self.machine.env["MOCK_KEY"] = "dummy"
        settings = f"""
            model_provider = "mock"
            sandbox_mode = "workspace-write"
            check_for_update_on_startup = false
            analytics.enabled = false
            sandbox_workspace_write.exclude_slash_tmp = true
            projects."{self.machine.project}".trust_level = "trusted"
            [model_providers.mock]
            name = "mock"
            base_url = "{self.model.url}/v1"
            env_key = "MOCK_KEY"
            wire_api = "responses"
        """
        self.machine.put(".codex/config.toml", settings)

    def _call(self, tool: str, argument: object) -> Step:
        return "exec", f"text(await tools.{tool}({json.dumps(argument)}))"

    def shell(self, command: str) -> Step:
        return self._call("exec_command", {"cmd": command, "login": False})

    def write(self, path: str, text: str) -> Step:
        lines = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch"
        return self._call("apply_patch", patch)

    def tool(self, name: str, /, **arguments: str) -> Step:
        return self._call(f"mcp__voice_context__{name}", arguments)


class Gemini(Agent):
    name, convention = "gemini", "GEMINI.md"
    headless = ("gemini", "--approval-mode", "auto_edit", "-p")
    again = ("gemini", "--resume", "latest", *headless[1:])
    interactive = ("gemini", "--prompt-interactive")

    def configure(self) -> None:
        self.machine.env |= {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"name": "gemini-2.5-pro"},
        }
        self.machine.put(".gemini/settings.json", settings)

    def shell(self, command: str) -> Step:
        return "run_shell_command", {"command": command}

    def write(self, path: str, text: str) -> Step:
        return "write_file", {"file_path": path, "content": text}

    def tool(self, name: str, /, **arguments: str) -> Step:
        return f"mcp_voice-context_{name}", arguments


class Opencode(Agent):
    name = "opencode"
    headless = ("opencode", "run")
    again = (*headless, "--continue")

    def configure(self) -> None:
        unwanted = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        self.machine.env |= {f"OPENCODE_DISABLE_{what}": "1" for what in unwanted}
        # Or it spends a minute trying to install its plugin SDK.
        self.machine.env |= {"npm_config_offline": "true", "npm_config_fetch_retries": "0"}
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}
        settings = {
            "model": "anthropic/claude-sonnet-4-5",
            "share": "disabled",
            "provider": {"anthropic": {"options": options}},
            "permission": {"*": "ask", "edit": "allow"},  # By default it never asks.
        }
        self.machine.put(".config/opencode/opencode.json", settings)

    def as_arguments(self, prompt: str) -> list[str]:
        return prompt.split()  # It puts quotes around an argument that holds a space.

    def shell(self, command: str) -> Step:
        return "bash", {"command": command, "description": "A command"}

    def write(self, path: str, text: str) -> Step:
        return "write", {"filePath": str(self.machine.project / path), "content": text}

    def tool(self, name: str, /, **arguments: str) -> Step:
        return f"voice-context_{name}", arguments


class Hermes(Agent):
    name = "hermes"
    headless = ("hermes", "chat", "--quiet", "--query")
    again = ("hermes", "chat", "--continue", *headless[2:])

    def __init__(self, machine: Machine, model: Model) -> None:
        super().__init__(machine, model)
        machine.run("hermes", "plugins", "enable", "voice-context")
        machine.run("hermes", "config", "set", "memory.provider", "voice-context")
        machine.run("hermes", "config", "set", "context.engine", "voice-context")

    def configure(self) -> None:
        model = {
            "provider": "custom",
            "default": "m",
            "base_url": f"{self.model.url}/v1",
            "api_key": "dummy",
            "context_length": 100_000,
        }
        # Tirith is a scanner that it would try to download.
        settings = {"model": model, "security": {"tirith_enabled": False}}
        self.machine.put(".hermes/config.yaml", settings)

    def shell(self, command: str) -> Step:
        return "terminal", {"command": command}

    def write(self, path: str, text: str) -> Step:
        return "write_file", {"path": path, "content": text}

    def tool(self, name: str, /, **arguments: str) -> Step:
        return name, arguments
