"""The hosts that a URL names, and finding the one that takes writes."""

import os
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_attempts, conninfo_to_dict, timeout_from_conninfo

from voice_context._base.background import on_own_thread
from voice_context._base.errors import InputError
from voice_context._db.postgres_link import Link

_CONNECT_SECONDS = 5
_HEAD_START_SECONDS = 2  # Of one host over the next. Enough for a distant one, with TLS.
_DISTANT_SECONDS = 0.02
# The URL's own values win.
_DEFAULTS = {"application_name": "voice-context", "keepalives_idle": 15}
_PROCESS = (
    "SELECT pg_backend_pid(), "
    "(SELECT extract(epoch FROM backend_start)::float8 FROM pg_stat_get_activity(pg_backend_pid()))"
)


class Hosts:
    def __init__(self, url: str) -> None:
        given = _parsed(url)
        self.name = f"{given.get('host', '')}:{given.get('port', 5432)}/{given.get('dbname', '')}"
        kind = os.environ.get("PGTARGETSESSIONATTRS", "read-write")
        defaults = _DEFAULTS | {"connect_timeout": _CONNECT_SECONDS, "target_session_attrs": kind}
        self._options: dict[str, Any] = defaults | given | {"client_encoding": "utf8"}
        self.must_take_writes = self._options["target_session_attrs"] == "read-write"
        self._last_good: object = None
        self.is_distant = False

    def connect(self) -> Link:
        """To the host that answered last time, or else to the first that does.

        Each try has a thread, so that a silent host or name server holds up no other.
        """
        seconds = timeout_from_conninfo(self._options)
        resolving = on_own_thread(partial(conninfo_attempts, self._options), "connect")
        if not wait([resolving], seconds).done:
            raise psycopg.OperationalError("its name could not be resolved in time")
        untried = sorted(resolving.result(), key=lambda host: _place(host) != self._last_good)
        tries: dict[Future[Link], object] = {}
        errors: list[BaseException] = []
        deadline = time.monotonic() + seconds + _HEAD_START_SECONDS * len(untried)
        try:
            while untried or (tries and time.monotonic() < deadline):
                if untried:
                    host = untried.pop(0)
                    tries[on_own_thread(partial(_connected, host), "connect")] = _place(host)
                patience = _HEAD_START_SECONDS if untried else deadline - time.monotonic()
                for done in wait(tries, patience, FIRST_COMPLETED).done:
                    place = tries.pop(done)
                    if (error := done.exception()) is None:
                        self._last_good, link = place, done.result()
                        self.is_distant = link.round_trip > _DISTANT_SECONDS
                        return link
                    errors.append(error)
        finally:
            for late in tries:
                late.add_done_callback(_close)
        if len(errors) == 1:
            raise errors[0]
        causes = dict.fromkeys(str(error).partition("\n")[0] for error in errors)
        raise psycopg.OperationalError("; ".join(causes) or "connection timeout expired")


def _place(host: dict[str, Any]) -> object:
    return host.get("host"), host.get("hostaddr"), host.get("port")


def _connected(host: dict[str, Any]) -> Link:
    link = Link.connect(**host, autocommit=True)
    asked_at = time.monotonic()
    [(pid, began)] = link.rows(_PROCESS)
    link.round_trip = time.monotonic() - asked_at
    if pid == link.info.backend_pid:  # A pooler greets its clients with an id of its own making.
        link.process = (pid, began)
    return link


def _close(late: Future[Link]) -> None:
    if not late.exception():
        late.result().close()


def _parsed(url: str) -> dict[str, Any]:
    """A password with an unescaped @ or / would end up in the host, and so in error messages."""
    with suppress(psycopg.Error, UnicodeError):
        given = conninfo_to_dict(url)
        place = f"{given.get('host', '')}{given.get('dbname', '')}"
        if "@" not in place and not str(given.get("port", "")).strip("0123456789,"):
            return given
    raise InputError(
        "database must be a URL like postgresql://user:password@host/name. Percent-encode any "
        "@, / or % in the password."
    )
