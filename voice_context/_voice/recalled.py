"""What bears on the person's words, as far as it fits: dated, oldest first. No I/O."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from voice_context._base.records import Item
from voice_context._summaries.lines import Line
from voice_context._voice import sentences
from voice_context._voice.quotes import worded

if TYPE_CHECKING:
    from voice_context._recall.bearing import Bearing, Find
    from voice_context._recall.exchanges import Quote

_HEADING = "May bear on the user's last words; later dates, here or above, overrule:"
_ITEMS = 3
_CLEAR_FINDS, _UPDATE_FINDS = 2, 4
_MISSES = 2  # Finds that may fail to fit before the rest are given up.


@dataclass(frozen=True)
class Recalled:
    items: tuple[Item, ...] = ()
    quotes: tuple["Quote", ...] = ()

    def plus(self, find: "Find") -> "Recalled":
        quotes = {quote.place: quote for quote in (*self.quotes, *find.quotes)}
        items = tuple({item.id: item for item in (find.item, *self.items) if item}.values())
        in_order = sorted(quotes.values(), key=lambda quote: (quote.lines[0].at, quote.place))
        return Recalled(items, tuple(in_order))

    @property
    def talk(self) -> list[Line]:
        places = [quote.place for quote in self.quotes]
        return [
            replace(line, follows=quote.place - 1 == before)
            for before, quote in zip([0, *places], self.quotes, strict=False)
            for line in quote.lines
        ]

    def lines(self, now: datetime) -> list[str]:
        """An item has its own date, and stands among the talk by its time."""
        shown, talk = list[str](), self.talk
        for item in sorted(self.items, key=lambda item: item.at):
            before = [line for line in talk if line.at <= item.at]
            shown += [*worded(before, now), sentences.described(item, now, sentences.WIDTHS[0])]
            talk = talk[len(before) :]
        shown += worded(talk, now)
        return [_HEADING, *shown] if shown else []


def untold(bearing: "Bearing", now: datetime, room: int, shown: frozenset[str]) -> Recalled:
    """Nothing unless the hit is clear, and the model lacks some of it."""
    from voice_context._recall.bearing import Find

    finds = [Find(item) for item in bearing.meant]
    finds += bearing.finds[:_UPDATE_FINDS] if bearing.is_clear else []
    # What it has been told comes again beside what is new, so that the later stays the later.
    is_new = (
        find.item.id not in shown if find.item else any(q.gist - shown for q in find.quotes)
        for find in finds[:_CLEAR_FINDS]
    )
    return fitted(finds, now, room, shown) if any(is_new) else Recalled()


def fitted(finds: Sequence["Find"], now: datetime, room: int, known: Container[str]) -> Recalled:
    """The best that fit in `room` tokens, but for the items whose ids are `known`."""
    kept, misses = Recalled(), 0
    for find in finds:
        is_known = find.item and find.item.id in known and not find.overrules
        if is_known or (find.item and len(kept.items) == _ITEMS):
            continue
        if sentences.tokens_in((more := kept.plus(find)).lines(now)) <= room:
            kept = more
        elif (misses := misses + 1) == _MISSES:
            break
    return kept
