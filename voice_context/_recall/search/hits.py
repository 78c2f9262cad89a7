"""Documents as the caller sees them."""

import re
from collections.abc import Collection

import Stemmer  # type: ignore[import-not-found]

from voice_context._recall.search.question import forms
from voice_context._records import Hit, Item
from voice_context._store.journal import Journal
from voice_context._store.search_index import Document
from voice_context._store.search_words import words

_PIECE = re.compile(r"\S.{0,79}(?=\s|$)|\S{1,80}")
_PASSAGE_PIECES = 3


def hits_of(journal: Journal, documents: list[Document], sought: Collection[str]) -> list[Hit]:
    hits = []
    for document in documents:
        if document.version is None:
            if turn := journal.turn(document.record):
                speaker = turn.speaker or turn.role
                hits.append(
                    Hit(
                        id=turn.id,
                        type="turn",
                        text=turn.text,
                        at=turn.at,
                        speaker=speaker,
                        session=turn.session,
                    )
                )
        elif item := journal.item(document.record, document.version):
            hits.append(item_hit(item, passage(journal.text(item.id, item.version), sought)))
    return hits


def item_hit(item: Item, passage: str = "") -> Hit:
    names = {"draft": "summary", "action": "where", "result": "task_id"}
    parts = (item.title, item.fields.get(names[item.type]), passage)
    if parts[1] and str(parts[1]).rstrip("…") in passage:  # A summary is often the text's opening.
        parts = (item.title, None, passage)
    return Hit(
        id=item.id,
        type=item.type,
        text=" — ".join(dict.fromkeys(str(part) for part in parts if part)),
        at=item.at,
        status=item.status,
        version=item.version,
    )


def held(text: str, sought: Collection[str]) -> set[str]:
    """Which of the words the text holds, in any form."""
    stem = Stemmer.Stemmer("porter", 0).stemWords  # As the index does. Not safe to share.
    present = set(stem(words(text)))
    return {word for word in sought if not present.isdisjoint(stem(forms(word)))}


def passage(text: str | None, sought: Collection[str]) -> str:
    """The few lines that hold the most of the words; the opening if none does."""
    pieces = list(_PIECE.finditer(text or ""))
    if not text or not pieces:
        return ""
    # Splitting a long text into words is slow, so first try where a word's start shows as it is.
    starts = re.compile("|".join(re.escape(form[:3]) for word in sought for form in forms(word)))
    found = [held(p[0], sought) if starts.search(p[0].lower()) else set() for p in pieces]
    if not any(found) and not text.isascii():
        found = [held(piece[0], sought) for piece in pieces]

    def worth(first: int) -> tuple[int, bool]:
        covered = set().union(*found[first : first + _PASSAGE_PIECES])
        return sum(map(len, covered)), bool(found[first])

    first = max(range(len(pieces)), key=worth)
    last = min(first + _PASSAGE_PIECES, len(pieces)) - 1
    lines = " ".join(text[pieces[first].start() : pieces[last].end()].split())
    return ("…" if first else "") + lines + ("…" if last < len(pieces) - 1 else "")
