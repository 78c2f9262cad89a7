"""Which draft a file on disk is. Paths are shown as given, so they cannot tell."""

import os
from pathlib import Path, PurePath

from voice_context._records import Item
from voice_context._store.journal import Journal, digest


def _key(place: Path) -> bytes:
    return digest(b"place\n" + os.fsencode(os.path.normcase(place)))


def remember(journal: Journal, place: Path, draft: Item) -> None:
    journal.db.execute("INSERT OR REPLACE INTO write_keys VALUES (?, ?)", (_key(place), draft.id))


def draft_at(journal: Journal, place: Path, project_folder: Path) -> Item | None:
    (id,) = journal.keyed(_key(place)) or (None,)
    draft = journal.item(id) if id else None
    if draft and PurePath(draft.fields.get("path", "")).name == place.name:  # Not since moved.
        return draft
    # One from a direct edit of the state file has only its path.
    for draft in journal.shown("draft", 50):
        path = None if draft.captured else draft.fields.get("path")
        if path and os.path.realpath(project_folder / os.path.expanduser(path)) == str(place):
            return draft
    return None
