"""Conversations: which are live, where the last one stood, and what surrounds a turn."""

import os
import sys
from datetime import datetime
from pathlib import Path

from voice_context._locate import JOURNAL_FILE
from voice_context._records import Turn
from voice_context._store.journal import Journal

_LOOKED_AT = 500  # The newest turns, among which a finished conversation is sought.

_open_here: list[tuple[str, str]] = []  # Each one's journal and id.


def track(journal: Journal, kind: str, session: str, at: datetime) -> None:
    if kind == "session_started":
        journal.db.execute(
            "INSERT OR REPLACE INTO live_sessions VALUES (?, ?, ?)",
            (session, at.timestamp(), os.getpid()),
        )
    elif kind == "session_ended":
        journal.db.execute("DELETE FROM live_sessions WHERE id = ?", (session,))


def track_here(directory: Path, kind: str, session: str) -> None:
    """The journal hears of it a moment later: too late for a call that follows at once."""
    key = (os.path.realpath(directory / JOURNAL_FILE), session)
    if kind == "session_started":
        _open_here.append(key)
    elif kind == "session_ended" and key in _open_here:
        _open_here.remove(key)


def live(journal: Journal) -> set[str]:
    """The ids of the live sessions. One whose process was killed is not live."""
    path = os.path.realpath(journal.db.execute("PRAGMA database_list").fetchone()[2])
    rows = journal.db.execute("SELECT id, pid FROM live_sessions WHERE pid != ?", (os.getpid(),))
    elsewhere = {id for id, pid in rows if _is_running(pid)}
    return elsewhere | {id for place, id in _open_here.copy() if place == path}


def _is_running(pid: int) -> bool:
    if sys.platform == "win32":
        return True  # There, asking would signal the process. Assuming so shares nothing.
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def last_talk(journal: Journal, own: str, since: datetime, count: int) -> list[Turn]:
    """The closing turns of the latest conversation, unless that is someone's live one."""
    others = live(journal) - {own}
    rows = journal.db.execute(
        "SELECT session FROM (SELECT session, at, row FROM turns WHERE row > ? "
        "ORDER BY row DESC LIMIT ?) "
        "WHERE at >= ? ORDER BY at DESC, row DESC",
        (floor(journal), _LOOKED_AT, since.timestamp()),
    )
    session = next((session for (session,) in rows.fetchall() if session not in others), None)
    condition = "session = ? AND at >= ? AND row > ? ORDER BY at DESC, row DESC LIMIT ?"
    return journal.turns(condition, session, since.timestamp(), floor(journal), count)[::-1]


def neighbours(journal: Journal, turn: Turn, count: int) -> tuple[list[Turn], list[Turn]]:
    """The turns just before and just after this one in its conversation, in spoken order."""

    def beside(sign: str, order: str) -> list[Turn]:
        return journal.turns(
            f"session = ? AND (at, row) {sign} (SELECT at, row FROM turns WHERE id = ?) "
            f"ORDER BY at {order}, row {order} LIMIT ?",
            *(turn.session, turn.id, count),
        )

    return beside("<", "DESC")[::-1], beside(">", "ASC")


def recent_turns(journal: Journal, since: datetime, count: int) -> list[Turn]:
    """The last turns of every conversation, live ones too, in spoken order."""
    turns = journal.turns("row > ? ORDER BY row DESC LIMIT ?", floor(journal), count)[::-1]
    return sorted((turn for turn in turns if turn.at >= since), key=lambda turn: turn.at)


def set_aside_talk(journal: Journal) -> None:
    """No briefing will draw on what has been said so far."""
    journal.db.execute("UPDATE state SET talk_floor = (SELECT coalesce(max(row), 0) FROM turns)")


def floor(journal: Journal) -> int:
    """The row of the last turn before a reset."""
    return int(journal.db.execute("SELECT talk_floor FROM state").fetchone()[0])


def last_turn(journal: Journal) -> Turn | None:
    return next(iter(journal.turns("1 ORDER BY row DESC LIMIT 1")), None)


def closing_turns(journal: Journal, session: str, count: int) -> list[Turn]:
    """A conversation's last turns, in spoken order."""
    return journal.turns("session = ? ORDER BY at DESC, row DESC LIMIT ?", session, count)[::-1]
