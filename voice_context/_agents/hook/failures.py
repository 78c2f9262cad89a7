"""How a hook fails: before the agent loses patience, and into a log that `doctor` reads."""

import os
import signal
import sys

from voice_context._base.errors import VoiceContextError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import datetime

LOG_FILE = "hook-failures.log"
_KEPT_LINES = 50
_WAIT_SECONDS = 4


class _Overdue(BaseException):
    """Not an `Exception`, so that nothing on the way up can swallow it."""


def _give_up(*_: object) -> None:
    raise _Overdue(f"gave up after {_WAIT_SECONDS} s: the store is locked, or input did not end.")


def install_deadline() -> None:
    """Windows has no alarm, only the agent's timeout."""
    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, _give_up)
        set_deadline(running=True)


def set_deadline(*, running: bool) -> None:
    """Start the count again, or stop it. It does nothing before `install_deadline`."""
    if sys.platform != "win32" and signal.getsignal(signal.SIGALRM) is _give_up:
        signal.alarm(_WAIT_SECONDS if running else 0)


def explained(error: BaseException, where: str) -> str:
    from traceback import extract_tb

    from voice_context._base.masking.secrets import mask

    if isinstance(error, VoiceContextError | OSError | _Overdue):
        reason = str(error)
    else:  # Its message might quote the event.
        frame = extract_tb(error.__traceback__)[-1]
        reason = f"{type(error).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}"
    return mask(f"{where}: {reason}")


def recent_failures(directory: str | os.PathLike[str]) -> "list[tuple[datetime, str]]":
    """The last day's failures, oldest first."""
    from contextlib import suppress
    from datetime import UTC, datetime, timedelta

    from voice_context._base.text import printable

    failures, path = [], os.path.join(directory, LOG_FILE)
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as log:
        for line in log:
            time, _, message = line.partition(" ")
            with suppress(ValueError, TypeError):
                if datetime.now(UTC) - (at := datetime.fromisoformat(time)) < timedelta(days=1):
                    failures.append((at, printable(message)))
    return failures[-_KEPT_LINES:]


def log_failure(directory: str, message: str) -> None:
    """Rewrites the log, which keeps it short. Of two failures at one instant, one may be lost."""
    from voice_context._base.files import replacing
    from voice_context._base.masking.secrets import mask
    from voice_context._base.text import printable, shorten
    from voice_context._base.times import iso, utc_now

    failures = [*recent_failures(directory), (utc_now(), shorten(printable(mask(message)), 400))]
    os.makedirs(directory, mode=0o700, exist_ok=True)
    with replacing(os.path.join(directory, LOG_FILE)) as log:
        log.writelines(f"{iso(at)} {text}\n".encode() for at, text in failures[-_KEPT_LINES:])
