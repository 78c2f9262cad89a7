"""Everything that looks further back than the window, behind one object for each context."""

from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, get_args

from voice_context._base import limits
from voice_context._base.background import Backlog
from voice_context._base.errors import InputError
from voice_context._base.lazy import cached_property
from voice_context._base.problems import Problem
from voice_context._base.records import Hit, HitType
from voice_context._base.text import checked
from voice_context._journal.search import Filters
from voice_context._memory.memory import Memory
from voice_context._recall.day import Day, DayReader
from voice_context._recall.scope import Scope

if TYPE_CHECKING:
    from voice_context._recall.bearing import Bearing
    from voice_context._recall.references import Match, Resolver
    from voice_context._recall.search.searcher import Searcher
    from voice_context._recall.semantic import Semantic


class Recall:
    """Its parts load on first use: a process that only writes needs none of them."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.day = DayReader(memory).read
        self._warm, self._loading = False, Backlog(self._load)

    @cached_property
    def _semantic(self) -> "Semantic | None":
        from voice_context._recall.semantic import Semantic

        return Semantic(self.memory) if self.memory.settings.semantic else None

    @cached_property
    def _resolver(self) -> "Resolver":
        from voice_context._recall.references import Resolver

        return Resolver(self.memory, self._semantic)

    @cached_property
    def _searcher(self) -> "Searcher":
        from voice_context._recall.search.searcher import Searcher

        return Searcher(self.memory, self._semantic)

    def warm_up(self) -> None:
        """Load in the background, so that a call's first question does not pay for it."""
        if not self._warm:
            self._warm = True
            self._loading.add(None)

    def _load(self, _: list[None]) -> None:
        with self.memory.activity.tolerating(Problem.NOT_RECALLED), self.memory.store.at_once():
            self.bearing("warm up", scope=Scope(), tokens=0, wait_for_model=False)

    def stop(self) -> None:
        self._loading.cancel()

    def bearing(
        self,
        said: object,
        keywords: object = "",
        *,
        scope: Scope,
        tokens: int,
        day: Day | None = None,
        wait_for_model: bool,
    ) -> "Bearing":
        """The item that these words mean, and the items, notes and talk that bear on them."""
        from voice_context._recall.bearing import Bearing, finds_for
        from voice_context._recall.search.question import parse_question

        about, guessed = self._words("about", said), self._words("keywords", keywords)
        day = day or self.day()
        match = self._resolver.resolve(
            day, about, guessed, wait_for_model=wait_for_model, guesses=not scope.is_unasked
        )
        question = parse_question(about, self.memory.now(), guessed)
        # The same words, said before, answer nothing.
        scope = replace(scope, held_texts=scope.held_texts | {about.strip()})
        finds, strength = finds_for(
            question, self.memory, self._searcher, day, scope, tokens, wait_for_model=wait_for_model
        )
        return Bearing(match, finds, strength)

    def resolve(self, phrase: object, keywords: object = "", *, wait_for_model: bool) -> "Match":
        about, guessed = self._words("about", phrase), self._words("keywords", keywords)
        return self._resolver.resolve(self.day(), about, guessed, wait_for_model=wait_for_model)

    def search(
        self,
        query: object,
        limit: int = 10,
        *,
        keywords: object = "",
        since: datetime | None = None,
        until: datetime | None = None,
        session: str | None = None,
        type: str | None = None,
        asking: str | None = None,
        last_call: bool = False,
        recap: bool = False,
        with_context: bool = True,
        wait_for_model: bool,
    ) -> list[Hit]:
        if isinstance(limit, bool) or not isinstance(limit, int) or not 0 <= limit <= limits.HITS:
            raise InputError(
                f"limit must be a whole number up to {limits.HITS}, not {limit!r:.40}."
            )
        for name, moment in (("since", since), ("until", until)):
            if moment is not None and not (isinstance(moment, datetime) and moment.tzinfo):
                raise InputError(f"{name} must be a datetime with a time zone, not {moment!r:.80}.")
        if type is not None and type not in get_args(HitType):
            known = ", ".join(get_args(HitType))
            raise InputError(f"type must be one of {known}, not {type!r:.40}.")
        words = self._words("query", query)
        session = self.memory.cleaner.optional("session", session, limits.LABEL_CHARS)
        if limit == 0:
            return []
        return self._searcher.search(
            words,
            limit,
            Filters(since, until, session, type),
            keywords=self._words("keywords", keywords),
            asking=asking,
            last_call=last_call,
            recap=recap,
            with_context=with_context,
            wait_for_model=wait_for_model,
        )

    def _words(self, name: str, text: object) -> str:
        """Any string is valid. Of a very long one, the start is used."""
        start = text[: limits.QUERY_CHARS] if isinstance(text, str) else text
        return checked(name, start, limits.QUERY_CHARS)
