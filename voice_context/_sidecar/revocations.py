"""Revoked tokens. They are kept where the people are, so every sidecar on that place hears."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from voice_context._api.parts import Parts
from voice_context._base.errors import StoreError
from voice_context._sidecar.tokens import Claims

_KEY = "revoked"
_OUTLAST_SECONDS = 7 * 86_400  # A call goes on after its token has expired.
_POLL_SECONDS = 1
_PATIENCE_SECONDS = 0.5  # A call must not wait for a silent database.

log = logging.getLogger(__name__)


def revoke(parts: Parts, claims: Claims) -> None:
    until = max(claims.expires, time.time()) + _OUTLAST_SECONDS
    parts.memory.commons.mark(_KEY, str(claims.digest), until)


class Revocations:
    """Use it on the loop only. While the store is out of reach, it goes by what it last read."""

    def __init__(self, parts: Parts) -> None:
        self._commons, self._workers = parts.memory.commons, parts.workers
        self._revoked: set[str] = set()
        self._holders: list[tuple[str | None, Callable[[], None]]] = []
        self._reading: asyncio.Task[None] | None = None

    async def has(self, claims: Claims) -> bool:
        if claims.digest not in self._revoked:
            if self._reading is None or self._reading.done():
                self._reading = asyncio.create_task(self.read())
            await asyncio.wait([self._reading], timeout=_PATIENCE_SECONDS)
        return claims.digest in self._revoked

    @contextmanager
    def watching(self, claims: Claims, end: Callable[[], None]) -> Iterator[None]:
        """Once the token is revoked, `end` is called, and again each second."""
        self._holders.append(holder := (claims.digest, end))
        try:
            yield
        finally:
            self._holders.remove(holder)

    async def follow(self) -> None:
        """Until it is cancelled."""
        await self.read()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if any(digest for digest, _ in self._holders):
                await self.read()

    async def read(self) -> None:
        try:
            self._revoked = await self._workers.run(partial(self._commons.marks, _KEY))
        except StoreError as error:
            log.debug("Revoked tokens were not read: %s", error)  # The calls report an outage.
        for digest, end in self._holders.copy():
            if digest in self._revoked:
                end()
