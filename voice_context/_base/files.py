"""Reading, replacing and locking files."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter, FileIO
from typing import NamedTuple

from voice_context._base import limits

_NO_WAIT = getattr(os, "O_NONBLOCK", 0)  # Opening a named pipe must not hang.
_NO_LINK = getattr(os, "O_NOFOLLOW", 0)

_locked: set[FileIO] = set()


class Snapshot(NamedTuple):
    content: bytes
    modified: float


def read_file(path: str | os.PathLike[str], limit: int = limits.FILE_BYTES) -> Snapshot | None:
    """A regular file, up to one byte past the limit; None if there is no such file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0) | _NO_WAIT)
    except FileNotFoundError:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(f"{path} is not a regular file")
        return Snapshot(os.read(descriptor, min(status.st_size, limit) + 1), status.st_mtime)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BufferedWriter]:
    """A private file that replaces `path` only if the block ends well. A link is followed."""
    folder, name = os.path.split(target := os.path.realpath(path))
    staged = os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}")
    try:
        with open(staged, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(staged, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(staged)


@contextmanager
def file_lock(path: str | os.PathLike[str], timeout: float) -> Iterator[None]:
    """Held between threads and processes, and freed if its holder dies. Raises TimeoutError."""
    # Not `FileLock`, which takes a tenth of a write's time and brings back a deleted directory.
    from filelock import lock_descriptor, unlock_descriptor

    deadline = time.monotonic() + timeout
    while True:
        with FileIO(os.open(path, os.O_RDWR | os.O_CREAT | _NO_LINK, 0o600)) as file:
            if lock_descriptor(file.fileno(), blocking=False):
                _locked.add(file)
                try:
                    yield
                    return
                finally:
                    _locked.discard(file)
                    if not file.closed:
                        unlock_descriptor(file.fileno())
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{path} is locked")
        time.sleep(0.001)


def _leave_locks_to_parent() -> None:
    """A forked child would otherwise keep them held after its parent has died."""
    while _locked:
        _locked.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_locks_to_parent)
