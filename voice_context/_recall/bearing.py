"""What bears on some words: items, notes and talk, ranked together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from voice_context._base.records import Item
from voice_context._base.text import is_question
from voice_context._journal.journal import Journal
from voice_context._journal.search import Filters, is_talk
from voice_context._language import english
from voice_context._language.words import is_abjad, is_unspaced, stem
from voice_context._memory.memory import Memory
from voice_context._recall.day import Day
from voice_context._recall.exchanges import Exchanges, Quote
from voice_context._recall.references import Match
from voice_context._recall.scope import Scope
from voice_context._recall.search.evidence import Evidence, rarity
from voice_context._recall.search.question import Question, forms
from voice_context._recall.search.ranking import Ranked
from voice_context._recall.search.searcher import Searcher

_HITS = 14
_OF_THE_BEST = 0.3  # The share of the best score that a hit needs.
_RIVAL = 0.45  # And that the latest needs, to come second.
_FOLLOWED_UP = 3  # Hits whose later changes are sought.
_WEAKEST = 0.4  # The strength below which nothing is found.
_PARTICULAR = 1.5  # A hit on an item, a name or a number is less often chance.
_PER_WORD = 400  # Fewer than a search reads: this is on a turn's path, however long the history.
_OTHERS_TURNS = 200  # Of another live call, kept out of the ranking. The rest are dropped after it.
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


@dataclass(frozen=True, slots=True)
class Bearing:
    match: Match
    finds: list[Find]
    """Best first."""
    strength: float
    """How well the best fit: about 1 for each rare word that they share with what was said."""

    @property
    def meant(self) -> list[Item]:
        """What a model may be told that the words mean."""
        return [e.item for e in self.match.entries[: self.match.chosen] if not e.set_aside]


def finds_for(
    question: Question,
    memory: Memory,
    searcher: Searcher,
    day: Day,
    scope: Scope,
    *,
    wait_for_model: bool,
) -> tuple[list[Find], float]:
    """Best first, and their strength."""
    if _PLAIN.issuperset(question.weights) or not day.window.from_journal:
        return [], 0
    question = replace(question, weights=_spoken_weights(question))
    filters = Filters(since=day.reset_at if scope.is_unasked else None)
    cosines = searcher.cosines(question, Filters(), wait_for_model)
    with memory.store.snapshot() as journal:
        if scope.session:
            others = memory.activity.live_sessions(journal) - {scope.session}
            scope = replace(scope, others=frozenset(others))
        skipped = _out_of_scope(journal, scope)
        ranked, evidence = searcher.ranked(
            journal, question, cosines, filters, _HITS, skipped=skipped, per_word=_PER_WORD
        )
        top = max((each.score for each in ranked), default=0)
        ranked = [each for each in ranked if each.score >= _OF_THE_BEST * top]
        sought = {stem(each) for word in question.weights.keys() - _PLAIN for each in forms(word)}
        talk = Exchanges(
            journal, memory.now(), scope, sought | {*map(stem, evidence.respelt)}, skipped
        )
        if memory.settings.handover_seconds or not scope.is_unasked:
            talk.load_around(each.document.key for each in ranked)
        items = _items(journal, ranked, day, scope)
        ranked = [r for r in ranked if r.document.record in items or r.document.key in talk.lines]
        fits = (_strength(each.document.key, question, evidence, cosines) for each in ranked[:5])
        if (strength := max(fits, default=0)) < _WEAKEST:
            return [], 0
        finds = _finds(ranked, items, talk)
    return finds, strength * (_PARTICULAR if any(each.is_particular for each in finds[:2]) else 1)


def _out_of_scope(journal: Journal, scope: Scope) -> set[int]:
    keys = {key for each in scope.others for key in journal.search.last_of(each, _OTHERS_TURNS)}
    if scope.session and scope.held_turns:
        keys.update(journal.search.last_of(scope.session, scope.held_turns, scope.held_since))
    return keys


def _finds(ranked: list[Ranked], items: Mapping[str, Item], talk: Exchanges) -> list[Find]:
    scores = {each.document.key: each.score for each in ranked}
    found = {d.key: items[d.record] for d, _ in ranked if d.record in items}
    exchanges = {
        key: talk.exchange(key) for key in scores if key not in found and talk.says_something(key)
    }
    if not (order := [key for key in scores if key in found or key in exchanges]):
        return []
    # In any language, the last word on a subject is the likeliest to hold.
    strong = [k for k in exchanges if talk.bears(k) and scores[k] >= _RIVAL * scores[order[0]]]
    last = sorted(strong, key=lambda key: (talk.lines[key].at, key))[-1:]
    order = list(dict.fromkeys([order[0], *last, *order]))

    best = dict.fromkeys(
        each for key in order for each in sorted(exchanges.get(key, ()), key=lambda k: k != key)
    )
    changes = talk.changes_of(list(best)[:_FOLLOWED_UP])
    finds, said = [], set[str]()
    for key in order:
        if key in found:
            finds.append(Find(found[key]))
            continue
        keys = exchanges[key]
        if said.issuperset(texts := [talk.lines[each].text for each in keys]):
            continue  # Such as the same words on another day.
        said.update(texts)
        keys = keys.union(*(talk.exchange(changes[each]) for each in keys & changes.keys()))
        quotes = tuple(filter(None, map(talk.quote, sorted(keys))))
        if any(quote.place == key for quote in quotes):
            finds.append(Find(None, quotes, talk.is_particular(exchanges[key])))
    return finds


def _spoken_weights(question: Question) -> dict[str, float]:
    """Speech is mostly words that say little. Outside English, those are the shortest."""

    def substance(word: str) -> float:
        if word in _PLAIN or word in english.SMALL_TALK:
            return 0.25 if word in _PLAIN else 0.5
        if is_unspaced(word):  # Japanese writes its grammar in hiragana.
            return 0.2 if all("ぁ" <= each <= "ゖ" for each in word) else 0.7
        if question.sounds_english or word.isdecimal() or word in question.guessed:
            return 1
        letters = len(word) + 2 * is_abjad(word)
        return min(max(letters - 2, 0.5) / 4, 1)

    return {word: weight * substance(word) for word, weight in question.weights.items()}


def _strength(key: int, question: Question, evidence: Evidence, cosines: dict[int, float]) -> float:
    total = max(evidence.total, _SMALL_HISTORY)
    near = (key - 1, key, key + 1) if is_talk(key) else (key,)
    held: dict[str, float] = {}
    for term in evidence.terms:
        word = term.word
        is_topic = word and word not in _PLAIN and word not in evidence.names
        if is_topic and not term.keys.isdisjoint(near):
            worth = question.weights[word] * (1 if key in term.keys else 0.5)
            held[word] = max(held.get(word, 0), worth * rarity(term.uses, total) / rarity(1, total))
    asked = sum(n for word, n in question.weights.items() if word not in evidence.names)
    share = sum(question.weights[word] for word in held) / asked if asked else 0
    # However common its words are, they are the subject if nothing else was asked about.
    least = share**2 * (question.sounds_english or is_question(question.text))
    cosine = cosines.get(key, 0)
    return max(sum(held.values()) * (0.5 + share), least, 3 * cosine * (cosine >= _MEANT))


def _items(journal: Journal, ranked: list[Ranked], day: Day, scope: Scope) -> dict[str, Item]:
    """As they are now. A note that no longer holds is left to a search."""
    if not (ids := {each.document.record for each in ranked if each.document.version}):
        return {}
    items = {item.id: item for item in journal.items.latest(ids)}
    items |= {item.id: item for item in (*day.window.ended, *day.window.items) if item.id in ids}
    aside = journal.items.set_aside(ids, day.reset_at) if day.reset_at and scope.is_unasked else ()
    return {
        id: item
        for id, item in items.items()
        if id not in aside and not item.is_approval
        if item.type != "note" or item.status == "active"
    }
