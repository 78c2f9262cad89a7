"""The state file on disk: reading it, and replacing it without losing an editor's save."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

import orjson

from voice_context._base import limits
from voice_context._base.files import read_file
from voice_context._base.locate import STATE_FILE
from voice_context._base.records import Json, Window, entry_of
from voice_context._base.text import decode
from voice_context._base.times import iso

_BROKEN = "voice-session-context.broken-{}.json"
_BINARY = getattr(os, "O_BINARY", 0)


def document(window: Window) -> Json:
    """The file's four keys."""
    return {
        "updated_at": window.updated_at and iso(window.updated_at),
        "active_drafts": [entry_of(item) for item in window.of("draft")],
        "pending_action": window.pending and entry_of(window.pending),
        "last_results": [entry_of(item) for item in window.of("result")],
    }


def render(window: Window) -> bytes:
    whole = {"revision": window.revision, **document(window), **window.extras}
    return orjson.dumps(whole, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def write_private(path: str | Path, content: bytes) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _BINARY
    with open(os.open(path, flags, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class StateFile:
    """Use under the write lock.

    New content is staged before the commit, so that a full disk fails the whole write. After the
    commit it trades places with the published file, which stays as `displaced` until it is known
    to hold no edit. A crash at any point leaves nothing that the next writer cannot finish.

    Editors take no lock, so two saves cannot be caught: one to a file that was opened before we
    replaced it, and, where files cannot trade places, one by renaming just as we replace it.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = os.path.join(directory, STATE_FILE)
        if os.path.islink(self.path):
            self.path = os.path.realpath(self.path)
        hidden = os.path.join(os.path.dirname(self.path), ".voice-session-context")
        self._staged, self.displaced = f"{hidden}.staged", f"{hidden}.displaced"

    def stage(self, content: bytes) -> None:
        write_private(self._staged, content)

    def publish(self) -> None:
        os.replace(self._staged, self.displaced)
        if _exchange()(self.displaced, self.path):
            return None
        os.replace(self.displaced, self._staged)
        with suppress(OSError):  # No file to keep hold of, or no hard links here.
            os.link(self.path, self.displaced)
        for pause in (0.001, 0.01, 0.05, 0.2, 0.5):
            with suppress(PermissionError):  # On Windows, while a reader has the file open.
                return os.replace(self._staged, self.path)
            time.sleep(pause)
        return os.replace(self._staged, self.path)

    def discard_displaced(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.displaced)

    def set_aside(self, now: datetime, mask: Callable[[str], str]) -> Path:
        """Keep the displaced file, which could not be read, under a name of its own."""
        name = _BROKEN.format(f"{now:%Y%m%dT%H%M%S}-{os.urandom(2).hex()}")
        aside = Path(self.displaced).with_name(name)
        os.chmod(self.displaced, 0o600)
        found = read_file(self.displaced)
        if found and len(found.content) <= limits.FILE_BYTES:
            text = decode(found.content)
            if (masked := mask(text)) != text:
                write_private(self.displaced, masked.encode())
        os.replace(self.displaced, aside)
        return aside

    def broken_copies(self) -> list[Path]:
        """Those that were set aside. If the file is a link, they are beside its target."""
        folders = {self.directory, Path(self.path).parent}
        return [path for folder in folders for path in folder.glob(_BROKEN.format("*"))]


@cache
def _exchange() -> Callable[[str, str], bool]:
    """Swaps two files in one step, or returns False where that cannot be done."""
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        swap, here = 2, -100  # RENAME_SWAP and RENAME_EXCHANGE; AT_FDCWD
        if sys.platform == "darwin":
            call = ctypes.CDLL(None).renamex_np
            return lambda a, b: call(os.fsencode(a), os.fsencode(b), swap) == 0
        if sys.platform == "linux":
            call = ctypes.CDLL(None).renameat2
            return lambda a, b: call(here, os.fsencode(a), here, os.fsencode(b), swap) == 0
    return lambda a, b: False
