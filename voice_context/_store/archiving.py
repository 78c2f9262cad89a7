"""Pairing the messages that a host's list drops with turns, so that each is stored once."""

from collections import defaultdict
from collections.abc import Iterable

from voice_context._records import Turn
from voice_context._store.journal import Journal, digest, dumps

SOURCE = "compaction"


def turns_saying(journal: Journal, session: str, texts: Iterable[str]) -> dict[str, list[Turn]]:
    """The session's turns that have one of these texts, oldest first."""
    condition = "session = ? AND text IN (SELECT value FROM json_each(?)) ORDER BY row"
    found = defaultdict(list)
    for turn in journal.turns(condition, session, dumps(list(texts))):
        found[turn.text].append(turn)
    return found


def first_time(journal: Journal, key: str, record: str | None = None) -> bool:
    """True once for each key. With a `record`, the key is forgotten along with it."""
    mark = digest(f"archive\n{key}".encode())
    if journal.keyed(mark):
        return False
    journal.remember_key(mark, record)
    return True


def pair(journal: Journal, turns: list[Turn], role: str, *, archived: bool) -> Turn | None:
    """Take the oldest of these turns that has no partner yet, from the host's or from ours."""
    fitting = (each for each in turns if each.role == role and (each.source == SOURCE) == archived)
    return next((turn for turn in fitting if first_time(journal, turn.id, turn.id)), None)


def adopt(journal: Journal, session: str, role: str, text: str, key: str | None) -> Turn | None:
    """The turn that compaction stored before the host came to add it, if there is one."""
    mark = digest(f"add_turn\n{key}".encode())
    if key and journal.keyed(mark):
        return None  # A repeat, which the writer answers.
    turn = pair(journal, turns_saying(journal, session, [text])[text], role, archived=True)
    if turn and key:
        journal.remember_key(mark, turn.id)
    return turn
