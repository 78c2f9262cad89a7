"""The hook may never fail aloud, so it writes its failures here for `doctor`."""

import os
from contextlib import suppress
from datetime import datetime, timedelta

from voice_context._secrets import mask
from voice_context._text import printable, shorten
from voice_context._times import iso, utc_now

LOG_FILE = "hook-failures.log"
_KEPT_LINES = 50
_KEPT_FOR = timedelta(days=1)


def recent_failures(directory: str | os.PathLike[str]) -> list[tuple[datetime, str]]:
    """The last day's failures, oldest first."""
    try:
        with open(os.path.join(directory, LOG_FILE), encoding="utf-8", errors="replace") as log:
            lines = log.readlines()
    except OSError:
        return []
    failures = []
    for line in lines:
        time, _, message = line.partition(" ")
        with suppress(ValueError, TypeError):
            if utc_now() - (at := datetime.fromisoformat(time)) < _KEPT_FOR:
                failures.append((at, printable(message)))
    return failures[-_KEPT_LINES:]


def log_failure(directory: str, message: str) -> None:
    """Rewrites the log, which keeps it short. Of two failures at one instant, one may be lost."""
    failures = [*recent_failures(directory), (utc_now(), shorten(printable(mask(message)), 400))]
    os.makedirs(directory, mode=0o700, exist_ok=True)
    path = os.path.join(directory, LOG_FILE)
    staged = f"{path}.{os.getpid()}"
    descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        with open(descriptor, "w", encoding="utf-8") as log:
            log.writelines(f"{iso(at)} {text}\n" for at, text in failures[-_KEPT_LINES:])
        os.replace(staged, path)
    except OSError:
        os.unlink(staged)
        raise
