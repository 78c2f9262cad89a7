"""How the command reports trouble: one line on stderr, and never a traceback unless asked."""

import io
import logging
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from queue import Full, Queue

from voice_context._base.background import on_own_thread
from voice_context._base.errors import VoiceContextError
from voice_context._base.text import printable

DEBUG_VARIABLE = "VOICE_CONTEXT_DEBUG"
_WAITING_LINES = 10_000
_INTERRUPTED = 130  # What shells report for Ctrl-C.

log = logging.getLogger("voice_context")


@contextmanager
def guarded() -> Iterator[None]:
    """Set up the process's output, and turn any exception into a message and an exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # The terminal may not speak UTF-8.
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    threading.excepthook = lambda failure: _report(failure.exc_value)
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except Exception as error:
        _report(error)
        _drop_unwritable_output()
        sys.exit(1)


@contextmanager
def logging_as_a_service() -> Iterator[None]:
    """Our own messages from INFO up, each with its time. No call waits for whoever reads them."""
    root, handler = logging.getLogger(), _Unhurried()
    handler.setFormatter(_OneLine(datefmt="%H:%M:%S "))
    log.setLevel(logging.INFO)
    usual, root.handlers = root.handlers, [handler]
    try:
        yield
    finally:
        root.handlers = usual
        handler.finish()


class _Unhurried(logging.Handler):
    """Not `QueueListener`: its queue has no bound, and a full pipe would keep it from stopping."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: Queue[str] = Queue(_WAITING_LINES)
        self._writing = on_own_thread(self._write, "log")

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(Full):
            self._lines.put_nowait(f"{self.format(record)}\n")

    def finish(self) -> None:
        with suppress(Full):
            self._lines.put_nowait("")
        wait([self._writing], 1)

    def _write(self) -> None:
        # Not through `sys.stderr`, whose lock Python needs in order to end.
        for line in iter(self._lines.get, ""):
            os.write(sys.stderr.fileno(), line.encode(sys.stderr.encoding, "replace"))


def _report(error: BaseException | None) -> None:
    if isinstance(error, VoiceContextError | OSError):
        log.error("%s", error, exc_info=error)
    else:
        log.error("Unexpected %r. Set %s=1 for details.", error, DEBUG_VARIABLE, exc_info=error)


def _drop_unwritable_output() -> None:
    """Python flushes stdout again as it exits, and would complain again about a full disk."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = self.formatTime(record, self.datefmt) if self.datefmt else ""
        line = f"{time}{record.levelname.lower()}: {printable(record.getMessage())}"
        if record.exc_info and os.environ.get(DEBUG_VARIABLE, "") not in ("", "0"):
            return f"{self.formatException(record.exc_info)}\n{line}"
        return line
