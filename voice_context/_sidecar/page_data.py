"""What the page shows. Nothing here goes through the tools, so looking leaves no trace."""

import orjson

from voice_context._errors import InputError
from voice_context._limits import STALE_SECONDS
from voice_context._recall.recall import Recall
from voice_context._records import Event, Item, Json, Turn
from voice_context._store import sessions, summaries
from voice_context._store.forgetting import FORGOTTEN
from voice_context._store.journal import Journal
from voice_context._store.store import Store
from voice_context._text import shorten
from voice_context._times import from_epoch, iso
from voice_context._tokens import count_tokens
from voice_context._voice.recent import outside_window

TIMELINE_ENTRIES = 100
TURNS_A_SESSION = 60
SESSIONS = 8
_EVENTS_LOOKED_AT = 2_000
_SUMMARIES = 12
_HITS = 12
_NEIGHBOURS = 3
_EXCERPT_CHARS = 600
_TIMELINE_KINDS = ("injection", "tool_call", "paused", "resumed", "reset", "problem")
_NO_REPLY = (None, {"note": FORGOTTEN})  # What `forget` leaves is not what the model was given.


def state(store: Store, after: int | None) -> Json:
    """Everything on the page, but of the timeline only what follows the event `after`."""
    window = store.window()
    reply: Json = {
        "now": store.clock().timestamp(),
        "stale_seconds": STALE_SECONDS,
        "paused": window.paused,
        "problem": window.problem,
        "items": [_item(item) for item in window.items],
        "outside": outside_window(window),
        "sessions": [],
        "summaries": [],
        "timeline": {"seq": 0, "generation": "", "whole": True, "entries": []},
    }
    if window.from_journal:
        with store.reading() as journal:
            reply["sessions"] = _sessions(journal)
            reply["summaries"] = [*map(_summary, summaries.children(journal, None)[-_SUMMARIES:])]
            reply["timeline"] = _timeline(journal, after)
    return reply


def find(recall: Recall, phrase: str) -> Json:
    """The item that the phrase refers to, and the places where its words occur.

    Like a live call, this never waits for the embedding model: the page's updates queue behind it.
    """
    match = recall.resolve(phrase, patient=False)
    hits = recall.search(phrase, _HITS, patient=False)
    hits += recall.search(phrase, 1, type="summary", patient=False) if hits else []
    return {
        "status": match.status,
        "items": [_item(item) for item in match.items],
        "hits": [hit.to_json() | {"text": shorten(hit.text, _EXCERPT_CHARS)} for hit in hits],
    }


def record(store: Store, id: str, version: int | None) -> Json:
    """An item with its text, a summary with its sources, or a turn among its neighbours."""
    window = store.window()
    with store.reading() as journal:
        if turn := journal.turn(id):
            before, after = sessions.neighbours(journal, turn, _NEIGHBOURS)
            turns = [*map(_turn, before), turn.to_json(), *map(_turn, after)]
            return {"id": id, "type": "turn", "ts": iso(turn.at), "sources": turns}
        if node := summaries.node(journal, id):
            sources = [*map(_summary, summaries.children(journal, id))]
            sources += map(Turn.to_json, summaries.turns_of(journal, id))
            return _summary(node) | {"text": node.text, "sources": sources}
        # The window comes first, as it holds direct edits that the journal does not have yet.
        shown = (item for item in window.items if item.id == id and version in (None, item.version))
        if item := next(shown, None) or journal.item(id, version):
            return _item(item) | {"text": journal.text(id, item.version)}
    raise InputError("That record is no longer there.")


def _timeline(journal: Journal, after: int | None) -> Json:
    """`whole` says that the entries replace those that the page has."""
    last = journal.last_seq()
    oldest = max(last - _EVENTS_LOOKED_AT, 0)
    start = after if after is not None and oldest <= after <= last else oldest
    events = journal.events(start, _EVENTS_LOOKED_AT)
    shown = [event for event in events if event.kind in _TIMELINE_KINDS][-TIMELINE_ENTRIES:]
    return {
        "seq": last,
        "generation": str(journal.generation()),  # Too large for a JavaScript number.
        "whole": start != after,
        "entries": [*map(_entry, shown)],
    }


def _entry(event: Event) -> Json:
    entry = event.to_json()
    if event.kind == "tool_call" and event.data.get("reply") not in _NO_REPLY:
        entry["data"]["tokens"] = count_tokens(orjson.dumps(event.data["reply"]).decode())
    return entry


def _sessions(journal: Journal) -> list[Json]:
    """The live ones, and the one that spoke last, which may have ended or never been opened."""
    live = sessions.live(journal)
    latest = [turn.session] if (turn := sessions.last_turn(journal)) else []
    ids = sorted(live, key=lambda id: (id not in latest, id))[:SESSIONS]
    return [
        {
            "id": id,
            "live": id in live,
            "turns": [*map(_turn, sessions.closing_turns(journal, id, TURNS_A_SESSION))],
        }
        for id in [*sorted(ids), *(id for id in latest if id not in live)]
    ]


def _item(item: Item) -> Json:
    # The fields stay apart, since a direct edit can give an item keys of any name.
    return {
        "id": item.id,
        "type": item.type,
        "status": item.status,
        "ts": iso(item.at),
        "title": item.title,
        "fields": item.fields,
        "source": item.source,
        "version": item.version,
    }


def _turn(turn: Turn) -> Json:
    cut = len(turn.text) > _EXCERPT_CHARS
    text = shorten(turn.text, _EXCERPT_CHARS) if cut else turn.text
    return turn.to_json() | {"text": text, "cut": cut}


def _summary(node: summaries.Node) -> Json:
    return {
        "id": node.id,
        "type": "summary",
        "from": iso(from_epoch(node.first_at)),
        "ts": iso(node.at),
        "turns": node.turns,
        "text": shorten(node.text, _EXCERPT_CHARS),
    }
