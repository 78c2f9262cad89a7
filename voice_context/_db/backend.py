"""What the journal needs of a database. A backend is bound to one person.

Queries are in the SQL that SQLite and PostgreSQL share. Values go in as `?`, and a list as `IN ?`.
Every fault comes out as a `StoreError` that names the remedy.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

from voice_context._base.person import PersonKey

Row = tuple[Any, ...]
WordIndex = Literal["search_words", "summary_words"]
INDEXED = {"search_words": ("search_documents", "key"), "summary_words": ("summaries", "row")}
"""The table whose rows each index lists by their words, and its key."""
Tests = tuple[str, Sequence[object]]
"""Conditions to append to a WHERE clause, each after AND, and their values."""
NO_TESTS: Tests = ("", ())


class Transaction(Protocol):
    def rows(self, sql: str, *values: object) -> list[Row]: ...

    def stream(self, sql: str, *values: object) -> Iterator[Row]:
        """For more rows than should be in memory at once."""

    def run(self, sql: str, *values: object) -> None:
        """A statement whose result is not needed, so that it may travel with the next."""

    def lateral(self, table: str, choice: str) -> str:
        """SQL that joins each row so far with the rows of `table` that `choice` selects for it.

        `choice` is what follows WHERE, with a LIMIT. More conditions may follow, after AND.
        """

    def last_number(self, table: Literal["events"]) -> int:
        """The last that was given to a row of this person's, even if that row is gone."""

    def index_words(self, index: WordIndex, key: int, words: str) -> None: ...

    def unindex_words(self, index: WordIndex, rows: Sequence[Row]) -> None:
        """Each row is a key and its words, as they were indexed."""

    def drop_unused_words(self, index: WordIndex) -> None:
        """Bring an index in line with its table. It takes as long as the history is."""

    def holding(
        self,
        index: WordIndex,
        groups: Sequence[Sequence[str]],
        limit: int,
        of_key: Tests = NO_TESTS,
        of_document: Tests = NO_TESTS,
    ) -> list[int]:
        """The highest keys of the rows that hold a word of every group, by Porter's stems.

        A word that ends in `*` stands for every stem that starts with the stem of the rest.
        `of_key` may test only `key`, which spares looking up each row of `search_documents`.
        """

    def damage(self) -> str | None:
        """What a check of the whole database finds."""

    def commit(self) -> None:
        """The end of `Backend.write` commits too. A writer may go on after this."""

    def roll_back(self) -> None: ...


class Backend(Protocol):
    name: str
    """The same for every backend in this process that reaches this person's data."""

    def stay_connected(self) -> None:
        """For a process that serves calls: none of them should wait for a connection."""

    def exists(self) -> bool: ...

    def is_erased(self) -> bool:
        """Whether even its place is gone, so that logging a read would bring that back."""

    def read(self) -> AbstractContextManager[Transaction]:
        """A snapshot that waits for no writer. Empty if nothing has been written."""

    def write(self, timeout: float) -> AbstractContextManager[Transaction]:
        """One writer at a time. Raises `StoreBusy` if its turn does not come in `timeout`."""

    def version(self) -> Hashable:
        """Differs whenever the window may. It is cheap: one statement."""

    def lock(self, name: str, timeout: float) -> AbstractContextManager[object]:
        """Across all processes. Raises `StoreBusy`."""

    def scrub(self) -> None:
        """Remove what copies the database keeps of all that has been deleted, if that is due."""

    def replaced(self) -> Sequence["Backend"]:
        """The journals that `restore` has set aside."""

    def destroy(self) -> None:
        """Remove all that is left of the person."""

    def close(self) -> None: ...


class Copy(Protocol):
    """Stands in for a backend's reads where each would take a round trip."""

    def at_once(self) -> AbstractContextManager[None]:
        """This thread's reads inside see all that was written before, and perhaps nothing since."""

    def look_again(self) -> None:
        """As if `at_once` began now."""

    def read(self) -> AbstractContextManager[Transaction]: ...

    def version(self) -> Hashable: ...

    def close(self) -> None: ...


class Commons(Protocol):
    """What all the people in one directory or database share. It holds no words and no names."""

    def people(self, *, anonymous: bool) -> list[PersonKey]:
        """The named ones, or else the calls that name nobody."""

    def mark(self, key: str, value: str, until: float) -> bool:
        """Add a value to a key's, and keep it at least `until` then. False if it was there."""

    def unmark(self, key: str, value: str) -> None: ...

    def marks(self, key: str, within: Transaction | None = None) -> set[str]:
        """Whoever is `within` a transaction must say so, lest it wait for a second connection."""
