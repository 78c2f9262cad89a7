"""Checks a model's quote against the talk, and finds where a note's other words are from."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress

from voice_context._base.records import Item, Turn
from voice_context._base.text import is_question, normalised, sentence_spans
from voice_context._language import english
from voice_context._language.words import roots, words

_LABEL = r"(?i)\b(?:user|assistant)(?: \([^)]*\))?:"
GAP = r"\.{3}|…"
_CALENDAR = roots(" ".join([*english.MONTHS, *english.WEEKDAYS]))
_QUOTE_CHARS = 2_000
_HOLDERS = 3  # A word that more turns have is the call's subject, and no one turn's own.


@dataclass(frozen=True)
class Evidence:
    turn: Turn
    span: tuple[int, int]
    """Of the quote, in the turn's text."""
    exchange: tuple[Turn, ...]
    """The turn with its neighbours."""

    @property
    def is_the_persons(self) -> bool:
        return self.turn.role == "user"

    def only_suggests(self, note: str) -> bool:
        """Whether the assistant only asked or proposed this, in each sentence that is about it."""
        if self.is_the_persons:
            return False
        (start, end), text = self.span, self.turn.text
        said = [text[a:b] for a, b in sentence_spans(text) if a < end and start < b]
        shared = {each: len(roots(each) & roots(note)) for each in said}
        return all(
            (is_question(each) or re.search(english.SUGGESTING, each))
            and not re.search(english.PROMISING, each)
            for each in said
            if shared[each] >= min(max(shared.values()), 2)
        )


def _letters(text: str) -> Iterator[tuple[int, str]]:
    """Each with its place. Models change case, spacing and punctuation when they copy."""
    for place, character in enumerate(text):
        folded = normalised("NFKD", character).casefold()
        yield from ((place, letter) for letter in folded if letter.isalnum())


def _squashed(text: str) -> str:
    return "".join(letter for _, letter in _letters(text))


def _particulars(text: str) -> set[str]:
    """Names and numbers."""
    found = re.findall(r"(?<=[\w,] )\w+|\d+", text)
    return roots(" ".join(word for word in found if word[0].isupper() or word[0].isdigit()))


class Talk:
    def __init__(self, shown: dict[Turn, str]) -> None:
        self._turns, self._shown = list(shown), shown
        self._texts = [_squashed(text) for text in shown.values()]
        self._starts = [0, *accumulate(map(len, self._texts))]
        self._whole = "".join(self._texts)
        self._roots = {turn: roots(text) for turn, text in shown.items()}

    def evidence_for(self, quote: str, about: str) -> Evidence | None:
        """None unless those words were said. Of several places, the person's own, then the one
        that is most `about` the note, then the last."""
        quote = re.sub(_LABEL, "", quote[:_QUOTE_CHARS])
        if not (parts := [*filter(None, map(_squashed, re.split(GAP, quote)))]):
            return None
        is_telling, wanted = bool(roots(quote)), roots(about)
        found = [
            evidence
            for evidence in self._places(parts)
            # "It is" can be found in any call. It shows something only as a whole answer.
            if is_telling or _is_a_sentence(evidence)
        ]

        def worth(evidence: Evidence) -> tuple[bool, int]:
            return evidence.is_the_persons, len(wanted & self.roots_of(evidence.exchange))

        return max(reversed(found), key=worth, default=None)

    def _places(self, parts: list[str]) -> Iterator[Evidence]:
        for n, text in enumerate(self._texts):
            if (span := _span(text, parts)) and (found := self._evidence(n, text[slice(*span)])):
                yield found
        # A recogniser may have split the words, or the model has quoted a question and its answer.
        if (start := self._whole.find(joined := "".join(parts))) >= 0:
            end = start + len(joined)
            first, last = (bisect_right(self._starts, at) - 1 for at in (start, end - 1))
            touched = range(first, last + 1) if first < last else ()
            for n in touched:
                part = self._whole[max(start, self._starts[n]) : min(end, self._starts[n + 1])]
                yield from filter(None, [self._evidence(n, part)] if part else [])

    def _evidence(self, n: int, letters: str) -> Evidence | None:
        turn = self._turns[n]
        own = list(_letters(turn.text))
        start, end = 0, len(turn.text)  # If the stored text has markup among these words.
        if (at := "".join(letter for _, letter in own).find(letters)) >= 0:
            start, end = own[at][0], own[at + len(letters) - 1][0] + 1
            if _is_within_a_word(turn.text, start) or _is_within_a_word(turn.text, end):
                bounded = re.search(rf"(?i)\b{re.escape(turn.text[start:end])}\b", turn.text)
                if bounded is None:
                    return None
                start, end = bounded.span()
        return Evidence(turn, (start, end), tuple(self._turns[max(n - 1, 0) : n + 2]))

    def roots_of(self, turns: Iterable[Turn]) -> set[str]:
        return {root for turn in turns for root in self._roots[turn]}

    def answer_to(self, asked: Evidence, text: str) -> Evidence | None:
        """For a model that quotes the question: the person's reply, if the note has words of it."""
        reply = asked.exchange[-1]
        is_an_answer = reply.role == "user" and is_question(asked.turn.text)
        if not (is_an_answer and (self._roots[reply] - self._roots[asked.turn]) & roots(text)):
            return None
        n = self._turns.index(reply)
        return self._evidence(n, self._texts[n])

    def is_invented(self, text: str, evidence: Evidence, notes: Sequence[Item]) -> bool:
        """Whether it has names or numbers, and none is from the talk or a note."""
        said = words(" ".join(self._shown[turn] for turn in evidence.exchange))
        has_numbers = not english.NUMERALS.isdisjoint(said)
        # A name may have been spelt out, or have another ending.
        held = self.roots_of(self._turns) | roots(" ".join(note.title for note in notes))
        known = " ".join([self._whole, *held])
        claimed = [root for root in _particulars(text) if not _is_of_a_date(root)]
        if not claimed or any(r[:4] in known or (r.isdigit() and has_numbers) for r in claimed):
            return False
        # Only in English can we tell a name from a noun, and a spoken number from other words.
        is_english = 3 * sum(word in english.STOP_WORDS for word in said) > len(said)
        return is_english or roots(text).isdisjoint(self.roots_of(evidence.exchange))

    def said_by_the_person(self) -> set[str]:
        return self.roots_of(turn for turn in self._turns if turn.role == "user")

    def covered_by(self, notes: Sequence[str], quoted: Collection[Turn]) -> list[Turn]:
        """The turns that are quoted for these notes or speak of them, and have no further name or
        number."""
        held = [(roots(text), _particulars(text)) for text in notes]
        carried = {root for each, _ in held for root in each}

        def is_covered(turn: Turn) -> bool:
            said = self._roots[turn]
            speaks_of_one = (len(own & said) >= 2 or named & said for own, named in held)
            has_more = not carried.issuperset(_particulars(self._shown[turn]))
            is_quoted = turn in quoted and not said.isdisjoint(carried)  # Not for a junk note.
            return not has_more and (is_quoted or any(speaks_of_one))

        covered = [*map(is_covered, self._turns)]
        for n, turn in enumerate(self._turns):
            # A question goes with its answer, or it would be asked again. An open one stays.
            if turn.role == "assistant" and is_question(turn.text):
                covered[n] = any(covered[n + 1 : n + 2]) or (covered[n] and n + 1 < len(covered))
        return list(compress(self._turns, covered))

    def turns_behind(self, text: str, evidence: Evidence) -> list[str]:
        """The ids of the other turns that it has words from, as after "The second one"."""
        own, ids = self._roots[evidence.turn], set[str]()
        for root in roots(text) - own:
            holders = [turn for turn in self._turns if root in self._roots[turn]]
            near = [turn for turn in holders if turn in evidence.exchange]
            if near or len(holders) <= _HOLDERS:
                ids.update(turn.id for turn in near or holders)
        return sorted(ids)

    def notes_behind(self, text: str, notes: Sequence[Item], replaced: Sequence[Item]) -> list[str]:
        """The ids of those that a note has something from, which this talk does not have: a name or
        a number, or any word of one that it replaces, beyond an opening such as "Lives in"."""
        foreign = self._foreign(text)
        named = foreign & _particulars(text)
        return [
            note.id
            for note in notes
            if named & roots(note.title)
            or (note in replaced and foreign & roots(_after_shared_start(note.title, text)))
        ]

    def notes_behind_summary(self, text: str, notes: Sequence[Item]) -> list[str]:
        """Any word counts, since a summary can be made again."""
        foreign = self._foreign(text)
        return [note.id for note in notes if foreign & roots(note.title)]

    def _foreign(self, text: str) -> set[str]:
        foreign = roots(text) - self.roots_of(self._turns)
        return {root for root in foreign if not _is_of_a_date(root)}


def _after_shared_start(old: str, new: str) -> str:
    """All of `old`, if `new` only adds to it."""
    pairs = enumerate(zip(words(old), words(new), strict=False))
    return " ".join(words(old)[next((n for n, (a, b) in pairs if a != b), 0) :])


def _span(text: str, parts: list[str]) -> tuple[int, int] | None:
    start = end = text.find(parts[0])
    for part in parts:
        if start < 0 or (at := text.find(part, end)) < 0:
            return None
        end = at + len(part)
    return start, end


def _is_within_a_word(text: str, place: int) -> bool:
    """Only where words have spaces between them, and no small word is joined to the next."""
    return place > 0 and re.fullmatch("[A-Za-z0-9]{2}", text[place - 1 : place + 1]) is not None


def _is_a_sentence(evidence: Evidence) -> bool:
    text = evidence.turn.text
    quoted = words(text[slice(*evidence.span)])
    return len(quoted) > 2 or any(words(text[a:b]) == quoted for a, b in sentence_spans(text))


def _is_of_a_date(root: str) -> bool:
    """The model works those out for itself."""
    return bool(re.fullmatch(r"\d\d?|20\d\d", root)) or any(n.startswith(root) for n in _CALENDAR)
