"""Which of two notes or actions stands: written beats heard beats learned, and then the later."""

from dataclasses import replace
from datetime import datetime

from voice_context._base.records import Authority, Item
from voice_context._journal.journal import Journal
from voice_context._journal.values import wording_of


def in_place_of(journal: Journal, item: Item, text: str | None = None, *, is_dated: bool) -> Item:
    """Store an active one. If it `is_dated`, one that arrived first may be the later."""
    rivals = journal.items.rivals_of(item)
    above = [each for each in rivals if each.authority > item.authority]
    later = [each for each in rivals if is_dated and predates(item.at, each)]
    if any(each.authority == Authority.WRITTEN for each in above):
        item = replace(item, fields=item.fields | {"claim": True})
    is_known = any(wording_of(each.title) == wording_of(item.title) for each in above)
    if is_known or any(each.authority == item.authority for each in later):
        return journal.items.put(replace(item, status="superseded"), text)
    for other in (each for each in rivals if each not in above + later):
        if other.is_pinned and wording_of(other.title) == wording_of(item.title):  # Only a repeat.
            item = replace(item, fields=item.fields | {"pinned": True})
        journal.items.retire(other, "superseded", item.at, by=item.id)
    return journal.items.put(item, text)


def predates(at: datetime | None, item: Item) -> bool:
    """By whole seconds, as times often come in them."""
    return at is not None and at < item.at.replace(microsecond=0)
