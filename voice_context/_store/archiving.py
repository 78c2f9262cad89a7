"""What the journal knows of the messages in a host's list."""

from collections import defaultdict
from collections.abc import Iterable

from voice_context._records import Turn
from voice_context._store import sessions
from voice_context._store.journal import Journal, write_key

SOURCE = "compaction"
OPENING_TURNS = 3  # So many can be the same in two conversations by chance.


def last(journal: Journal, kind: str) -> int:
    """The number of the latest reset, forgotten or resumed event, or 0."""
    query = (
        "SELECT max(seq) FROM events INDEXED BY events_breaks "
        "WHERE kind IN ('reset', 'forgotten', 'resumed') AND kind = ?"
    )
    return journal.db.execute(query, (kind,)).fetchone()[0] or 0


def fates(journal: Journal, marks: Iterable[bytes]) -> dict[bytes, tuple[int, str | None]]:
    """The row and session of the newest turn with each mark; 0 and None if it was forgotten."""
    query = (
        "SELECT coalesce(turns.row, 0), turns.session FROM heard "
        "LEFT JOIN turns ON turns.row = turn WHERE mark = ? ORDER BY heard.row DESC LIMIT 1"
    )
    return {mark: row for mark in marks if (row := journal.db.execute(query, (mark,)).fetchone())}


def carried_over(journal: Journal, marks: list[bytes]) -> int:
    """How many of a list's first spoken turns take up where stored conversations ended."""
    heard = defaultdict(list)
    for session, mark in journal.db.execute("SELECT session, mark FROM heard WHERE spoken"):
        heard[session].append(mark)
    known = {mark for talk in heard.values() for mark in talk}
    # Passing over the rest, such as what was said while paused.
    places = [place for place, mark in enumerate(marks) if mark in known]
    ours = [marks[place] for place in places]
    if len(ours) > OPENING_TURNS and any(b"".join(ours) in b"".join(t) for t in heard.values()):
        return places[-1] + 1
    ending = defaultdict(list)
    for talk in heard.values():
        ending[talk[-1]].append(talk)
    done, starts = 0, [0]  # A list may have been through several sessions.
    for end, mark in enumerate(ours, 1):
        if any(
            talk[start - end :] == ours[start:end]
            and (end - start > OPENING_TURNS or places[start] == (start and places[start - 1] + 1))
            for talk in ending[mark]
            for start in starts
        ):
            done = places[end - 1] + 1
            starts.append(end)
    return done


def put_before_reset(journal: Journal, turn: Turn, *, spoken: bool) -> None:
    """Only possible while no turn has followed the reset; else it counts as forgotten."""
    if journal.turns("row > ? LIMIT 1", sessions.floor(journal)):
        journal.mark_heard(turn, None, spoken=spoken)
    else:
        journal.put_turn(turn, spoken=spoken)
        sessions.set_aside_talk(journal)


def is_repeat(journal: Journal, key: str | None) -> bool:
    return key is not None and journal.keyed(write_key("add_turn", key)) is not None


def adopt(
    journal: Journal, id: str, details: tuple[str | None, str | None, bool], key: str | None
) -> Turn | None:
    """Give a turn that came from the list the speaker, source and interruption the host knows."""
    journal.db.execute(
        "UPDATE turns SET speaker = ?, source = ?, interrupted = ? WHERE id = ?",
        (*details, id),
    )
    turn = journal.turn(id)
    if turn and key is not None:
        journal.remember_key(write_key("add_turn", key), id)
    return turn
