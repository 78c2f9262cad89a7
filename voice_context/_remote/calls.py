"""How each kind of call to a sidecar waits, retries and fails."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from voice_context._errors import VoiceContextError
from voice_context._records import Json, Turn
from voice_context._remote.link import Link

Fallback = Callable[[VoiceContextError], object]

log = logging.getLogger("voice_context")


@dataclass(frozen=True)
class Calls:
    link: Link
    read_seconds: float
    write_seconds: float

    def write(self, method: str, params: Json) -> Any:
        return self.link.submit(method, params, self.write_seconds, retry=True).result()

    def record(
        self, method: str, params: Json, at: datetime | None, source: str | None, key: str | None
    ) -> Any:
        return self.start_record(method, params, at, source, key).result()

    def start_record(
        self, method: str, params: Json, at: datetime | None, source: str | None, key: str | None
    ) -> Future[Any]:
        """Always with a key: the reply may be what was lost."""
        key = os.urandom(16).hex() if key is None else key
        stamped = {**params, "at": at, "source": source, "key": key}
        return self.link.submit(method, stamped, self.write_seconds, retry=True)

    def read(self, method: str, params: Json) -> Any:
        return self.link.submit(method, params, self.read_seconds).result()

    def read_or(self, otherwise: Fallback, method: str, params: Json) -> Any:
        try:
            return self.read(method, params)
        except VoiceContextError as error:
            return otherwise(error)

    async def read_or_async(self, otherwise: Fallback, method: str, params: Json) -> Any:
        try:
            return await asyncio.wrap_future(self.link.submit(method, params, self.read_seconds))
        except VoiceContextError as error:
            return otherwise(error)


def nothing(error: VoiceContextError) -> None:
    log.debug("Going on without memory: %s", error)


def apology(error: VoiceContextError) -> Json:
    """For a model: a failure is a reply too."""
    return {"error": f"{error} Go on without it."}


def turn_of(record: Json | None) -> Turn | None:
    if record is None:
        return None
    fields = {name: value for name, value in record.items() if name not in ("type", "ts")}
    return Turn(at=datetime.fromisoformat(record["ts"]), **fields)
