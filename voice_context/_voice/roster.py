"""The day as one short line an item, in time order, within a number of tokens. No I/O."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from enum import IntEnum
from functools import cache

from voice_context._base.frame import quoted
from voice_context._base.records import Item, Turn
from voice_context._base.text import both_ends, shorten
from voice_context._base.times import local
from voice_context._recall.day import Day, Entry, gives_a_name
from voice_context._voice.sentences import MORE, field, has_ended, tokens_in

_RECENT = timedelta(days=14)  # What has ended is listed for this long. What is open stays.
_FOR_LINES = 0.8  # When not even the names all fit, the newest lines keep this share of the room.
_CUE_TOKENS = 20


class Detail(IntEnum):
    NAME = 0
    SHORT = 1
    REMARK = 2
    WIDE = 3
    WHOLE = 4


WIDTH = {Detail.NAME: 40, Detail.SHORT: 50, Detail.REMARK: 50, Detail.WIDE: 110, Detail.WHOLE: 240}
REMARK_CHARS = 130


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


def remarks_at(detail: Detail, remarks: Sequence[Turn]) -> list[str]:
    kept = list(filter(gives_a_name, remarks))[-1:]
    if detail == Detail.WHOLE:
        kept = [turn for turn in remarks if turn in kept or turn in remarks[-3:]]
    elif detail >= Detail.REMARK and remarks:
        kept = kept or [max(remarks[:3], key=lambda turn: len(turn.text))]
    return [both_ends(turn.text, REMARK_CHARS) for turn in kept]


def widen(details: list[Detail], cost: Callable[[int, Detail], int], room: int) -> None:
    """Spend the spare `room` on these lines, one level at a time, the first lines first."""
    for detail in (Detail.REMARK, Detail.WIDE, Detail.WHOLE):
        for n, current in enumerate(details):
            if current and room >= (more := cost(n, detail) - cost(n, current)):
                details[n], room = detail, room - more
        if room <= 0:
            return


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
        self._entries, self._total, self._now = entries[::-1], total, now
        self._remarks = remarks
        self._line, self._cost = cache(self._worded), cache(self._counted)
        self._day, self.fitted = cache(self._dated), cache(self._fitted)

    def tokens(self, detail: Detail, most: int) -> int:
        """What all the lines take at this detail, up to `most`."""
        total = _CUE_TOKENS if self._entries else 0
        for n in range(len(self._entries)):
            if (total := total + self._cost(n, detail)) >= most:
                return most
        return total

    def _fitted(self, room: int) -> tuple[list[str], list[Item]]:
        """The lines, and the items that they name."""
        count, room = len(self._entries), room - _CUE_TOKENS
        details: list[Detail] = []

        def used() -> int:
            return sum(self._cost(n, detail) for n, detail in enumerate(details))

        def add(detail: Detail, limit: float) -> None:
            spare = limit - used()
            while len(details) < count and (spare := spare - self._cost(len(details), detail)) >= 0:
                details.append(detail)

        add(Detail.SHORT, room)
        if len(details) < count:
            details.clear()
            add(Detail.REMARK, room * _FOR_LINES / 4)
            add(Detail.SHORT, room * _FOR_LINES)
            add(Detail.NAME, room)
            while Detail.NAME in details:  # The names may not have needed their share.
                n = details.index(Detail.NAME)
                if used() - self._cost(n, Detail.NAME) + self._cost(n, Detail.SHORT) > room:
                    break
                details[n] = Detail.SHORT
        widen(details, self._cost, room - used())

        lines = []
        for n in reversed(range(len(details))):
            if n + 1 == len(details) or self._day(n) != self._day(n + 1):
                lines.append(self._heading(n))
            lines.append(self._line(n, details[n]))
        if room >= 0 and (left := self._total - len(details)) > 0:
            lines.append(f"{left:,} older not listed: call recent_context with the user's words.")
        elif Detail.NAME in details or any('…"' in line for line in lines):
            lines.append(MORE)
        return lines, [entry.item for entry in self._entries[: len(details)]]

    def _counted(self, n: int, detail: Detail) -> int:
        opens_a_day = n == 0 or self._day(n) != self._day(n - 1)
        return tokens_in([self._line(n, detail), *([self._heading(n)] if opens_a_day else [])])

    def _dated(self, n: int) -> date:
        return local(self._entries[n].item.at, self._now).date()

    def _heading(self, n: int) -> str:
        day = self._day(n)
        if (ago := (local(self._now, self._now).date() - day).days) < 0:
            return "Date unknown:"
        dated = f"{day:%a} {day.day} {day:%b}, {ago} days ago:"
        return {0: "Today:", 1: "Yesterday:"}.get(ago, dated)

    def _worded(self, n: int, detail: Detail) -> str:
        entry, width = self._entries[n], WIDTH[detail]
        item = entry.item
        label = f"{item.status} {item.type}" if has_ended(item) else item.type
        if detail == Detail.NAME:
            return f"{label} {quoted(shorten(item.title, width))}"
        parts = [f"{local(item.at, self._now):%H:%M}", label]
        if item.type == "result" and detail >= Detail.WIDE and item.fields.get("subject"):
            parts.append(field(item, "task_id", 30))
        parts.append(quoted(shorten(item.title, width + 10)))
        if item.type == "draft" and item.version > 1:
            parts.append(f"version {item.version}")
        if project := field(item, "project", 30):
            parts.append(f"in {project}")
        if item.source and detail == Detail.WHOLE:
            parts.append(f"by {quoted(shorten(item.source, 30))}")
        line = " ".join(filter(None, parts))
        if item.type == "draft" and item.fields.get("name") and item.fields.get("summary"):
            line += f": {field(item, 'summary', width)}"
        if remarks := remarks_at(detail, self._remarks(entry)):
            line += f" User then: {' '.join(map(quoted, remarks))}"
        return line
