"""A lock between threads and processes that the system frees when its holder dies.

The lock libraries import asyncio, which would slow every hook that writes.
"""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, locked: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set(descriptor: int, locked: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)


@contextmanager
def file_lock(path: Path, timeout: float) -> Iterator[None]:
    """Hold `path` exclusively. Raises TimeoutError after `timeout` seconds."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + timeout
        while not _acquired(descriptor):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{path} is locked")
            time.sleep(0.001)
        try:
            yield
        finally:
            _set(descriptor, False)  # Closing is not enough if a forked child shares it.
    finally:
        os.close(descriptor)


def _acquired(descriptor: int) -> bool:
    try:
        _set(descriptor, True)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        raise
    return True
