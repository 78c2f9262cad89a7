"""What the journal holds, and what is made of it for a reader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from enum import IntEnum
from typing import Any, Literal, TypeVar

from voice_context._base.agent_status import AgentStatus
from voice_context._base.times import iso, parse_day

Json = dict[str, Any]
ItemType = Literal["draft", "action", "result", "note"]
Status = Literal["active", "done", "cancelled", "superseded", "closed", "expired"]
HitType = Literal["turn", "draft", "action", "result", "summary", "note"]
Role = Literal["user", "assistant"]
InjectionKind = Literal["briefing", "update", "refresh", "block", "announcement"]
ListName = Literal[
    "drafts", "notes", "results", "actions", "calls", "agents", "summaries", "turns", "told"
]

OUR_ID = re.compile(r"[a-z]-[0-9a-f]{14}")
APPROVAL = "approval"
VOICE = "voice"
"""The source of a note that a voice model made of what it heard."""
MESSAGE_LIST = "compaction"
"""The source of a turn that was taken from a host's messages. With a `speaker` it is no talk."""
CHAT_PROXY = "chat proxy"
"""The source of a turn that was taken from a request to the chat proxy, or from its reply."""
LEARNED = "learned"
"""The source of a note that the background model made of finished talk."""
SECTIONS: dict[ItemType, str] = {
    "draft": "active_drafts",
    "action": "pending_action",
    "result": "last_results",
}
# The fields that we give a meaning, the one that names an item first.
FIELDS: dict[ItemType, tuple[str, ...]] = {
    "draft": ("name", "summary", "path"),
    "action": ("what", "kind", "where"),
    "result": ("subject", "task_id"),
    "note": ("text", "topic"),
}


class Authority(IntEnum):
    """A note never ends one that has more."""

    LEARNED = 0
    HEARD = 1
    WRITTEN = 2


class ForeignPath(str):
    """A path that came over a network. It is recorded, and never opened."""


def title_of(type: ItemType, fields: Json) -> str:
    """What to call an item, even a partial one."""
    return next((str(fields[name]) for name in FIELDS[type] if fields.get(name)), "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """One version of a draft, action, result or note."""

    id: str
    type: ItemType
    status: Status
    at: datetime
    fields: Json
    """As in the state file: `name`, `summary`, `path`; `what`, `kind`, `where`; and so on."""
    source: str | None = None
    version: int = 1
    masked: int = field(default=0, compare=False, repr=False)
    """On what a writer returns: how many secrets were replaced with `[masked]`."""

    @property
    def title(self) -> str:
        """A draft's name, an action's `what`, a result's subject, a note's text."""
        return title_of(self.type, self.fields)

    @property
    def captured(self) -> bool:
        """Whether a hook recorded it, rather than someone on purpose."""
        return self.fields.get("captured") is True

    @property
    def is_approval(self) -> bool:
        """Whether it is a coding agent's permission request, which only overlays other actions."""
        return self.captured and self.fields.get("kind") == APPROVAL

    @property
    def is_pinned(self) -> bool:
        return self.type == "note" and self.fields.get("pinned") is True

    @property
    def until(self) -> date | None:
        """The last day on which a note is current."""
        given = self.fields.get("until")
        return parse_day(given) if given and self.type == "note" else None

    @property
    def authority(self) -> Authority:
        if self.type != "note" or self.source not in (VOICE, LEARNED):
            return Authority.WRITTEN
        return Authority.HEARD if self.source == VOICE else Authority.LEARNED

    @property
    def evidence(self) -> Json:
        """Where a learned note comes from; empty for any other. docs/learning.md has the keys."""
        found = self.fields.get("evidence") if self.authority == Authority.LEARNED else None
        return found if isinstance(found, dict) and isinstance(found.get("turn"), str) else {}

    def to_json(self) -> Json:
        known = {"type": self.type, "status": self.status, "version": self.version}
        return entry_of(self) | known | ({"masked": self.masked} if self.masked else {})


def entry_of(item: Item) -> Json:
    """The item as the state file shows it."""
    entry = {**item.fields, "id": item.id, "ts": iso(item.at)}
    if item.source:
        entry["source"] = item.source
    return entry


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One thing that was said."""

    id: str
    role: Role
    text: str
    at: datetime
    session: str
    speaker: str | None = None
    source: str | None = None
    interrupted: bool = False

    def to_json(self) -> Json:
        return {"id": self.id, "type": "turn"} | _as_json(self)


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    """One result of a search."""

    id: str
    type: HitType
    text: str
    """A whole turn; or an item's title and summary, with a passage of its text."""
    at: datetime
    speaker: str | None = None
    session: str | None = None
    status: Status | None = None
    version: int | None = None
    interrupted: bool = False
    """The speaker was cut off, so the end of the text may not have been heard."""

    def to_json(self) -> Json:
        return {name: value for name, value in _as_json(self).items() if value not in (None, False)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One line of the live view. `seq` only grows, so a watcher can resume from it."""

    seq: int
    kind: str
    at: datetime
    data: Json

    def to_json(self) -> Json:
        return _as_json(self)


@dataclass(frozen=True, slots=True, kw_only=True)
class Injection:
    """Text to put into the model's context. Only for an announcement is a reply asked for."""

    id: int = field(compare=False)
    kind: InjectionKind
    text: str
    tokens: int
    """An estimate, a few percent high on talk."""
    lines: Sequence[str] = field(default=(), repr=False, compare=False)
    """What the text was made of, where it was made."""

    def to_json(self) -> Json:
        return {"id": self.id, "kind": self.kind, "text": self.text, "tokens": self.tokens}


def _as_json(record: Turn | Hit | Event) -> Json:
    pairs = ((each.name, getattr(record, each.name)) for each in fields(record))
    return dict(("ts", iso(value)) if name == "at" else (name, value) for name, value in pairs)


Record = TypeVar("Record", Item, Turn, Hit, Event, Injection)
_OURS = {"at", "fields"}  # In an item's JSON, these can only be keys from a direct edit.


def from_json(record_type: type[Record], record: Json) -> Record:
    """The inverse of `to_json`."""
    rest = dict(record)
    names = ({each.name for each in fields(record_type)} & rest.keys()) - _OURS
    known = {name: rest.pop(name) for name in names}
    if "ts" in rest:
        known["at"] = datetime.fromisoformat(rest.pop("ts"))
    if record_type is Item:
        known["fields"] = rest
    return record_type(**known)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Window:
    """The pruned state: what the file shows, and what a reader needs to explain it."""

    revision: int = 0
    updated_at: datetime | None = None
    dated: bool = True
    """False while `updated_at` is only a guess from a found file's modification time."""
    items: tuple[Item, ...] = ()
    """Oldest first within each type."""
    actions: tuple[Item, ...] = ()
    """Every active one in the journal, the most pressing first."""
    agents: tuple[AgentStatus, ...] = ()
    notes: tuple[Item, ...] = ()
    """The standing ones, oldest first. The file does not show them."""
    note_count: int = 0
    """How many stand, of which `notes` may have only the foremost."""
    totals: dict[str, int] = field(default_factory=dict)
    """Items of each type in the whole journal."""
    ended: tuple[Item, ...] = ()
    """The drafts and actions that ended last, so that the injector can say how."""
    extras: Json = field(default_factory=dict)
    paused: bool = False
    erasures: int = 0
    """How often something was forgotten. What was read at a lower count may hold it."""
    problem: str | None = None
    """Why this is only the last good state."""
    vanished: bool = False
    """Whether the file was written from a journal that is gone."""
    from_journal: bool = True
    """False if the journal is unusable, so that only the file is known."""

    def of(self, type: ItemType) -> list[Item]:
        return [item for item in self.items if item.type == type]

    @property
    def pending(self) -> Item | None:
        return next((item for item in self.items if item.type == "action"), None)

    @property
    def waiting(self) -> list[Item]:
        """The pending action, and then those of other projects and sessions."""
        settled = {item.id for item in (*self.items, *self.ended)}
        return [*filter(None, [self.pending]), *(a for a in self.actions if a.id not in settled)]
