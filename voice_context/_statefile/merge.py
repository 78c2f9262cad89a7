"""Works out what a direct edit of the state file means.

An edit is compared with the revision that it names, or without a known one with the current
window. It can remove only what its editor can have seen, and a section that it leaves out is
unchanged. A changed field makes a new version. A new item without a time takes `updated_at` if that
advanced, and else the file's modification time. An older or repeated copy changes nothing.

Planning only reads, so a reader can preview the same merge that a writer will adopt.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from voice_context._base.records import FIELDS, OUR_ID, Item, ItemType, Json, Status, Window
from voice_context._journal.items import rank_of
from voice_context._journal.journal import Journal
from voice_context._journal.values import identity_of, value_digest
from voice_context._statefile.parsing import Edit, FileEntry

_SECOND = timedelta(seconds=1)
# With the same id, one of these in common shows that an entry was edited, not written over.
_ANCHORS = {"draft": ("name", "summary"), "result": FIELDS["result"], "action": ("what",)}


@dataclass
class Merge:
    at: datetime
    dated: bool
    extras: Json
    written: list[Item] = field(default_factory=list)
    removed: list[tuple[Item, Status]] = field(default_factory=list)
    changes: bool = False

    def adopt(self, journal: Journal, size: int) -> None:
        for type in {item.type for item, _ in self.removed}:
            journal.items.hide_overflow(type, size)
        for item, status in self.removed:
            journal.items.retire(item, status, self.at, in_file=True)
        for item in self.written:
            if item.type == "action" and item.status == "active" and item.version == 1:
                for overlaid in journal.items.rivals_of(item):
                    journal.items.retire(overlaid, "superseded", self.at)
            journal.items.put(item, in_file=True)
        if self.changes:
            journal.state.extras = self.extras
            journal.touch(self.at, dated=self.dated)

    def preview(self, window: Window, size: int) -> Window:
        """The window as it will be once this is adopted."""
        if not self.changes:
            return window
        gone = {item.id for item, _ in self.removed} | {item.id for item in self.written}
        items = [item for item in window.items if item.id not in gone]
        items += [i for i in self.written if i.status == "active" or i.type == "result"]
        items.sort(key=rank_of)
        kept = [i for type in FIELDS for i in [i for i in items if i.type == type][-size:]]
        totals = dict(window.totals)
        for item in self.written:
            totals[item.type] = totals.get(item.type, 0) + (item.version == 1)
        newest = window.updated_at is None or window.updated_at <= self.at
        return replace(
            window,
            updated_at=self.at if newest else window.updated_at,
            dated=self.dated if newest else window.dated,
            items=tuple(sorted(kept, key=lambda item: item.at)),
            totals=totals,
            ended=(*(replace(i, status=status) for i, status in self.removed), *window.ended),
            extras=self.extras,
        )


def plan(edit: Edit, modified: datetime, journal: Journal, size: int, now: datetime) -> Merge:
    return _Planner(edit, min(modified, now), journal, size, now).plan()


class _Planner:
    def __init__(
        self, edit: Edit, modified: datetime, journal: Journal, size: int, now: datetime
    ) -> None:
        self.edit, self.journal, self.size, self.now = edit, journal, size, now
        self.window = journal.window(size)
        self.base = journal.revisions.get(edit.revision) if edit.revision is not None else None
        self.since = self.base.number if self.base else 0
        self.held = self.base.items if self.base else list(self.window.items)
        dated = self.base is not None or edit.updated_at is not None
        self.merge = Merge(at=self._time_of_edit(modified), dated=dated, extras={})

    def _time_of_edit(self, modified: datetime) -> datetime:
        stated = self.edit.updated_at
        before = self.base.updated_at if self.base else self.window.updated_at
        if stated and before and self.base and stated <= before:
            stated = None  # Not advanced.
        if stated and before and stated == before.replace(microsecond=0):
            stated = None  # Not advanced either, in a file that dropped its revision.
        at = min(stated, self.now) if stated else modified
        # Files give whole seconds and file systems lag: neither may put an edit before its base.
        return before if before and at < before < at + _SECOND else at

    def plan(self) -> Merge:
        merge = self.merge
        for type, entries in self.edit.sections.items():
            self._section(type, entries)
        merge.extras = self._extras()
        merge.changes = bool(
            merge.written
            or merge.removed
            or merge.extras != self.window.extras
            or self.window.updated_at is None
        )
        return merge

    def _section(self, type: ItemType, entries: list[FileEntry]) -> None:
        unclaimed = [item for item in self.held if item.type == type]
        unmatched = []
        for entry in _without_repeats(type, entries):
            if self._is_forgotten(entry):
                continue
            if item := _counterpart(type, entry, unclaimed):
                unclaimed.remove(item)
                self._change(item, entry)
            else:
                unmatched.append(entry)
        added = [item for entry in unmatched if (item := self._add(type, entry))]

        for item in unclaimed:
            current = self.journal.items.get(item.id)
            seen = self._has_seen(item)
            rewritten = any(new.id == item.id for new in self.merge.written)
            if current and current.version == item.version and seen and not rewritten:
                self._remove(current, full=len(entries) >= self.size, replaced=bool(entries))
        if type == "action" and added:
            self._settle_actions(added)

    def _is_forgotten(self, entry: FileEntry) -> bool:
        """Whether a stale copy would bring back what was erased."""
        if self.base:
            return entry.id in self.base.forgotten
        is_old_copy = (self.edit.revision or self.window.revision) < self.window.revision
        is_ours = entry.id and OUR_ID.fullmatch(entry.id) and self.window.erasures
        return bool(is_old_copy and is_ours and self.journal.items.get(str(entry.id)) is None)

    def _has_seen(self, item: Item) -> bool:
        """Whether the editor can have known of this item, and so left it out on purpose."""
        if self.base:
            return True
        if self.edit.updated_at:
            return item.at.replace(microsecond=0) <= self.edit.updated_at
        return self.journal.items.last_change(item)[1]

    def _puts_back(self, item: Item, at: datetime) -> bool:
        """Whether an editor took this item out earlier, so that to list it again is deliberate."""
        changed_at, in_file = self.journal.items.last_change(item)
        return in_file and item.status in ("closed", "superseded") and at > changed_at

    def _remove(self, item: Item, *, full: bool, replaced: bool) -> None:
        if item.type == "result":
            self.merge.removed.append((item, "done"))
        elif item.status == "active" and item.type == "action":
            self.merge.removed.append((item, "superseded" if replaced else "closed"))
        elif item.status == "active":
            # Dropped from a list that is still full: pruned, not finished with.
            self.merge.removed.append((item, "active" if full else "closed"))

    def _settle_actions(self, added: list[Item]) -> None:
        """Of competing actions the latest wins, and the others are kept as superseded."""
        merge, current = self.merge, self.window.pending
        if current and any(item.id == current.id for item, _ in merge.removed):
            current = None
        winner = max(reversed([current, *added] if current else added), key=lambda item: item.at)
        if current and winner is not current:
            merge.written = [item for item in merge.written if item.id != current.id]
            merge.removed.append((current, "superseded"))
        merge.written = [
            replace(item, status="superseded") if item in added and item is not winner else item
            for item in merge.written
        ]

    def _change(self, held: Item, entry: FileEntry) -> None:
        """Apply to the newest version only the fields that the editor changed."""
        current = self.journal.items.get(held.id) or held
        names = held.fields.keys() | entry.fields.keys() if self.base else entry.fields.keys()
        changed = [name for name in names if held.fields.get(name) != entry.fields.get(name)]
        retimed = entry.at if entry.at and abs(entry.at - held.at) >= _SECOND else None
        if not self.base and (retimed or self.merge.at) < current.at.replace(microsecond=0):
            return  # A copy from before the journal's version.
        if not changed and not retimed:
            return
        if any(
            all(version.fields.get(name) == entry.fields.get(name) for name in changed)
            and (retimed is None or abs(retimed - version.at) < _SECOND)
            for version in self.journal.items.versions(held.id, self.since)
        ):
            return  # The same stale copy, saved again.
        if any(item.id == held.id for item in self.merge.written):
            return
        fields = {name: value for name, value in current.fields.items() if name not in changed}
        fields |= {name: value for name, value in entry.fields.items() if name in changed}
        order = [*entry.fields, *current.fields]
        self.merge.written.append(
            replace(
                current,
                fields={name: fields[name] for name in order if name in fields},
                at=min(retimed, self.now) if retimed else self.merge.at,
                version=current.version + 1,
            )
        )

    def _add(self, type: ItemType, entry: FileEntry) -> Item | None:
        # An entry written over another one, or copied from it, still has that one's id and time.
        donor = self.journal.items.get(entry.id) if entry.id else None
        inherited = donor and entry.at and abs(entry.at - donor.at) < _SECOND
        own_time = entry.at if not inherited else None
        at = min(own_time, self.now) if own_time else self.merge.at

        namesakes = self.journal.items.namesakes(type, entry.fields, self.since)
        if namesakes and not self.base and self._puts_back(namesakes[0], at):
            namesakes = []
        for known in namesakes:
            same_time = own_time is None or abs(own_time - known.at) < _SECOND
            if same_time and entry.fields.items() <= known.fields.items():
                return None
        earlier = (
            self.journal.items.draft(entry.fields.get("name", "")) if type == "draft" else None
        )
        if earlier is None:
            item = self._new(type, entry, at, donor)
        elif any(item.id == earlier.id for item in self.merge.written) or (
            not self.base and at < self.journal.items.last_change(earlier)[0].replace(microsecond=0)
        ):
            return None
        else:
            fields, version = earlier.fields | entry.fields, earlier.version + 1
            item = replace(earlier, fields=fields, at=at, version=version, status="active")
        self.merge.written.append(item)
        return item

    def _new(self, type: ItemType, entry: FileEntry, at: datetime, donor: Item | None) -> Item:
        # Derived, not random: a reader's preview shows the id that adoption will store.
        seed = [type, entry.fields, entry.at, self.window.revision]
        id, fields = f"{type[0]}-{value_digest(seed)[:14]}", entry.fields
        if entry.id and not donor and all(item.id != entry.id for item in self.merge.written):
            id = entry.id
        elif entry.id and entry.id[:2] not in ("d-", "a-", "r-"):
            fields = {**fields, "original_id": entry.id}
        status: Status = "done" if type == "result" else "active"
        return Item(id=id, type=type, status=status, at=at, fields=fields, source=entry.source)

    def _extras(self) -> Json:
        before = self.base.extras if self.base else {}
        extras = {
            key: value
            for key, value in self.window.extras.items()
            if key in self.edit.extras or before.get(key) != value_digest(value)
        }
        for key, value in self.edit.extras.items():
            if before.get(key) != value_digest(value):
                extras[key] = value
        return extras


def _without_repeats(type: ItemType, entries: list[FileEntry]) -> list[FileEntry]:
    """One entry for each draft, the later fields winning; and no result listed twice."""
    unique: dict[object, FileEntry] = {}
    for entry in entries:
        key: object = value_digest([entry.fields, entry.at, entry.id])
        if type == "draft":
            key = identity_of(type, entry.fields)
        if first := unique.pop(key, None):
            entry = replace(entry, fields=first.fields | entry.fields, id=first.id or entry.id)
        unique[key] = entry
    return list(unique.values())


def _counterpart(type: ItemType, entry: FileEntry, held: list[Item]) -> Item | None:
    """The held item that this entry is a copy of, edited or not."""
    for item in held:
        anchors = [name for name in _ANCHORS[type] if name in item.fields]
        if item.id == entry.id and (
            not anchors or any(item.fields[name] == entry.fields.get(name) for name in anchors)
        ):
            return item
    identity = identity_of(type, entry.fields)
    for item in held:
        # The same result at another time is the same job run again.
        again = type == "result" and entry.at and abs(entry.at - item.at) >= _SECOND
        if identity_of(type, item.fields) == identity and not again:
            return item
    return None
