"""The day as one line an item, in time order, within a number of tokens. No I/O."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from enum import IntEnum
from functools import cache, lru_cache

from voice_context._base.frame import quoted
from voice_context._base.records import Item, Turn
from voice_context._base.text import sentences
from voice_context._base.times import day_and_time, local
from voice_context._recall.day import Day, Entry, gives_a_name
from voice_context._voice.quotes import quotable, speaker_of
from voice_context._voice.sentences import (
    IN_PART,
    MORE,
    WIDTHS,
    cue,
    has_ended,
    label,
    own_summary,
    said,
    tokens_in,
)

_RECENT = timedelta(days=14)  # What has ended is listed for this long. What is open stays.
_NEWEST, _OPEN_DRAFTS = 3, 30  # These keep their places, however much else has happened since.
_FOR_LINES = 0.4  # When not even the names all fit, the foremost keep this share for whole lines.
_CUE_TOKENS = 18
_REMARK_CHARS = 160


class Detail(IntEnum):
    NAME = 0
    """Its title."""
    LINE = 1
    """With its time, its summary and a nickname."""
    REMARK = 2
    """With what was said next, which in any language may be a nickname."""
    WHOLE = 3


def listed(day: Day, now: datetime) -> list[Entry]:
    """What a roster is made of. The pending action and the notes have lines of their own."""
    shown, since = {item.id for item in day.window.items}, now - _RECENT

    def belongs(item: Item) -> bool:
        if item.type == "action":
            return has_ended(item) and not item.is_approval and item.at > since
        if item.type == "note":
            return False
        return item.status == "active" or item.id in shown or item.at > since

    return [entry for entry in day.entries if not entry.set_aside and belongs(entry.item)]


def kind_of(item: Item) -> str:
    return f"{item.status} {item.type}" if has_ended(item) else item.type


def naming(remarks: Sequence[Turn]) -> tuple[Turn, str] | None:
    """The last remark that gives a name, and the sentence in which it does."""
    found = [
        (turn, sentence)
        for turn in remarks
        if gives_a_name(turn.text)
        for sentence in quotable(turn.text, _REMARK_CHARS, gives_a_name)
    ]
    return found[-1] if found else None


class Roster:
    """Lines carry clock times and not ages, so that they stay the same for a prompt cache."""

    def __init__(
        self,
        entries: Sequence[Entry],
        total: int,
        now: datetime,
        remarks: Callable[[Entry], list[Turn]],
    ) -> None:
        """`total` counts the items that are not among the entries too."""
        self._entries, self._total, self._now = [e for e in entries if _title(e.item)], total, now
        self._remarks = remarks
        newest = list(reversed(range(len(self._entries))))
        drafts = [n for n in newest if self._entries[n].item.status == "active"][:_OPEN_DRAFTS]
        self._foremost = list(dict.fromkeys(newest[:_NEWEST] + drafts))
        self._order = list(dict.fromkeys(self._foremost + newest))
        named = filter(
            None,
            (naming(remarks(self._entries[n])) for n in self._foremost + newest[:_OPEN_DRAFTS]),
        )
        self.nicknames = frozenset(turn.id for turn, text in named if text == turn.text)
        """The turns that do nothing but name an item, and go on its line."""
        self._lines, self._day = cache(self._worded), cache(self._dated)
        self.tokens, self.fitted = lru_cache(20)(self._tokens), lru_cache(20)(self._fitted)

    def _tokens(self, detail: Detail, most: int, *, foremost: bool = False) -> int:
        """What all the lines take at this detail, up to `most`."""
        total, days = _CUE_TOKENS if self._total else 0, set[date]()
        for n in self._foremost if foremost else self._order:
            if (total := total + self._cost(n, detail) + self._opening(n, days)) >= most:
                return most
            days.add(self._day(n))
        return min(total, most)

    def _fitted(self, room: int, told: frozenset[str]) -> tuple[list[str], list[Item], list[Item]]:
        """The lines, the items that they name, and those that they give in full.

        The sentences that are `told` elsewhere are not repeated as remarks.
        """
        room -= _CUE_TOKENS
        details, days, spare = dict[int, Detail](), set[date](), room
        is_tight = self.tokens(Detail.NAME, room + _CUE_TOKENS + 1) > room + _CUE_TOKENS
        names = sum(self._cost(n, Detail.NAME) for n in self._foremost)
        for_lines = min(room * _FOR_LINES, room - names) if is_tight else 0
        for n in self._order:
            extra = self._cost(n, Detail.LINE) - self._cost(n, Detail.NAME)
            detail = Detail.LINE if (for_lines := for_lines - extra) >= 0 else Detail.NAME
            if (cost := self._cost(n, detail) + self._opening(n, days)) <= spare:
                details[n], spare = detail, spare - cost
                days.add(self._day(n))
            elif n not in self._foremost:
                break
        for detail in (Detail.LINE, Detail.REMARK, Detail.WHOLE):
            for n, current in details.items():
                more = self._cost(n, detail, told) - self._cost(n, current, told)
                if current == detail - 1 and more <= spare:
                    details[n], spare = detail, spare - more

        lines, days = [], set()
        for n in sorted(details):
            lines += [self._heading(n)] if self._day(n) not in days else []
            lines += self._shown(n, details[n], told)
            days.add(self._day(n))
        whole = [n for n, detail in details.items() if self._is_whole(n, detail)]
        if room >= 0 and (left := self._total - len(details)) > 0:
            lines.append(cue(f"{left:,} more not listed", rest=": call {} with the user's words."))
        elif len(whole) < len(details):
            lines.append(MORE)
        named, given = ([self._entries[n].item for n in each] for each in (details, whole))
        return lines, named, given

    def _is_whole(self, n: int, detail: Detail) -> bool:
        item, line = self._entries[n].item, self._lines(n, detail)[0][0]
        texts = [item.title, *([item.fields.get("summary")] if item.type == "draft" else [])]
        return all(quoted(str(text)) in line for text in texts if text)

    def _cost(self, n: int, detail: Detail, told: frozenset[str] = frozenset()) -> int:
        return tokens_in(self._shown(n, detail, told))

    def _opening(self, n: int, days: set[date]) -> int:
        return 0 if self._day(n) in days else tokens_in([self._heading(n)])

    def _shown(self, n: int, detail: Detail, told: frozenset[str]) -> list[str]:
        return [line for line, said in self._lines(n, detail) if not (said and said <= told)]

    def _dated(self, n: int) -> date:
        return local(self._entries[n].item.at, self._now).date()

    def _heading(self, n: int) -> str:
        day = self._day(n)
        if (ago := (local(self._now, self._now).date() - day).days) < 0:
            return "Date unknown:"
        dated = f"{day:%a} {day.day} {day:%b}, {ago} days ago:"
        return {0: "Today:", 1: "Yesterday:"}.get(ago, dated)

    def _worded(self, n: int, detail: Detail) -> list[tuple[str, frozenset[str]]]:
        """The item's line, and then one for each other remark, with the sentences of that."""
        entry, nothing = self._entries[n], frozenset[str]()
        item, width = entry.item, WIDTHS[0 if detail == Detail.WHOLE else 1]
        remarks = self._remarks(entry) if detail else []
        if detail == Detail.NAME:
            return [(f"{kind_of(item)} {_title(item)}", nothing)]
        parts = [f"{local(item.at, self._now):%H:%M}", kind_of(item)]
        if item.type == "result" and detail == Detail.WHOLE and said(item.title, WIDTHS[0]):
            parts.append(label(item.fields.get("subject") and item.fields.get("task_id")))
        parts.append((detail == Detail.WHOLE and said(item.title, width)) or _title(item))
        if item.type == "draft" and item.version > 1:
            parts.append(f"version {item.version}")
        if project := label(item.fields.get("project")):
            parts.append(f"in {project}")
        if detail == Detail.WHOLE and (source := label(item.source)):
            parts.append(f"by {source}")
        line = " ".join(filter(None, parts))
        if summary := said(own_summary(item), width):
            line += f": {summary}"
        if named := naming(remarks):
            line += f" {self._said_by(named[0], n)} {quoted(named[1])}"
        elif detail >= Detail.REMARK and item.type == "draft" and remarks:
            # A line of its own, as it may be about anything.
            turn = max(remarks[:3], key=lambda turn: len(turn.text))
            for text in quotable(turn.text, _REMARK_CHARS):
                remark = f"{self._said_by(turn, n)} {quoted(text)}"
                return [(line, nothing), (remark, frozenset(sentences(text)))]
        return [(line, nothing)]

    def _said_by(self, turn: Turn, n: int) -> str:
        """A remark on an earlier version may be from another day."""
        at = local(turn.at, self._now)
        when = f"{at:%H:%M}" if at.date() == self._day(n) else day_and_time(at, self._now)
        return f"{when} {speaker_of(turn)}:"


def _title(item: Item) -> str:
    """The least that stands for an item. Empty if it can only be counted."""
    title = said(item.title, 2 * WIDTHS[1]) or said(item.title, WIDTHS[0])
    task = label(item.fields.get("task_id"))
    return title or (task and task + IN_PART)
