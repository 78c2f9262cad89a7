"""Turns what the system and SQLite raise into errors that name the remedy."""

import errno
import sqlite3
from pathlib import Path

import orjson

from voice_context._errors import StoreError
from voice_context._locate import JOURNAL_FILE

FAULTS = (OSError, sqlite3.Error, orjson.JSONDecodeError)


def explain(error: BaseException, directory: Path) -> StoreError:
    code = getattr(error, "sqlite_errorname", "") or ""
    number = getattr(error, "errno", None)
    if isinstance(error, TimeoutError) or code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        advice = (
            f"Another process has kept {directory} locked for too long. "
            "Try again, or end the process that is stuck."
        )
    elif number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or code == "SQLITE_FULL":
        advice = f"The disk that holds {directory} is full. Free some space and try again."
    elif code.startswith("SQLITE_IOERR"):
        advice = (
            f"The disk that holds {directory} is full or failing ({error}). "
            "Free some space or check the disk, and try again."
        )
    elif isinstance(error, NotADirectoryError | FileExistsError):
        advice = f"{directory} is not a directory. Choose another with --dir or VOICE_CONTEXT_DIR."
    elif number in (errno.EACCES, errno.EPERM, errno.EROFS) or code.startswith(
        ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")
    ):
        advice = (
            f"{directory} is read-only or belongs to someone else. Fix its permissions, "
            "or choose another with --dir or VOICE_CONTEXT_DIR."
        )
    elif isinstance(error, OSError):
        advice = f"Cannot use {directory}: {error}. Fix that, or choose another with --dir."
    else:
        advice = (
            f"The journal {directory / JOURNAL_FILE} is damaged ({error}). Restore it from a "
            "backup, or move it aside: the next write starts a new one from the state file."
        )
    return StoreError(advice)
