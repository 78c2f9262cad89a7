"""Change a user's file and keep the rest: its layout, comments, encoding, mode and links."""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
import webencodings

from voice_context._base.files import replacing

Key = str | int

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(//[^\r\n]*|/\*.*?\*/)', re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class LeftAlone(Exception):
    """The file is sound, but our entry cannot be changed without harm to the user's own."""


class TextFile:
    """`text` is the content to be saved, and None stands for no file."""

    def __init__(self, name: Path) -> None:
        self.name, self.path = name, Path(os.path.realpath(name))
        self.original: str | None = None
        self._bom, self._encoding = b"", webencodings.UTF8
        with suppress(FileNotFoundError):
            data = self.path.read_bytes()
            # No guess, as it is written back: bytes of a legacy encoding pass through as they are.
            self.original, self._encoding = webencodings.decode(data, "utf-8", "surrogateescape")
            self._bom = data.removesuffix(self._encoded(self.original))
            if "\0" in self.original:
                raise ValueError("it is not UTF-8 text")
        self.text = self.original

    @property
    def changed(self) -> bool:
        return self.text != self.original

    @property
    def writable(self) -> bool:
        folder = next(parent for parent in self.path.parents if parent.exists())
        return all(os.access(each, os.W_OK) for each in (folder, self.path) if each.exists())

    def _encoded(self, text: str) -> bytes:
        return webencodings.encode(text, self._encoding, "surrogateescape")

    def save(self) -> None:
        if self.text is None:
            self.path.unlink()
            return
        data = self._bom + self._encoded(self.text)
        if self.original is None or self.path.stat().st_nlink > 1:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(data)  # Replacing would part it from its hard links.
            return
        status = self.path.stat()
        with replacing(self.path) as file:
            file.write(data)
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(file.name, status.st_uid, status.st_gid)
            shutil.copymode(self.path, file.name)


def _newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\r" if "\r" in text and "\n" not in text else "\n"


def appended(text: str, passage: str) -> str:
    """`passage` at the end, after a blank line, with the line endings of `text`."""
    newline = _newline_of(text)
    gap = "" if not text else newline if text.endswith(("\n", "\r")) else 2 * newline
    return text + gap + passage.replace("\n", newline)


def _cut(text: str, start: int, end: int) -> str:
    """Undo `appended`. The blank line stays if it now parts the user's own passages."""
    before, after, newline = text[:start], text[end:], _newline_of(text)
    if before.endswith(2 * newline) and (not after or after.startswith(newline)):
        before = before.removesuffix(newline)
    return before + after


@dataclass(frozen=True)
class Block:
    """Our marked passage in a text."""

    begin: str
    end: str

    def put(self, text: str, body: str) -> str:
        passage = f"{self.begin}\n{body}{self.end}\n"
        if (span := self._span(text)) is None:
            return appended(text, passage)
        return text[: span[0]] + passage.replace("\n", _newline_of(text)) + text[span[1] :]

    def remove(self, text: str) -> str:
        return _cut(text, *span) if (span := self._span(text)) else text

    def lines(self, text: str) -> list[str]:
        return text[slice(*span)].splitlines()[1:-1] if (span := self._span(text)) else []

    def _span(self, text: str) -> tuple[int, int] | None:
        begins, ends = (
            list(re.finditer(rf"(?<![^\r\n]){re.escape(mark)}[ \t]*(\r\n|\r|\n|\Z)", text))
            for mark in (self.begin, self.end)
        )
        if not begins and not ends:
            return None
        if len(begins) != 1 or len(ends) != 1 or ends[0].start() < begins[0].start():
            raise ValueError(f"it must have one line {self.begin!r}, then one line {self.end!r}")
        return begins[0].start(), ends[0].end()


def _member(value: Any, path: Sequence[Key]) -> Any:
    with suppress(LookupError, TypeError):
        for key in path:
            value = value[key]
        return value


def toml_value(text: str, name: str) -> Any:
    """By its dotted name. None if there is no such thing."""
    return _member(tomllib.loads(text), name.split("."))


def with_new_toml_values(text: str, name: str, values: dict[str, Any]) -> str:
    """Add these keys to the table `name`. As text: tomlkit would put them among the user's."""
    lines = tomlkit.dumps(values)
    if header := re.search(rf"(?m)^\[{re.escape(name)}\].*\n", text):
        text = text[: header.end()] + lines.replace("\n", _newline_of(text)) + text[header.end() :]
    else:
        text = appended(text, f"[{name}]\n{lines}")
    with suppress(ValueError):
        if all(toml_value(text, f"{name}.{key}") == value for key, value in values.items()):
            return text
    raise LeftAlone(f"add this to your own {name}: {'; '.join(lines.splitlines())}")


def with_toml_values(text: str, name: str, values: dict[str, Any]) -> str:
    """Change these keys of the table `name`. None deletes one, and the table goes with its last."""
    document = tomlkit.parse(text)
    if document.as_string() != text:  # tomlkit regroups scattered arrays of tables.
        raise LeftAlone(f"its layout needs {name} changed by hand")
    table = _member(document, name.split("."))
    for key, value in values.items():
        if value is None:
            del table[key]
        else:
            table[key] = value
    text = document.as_string()
    # Only its header: deleting the table would take the user's comments below it too.
    header = re.search(rf"(?m)^\[{re.escape(name)}\]\r?\n", text)
    return _cut(text, *header.span()) if header and not table else text


class _Span(NamedTuple):
    key: Key
    start: int
    value: int
    end: int


class JsonText:
    """A JSON object, perhaps with comments, edited as text. Raises ValueError for anything else."""

    def __init__(self, text: str) -> None:
        self._newline = _newline_of(text)
        indented = re.search(r'[\r\n]([ \t]+)"', text)
        self._step = indented[1] if indented else "  "
        self._load(text if text.strip() else "{}" + self._newline)

    def _load(self, text: str) -> None:
        self.text = text
        # Comments become spaces, so that positions are the same in both.
        self._bare = _STRING_OR_COMMENT.sub(
            lambda found: re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0], text
        )
        self.data: dict[str, Any] = json.loads(self._bare)
        if not isinstance(self.data, dict):
            raise ValueError("it must hold a JSON object")

    @property
    def blank(self) -> bool:
        return "".join(self.text.split()) == "{}"

    def get(self, *path: Key) -> Any:
        """None if there is no such member."""
        return _member(self.data, path)

    def inside(self, *path: Key) -> list[tuple[Key, ...]]:
        """The paths of its members, last first, so that deleting one moves none of the rest."""
        value = self.get(*path)
        keys = range(len(value)) if isinstance(value, list) else value
        return [(*path, key) for key in reversed(keys)] if isinstance(value, list | dict) else []

    def set(self, *path: str, value: object) -> None:
        self._ensure(path[:-1], {})
        if path[-1] not in self.get(*path[:-1]):
            self._add(path[:-1], f"{json.dumps(path[-1])}: ", value)
        elif self.get(*path) != value:
            old = self._find(path)
            new = self._comments(old.value, old.end) + self._dump(value, self._indent(old.start))
            self._load(self.text[: old.value] + new + self.text[old.end :])

    def append(self, *path: str, value: object) -> None:
        self._ensure(path, [])
        self._add(path, "", value)

    def _ensure(self, path: tuple[str, ...], empty: object) -> None:
        """Make sure of a container like `empty`."""
        if self.get(*path) is None:
            self.set(*path, value=empty)
        elif not isinstance(self.get(*path), type(empty)):
            raise ValueError(f"{'.'.join(path)} must be {'a list' if empty == [] else 'an object'}")

    def _add(self, path: tuple[Key, ...], label: str, value: object) -> None:
        parent, text = self._find(path), self.text
        members = self._members(parent)
        at = len(text[: parent.end - 1].rstrip())  # After any last comment.
        has_lines = bool(re.search(r"[\r\n]", text[parent.value : parent.end]))
        if members and not has_lines:
            new = f" {label}{json.dumps(value, ensure_ascii=False)}"
        else:
            outer = self._indent(parent.value)
            indent = self._indent(members[-1].start) if members else outer + self._step
            new = self._newline + indent + label + self._dump(value, indent)
            new += "" if has_lines else self._newline + outer
        head = f"{text[: members[-1].end]},{text[members[-1].end : at]}" if members else text[:at]
        self._load(head + new + text[at:])

    def delete(self, *path: Key) -> None:
        """Delete a member, and the containers that it leaves empty. Comments stay."""
        while len(path) > 1 and len(self.get(*path[:-1])) == 1:
            path = path[:-1]
        gone, members = self._find(path), self._members(self._find(path[:-1]))
        before, after = self.text[: gone.start], self.text[gone.end :]
        if gone != members[-1]:
            comma = self._bare.index(",", gone.end) - gone.end
            after = after[:comma] + after[comma + 1 :]
        elif len(members) > 1:
            comma = self._bare.rindex(",", 0, gone.start)
            before = before[:comma] + before[comma + 1 :]
        comments = self._comments(gone.start, gone.end)
        # The line break before it may be all that ends a comment.
        may_end_comment = "//" in before.rstrip().splitlines()[-1]
        if not comments and (after.startswith(("\r", "\n")) or not may_end_comment):
            before = before.rstrip()
        self._load(before + comments + after)

    def _find(self, path: tuple[Key, ...]) -> _Span:
        start = self._bare.index("{")
        found = _Span("", start, start, len(self._bare.rstrip()))
        for key in path:
            # Of two equal keys the last counts, as it does for the agents.
            found = {member.key: member for member in self._members(found)}[key]
        return found

    def _members(self, parent: _Span) -> list[_Span]:
        members: list[_Span] = []
        end = parent.value + 1
        while (start := self._skip(end)) < parent.end - 1:
            key: Key = len(members)
            value = start
            if self._bare[parent.value] == "{":
                key, end = _decode(self._bare, start)
                value = self._skip(end)
            _, end = _decode(self._bare, value)
            members.append(_Span(key, start, value, end))
        return members

    def _skip(self, at: int) -> int:
        return gap.end() if (gap := _GAP.match(self._bare, at)) else at

    def _indent(self, at: int) -> str:
        line = re.split(r"[\r\n]", self.text[:at])[-1]
        return line[: len(line) - len(line.lstrip())]

    def _comments(self, start: int, end: int) -> str:
        found = _STRING_OR_COMMENT.findall(self.text[start:end])
        return "".join(each + self._newline + self._indent(start) for each in found if each)

    def _dump(self, value: object, indent: str) -> str:
        text = json.dumps(value, indent=self._step, ensure_ascii=False)
        return text.replace("\n", self._newline + indent)
