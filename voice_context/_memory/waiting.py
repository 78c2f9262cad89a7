"""Files that hold a call's talk while the store is away: one for each call, in `waiting/`."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from voice_context._base.errors import StoreError
from voice_context._base.files import replacing
from voice_context._base.person import PersonKey
from voice_context._base.records import Json, Turn
from voice_context._journal.values import fingerprint
from voice_context._language.speech import spoken

FOLDER = "waiting"

_FORMAT = 1


class Origin(NamedTuple):
    """The call that some talk is of."""

    person: PersonKey
    name: str | None
    timezone: str | None
    has_database: bool
    call: str
    opened_at: float
    """By the real clock, as erasures are dated."""
    seems_paused: bool = False
    """When we last looked. Its talk then waits only in memory."""


@dataclass(frozen=True)
class Waiting:
    origin: Origin
    writes: list[tuple[str, Json]]
    """Each is a method of `Call`, and its arguments. Secrets are masked."""

    def new_path(self, root: Path) -> Path:
        """Files sort by when their calls began, and a person's can be found unread."""
        start = f"{self.origin.opened_at * 1000:015.0f}"
        return root / FOLDER / f"{start}-{self.origin.person.hex()}-{os.urandom(4).hex()}.json"

    def save(self, path: Path) -> None:
        origin = self.origin._asdict() | {"person": self.origin.person.hex()}
        content = {"format": _FORMAT, "origin": origin, "writes": self.writes}
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with replacing(path) as file:
                file.write(json.dumps(content).encode())
        except OSError as error:
            raise StoreError(f"Cannot write in {path.parent}: {error.strerror}.") from None


def read_waiting(path: Path) -> Waiting | None:
    """None if the file has gone."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != _FORMAT:
            raise StoreError(f"{path} is from a newer version of voice-context.")
        origin = content["origin"] | {"person": PersonKey.fromhex(content["origin"]["person"])}
        return Waiting(Origin(**origin), [(name, {**given}) for name, given in content["writes"]])
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StoreError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError):
        raise StoreError(f"{path} is damaged. Mend it, or delete it.") from None


def waiting_files(root: Path, person: PersonKey | None = None) -> list[Path]:
    return sorted((root / FOLDER).glob(f"[0-9]*-{person.hex() if person else '*'}-*.json"))


def drop_waiting(
    root: Path, person: PersonKey, session: str | None, before: datetime | None
) -> None:
    """So that forgotten words leave the disk at once. The gate is what keeps them out."""
    for path, waiting in _readable(root, person):
        if session in (None, waiting.origin.call):
            rest = [each for each in waiting.writes if before and _is_after(each[1], before)]
            if not rest:
                path.unlink(missing_ok=True)
            elif rest != waiting.writes:
                replace(waiting, writes=rest).save(path)


def drop_from_histories(root: Path, person: PersonKey, forgotten: Collection[Turn]) -> None:
    """A chat request waits with messages before it, which may have been stored already."""
    for path, waiting in _readable(root, person) if forgotten else ():
        marks = {fingerprint(t.role, t.text) for t in forgotten if t.session == waiting.origin.call}
        rest = [(method, history_without(given, marks)) for method, given in waiting.writes]
        if rest != waiting.writes:
            replace(waiting, writes=rest).save(path)


def history_marks(given: Json) -> list[bytes]:
    """The fingerprints of the messages before a write's own, as turns would have them."""
    history = [(each["role"], each["content"]) for each in given.get("talk", [])[:-1]]
    return [fingerprint(r, (spoken(t) if r == "assistant" else t).strip()) for r, t in history]


def history_without(given: Json, marks: Collection[bytes]) -> Json:
    gone = {n for n, mark in enumerate(history_marks(given)) if mark in marks} if marks else ()
    talk = [each for n, each in enumerate(given.get("talk", [])) if n not in gone]
    return given | {"talk": talk} if gone else given


def _readable(root: Path, person: PersonKey) -> Iterator[tuple[Path, Waiting]]:
    for path in waiting_files(root, person):
        with suppress(StoreError):
            if waiting := read_waiting(path):
                yield path, waiting


def _is_after(given: Json, time: datetime) -> bool:
    return "at" not in given or datetime.fromisoformat(given["at"]) >= time
