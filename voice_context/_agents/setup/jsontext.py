"""Edit JSON as text, so that layout and comments survive. Writing it out anew loses both."""

import json
import re
from typing import Any, NamedTuple

from voice_context._agents.setup.textfile import newline_of

Key = str | int

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(//[^\r\n]*|/\*.*?\*/)', re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: Key
    start: int
    value: int
    end: int


class JsonText:
    """A JSON object, perhaps with comments. Raises ValueError for anything else."""

    def __init__(self, text: str) -> None:
        self._newline = newline_of(text)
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
        value: Any = self.data
        for key in path:
            value = value[key]
        return value

    def ensure(self, *path: str, empty: dict[str, Any] | list[Any]) -> None:
        """Make sure of a container like `empty` at `path`, whose parent exists."""
        if self.get(*path[:-1]).get(path[-1]) is None:
            self.set(*path, value=empty)
        elif not isinstance(self.get(*path), type(empty)):
            kind = "a list" if isinstance(empty, list) else "an object"
            raise ValueError(f"{'.'.join(path)} must be {kind}")

    def set(self, *path: str, value: object) -> None:
        if path[-1] not in self.get(*path[:-1]):
            self._add(path[:-1], f"{json.dumps(path[-1])}: ", value)
        elif self.get(*path) != value:
            old = self._find(path)
            new = self._comments(old.value, old.end) + self._dump(value, self._indent(old.start))
            self._load(self.text[: old.value] + new + self.text[old.end :])

    def append(self, *path: Key, value: object) -> None:
        self._add(path, "", value)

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

    def _find(self, path: tuple[Key, ...]) -> _Member:
        start = self._bare.index("{")
        found = _Member("", start, start, len(self._bare.rstrip()))
        for key in path:
            # Of two equal keys the last counts, as it does for the agents.
            found = {member.key: member for member in self._members(found)}[key]
        return found

    def _members(self, parent: _Member) -> list[_Member]:
        members: list[_Member] = []
        end = parent.value + 1
        while (start := self._skip(end)) < parent.end - 1:
            key: Key = len(members)
            value = start
            if self._bare[parent.value] == "{":
                key, end = _decode(self._bare, start)
                value = self._skip(end)
            _, end = _decode(self._bare, value)
            members.append(_Member(key, start, value, end))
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
