"""Gives up on a wait before the agent does. Windows has no alarm, only the agent's timeout."""

import signal
import sys

SECONDS = 4


class Overdue(BaseException):
    """Not an `Exception`, so that nothing on the way up can swallow it."""


def _give_up(*_: object) -> None:
    raise Overdue


def install() -> None:
    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, _give_up)


def allow(seconds: int = SECONDS) -> None:
    """Start the count again, or stop it with 0. It does nothing before `install`."""
    if sys.platform != "win32" and signal.getsignal(signal.SIGALRM) is _give_up:
        signal.alarm(seconds)
