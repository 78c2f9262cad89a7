"""Enough of a shell command to tell what it wrote and copied. Nothing is run or expanded."""

import os
import re
from collections.abc import Callable

# Left for `re` to compile when needed, as most events have no command.
_HEREDOC = r"(?sm)(?<!<)<<-?[ \t]*(['\"]?)\\?(\w+)\1([^\n]*)\n(.*?)^[ \t]*\2[ \t]*$"
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\[\s\S])*"|\\."""
_TOKEN = rf"""\d?[<>]+&?|&>+|[|&]+|[;\n()]|\#.*|(?:{_QUOTED}|[^\s'"\\|&;<>()])+"""
_COPIERS = {"pbcopy", "wl-copy", "xclip", "xsel", "clip", "set-clipboard", "termux-clipboard-set"}
_NOT_COPYING = {"-o", "-out", "--output", "-ob", "-bo", "--clear", "-h", "--help", "--version"}
_LAUNCHERS = {"sudo", "env", "command", "uv", "run", "uvx", "pipx", "-m", "then", "do", "else", "{"}
_LOOKERS = {"ls", "cat", "head", "tail", "grep", "rg", "find", "wc", "cd", "date", "sleep", "echo"}
_LOOKERS |= {"pushd", "popd"}
_COMMAND_CHARS = 200_000


class Step:
    """One simple command."""

    def __init__(self, folder: str) -> None:
        self.folder = folder  # Where earlier `cd`s have led.
        self.variables: list[str] = []  # Those set for it, such as CI=1.
        self.words: list[str] = []
        self.then = ""  # The operators between it and the next.
        self.outputs: list[str] = []
        self.text = ""  # What flows through it, if the command spells that out.
        self.source = ""  # Or the file that does.

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0]).lower().removesuffix(".exe") if self.words else ""

    def copies(self) -> bool:
        return self.program in _COPIERS and not _NOT_COPYING.intersection(self.words)

    def only_looks(self) -> bool:
        return self.is_a_looker() and not self.outputs

    def is_a_looker(self) -> bool:
        history = self.program == "git" and self.words[1:2] in (["log"], ["show"], ["diff"])
        return self.program in _LOOKERS or history

    def ours(self) -> list[str] | None:
        """The arguments, if it runs voice-context."""
        words = self.words[2:] if self.program.startswith("python") else self.words
        ours = words and os.path.basename(words[0]).startswith(("voice-context", "voice_context"))
        return words[1:] if ours else None


def steps_of(command: str) -> list[Step]:
    bodies: list[str] = []

    def lift(heredoc: re.Match[str]) -> str:
        bodies.append(heredoc[4])
        return f"<< {len(bodies) - 1} {heredoc[3]}"

    found, step = [], Step("")
    exported: list[str] = []
    tokens = (token for token in re.findall(_TOKEN, _lines(command, lift)) if token[0] != "#")
    for token in tokens:
        if token.lstrip("0123456789&").startswith(("<", ">")):
            target = _unquoted(next(tokens, ""))
            if token == "<<" and target.isdecimal() and int(target) < len(bodies):
                step.text = bodies[int(target)]
            elif token == "<<<":
                step.text = _literal(target, bodies)
            elif token == "<":
                step.source = target
            elif token in (">", ">>", "1>"):
                step.outputs.append(target)
        elif token[0] in "|&;\n()":
            _finish(step, bodies)
            found += [step] if step.words else []
            if found:
                found[-1].then += token
            last, step = step, Step(step.folder)
            if last.program in ("cd", "pushd"):
                step.folder = os.path.join(last.folder, last.words[-1])
            elif last.program == "popd":
                step.folder = ""
            exported += last.words[1:] if last.program == "export" else []
            step.variables += exported
            if token == "|" and last.program in ("echo", "printf", "cat", "tee", "get-content"):
                step.text, step.source = last.text, last.source
        elif step.words or not (token in _LAUNCHERS or "=" in token):
            step.words.append(_unquoted(token))
        elif "=" in token:
            step.variables.append(token)
    return found


def outline(command: str) -> list[str]:
    """Each command as typed, on one line and with the operator after it. Comments are left out."""

    def inline(heredoc: re.Match[str]) -> str:
        body = heredoc[4].replace("'", "").strip()
        return f"<< '{body}' {heredoc[3]}"

    command = _lines(command, inline)
    parts, start = [], 0
    for token in re.finditer(_TOKEN, command):
        mark = token[0]
        if mark[0] in "#|&;\n" and ">" not in mark:
            if part := " ".join(command[start : token.start()].split()):
                parts.append(part + (f" {mark}" if mark[0] in "|&" else ";"))
            start = token.end()
    return parts


def _lines(command: str, replace_heredoc: Callable[[re.Match[str]], str]) -> str:
    """With continued lines joined, and the last one ended."""
    command = command[:_COMMAND_CHARS].replace("\r\n", "\n")
    if "<<" in command:
        command = re.sub(_HEREDOC, replace_heredoc, command)
    return command.replace("\\\n", " ") + "\n"


def _finish(step: Step, bodies: list[str]) -> None:
    operands = [word for word in step.words[1:] if not _is_option(word)]
    if step.program == "printf" and len(operands) > 1:
        operands = operands[1:]  # The first is the format.
    if step.program in ("echo", "printf", "wl-copy", "set-clipboard") and operands:
        step.text = _literal(" ".join(operands).replace("\\n", "\n"), bodies)
    elif step.program in ("cat", "get-content") and operands:
        step.source = operands[0]
    elif step.program == "xclip" and "." in step.words[-1]:
        step.source = step.words[-1]
    elif step.program == "tee":
        step.outputs += operands


def _is_option(word: str) -> bool:
    return word.startswith("-") and word.replace("-", "").isalnum()


def _literal(word: str, bodies: list[str]) -> str:
    """The text, unless the shell would have put something else in its place."""
    if (lifted := re.match(r"\$\(cat << (\d+)", word)) and int(lifted[1]) < len(bodies):
        return bodies[int(lifted[1])]
    return "" if re.search(r"\$[A-Za-z_({]", word) else word


def _unquoted(word: str) -> str:
    """As shlex would give it, but that takes a millisecond for every thousand characters."""

    def content(quoted: re.Match[str]) -> str:
        mark, rest = quoted[0][0], quoted[0][1:]
        if mark == '"':
            return re.sub(r'\\(["\\])', r"\1", rest[:-1])
        return rest[:-1] if mark == "'" else rest

    return re.sub(_QUOTED, content, word)
