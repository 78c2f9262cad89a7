"""The little that a list of people needs of each journal."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from voice_context._base.person import PersonKey
from voice_context._db.backend import Transaction
from voice_context._journal.events import Lease

_LAST = "FROM events ORDER BY seq DESC LIMIT 1"
_WHO = f"""
    SELECT name, (SELECT at {_LAST}) AS last_at,
        CASE WHEN erased_at IS NULL THEN FALSE ELSE NOT EXISTS (SELECT 1 FROM turns)
            AND NOT EXISTS (SELECT 1 FROM items) END AS is_erased,
        live.id, live.host, live.pid, live.lease_until
    FROM state LEFT JOIN live_sessions live ON TRUE"""
# Kinds are not indexed, so this looks only as far back as a very long call reaches.
_LATELY = f"""
    SELECT kind, at, data FROM events
    WHERE seq > (SELECT seq - 3000 {_LAST}) AND kind IN ('problem', 'session_started')
    ORDER BY seq DESC LIMIT 200"""

# Row-level security shows a statement one person's rows. So the server takes the people in turn,
# and a thousand cost one round trip. A DO block has no arguments or result but settings, and these
# end with the transaction.
_IN_TURN = """
    DO $$ DECLARE person text; answers json[] := ARRAY[]::json[]; BEGIN
        FOREACH person IN ARRAY string_to_array(current_setting('voice_context.asked'), ' ') LOOP
            PERFORM set_config('voice_context.owner', person, TRUE);
            answers := array_append(answers, json_build_array({}));
        END LOOP;
        PERFORM set_config('voice_context.owner', '', TRUE);
        PERFORM set_config('voice_context.answers', array_to_json(answers)::text, TRUE);
    END $$"""

_Rows = Sequence[Sequence[Any]]


class Reported(NamedTuple):
    at: float
    session: str | None
    code: str
    message: str


class Glance(NamedTuple):
    name: str | None = None
    last_at: float | None = None
    leases: tuple[Lease, ...] = ()
    last_call: str | None = None
    problems: tuple[Reported, ...] = ()
    """Newest first. Only a close look finds these and the last call."""


def glance(tx: Transaction, *, closely: bool) -> Glance | None:
    """None if nothing is stored."""
    return _glance(*(tx.rows(query) for query in _queries(closely)))


def glances_in_postgres(
    tx: Transaction, people: Sequence[PersonKey], *, closely: bool
) -> list[Glance | None]:
    """One for each of them. The transaction is nobody's afterwards."""
    each = ", ".join(f"(SELECT json_agg(q) FROM ({query}) q)" for query in _queries(closely))
    asked = " ".join(person.hex() for person in people)
    tx.run("SELECT set_config('voice_context.asked', ?, TRUE)", asked)
    tx.run(_IN_TURN.format(each))
    [(answers,)] = tx.rows("SELECT current_setting('voice_context.answers')")
    return [
        _glance(*([list(row.values()) for row in rows or ()] for rows in theirs))
        for theirs in orjson.loads(answers)
    ]


def _queries(closely: bool) -> list[str]:
    return [_WHO, _LATELY] if closely else [_WHO]


def _glance(who: _Rows, lately: _Rows = ()) -> Glance | None:
    name, last_at, is_erased, *_ = who[0] if who else (None, None, False)
    leases = tuple(Lease(*row[3:]) for row in who if row[3] is not None)
    if is_erased or not (name or last_at or leases):
        return None
    events = [(kind, at, orjson.loads(data)) for kind, at, data in lately]
    # A call that began in an outage may be known only by its problems.
    started = filter(None, (data.get("session") for _, _, data in events))
    problems = tuple(
        Reported(at, data.get("session"), str(data.get("code", "")), str(data.get("message")))
        for kind, at, data in events
        if kind == "problem"
    )
    # Not orjson, which refuses half a character.
    return Glance(name and json.loads(name), last_at, leases, next(started, None), problems)
