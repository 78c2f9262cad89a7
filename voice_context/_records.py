"""What the journal holds."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from voice_context._times import iso

Json = dict[str, Any]
ItemType = Literal["draft", "action", "result"]
Status = Literal["active", "done", "cancelled", "superseded", "closed"]
HitType = Literal["turn", "draft", "action", "result", "summary"]
Role = Literal["user", "assistant"]

APPROVAL = "approval"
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
}


def title_of(type: ItemType, fields: Json) -> str:
    """What to call an item, even a partial one."""
    return next((str(fields[name]) for name in FIELDS[type] if fields.get(name)), "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """One version of a draft, action or result."""

    id: str
    type: ItemType
    status: Status
    at: datetime
    fields: Json
    """As in the state file: `name`, `summary`, `path`; `what`, `kind`, `where`; and so on."""
    source: str | None = None
    version: int = 1

    @property
    def title(self) -> str:
        """A draft's name, an action's `what`, a result's subject."""
        return title_of(self.type, self.fields)

    @property
    def captured(self) -> bool:
        """Whether a hook recorded it, rather than someone on purpose."""
        return self.fields.get("captured") is True

    @property
    def is_approval(self) -> bool:
        """Whether it is a coding agent's permission request, which only overlays other actions."""
        return self.captured and self.fields.get("kind") == APPROVAL

    def to_json(self) -> Json:
        known = {"type": self.type, "status": self.status, "version": self.version}
        return {**entry_of(self), **known}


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
        return {
            "id": self.id,
            "type": "turn",
            "role": self.role,
            "text": self.text,
            "ts": iso(self.at),
            "session": self.session,
            "speaker": self.speaker,
            "source": self.source,
            "interrupted": self.interrupted,
        }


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

    def to_json(self) -> Json:
        entry = {"id": self.id, "type": self.type, "text": self.text, "ts": iso(self.at)}
        optional = {
            name: getattr(self, name) for name in ("speaker", "session", "status", "version")
        }
        return entry | {name: value for name, value in optional.items() if value is not None}


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One line of the live view. `seq` only grows, so a watcher can resume from it."""

    seq: int
    kind: str
    at: datetime
    data: Json

    def to_json(self) -> Json:
        return {"seq": self.seq, "kind": self.kind, "ts": iso(self.at), "data": self.data}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Window:
    """The pruned state: what the file shows, and what a reader needs to explain it."""

    revision: int = 0
    updated_at: datetime | None = None
    dated: bool = True
    """False while `updated_at` is only a guess from a found file's modification time."""
    items: tuple[Item, ...] = ()
    """Oldest first within each type."""
    totals: dict[str, int] = field(default_factory=dict)
    """Items of each type in the whole journal."""
    ended: tuple[Item, ...] = ()
    """The drafts and actions that ended last, so that the injector can say how."""
    extras: Json = field(default_factory=dict)
    paused: bool = False
    problem: str | None = None
    """Why this is only the last good state."""
    from_journal: bool = True
    """False if the journal is unusable, so that only the file is known."""

    def of(self, type: ItemType) -> list[Item]:
        return [item for item in self.items if item.type == type]

    @property
    def pending(self) -> Item | None:
        return next((item for item in self.items if item.type == "action"), None)
