"""Finds the record behind an id, or behind whatever else a model was shown of an item."""

import re

from voice_context._base.records import Item, Turn, Window
from voice_context._base.text import printable
from voice_context._journal.journal import Journal
from voice_context._journal.summaries import Node
from voice_context._recall.recall import Recall

_SURE_CHARS = 12  # So much of a title's start is enough on its own.
_IN_A_LINE_CHARS = 30


def record_behind(
    journal: Journal, window: Window, id: str, version: int | None = None
) -> Turn | Node | Item | None:
    """Of an item, that version or else the latest."""
    # The window comes first, as it holds direct edits that the journal does not have yet.
    for item in (*window.items, *window.ended):
        if item.id == id and version in (None, item.version):
            return item
    return journal.turns.get(id) or journal.summaries.get(id) or journal.items.get(id, version)


def item_shown_as(recall: Recall, shown: str) -> Item | None:
    """By its task id or title, even one that is cut short or stands in a line. The newest wins."""
    if not (said := _plain(shown)):
        return None
    match = recall.resolve(shown, wait_for_model=False)
    items = [entry.item for entry in (*match.entries, *match.others)]
    items.sort(key=lambda item: item.at, reverse=True)
    exact = [i for i in items if said in (_plain(i.title), _plain(i.fields.get("task_id", "")))]
    cut = [i for i in items if len(said) >= _SURE_CHARS and _plain(i.title).startswith(said)]
    lined = [i for i in items if i.title and in_a_line(i.title)[:_IN_A_LINE_CHARS] in shown]
    lined.sort(key=lambda item: _rank_in(shown, in_a_line(item.title)))
    return next(iter(exact + cut + lined), None)


def in_a_line(title: str) -> str:
    """How a title follows the start of a candidate's line."""
    return f": {printable(title)}"


def _rank_in(line: str, title: str) -> tuple[int, int, int]:
    """Lowest for the title that comes first, as a summary may name another, and that fits best."""
    from rapidfuzz.distance import Prefix

    place = line.find(title[:_IN_A_LINE_CHARS])
    return place, -Prefix.similarity(title, line[place:]), len(title)


def _plain(text: object) -> str:
    return " ".join(re.findall(r"\w+", str(text).casefold()))
