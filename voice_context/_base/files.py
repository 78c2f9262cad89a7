"""Reading, replacing and locking files."""

import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import BufferedWriter
from typing import NamedTuple

from voice_context._base import limits

_NO_WAIT = getattr(os, "O_NONBLOCK", 0)  # Opening a named pipe must not hang.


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
def replacing(path: str | os.PathLike[str], mode: int = 0o600) -> Iterator[BufferedWriter]:
    """A file that takes the place of `path` only if the block ends well. A link is followed."""
    folder, name = os.path.split(target := os.path.realpath(path))
    staged = os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}")
    try:
        with open(staged, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(staged, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(staged)


def file_lock(path: str | os.PathLike[str], timeout: float) -> AbstractContextManager[object]:
    """Held between threads and processes, and freed if its holder dies. Raises TimeoutError."""
    from filelock import FileLock

    os.stat(os.path.dirname(path))  # It would otherwise bring back a deleted directory.
    return FileLock(path, timeout, mode=0o600, poll_interval=0.001, fallback_to_soft=False)
