"""Drafts' files: reading one, and knowing which draft it is. Paths are shown as given."""

import logging
import os
import re
from pathlib import Path, PurePath

from voice_context._base import limits
from voice_context._base.files import read_file
from voice_context._base.masking.secrets import mask
from voice_context._base.records import Item
from voice_context._base.secret_files import is_secret_file
from voice_context._base.text import decode
from voice_context._journal.journal import Journal
from voice_context._journal.values import digest

# Named as a draft, "reset-password.md" is about a secret. "passwords.md" still holds them.
_ARTICLE = re.compile(r"[-_ ][a-z]+\.(md|mdx|markdown|rst|adoc)$", re.IGNORECASE)

log = logging.getLogger("voice_context")


def _key(place: Path) -> bytes:
    return digest(b"place\n" + os.fsencode(os.path.normcase(place)))


def remember_file(journal: Journal, place: Path, draft: Item) -> None:
    journal.remember_key(_key(place), draft.id)


def draft_at(journal: Journal, place: Path, project_folder: Path) -> Item | None:
    (id,) = journal.keyed(_key(place)) or (None,)
    draft = journal.items.get(id) if id else None
    if draft and PurePath(draft.fields.get("path", "")).name == place.name:  # Not since moved.
        return draft
    # One from a direct edit of the state file has only its path.
    for draft in journal.items.shown("draft", 50):
        path = None if draft.captured else draft.fields.get("path")
        if path and os.path.realpath(project_folder / os.path.expanduser(path)) == str(place):
            return draft
    return None


def read_draft(path: str, project_folder: Path) -> tuple[Path | None, str | None]:
    """Where the file really is, and its text."""
    limit = limits.DRAFT_FILE_BYTES
    try:
        given = Path(path).expanduser()
        place = given if given.exists() else project_folder / given
        if _is_secret(place, project_folder):
            why = "is named like a file of secrets. If it is not one, give its text yourself"
            return _uncopied(path, why)
        found = read_file(place, limit)
        text = decode(found.content) if found else None
        if text is not None and "\0" not in text:
            return place.resolve(), text
        reason = "is not a text file" if found else "does not exist"
    except (OSError, ValueError, RuntimeError) as error:
        reason = f"cannot be read ({error})"
    return _uncopied(path, reason)


def _is_secret(place: Path, project_folder: Path) -> bool:
    """By the name that was given, or by that of the file to which it links."""
    roots = (Path(os.path.abspath(project_folder)), project_folder.resolve())
    for name, root in zip((Path(os.path.abspath(place)), place.resolve()), roots, strict=True):
        name = name.with_stem("article") if _ARTICLE.search(name.name) else name
        if is_secret_file(str(name.relative_to(root) if name.is_relative_to(root) else name)):
            return True
    return False


def _uncopied(path: str, reason: str) -> tuple[None, None]:
    log.warning("%s", mask(f"No text was copied, as {path!r} {reason}."))
    return None, None
