"""Documents as the caller sees them."""

import re
from collections.abc import Collection
from dataclasses import replace

from voice_context._base.records import Hit, Item, Turn, Window
from voice_context._base.text import sentence_spans
from voice_context._journal.journal import Journal
from voice_context._journal.search import Document, Filters, field_text
from voice_context._language.words import stem, words
from voice_context._recall.search.question import Question, forms

_PIECE = re.compile(r"\S.{0,79}(?=\s|$)|\S{1,80}")
_PASSAGE_PIECES = 3
_SLOW_PIECES = 400
_NEAR_CHARS = 160


def hits_of(journal: Journal, documents: list[Document], sought: Collection[str]) -> list[Hit]:
    hits = []
    turns = journal.turns.these([each.record for each in documents if each.version is None])
    for document in documents:
        if document.version is None:
            if turn := turns.get(document.record):
                hits.append(_turn_hit(turn))
        elif item := journal.items.get(document.record, document.version):
            hits.append(_item_hit(item, passage(journal.items.text(item.id, item.version), sought)))
    return hits


def _turn_hit(turn: Turn) -> Hit:
    return Hit(
        id=turn.id,
        type="turn",
        text=turn.text,
        at=turn.at,
        speaker=turn.speaker or turn.role,
        session=turn.session,
        interrupted=turn.interrupted,
    )


def _item_hit(item: Item, passage: str = "") -> Hit:
    names = {"draft": "summary", "action": "where", "result": "task_id", "note": "topic"}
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


def _held(text: str, sought: Collection[str]) -> set[str]:
    """Which of the words the text holds, in any form."""
    present = {stem(word, "porter") for word in words(text)}  # As the index does.
    return {word for word in sought if any(stem(each, "porter") in present for each in forms(word))}


def passage(text: str | None, sought: Collection[str]) -> str:
    """The few lines that hold the most of the words; the opening if none does."""
    pieces = list(_PIECE.finditer(text or ""))
    if not text or not pieces:
        return ""
    # Splitting a long text into words is slow, so first try where a word's start shows as it is.
    starts = re.compile("|".join(re.escape(form[:3]) for word in sought for form in forms(word)))
    found = [_held(p[0], sought) if starts.search(p[0].lower()) else set() for p in pieces]
    if not any(found) and not text.isascii():
        pieces = pieces[:_SLOW_PIECES]
        found = [_held(piece[0], sought) for piece in pieces]

    def worth(first: int) -> tuple[int, bool]:
        covered = set().union(*found[first : first + _PASSAGE_PIECES])
        return sum(map(len, covered)), bool(found[first])

    first = max(range(len(pieces)), key=worth)
    last = min(first + _PASSAGE_PIECES, len(pieces)) - 1
    start, end = _whole_sentences(text, pieces[first].start(), pieces[last].end(), sought)
    lines = " ".join(text[start:end].split())
    return "… " * bool(text[:start].strip()) + lines + " …" * bool(text[end:].strip())


def _whole_sentences(text: str, start: int, end: int, sought: Collection[str]) -> tuple[int, int]:
    """The span, moved to the ends of its sentences if those are near."""
    low = max(start - _NEAR_CHARS, 0)
    spans = [(low + a, low + b) for a, b in sentence_spans(text[low : end + _NEAR_CHARS])]
    spans = spans[bool(low) : len(spans) - (end + _NEAR_CHARS < len(text))]  # Those may be cut.
    touched = [(a, b) for a, b in spans if a < end and start < b]
    holding = [(a, b) for a, b in touched if _held(text[a:b], sought)]
    if not touched or (not holding and _held(text[start:end], sought)):
        return start, end
    kept = holding + [(a, b) for a, b in touched if start <= a and b <= end] or touched[:1]
    return min(kept)[0], max(kept)[1]


def with_status(found: list[Hit], window: Window) -> list[Hit]:
    ended = {(item.id, item.version): item.status for item in window.ended}
    return [
        replace(hit, status=ended[key]) if (key := (hit.id, hit.version or 0)) in ended else hit
        for hit in found
    ]


def with_remarked(journal: Journal, found: list[Hit], filters: Filters) -> list[Hit]:
    """What was said just after an item appeared finds that item too: "the grumpy one"."""
    if filters.type == "turn" or filters.session is not None:
        return found
    subjects = journal.turns.remarked_on({hit.id for hit in found[:2] if hit.type == "turn"})
    ranked, merged = {hit.id: hit for hit in found}, dict[str, Hit]()
    for hit in found:
        merged.setdefault(hit.id, hit)
        items = [journal.items.get(id) for id, _ in subjects.get(hit.id, ())]
        item = min(filter(None, items), key=lambda item: item.type == "action", default=None)
        if item and filters.admit(item):
            merged.setdefault(item.id, ranked.get(item.id) or _item_hit(item))
    return list(merged.values())


def with_unadopted(found: list[Hit], items: list[Item], question: Question) -> list[Hit]:
    """Add what is only in an edited file. It has no score, so it goes first or last."""
    if not items:
        return found
    first, last = [], []
    for item in sorted(items, key=lambda item: item.at, reverse=True):
        held = _held(f"{item.type} {field_text(item)}", question.weights)
        if 2 * sum(question.weights[word] for word in held) >= sum(question.weights.values()):
            first.append(_item_hit(item))
        elif held:
            last.append(_item_hit(item))
    merged: dict[str, Hit] = {}
    for hit in first + found + last:
        merged.setdefault(hit.id, hit)
    if question.weights:
        return list(merged.values())
    return sorted(merged.values(), key=lambda hit: hit.at, reverse=True)
