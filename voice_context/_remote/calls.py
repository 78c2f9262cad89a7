"""How each kind of call to a sidecar waits, retries and fails."""

import logging
import os
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from voice_context._errors import VoiceContextError
from voice_context._records import Json, Turn
from voice_context._remote.link import Link

log = logging.getLogger("voice_context")


@dataclass(frozen=True)
class Calls:
    link: Link
    read_seconds: float
    write_seconds: float

    def write(self, method: str, params: Json) -> Any:
        return self.link.call(method, params, self.write_seconds, retry=True)

    def record(
        self, method: str, params: Json, at: datetime | None, source: str | None, key: str | None
    ) -> Any:
        """Always with a key: the reply may be what was lost."""
        key = os.urandom(16).hex() if key is None else key
        return self.write(method, {**params, "at": at, "source": source, "key": key})

    def turn(
        self, params: Json, at: datetime | None, source: str | None, key: str | None
    ) -> Turn | None:
        if (turn := self.record("add_turn", params, at, source, key)) is None:
            return None
        del turn["type"]
        return Turn(at=datetime.fromisoformat(turn.pop("ts")), **turn)

    def read(self, method: str, params: Json) -> Any:
        return self.link.call(method, params, self.read_seconds)

    def read_or_none(self, method: str, params: Json) -> Any:
        try:
            return self.read(method, params)
        except VoiceContextError as error:
            log.debug("Going on without %s: %s", method, error)
            return None

    def reply(self, method: str, params: Json) -> Json:
        """For a model: a failure is a reply too."""
        try:
            return dict(self.read(method, params))
        except VoiceContextError as error:
            return {"error": f"{error} Go on without it."}
