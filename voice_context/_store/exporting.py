"""The whole journal as JSON Lines. docs/housekeeping.md gives the format."""

from collections.abc import Iterator

import orjson

from voice_context._records import Json
from voice_context._store.journal import ITEM_COLUMNS, TURN_COLUMNS, as_item, as_turn
from voice_context._store.store import Store
from voice_context._times import from_epoch

FORMAT = 1


def export(store: Store) -> Iterator[Json]:
    """One consistent snapshot. The first line says how many follow."""
    store.catch_up()
    store.flush_notes()
    with store.reading() as journal:
        db, window = journal.db, journal.window(1)
        tables = ("items", "turns", "write_keys", "events WHERE record IS NULL")
        yield {
            "type": "voice-context",
            "format": FORMAT,
            "lines": sum(db.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables),
            "updated_at": window.updated_at,
            "extras": window.extras,
        }
        query = f"SELECT {ITEM_COLUMNS}, shown, text FROM items ORDER BY row"
        for *row, shown, text in db.execute(query):
            item = as_item(tuple(row))
            known = {name: getattr(item, name) for name in ("type", "id", "version", "status")}
            yield (
                known
                | {"ts": item.at, "source": item.source, "fields": item.fields}
                | {
                    "shown": bool(shown),
                    "text": text,
                }
            )
        for row in db.execute(f"SELECT {TURN_COLUMNS} FROM turns ORDER BY row"):
            turn = as_turn(row)
            yield turn.to_json() | {"ts": turn.at}
        for digest, record in db.execute("SELECT digest, record FROM write_keys"):
            yield {"type": "key", "digest": digest.hex(), "record": record}
        query = "SELECT kind, at, data FROM events WHERE record IS NULL ORDER BY seq"
        for kind, at, data in db.execute(query):
            yield {"type": "event", "kind": kind, "ts": from_epoch(at), "data": orjson.loads(data)}
