"""What part a word plays in a phrase, from its kind and its neighbours."""

from itertools import groupby, pairwise

from voice_context._recall.references import english
from voice_context._recall.references.rewording import Known
from voice_context._recall.references.words import PAUSE, joined, stem

SORTS = frozenset(
    form
    for group in english.SORTS
    for word in group
    for form in (word, f"{word}s", f"{word}es", f"{word[:-1]}ies")
)
_INCIDENTAL = frozenset(map(stem, english.INCIDENTAL))
_DEFINITE = ("the", "that", "this", "my", "our")


def word_at(words: list[str], place: int) -> str:
    return words[place] if place < len(words) else ""


def is_content(word: str) -> bool:
    return word not in ("", PAUSE) and word not in english.FUNCTION_WORDS


def is_incidental(word: str) -> bool:
    if word in english.STATUS_WORDS and word not in english.TYPE_VERBS:
        return False
    derived = word.endswith(("ion", "ions", "ment", "ments", "er", "ers", "al"))  # "Discussion".
    return (
        word in english.INCIDENTAL
        or word in english.TYPE_VERBS
        or (stem(word) in _INCIDENTAL and not derived)
    )


def is_noun(word: str) -> bool:
    if word in english.TYPE_NOUNS or word in english.PLACEHOLDERS:
        return True
    return word in SORTS and is_content(word)


def is_subject(before: str, word: str, after: str, known: Known) -> bool:
    """Whether a word for a type is used in its everyday sense: "the *action* plan", "my *job*"."""
    if english.TYPE_NOUNS.get(word, "draft") == "draft" or after.isdecimal():
        return False
    if word == "job":
        return is_content(after) or before in ("a", "my", "his", "her", "new", "old")
    return after in SORTS or (is_content(after) and known(joined(word, after)))


def is_verb(words: list[str], place: int) -> bool:
    """Whether a word for a sort is an order instead: "*post* the one about…"."""
    opens = not place or words[place - 1] in (PAUSE, "you", "and")
    return (
        opens
        and words[place] in SORTS
        and word_at(words, place + 1) in (*_DEFINITE, "me", "it", "them")
    )


def is_ordinal(before: str, word: str, after: str, known: Known) -> bool:
    """Not in "first aid", if an item says so, in "middle school" or in "having second thoughts"."""
    if word not in english.ORDINALS or is_noun(after):
        return word in english.ORDINALS
    if english.ORDINALS[word] > 0 and before not in ("", PAUSE, *english.DETERMINERS):
        return False
    return not known(joined(word, after)) and not (word == "middle" and is_content(after))


def is_part(words: list[str], place: int) -> bool:
    """Whether what is counted lies inside an item: "the second *verse* of the song"."""
    word = word_at(words, place)
    countable = is_noun(word) or word in ("version", "revision") or not is_content(word)
    inside = (
        word_at(words, place + 1) in ("in", "of")
        and word_at(words, place + 2) in english.DETERMINERS
    )
    return inside and not countable


def is_definite(words: list[str], place: int) -> bool:
    while place and (is_content(words[place - 1]) or words[place - 1] in ("very", "most", "other")):
        place -= 1
    if place and words[place - 1] in ("a", "an"):
        return words[place] not in english.PLACEHOLDERS
    return not place or words[place - 1] in english.DETERMINERS or words[place - 1] == PAUSE


def ends_name(word: str, after: str) -> bool:
    """Whether a word that sounds like a label is one: "draft A, please", not "a bit"."""
    if word == "a":
        return not is_content(after) and after not in english.PLACEHOLDERS
    leads_on = is_content(after) or after in english.DETERMINERS or after in ("me", "us", "you")
    return word not in ("to", "for") or not leads_on


def remarks(words: list[str], *, timed: bool) -> set[int]:
    """The places of clauses that only comment: "the rota, *print it in big letters*"."""
    places: set[int] = set()
    referred = False
    for is_pause, group in groupby(enumerate(words), lambda pair: pair[1] == PAUSE):
        at, clause = zip(*group, strict=True)
        if is_pause:
            continue
        refers = any(
            word in english.ORDINALS
            or word in english.TYPE_NOUNS
            or (word == "the" and is_content(after))
            or (word in _DEFINITE and is_noun(after))
            for word, after in pairwise([*clause, ""])
        )
        goes_on = clause[0] in english.LINKS or clause[0] in english.DETERMINERS
        personal = {"i", "it", "them"} & set(clause) and not {"about", "what"} & set(clause)
        whereabouts = timed and clause[0] == "i" and not any(map(is_noun, clause))
        if personal and not goes_on and ((referred and not refers) or whereabouts):
            places.update(at)
        referred = referred or refers or timed
    return places


def inserted(words: list[str]) -> range:
    """The places of what is to be put into an item: "add *a photo* to the listing"."""
    for start, word in enumerate(words):
        if word in english.INSERTIONS and word_at(words, start + 1) in ("a", "an", "some", "any"):
            for end in range(start + 2, len(words) - 2):
                if words[end] in ("to", "in", "into", "on", "of") and words[end + 1] in _DEFINITE:
                    return range(0) if is_incidental(words[end + 2]) else range(start, end)
    return range(0)
