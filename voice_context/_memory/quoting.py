"""Takes forgotten words out of log entries, and leaves the rest of each entry as it was.

A text in the log is blanked if it is made of the forgotten sentences, or shares a run of words with
them that no remaining record has. So a quotation of any other record stays, whatever it shares.
A model's query is in its own words, which may be the same by chance, so it has a rule of its own.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from voice_context._base.records import Event, Json
from voice_context._journal.journal import Journal
from voice_context._journal.search import SPEAKER, Filters
from voice_context._language.english import STOP_WORDS
from voice_context._language.words import is_unspaced, stem, words
from voice_context._memory.activity import FORGOTTEN

Words = tuple[str, ...]

_HOLDERS_READ, _MOST_HOLDERS, _WORDS_SOUGHT = 20, 2_000, 12
_ROOT_CHARS = 6  # What follows is taken for an ending.
_OUR_KEYS = frozenset(
    [
        "note",
        "more",
        "age",
        "when",
        "now",
        "ts",
        "from",
        "type",
        "role",
        "status",
        "updated_at",
        "id",
    ]
)
_OUR_WORDING = (
    r"\b[A-Z][a-z]{2} \d\d? [A-Z][a-z]{2}(?: \d{4})?(?:,? (?:from )?\d\d:\d\d)?"
    r"|\b\d\d:\d\d\b(?= )|\b(?:user|assistant):|\(forgotten\)"
)
_SPEAKER = r"(?m)^((?:[\d:]+ )?(?:user|assistant) \()([^\n\"]*)(?=\)[^\"\n]*\")"
_SENTENCE_END = r"[.!?](?:\s+|$)|[。！？…\n]| — "


def _words(text: str) -> Words:
    """In their order, so without the pairs that unspaced scripts add."""
    return tuple(word for word in words(text) if len(word) == 1 or not is_unspaced(word))


def _sentences(text: str) -> list[Words]:
    return [*filter(None, map(_words, re.split(f"{_OUR_WORDING}|{_SENTENCE_END}", text)))]


def _telling(text: str) -> Iterator[str]:
    """Long words, numbers and names, which tell in any language what a text is about."""
    names = " ".join(word for word in re.findall(r"(?<=\w )\w+", text) if word[0].isupper())
    for word in (*_words(text), *(short_ones := _words(names))):
        is_particular = len(word) > 3 or word.isdigit() or is_unspaced(word) or word in short_ones
        if is_particular and word not in STOP_WORDS:
            yield word


class Blanker:
    """Use it before the records are deleted. It keeps its verdicts, so asking again is quick."""

    def __init__(
        self, said: Sequence[str], others: Sequence[str], keys: set[int], calls: set[Any]
    ) -> None:
        """`others` are values that many records share, such as an action's kind. `keys` are the
        forgotten documents' in the search index, and `calls` those that they come from."""
        stems = [tuple(map(stem, _words(text))) for text in (*said, *others)]
        self._stems = {each for text in stems for each in text}
        self._pairs = {pair for text in stems for pair in pairwise(text)}
        self._sentences = {each for text in said for each in _sentences(text)}
        self._keys, self._calls = keys, calls
        self._telling = {word[:_ROOT_CHARS] for text in (*said, *others) for word in _telling(text)}
        self._verdicts: dict[str, bool] = {}
        self._remaining: dict[Words, bool] = {}
        self._documents: dict[int, str] = {}

    def blanked(self, journal: Journal, event: Event) -> Json | None:
        """The entry's new data, or None if it needs no change."""

        def kept(text: str) -> str:
            if text not in self._verdicts:
                self._verdicts[text] = self._is_quoted_by(journal, text)
            return FORGOTTEN if self._verdicts[text] else text

        def quotations(text: str) -> str:
            text = re.sub(_SPEAKER, lambda found: f"{found[1]}{kept(found[2])}", text)
            return re.sub(r'"([^"\n]*)"', lambda found: f'"{kept(found[1])}"', text)

        data = event.data
        if event.kind == "injection":
            new = {"text": quotations(str(data.get("text")))}
        elif event.kind == "tool_call":
            reply = _mapped(kept, data.get("reply"), _OUR_KEYS)
            is_related = reply != data.get("reply") or data.get("session") in self._calls

            def asked(query: str) -> str:
                return FORGOTTEN if self._is_asked_by(journal, query, is_related) else query

            new = {"arguments": _mapped(asked, data.get("arguments"), frozenset()), "reply": reply}
        else:  # An error may quote its input.
            message = str(data.get("message"))
            new = {"message": re.sub(r"""(?<=['"]).*(?=['"])""", lambda m: kept(m[0]), message)}
        changed = {name: value for name, value in new.items() if value != data.get(name)}
        return data | changed if changed else None

    def _is_quoted_by(self, journal: Journal, text: str) -> bool:
        sentences = _sentences(text)
        if sentences and self._sentences.issuperset(sentences):
            return True
        return any(
            not self._remains(journal, run) and not self._remains(journal, sentence)
            for sentence in sentences
            for run in self._runs(sentence)
        )

    def _is_asked_by(self, journal: Journal, query: str, is_related: bool) -> bool:
        """A `related` query was made in the forgotten text's call, or found it. For that, one
        telling word will do. Any other must have no word of its own."""
        content = [word for word in _words(query) if word not in STOP_WORDS]
        if self._stems.issuperset(map(stem, content)) and self._is_quoted_by(journal, query):
            return True
        return is_related and any(
            (word[:_ROOT_CHARS] in self._telling or (len(word) > 3 and stem(word) in self._stems))
            and not self._remains(journal, (word,))
            for word in content
        )

    def _runs(self, sentence: Words) -> Iterator[Words]:
        """Those that the forgotten text has too, unless any two texts might share them."""
        stems, start = [*map(stem, sentence)], 0
        for end in range(1, len(sentence) + 1):
            if end == len(sentence) or (stems[end - 1], stems[end]) not in self._pairs:
                run, is_shared, start = sentence[start:end], stems[start] in self._stems, end
                if is_shared and not STOP_WORDS.issuperset(run):
                    yield run

    def _remains(self, journal: Journal, run: Words) -> bool:
        if run not in self._remaining:
            sought = sorted(set(run), key=lambda word: (-len(word), word))[:_WORDS_SOUGHT]
            limit = min(_HOLDERS_READ + len(self._keys), _MOST_HOLDERS)
            holders = journal.search.holding(
                [[word, SPEAKER + word] for word in sought], Filters(), limit
            )
            keys = [key for key in holders if key not in self._keys][:_HOLDERS_READ]
            wanted = f" {' '.join(run)} "
            self._remaining[run] = any(wanted in self._document(journal, key) for key in keys)
        return self._remaining[run]

    def _document(self, journal: Journal, key: int) -> str:
        if key not in self._documents:
            text = " ".join(text for _, text in journal.search.texts([key]))
            self._documents[key] = f" {' '.join(_words(text))} "
        return self._documents[key]


def _mapped(change: Callable[[str], str], value: Any, spared: frozenset[str]) -> Any:
    """With each line of each text changed, except under those keys."""
    match value:
        case dict():
            return {k: v if k in spared else _mapped(change, v, spared) for k, v in value.items()}
        case list():
            return [_mapped(change, inner, spared) for inner in value]
        case str():
            return "\n".join(map(change, value.split("\n")))
        case int() if value > 999:  # A smaller one is a page or a count.
            return value if change(str(value)) == str(value) else FORGOTTEN
    return value
