"""What a journal holds, in forms that can be compared with a fixture."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import orjson

from voice_context._memory.backups import export

FIXTURES = Path(__file__).parents[1] / "fixtures"


def exported(ctx):
    lines = export(ctx._memory)
    return [orjson.loads(orjson.dumps(line, option=orjson.OPT_UTC_Z)) for line in lines]


def layout(state):
    """Without quotation marks, which SQLite changes when `forget` renames an index."""
    with closing(sqlite3.connect(state / "journal.sqlite3")) as db:
        schema = db.execute("SELECT sql FROM sqlite_master WHERE sql NOTNULL ORDER BY name")
        statements = [re.sub("[\"']", "", sql) for (sql,) in schema]
        return db.execute("PRAGMA user_version").fetchone()[0], statements
