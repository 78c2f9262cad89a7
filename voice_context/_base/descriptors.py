"""How many files and sockets this process may have open, and how many it has."""

import errno
import os
import sys
from contextlib import suppress

_WANTED = (65_536, 10_240)  # A Mac's hard limit is "unlimited", but it takes only the second.
_NEARLY_NONE = 32  # Those that caused a failure may have been closed by the time that we count.


def limit() -> int:
    if sys.platform == "win32":
        return _WANTED[0]
    import resource

    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _WANTED[0] if soft == resource.RLIM_INFINITY else soft


def raise_limit() -> None:
    """As far as the system allows, and is of use."""
    if sys.platform == "win32":
        return
    import resource

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for wanted in _WANTED:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if allowed > limit():
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def free() -> int:
    try:
        # Since Linux 6.2 the size is their number. A listing gives up the GIL at each one.
        counted = os.stat("/dev/fd").st_size if sys.platform == "linux" else 0
        return limit() - (counted or len(os.listdir("/dev/fd")))
    except OSError as error:
        return 0 if ran_out(error) else limit()


def ran_out(error: BaseException) -> bool:
    """Whether that is why this failed. SQLite says only that it cannot open a file."""
    if (getattr(error, "sqlite_errorname", "") or "").startswith("SQLITE_CANTOPEN"):
        return free() < _NEARLY_NONE
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        return True
    cause = error.__cause__ or error.__context__
    return cause is not None and ran_out(cause)


def shortage() -> str:
    return (
        f"Too many open files (EMFILE): this process may have {limit():,}. Raise that with "
        "`ulimit -n`, or LimitNOFILE under systemd."
    )
