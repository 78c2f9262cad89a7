"""The journal's tables in PostgreSQL. Append a step to change them; never edit a released one.

They are those of sqlite_schema.py, with an `owner` first in every key. No query names the owner:
`enter` sets it for one transaction, and row-level security hides every other person's rows.
"""

from voice_context._base.errors import StoreError
from voice_context._db.postgres_link import Link

SCHEMA = "voice_context"

_OWNER = "nullif(current_setting('voice_context.owner', TRUE), '')::uuid"
_TEXT = 'text COLLATE "C"'  # Ordered by bytes, as in SQLite.
_SERIAL = "bigint GENERATED ALWAYS AS IDENTITY"

# Each table's primary key, columns and further indexes.
_TABLES: dict[str, tuple[str, str, list[str]]] = {
    "numbers": (", name", "name TEXT, last bigint", []),
    "state": (
        "",
        "revision bigint DEFAULT 0, updated_at float8, dated bool DEFAULT TRUE, "
        "paused bool DEFAULT FALSE, totals text DEFAULT '{}', extras text DEFAULT '{}', "
        "generation bigint DEFAULT random() * 1e15, talk_floor bigint DEFAULT 0, "
        "erasures bigint DEFAULT 0, trusted_at float8, swept_at float8 DEFAULT 0",
        [],
    ),
    "items": (
        ", id, version",
        f"row {_SERIAL}, id TEXT, version int, type TEXT, status TEXT, at float8, source text, "
        "fields text, identity TEXT, latest bool, shown bool, rank float8, written_in bigint, "
        "ended_in bigint, changed_at float8, changed_in_file bool, text text, after_turn bigint, "
        "placed float8, passage bytea",
        [
            "row)",
            "at)",
            "type, rank) WHERE shown",
            "placed) WHERE latest",
            "ended_in) WHERE ended_in IS NOT NULL",
            "type, written_in)",  # Not `identity`, which can be too long for an index.
        ],
    ),
    "turns": (
        ", row",
        "row bigint DEFAULT next_number('turns'), id TEXT, role TEXT, at float8, session TEXT, "
        "speaker text, source text, interrupted bool, summary TEXT, text text, "
        "detached bool DEFAULT FALSE",
        ["id)", "session, at)", "summary, session, at)", "at) WHERE role = 'user'"],
    ),
    "summaries": (
        ", row",
        f"row {_SERIAL}, id TEXT, parent TEXT, depth int, session TEXT, first_at float8, "
        "last_at float8, first_row bigint, turns int, method text, prior TEXT, text text, "
        "words text",
        ["id)", "parent)"],
    ),
    "events": (
        ", seq",
        "seq bigint DEFAULT next_number('events'), kind TEXT, at float8, record TEXT, data text, "
        "passage bytea",
        ["kind) WHERE kind IN ('reset', 'forgotten', 'resumed')"],
    ),
    "heard": (
        ", row",
        "row bigint DEFAULT next_number('heard'), session bytea, mark bytea, turn bigint, "
        "spoken bool",
        ["mark)"],
    ),
    "search_documents": (
        ", key",
        "key bigint, seq bigint, thread TEXT, type TEXT, record TEXT, version int, at float8, "
        "speaker text, size int, asks bool, tells_time bool, words text",
        ["seq)", "thread, key)", "at)"],
    ),
    # Plain tables, since row-level security keeps a GIN index from being used.
    "search_words": (", stem, key", "stem TEXT, key bigint", []),
    "summary_words": (", stem, key", "stem TEXT, key bigint", []),
    "live_sessions": (
        ", id",
        "id TEXT, started_at float8, pid bigint, host text, lease_until float8",
        [],
    ),
    "write_keys": (", digest", "digest bytea, record TEXT", []),
    "passages": (", digest", "digest bytea, text text", []),
    "revisions": (", revision", "revision bigint, held text", []),
    "seen_files": (", digest", "digest bytea, revision bigint", []),
    "withheld": (", row", f"row {_SERIAL}, session bytea, since float8, until float8", []),
    "agents": (", id", "id TEXT, seen float8, status text", []),
}
TABLES = (*_TABLES, "forgets")

VERSION = f"SELECT (generation, revision, paused, erasures)::text FROM {SCHEMA}.state"
SERVER_START = "extract(epoch FROM pg_postmaster_start_time())::text"
"""A standby that has missed the last writes gives their numbers and ids to others."""

# Every setting lasts for one transaction, so none leaks through a pooler. The planner is kept to
# the indexes, since one plan serves every person. PostgreSQL commits transactions that notify one
# at a time, so a database takes about one write for each flush of its disk.
_FUNCTIONS = f"""
CREATE FUNCTION next_number(counter text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE number bigint;
BEGIN
    INSERT INTO {SCHEMA}.numbers AS n (name, last) VALUES (counter, 1)
    ON CONFLICT (owner, name) DO UPDATE SET last = n.last + 1 RETURNING last INTO number;
    RETURN number;
END $$;
CREATE FUNCTION enter(person text, known_steps int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE ignored text;
BEGIN
    IF NOT row_security_active('{SCHEMA}.state'::regclass) THEN
        RAISE 'the role now bypasses row-level security; give it NOSUPERUSER and NOBYPASSRLS';
    END IF;
    ignored := set_config('voice_context.owner', person, TRUE)
        || set_config('search_path', '{SCHEMA}', TRUE) || set_config('jit', 'off', TRUE)
        || set_config('enable_seqscan', 'off', TRUE) || set_config('enable_bitmapscan', 'off', TRUE)
        || set_config('enable_hashjoin', 'off', TRUE)
        || set_config('enable_mergejoin', 'off', TRUE)
        || set_config('plan_cache_mode', 'force_generic_plan', TRUE);
END $$;
CREATE FUNCTION enter_to_write(person text, known_steps int, wait_ms int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE ignored text;
BEGIN
    ignored := {SCHEMA}.enter(person, known_steps)
        || set_config('lock_timeout', wait_ms::text, TRUE)
        || set_config('idle_in_transaction_session_timeout', '120s', TRUE)
        || pg_advisory_xact_lock(hashtextextended(person, 0)) || pg_notify('{SCHEMA}', person);
    INSERT INTO {SCHEMA}.state DEFAULT VALUES ON CONFLICT DO NOTHING;
END $$;
CREATE FUNCTION version_of(person text, known_steps int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE ignored text;
BEGIN
    ignored := {SCHEMA}.enter(person, known_steps);
    RETURN ({VERSION});
END $$;
"""


# The two tables that are everyone's. They hold digests and times, and nothing that was said.
_COMMONS = f"""
CREATE TABLE marks (key text, value text, until float8, PRIMARY KEY (key, value));
CREATE INDEX ON marks (until);
CREATE TABLE people (person uuid PRIMARY KEY);
ALTER TABLE state NO FORCE ROW LEVEL SECURITY;
INSERT INTO people SELECT owner FROM state;
ALTER TABLE state FORCE ROW LEVEL SECURITY;
CREATE FUNCTION list_person() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO {SCHEMA}.people VALUES (NEW.owner) ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM {SCHEMA}.people WHERE person = OLD.owner;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER listed AFTER INSERT OR DELETE ON state FOR EACH ROW EXECUTE FUNCTION list_person();
"""


def _create(table: str, key: str, columns: str, indexes: list[str]) -> str:
    # With n_distinct = 1 the planner expects the largest person, not the average one, all of whose
    # few rows it would rather read than look one up. It takes effect only with an ANALYZE.
    return f"""
        CREATE TABLE {table} (
            owner uuid DEFAULT {_OWNER}, {columns.replace("TEXT", _TEXT)}, PRIMARY KEY (owner{key})
        );
        {"".join(f"CREATE INDEX ON {table} (owner, {index};" for index in indexes)}
        ALTER TABLE {table} ALTER owner SET (n_distinct = 1);
        ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY own_rows ON {table} USING (owner = (SELECT {_OWNER}));
    """


# `enter` is told how many steps its caller knows, so that a later step can turn old workers away.
MIGRATIONS = [
    _FUNCTIONS + "".join(_create(name, *parts) for name, parts in _TABLES.items()),
    f"""
    ALTER TABLE summaries ADD COLUMN quotes text;
    CREATE INDEX ON summaries (owner, depth) WHERE quotes IS NULL;
    ALTER TABLE state ADD COLUMN erased_at float8, ADD COLUMN heir text,
        ADD COLUMN retention_days float8, ADD COLUMN held_since float8, DROP COLUMN swept_at;
    TRUNCATE live_sessions;
    ALTER TABLE live_sessions DROP CONSTRAINT live_sessions_pkey,
        ADD PRIMARY KEY (owner, id, host, pid);
    ALTER TABLE items ADD COLUMN until {_TEXT}, NO FORCE ROW LEVEL SECURITY;
    UPDATE items SET identity = rtrim(identity, '. !。') WHERE type = 'note';
    ALTER TABLE items FORCE ROW LEVEL SECURITY;
    ALTER TABLE turns ADD COLUMN learned int DEFAULT 0, ADD COLUMN noted bool DEFAULT FALSE,
        ADD COLUMN tries int DEFAULT 0, ADD COLUMN tried_at float8 DEFAULT 0;
    CREATE INDEX ON turns (owner, session, at) WHERE learned < 2;
    CREATE INDEX ON events (owner, seq) WHERE kind = 'call_summary';
    ALTER TABLE state ADD COLUMN learner text, ADD COLUMN name text;
    {_create("forgets", ", mark", "mark bytea, until float8", [])}
    {_COMMONS}
    """,
]


def prepare(db: Link) -> None:
    """Check the role and bring the schema up to date. Many workers may do so at once."""
    [(role, bypasses, encoding)] = db.rows(
        "SELECT rolname, rolsuper OR rolbypassrls, current_setting('server_encoding') "
        "FROM pg_roles WHERE rolname = current_user"
    )
    if bypasses:
        raise StoreError(
            f"The role {role!r} bypasses row-level security, which keeps people apart. Connect as "
            "one that is no superuser and has no BYPASSRLS: CREATE ROLE voice LOGIN PASSWORD '…'; "
            "GRANT voice TO CURRENT_USER; CREATE DATABASE voice OWNER voice;"
        )
    if encoding != "UTF8":
        raise StoreError(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")
    if _steps_taken(db) == len(MIGRATIONS):
        return
    db.script("BEGIN ISOLATION LEVEL READ COMMITTED")
    db.script(f"SELECT pg_advisory_xact_lock(hashtextextended('{SCHEMA}', 0))")
    if not db.rows(f"SELECT 1 FROM pg_namespace WHERE nspname = '{SCHEMA}'"):
        db.script(f"CREATE SCHEMA {SCHEMA}")
    db.script(f"SET LOCAL search_path = {SCHEMA}")
    if not (taken := _steps_taken(db)):
        db.script(f"CREATE TABLE {SCHEMA}.steps (step int PRIMARY KEY)")
    for number, step in enumerate(MIGRATIONS[taken:], taken + 1):
        db.script(f"{step} INSERT INTO steps VALUES ({number})")
    db.script("COMMIT")


def _steps_taken(db: Link) -> int:
    query = f"SELECT 1 FROM pg_tables WHERE schemaname = '{SCHEMA}' AND tablename = 'steps'"
    if not db.rows(query):
        return 0
    [(taken,)] = db.rows(f"SELECT count(*) FROM {SCHEMA}.steps")
    if taken > len(MIGRATIONS):
        raise StoreError(
            "The database's schema is from a newer voice-context. Upgrade voice-context. "
            "Nothing was changed."
        )
    return int(taken)
