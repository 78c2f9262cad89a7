"""Our marked passage in a text file."""

import re
from dataclasses import dataclass

from voice_context._agents.setup.textfile import newline_of


def appended(text: str, passage: str) -> str:
    """`passage` at the end, after a blank line, with the line endings of `text`."""
    newline = newline_of(text)
    gap = "" if not text else newline if text.endswith(("\n", "\r")) else 2 * newline
    return text + gap + passage.replace("\n", newline)


def cut(text: str, start: int, end: int) -> str:
    """Undo `appended`. The blank line stays if it now parts the user's own passages."""
    before, after, newline = text[:start], text[end:], newline_of(text)
    if before.endswith(2 * newline) and (not after or after.startswith(newline)):
        before = before.removesuffix(newline)
    return before + after


@dataclass(frozen=True)
class Block:
    begin: str
    end: str

    def put(self, text: str, body: str) -> str:
        passage = f"{self.begin}\n{body}{self.end}\n"
        if (span := self._span(text)) is None:
            return appended(text, passage)
        return text[: span[0]] + passage.replace("\n", newline_of(text)) + text[span[1] :]

    def remove(self, text: str) -> str:
        return cut(text, *span) if (span := self._span(text)) else text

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
