"""From scores to a decision: find the items that fit equally, then let order or time pick."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from voice_context._recall.references import weights
from voice_context._recall.references.english import INCIDENTAL, MIDDLE, STATUS_WORDS
from voice_context._recall.references.hearing import FAINT
from voice_context._recall.references.index import Entry, Index, age_order, holds
from voice_context._recall.references.phrase import Request
from voice_context._recall.references.scoring import Scorer
from voice_context._recall.references.words import stem
from voice_context._records import Item

Similar = Callable[[set[Entry]], dict[Entry, float]]
"""How near in meaning these entries, and the nearest others, are to the phrase."""

_REACH = 150  # How many items to look through for one of a sort.


@dataclass(frozen=True)
class Match:
    status: Literal["match", "ambiguous", "none"]
    items: list[Item]
    """Up to three, best first. Under `none`, only the nearest guesses."""


def decide(request: Request, index: Index, similar: Similar) -> Match:
    choice = Choice(request, index, similar)
    chosen = choice.chosen()
    guesses = [*chosen[:3], *(fit.entry for fit in choice.fits[:3])]
    items = [choice.version(entry) for entry in list(dict.fromkeys(guesses))[:3]]
    return Match("ambiguous" if len(chosen) > 1 else "match" if chosen else "none", items)


class Choice:
    def __init__(self, request: Request, index: Index, similar: Similar = lambda _: {}) -> None:
        self.request, self.index = request, index
        self.recent = index.stretch().entries
        self.scorer = Scorer(request, index)
        self.excluded = {entry for clause in request.excluded for entry in self._ruled_out(clause)}
        entries = self.scorer.candidates()
        near = similar(entries)
        self.fits = self.scorer.fits((entries | near.keys()) - self.excluded, near)
        self.fits.sort(key=lambda fit: (round(fit.score, 6), age_order(fit.entry)), reverse=True)

    def chosen(self) -> list[Entry]:
        """One entry, several that fit equally, or none."""
        request = self.request
        if request.beside:
            return self._beside(*request.beside)
        described = self._described()
        counted = request.position is not None or request.when is not None
        if (
            request.pending
            and not (counted and request.type)
            and (waiting := self._waiting(described)) is not None
        ):
            return waiting
        if request.hint == "action" and (asked := [e for e in described if e.pending]):
            return asked
        if not described and (asked := self._asked_to_do()):
            return asked
        if described and (request.description or request.of_versions):
            return self._pick(described, bare=False)
        if request.description and (not counted or self._has_subject()):
            return []
        if counted or request.head or request.type or request.excluded:
            return self._pick(self._of_sort(), bare=True)
        if described or (request.terms and not request.hint and not request.pointed):
            return described
        return self._pick(self._of_sort(), bare=True) if request.pointed or request.hint else []

    def _described(self) -> list[Entry]:
        fits = self.fits
        if when := self.request.when:
            timely = [f for f in fits if min(map(when.distance, _times(f.entry))) <= when.slack]
            # A time may be part of the subject instead: "last month's open rate".
            literal = fits and fits[0].complete and len(fits[0].matched) > 1
            if (timely and timely[0].complete) or (not literal and not self._has_subject()):
                fits = timely
        if not fits or fits[0].score < weights.ENOUGH:
            return []
        best, recent = fits[0], self.scorer.recent
        return [
            fit.entry
            for fit in fits
            if (fit.entry in recent or best.entry not in recent)
            and best.score - fit.score
            < (weights.MARGIN_SAME_WORDS if best.same_words(fit) else weights.MARGIN)
        ]

    def _has_subject(self) -> bool:
        """Whether a thing is named: "*the bill*" is one, but "is there *a step*…?" is not."""
        return any(t.proper or (t.named and not t.specific) for t in self.request.description)

    def _asked_to_do(self) -> list[Entry]:
        """The pending action, if its kind was said: "the form is open, what am I *pasting*?"."""
        if any(term.specific for term in self.request.description) or self.request.pointed:
            return []
        verbs = {stem(term.word) for term in self.request.description if not term.named}
        return [e for e in self._pending() if stem(str(e.item.fields.get("kind"))) in verbs]

    def _pending(self) -> list[Entry]:
        return list(islice((entry for entry in reversed(self.index.actions) if entry.pending), 1))

    def _waiting(self, described: list[Entry]) -> list[Entry] | None:
        """The pending action, or None if the words turn out to be about something else."""
        request = self.request
        pending = self._pending()
        if pending and pending[0] in described:
            return pending
        if any(fit.entry in pending and fit.matched for fit in self.fits[:1]):
            return pending
        if request.hint == "action":
            return pending
        if request.head or request.type in ("draft", "result"):
            return None
        if self._has_subject() and (not request.open or any(t.proper for t in request.terms)):
            return None
        if described and len(self.fits[0].matched) > 1:
            return None
        return pending

    def _of_sort(self) -> list[Entry]:
        """The items that a bare "the draft" or "the email" can mean, recent ones if any."""
        request, head = self.request, self.request.head
        wanted = request.type or (None if head else request.hint)
        if request.when:
            pools = [list(dict.fromkeys(self.index.around(request.when.end, _REACH) + self.recent))]
        elif head:
            pools = [self.recent, [fit.entry for fit in self.fits]]
        else:
            pools = [self.recent, self.index.timeline[-_REACH:], list(self.index.actions)]
        for pool in pools:
            pool = [e for e in pool if wanted in (None, e.item.type) and e not in self.excluded]
            if head:
                strengths = {entry: self.scorer.reading(head, entry).strength for entry in pool}
                pool = [entry for entry in pool if strengths[entry] > FAINT]
                if head.is_sort:  # A result that mentions an email is not one.
                    pool = [entry for entry in pool if entry.item.type == "draft"] or pool
                pool = [entry for entry in pool if strengths[entry] > 0.8] or pool
            if pool:
                return pool
        return []

    def _pick(self, entries: list[Entry], *, bare: bool) -> list[Entry]:
        request = self.request
        if not entries:
            return []
        if when := request.when:
            distances = {entry: min(map(when.distance, _times(entry))) for entry in entries}
            least = min(distances.values())
            if bare and least > when.slack:
                return []
            nearest = [entry for entry in entries if distances[entry] <= least + 1]
            # A time that may have been misheard does not overrule a fair fit for it as heard.
            as_heard = [entry for entry in entries if when.in_doubt(entry.at)]
            entries = nearest if set(nearest) & set(as_heard) else as_heard[-1:] + nearest
            if request.position is None:
                return entries[::-1] if bare else entries
        if request.position is not None:
            if self._counts_versions():
                versioned = [entry for entry in entries if len(entry.versions) > 1]
                if versioned and (request.of_versions or len(entries) == 1):
                    return versioned[-1:] if bare else versioned
            if len(entries) == 1 and not bare and request.position in (0, -1):
                return entries
            ordered = sorted(entries, key=_first_written if request.position >= 0 else age_order)
            if request.position == MIDDLE:
                return ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
            return ordered[request.position :][:1] if -len(ordered) <= request.position else []
        if not bare:
            return entries
        if request.excluded and request.head and len(entries) > 1 and not request.other:
            return entries[::-1]
        # "Does the email mention the boiler?" is about the email that does.
        said = {f.entry: f.matched for f in self.fits}
        named = {
            term.place
            for term in request.terms
            if (term.named and term.word not in INCIDENTAL) or term.word in STATUS_WORDS
        }
        newest = sorted(
            entries,
            key=lambda e: (
                len(named.intersection(said.get(e, ()))),
                e.item.status != "closed",
                age_order(e),
            ),
        )
        return newest[-2:-1] if request.other and not request.excluded else newest[-1:]

    def _counts_versions(self) -> bool:
        request = self.request
        return request.of_versions or bool(request.description) or request.head is not None

    def _beside(self, step: int, landmark: Request) -> list[Entry]:
        marks = Choice(landmark, self.index).chosen()
        if len(marks) != 1:
            return []
        mark = age_order(marks[0])
        pool = sorted(self._of_sort(), key=age_order)
        if step < 0:
            return [entry for entry in pool if age_order(entry) < mark][-1:]
        return [entry for entry in pool if age_order(entry) > mark][:1]

    def _ruled_out(self, clause: Request) -> list[Entry]:
        if not clause.terms:
            # "Not the latest, the one before" has already been counted.
            if clause.position is None or self.request.position is not None:
                return []
            clause.type = clause.type or self.request.type
        if clause.of_versions and not clause.description:
            return []
        for term in clause.terms:
            term.describing = True
        choice = Choice(clause, self.index)
        if clause.position is not None or not clause.terms:
            return choice.chosen()
        return choice.chosen() + [fit.entry for fit in choice.fits if fit.complete]

    def version(self, entry: Entry) -> Item:
        """The latest version, unless another was asked for."""
        request, versions = self.request, entry.versions
        if request.version is not None:
            return next((v for v in versions if v.version == request.version), entry.item)
        position = request.position
        if (
            position is not None
            and self._counts_versions()
            and -len(versions) <= position < len(versions)
        ):
            return versions[position]
        if request.of_versions and len(versions) > 1:
            options = self.scorer.readings.values()
            said = {word for words in options for word in words if words[word].strength > FAINT}
            return max(reversed(versions), key=lambda version: len(said & holds(version)))
        return entry.item


def _times(entry: Entry) -> list[float]:
    return [version.at.timestamp() for version in entry.versions[:-1]] + [entry.at]


def _first_written(entry: Entry) -> tuple[float, int]:
    return _times(entry)[0], entry.key
