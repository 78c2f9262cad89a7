"""What bears on some words: items, notes and talk, ranked together."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from voice_context._base.agent_status import typed_session
from voice_context._base.records import Item
from voice_context._base.text import is_question
from voice_context._journal.journal import Journal
from voice_context._journal.search import Filters, is_talk
from voice_context._language import english
from voice_context._language.words import is_abjad, is_unspaced, stem
from voice_context._memory.activity import still_talking
from voice_context._memory.learned import quote_of
from voice_context._memory.memory import Memory
from voice_context._recall.day import Day
from voice_context._recall.exchanges import Exchanges, Quote
from voice_context._recall.references import Match
from voice_context._recall.scope import Scope
from voice_context._recall.search.evidence import Evidence, rarity
from voice_context._recall.search.question import Question, forms
from voice_context._recall.search.ranking import Ranked
from voice_context._recall.search.searcher import Searcher

_TOKENS_A_STRENGTH = 160  # A word or two in common is often chance, and earns little room.
_HITS, _TOKENS_A_HIT = (6, 12), 28  # No more are ranked than could be shown.
_AT_A_TIME = 3
_OF_THE_BEST = 0.3  # The share of the best score that a hit needs.
_RIVAL = 0.45  # And that the latest needs, to come second.
_FOLLOWED_UP = 2  # Hits whose later changes are sought.
_WEAKEST, _WORTH_TELLING, _CLEAR = 0.4, 0.65, 1.2  # Strengths: for a reply, a block and an update.
_PARTICULAR = 1.5  # A hit on an item, a name or a number is less often chance.
_OTHERS_TURNS = 200  # Of another live call, kept out of the ranking. The rest are dropped after it.
_TYPED_TURNS = 1_000  # The same for what was typed to coding agents, which only a search shows.
_SMALL_HISTORY = 100  # A history counts as at least this long, or all its words would seem common.
_MEANT = 0.45  # The cosine from which the embedding model alone makes a hit.
_PLAIN = english.STOP_WORDS | english.FUNCTION_WORDS | english.EVERYDAY | english.FRAMING_WORDS
_PLAIN |= {form for word in _PLAIN for form in forms(word)}


@dataclass(frozen=True, slots=True)
class Find:
    """An item or note; or else turns that are shown together or not at all."""

    item: Item | None = None
    quotes: tuple[Quote, ...] = ()
    is_particular: bool = True
    overrules: bool = False
    """Whether it is a note that is worth telling again, as it ends talk that was found."""


@dataclass(frozen=True, slots=True)
class Bearing:
    match: Match
    finds: list[Find]
    """Best first."""
    strength: float
    """How well the best fit: about 1 for each rare word that they share with what was said."""

    def room(self, most: int) -> int:
        """How many tokens the finds are worth."""
        is_worth_telling = self.strength >= _WORTH_TELLING
        return min(most, int(_TOKENS_A_STRENGTH * self.strength)) * is_worth_telling

    @property
    def is_clear(self) -> bool:
        return self.strength >= _CLEAR

    @property
    def meant(self) -> list[Item]:
        """What a model may be told that the words mean."""
        chosen = (e.item for e in self.match.entries[: self.match.chosen] if not e.set_aside)
        return [item for item in chosen if item.type != "note" or item.status == "active"]


def finds_for(
    question: Question,
    memory: Memory,
    searcher: Searcher,
    day: Day,
    scope: Scope,
    tokens: int,
    *,
    wait_for_model: bool,
) -> tuple[list[Find], float]:
    """Best first, until they are more than fit in `tokens`; and their strength."""
    if not (weights := _spoken_weights(question)) or not day.window.from_journal:
        return [], 0
    question = replace(question, weights=weights, topic=question.topic & weights.keys())
    limit = min(max(tokens // _TOKENS_A_HIT, _HITS[0]), _HITS[1])
    filters = Filters(since=day.reset_at)
    cosines = searcher.cosines(question, Filters(), wait_for_model)
    with memory.store.snapshot() as journal:
        if scope.others is None:
            others = still_talking(
                journal, memory.activity.live_sessions(journal) - {scope.session}
            )
            scope = replace(scope, others=frozenset(others))
        skipped = _out_of_scope(journal, scope)
        typed = [typed_session(status.agent, status.id) for status in day.window.agents]
        skipped.update(journal.search.last_of_all(typed, _TYPED_TURNS))
        ranked, evidence = searcher.ranked(
            journal, question, cosines, filters, limit, skipped=skipped, is_hurried=True
        )
        top = max((each.score for each in ranked), default=0)
        ranked = [each for each in ranked if each.score >= _OF_THE_BEST * top]
        sought = {stem(each) for word in question.weights for each in forms(word)}
        sought.update(map(stem, evidence.respelt))
        holders = defaultdict[str, set[int]](set)
        for term in evidence.terms:
            if _is_topic(term.word, evidence):
                holders[stem(term.word)] |= term.keys
        talk = Exchanges(journal, memory.now(), scope, sought, holders, skipped)
        if memory.settings.handover_seconds or not scope.is_unasked:
            talk.load([each.document.key for each in ranked], around=_AT_A_TIME)
        items = _items(journal, ranked, day)
        ranked = [r for r in ranked if r.document.record in items or r.document.key in talk.lines]
        fits = (_strength(each.document.key, question, evidence, cosines) for each in ranked[:5])
        if (strength := max(fits, default=0)) < _WEAKEST:
            return [], 0
        finds = _finds(
            ranked, items, talk, min(tokens, strength * _PARTICULAR * _TOKENS_A_STRENGTH)
        )
    finds = [each for n, f in enumerate(finds) for each in _as_it_stands(f, day, is_best=n == 0)]
    return finds, strength * (_PARTICULAR if any(each.is_particular for each in finds[:2]) else 1)


def _as_it_stands(find: Find, day: Day, *, is_best: bool) -> list[Find]:
    """A model repeats what it reads last, so an old value gives way to the note in its place."""
    current, is_of_old_words = list[Item](), False
    for quote in find.quotes:
        turn = quote.lines[0].turn
        for note in day.overruled.get(turn.id, ()) if turn else ():
            if note.status == "active":
                current.append(note)
            elif turn:  # It may have been found for something else that it says.
                old = quote_of(note, turn)
                found_for = quote.asked_about or [old]
                is_of_old_words |= any(old in each or each in old for each in found_for)
    notes = [Find(note, overrules=is_best or not is_of_old_words) for note in current]
    return notes if is_of_old_words else [find, *notes]


def _out_of_scope(journal: Journal, scope: Scope) -> set[int]:
    keys = {
        key for each in scope.others or () for key in journal.search.last_of(each, _OTHERS_TURNS)
    }
    if scope.session and scope.held_turns:
        keys.update(journal.search.last_of(scope.session, scope.held_turns, scope.held_since))
    return keys


def _finds(
    ranked: list[Ranked], items: Mapping[str, Item], talk: Exchanges, tokens: float
) -> list[Find]:
    """Reading a turn is the costly part, so only those are read that may be shown."""
    found = {d.key: items[d.record] for d, _ in ranked if d.record in items}
    # In any language, the last word on a subject is the likeliest to hold.
    rivals = [d for d, score in ranked if score >= _RIVAL * ranked[0].score and d.key not in found]
    last = sorted((d.at, d.key) for d in rivals if talk.bears(d.key))[-1:]
    keys = [each.document.key for each in ranked]
    order = list(dict.fromkeys([keys[0], *(key for _, key in last), *keys]))
    finds, shown, changes = list[Find](), set[str](), dict[int, list[int]]()
    for n, key in enumerate(order):
        if key in found:
            finds.append(Find(found[key]))
            continue
        if tokens < 0:
            continue
        if not talk.has_around(key):
            talk.load(order[n : n + _AT_A_TIME], around=_AT_A_TIME)
        if not talk.says_something(key):
            continue
        exchange = talk.exchange(key)
        if shown.issuperset(talk.lines[each].text for each in exchange):
            continue  # Such as the same words on another day.
        for each in sorted(filter(talk.states, exchange), key=lambda each: each != key):
            if each not in changes and len(changes) < _FOLLOWED_UP:
                changes[each] = talk.changes_of(each)
        later = (talk.exchange(change) for each in exchange for change in changes.get(each, ()))
        quotes = {each: quote for each in exchange.union(*later) if (quote := talk.quote(each))}
        if key in quotes:
            finds.append(Find(None, tuple(quotes.values()), talk.is_particular(exchange)))
            new = {talk.lines[each].text for each in quotes} - shown
            shown, tokens = (
                shown | new,
                tokens - sum(min(len(text.encode()) / 4 + 6, 100) for text in new),
            )
    return finds


def _is_topic(word: str, evidence: Evidence) -> bool:
    return bool(word) and word not in evidence.names


def _spoken_weights(question: Question) -> dict[str, float]:
    """Speech is mostly words that say little. Outside English, those are the shortest."""

    def substance(word: str) -> float:
        if word in english.SMALL_TALK:
            return 0.5
        if is_unspaced(word):  # Japanese writes its grammar in hiragana, and no kana is a word.
            is_kana = len(word) == 1 and "ぁ" <= word <= "ー"
            return 0 if is_kana or all("ぁ" <= each <= "ゖ" for each in word) else 0.7
        if question.sounds_english or word.isdecimal() or word in question.guessed:
            return 1
        letters = len(word) + 2 * is_abjad(word)
        return min(max(letters - 2, 0.5) / 4, 1)

    weights = {word: weight * substance(word) for word, weight in question.weights.items()}
    return {word: weight for word, weight in weights.items() if weight and word not in _PLAIN}


def _strength(key: int, question: Question, evidence: Evidence, cosines: dict[int, float]) -> float:
    total = max(evidence.total, _SMALL_HISTORY)
    near = (key - 1, key, key + 1) if is_talk(key) else (key,)
    held: dict[str, float] = {}
    for term in evidence.terms:
        if _is_topic(word := term.word, evidence) and not term.keys.isdisjoint(near):
            worth = question.weights[word] * (1 if key in term.keys else 0.5)
            held[word] = max(held.get(word, 0), worth * rarity(term.uses, total) / rarity(1, total))
    asked = sum(n for word, n in question.weights.items() if word not in evidence.names)
    share = sum(question.weights[word] for word in held) / asked if asked else 0
    # However common its words are, they are the subject if nothing else was asked about.
    least = share**2 * (question.sounds_english or is_question(question.text))
    cosine = cosines.get(key, 0)
    return max(sum(held.values()) * (0.5 + share), least, 3 * cosine * (cosine >= _MEANT))


def _items(journal: Journal, ranked: list[Ranked], day: Day) -> dict[str, Item]:
    """As they are now. A note that no longer holds is left to a search."""
    if not (ids := {each.document.record for each in ranked if each.document.version}):
        return {}
    items = {item.id: item for item in journal.items.latest(ids)}
    items |= {item.id: item for item in (*day.window.ended, *day.window.items) if item.id in ids}
    aside = journal.items.set_aside(ids, day.reset_at) if day.reset_at else ()
    return {
        id: item
        for id, item in items.items()
        if id not in aside and not item.is_approval
        if item.type != "note" or item.status == "active"
    }
