"""Everything that looks further back than the window, behind one object for each context."""

import atexit
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, get_args

from voice_context import _limits
from voice_context._errors import InputError
from voice_context._records import Hit, HitType
from voice_context._store import summaries
from voice_context._store.background import Worker
from voice_context._store.store import Store
from voice_context._text import checked

if TYPE_CHECKING:
    from voice_context._recall.references import Match, Resolver
    from voice_context._recall.search import Searcher
    from voice_context._recall.semantic import Semantic

_worker: Worker[None] = Worker("loading")
atexit.register(_worker.flush)  # Python must not end under a thread that is importing.


class Recall:
    """Its parts load on first use: a process that only writes needs none of them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._warm = False

    @cached_property
    def _semantic(self) -> "Semantic | None":
        from voice_context._recall.semantic import Semantic

        return Semantic(self.store) if self.store.settings.semantic else None

    @cached_property
    def _resolver(self) -> "Resolver":
        from voice_context._recall.references import Resolver

        return Resolver(self.store, self._semantic)

    @cached_property
    def _searcher(self) -> "Searcher":
        from voice_context._recall.search import Searcher

        return Searcher(self.store, self._semantic)

    def warm_up(self) -> None:
        """Load in the background, so that a call's first question does not pay for it."""
        if not self._warm:
            self._warm = True
            _worker.add(self._load, None)

    def _load(self, _: list[None]) -> None:
        with self.store.tolerating("The search indexes were not loaded"):
            self.resolve("warm up", patient=False)
            self.search("warm up", patient=False)

    def stop(self) -> None:
        _worker.cancel(self._load)

    def resolve(self, phrase: object, *, patient: bool) -> "Match":
        return self._resolver.resolve(self._words("about", phrase), patient=patient)

    def search(
        self,
        query: object,
        limit: int = 10,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        session: str | None = None,
        type: str | None = None,
        patient: bool,
    ) -> list[Hit]:
        if isinstance(limit, bool) or not isinstance(limit, int) or not 0 <= limit <= _limits.HITS:
            raise InputError(
                f"limit must be a whole number up to {_limits.HITS}, not {limit!r:.40}."
            )
        for name, moment in (("since", since), ("until", until)):
            if moment is not None and not (isinstance(moment, datetime) and moment.tzinfo):
                raise InputError(f"{name} must be a datetime with a time zone, not {moment!r:.80}.")
        if type is not None and type not in get_args(HitType):
            raise InputError(
                f"type must be one of {', '.join(get_args(HitType))}, not {type!r:.40}."
            )
        words = self._words("query", query)
        session = self.store.cleaner.optional("session", session, _limits.LABEL_CHARS)
        if limit == 0:
            return []
        if type == "summary":
            return self._summaries(words, limit, since, until, session)
        return self._searcher.search(
            words,
            limit=limit,
            since=since,
            until=until,
            session=session,
            type=type,
            patient=patient,
        )

    def _summaries(
        self,
        query: str,
        limit: int,
        since: datetime | None,
        until: datetime | None,
        session: str | None,
    ) -> list[Hit]:
        from voice_context._recall.search.question import parse

        sought = list(parse(query, self.store.clock()).weights)
        with self.store.reading() as journal:
            nodes = summaries.matching(journal, sought, limit, since, until, session)
        return [
            Hit(id=n.id, type="summary", text=n.text, at=n.at, session=n.session) for n in nodes
        ]

    def _words(self, name: str, text: object) -> str:
        """Any string is valid. Of a very long one, the start is used."""
        start = text[: _limits.QUERY_CHARS] if isinstance(text, str) else text
        return checked(name, start, _limits.QUERY_CHARS)
