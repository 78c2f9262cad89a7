"""What a person who edits notes has seen. A write that would undo anything else is refused."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from voice_context._base.errors import InputError
from voice_context._base.records import Item
from voice_context._journal.journal import Journal


class ChangedMeanwhile(InputError):
    def __init__(self, note: Item | None) -> None:
        super().__init__("That note has been changed, ended or forgotten meanwhile.")
        self.note = note
        """As it is now. None if it is forgotten."""


class WouldReplace(InputError):
    def __init__(self, notes: list[Item]) -> None:
        super().__init__("That would replace another note.")
        self.notes = notes


@dataclass(frozen=True)
class Seen:
    id: str | None = None
    """Of the note that gets a new version. Without it the note is a new one."""
    version: int | None = None
    has_ended: bool = False
    """Then the new version brings it back."""
    rivals: Collection[str] = ()
    """The ids of the notes that it may replace."""

    def earlier(self, journal: Journal) -> Item | None:
        """What the new version starts from."""
        if self.id is None:
            return None
        note = journal.items.get(self.id)
        if note is None or note.type != "note":
            raise ChangedMeanwhile(None)
        if note.version != self.version or not (note.status == "active" or self.has_ended):
            raise ChangedMeanwhile(note)
        if journal.items.is_past(note):  # It would come back only to have expired.
            return replace(note, fields={k: v for k, v in note.fields.items() if k != "until"})
        return note

    def refuse_other_rivals(self, journal: Journal, note: Item) -> None:
        rivals = journal.items.rivals_of(note)
        if any(each.id not in self.rivals for each in rivals):
            raise WouldReplace(rivals)
