"""Spoken numbers as digits: "ten forty-six", "one oh four six" and "1,046" are all 1046."""

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: n for n, word in enumerate(_SMALL.split())} | {
    word: 20 + 10 * n for n, word in enumerate(_TENS.split())
}
_SCALES = {"hundred": 100, "thousand": 1000}
_REPEATS = {"double": 2, "triple": 3}
_NUMERALS = frozenset([*_VALUES, *_SCALES, *_REPEATS])


def with_digits(words: list[str]) -> list[str]:
    """A lone "one" stays a word, since it is mostly a pronoun."""
    if _NUMERALS.isdisjoint(words):
        return words
    out: list[str] = []
    start = 0
    while start < len(words):
        end = start
        while end < len(words) and _continues(words, start, end):
            end += 1
        run = words[start:end]
        out.append(_digits(run) if run and run != ["one"] else words[start])
        start = max(end, start + 1)
    return out


def _continues(words: list[str], start: int, at: int) -> bool:
    word, following = words[at], words[at + 1] if at + 1 < len(words) else ""
    if word == "one" and at == start and at and words[at - 1] in ("the", "that", "this"):
        return following in _SCALES  # "The one two hours ago".
    if word in _REPEATS:
        return following in _VALUES or following == "oh"
    if word == "and":
        return at > start and words[at - 1] in _SCALES and following in _VALUES
    if word in ("oh", "o"):
        return at > start
    return word in _VALUES or word in _SCALES


def _digits(run: list[str]) -> str:
    if any(word in _SCALES for word in run):
        total = part = 0
        for word in run:
            if word == "thousand":
                total, part = total + (part or 1) * 1000, 0
            else:
                part = (part or 1) * 100 if word == "hundred" else part + _VALUES.get(word, 0)
        return str(total + part)
    digits = ""
    for before, word in zip(["", *run], run, strict=False):
        value = _VALUES.get(word, 0)
        if _VALUES.get(before, 0) >= 20 and 0 < value < 10:
            digits = digits[:-1] + str(value)
        elif word not in _REPEATS:
            digits += str(value) * _REPEATS.get(before, 1)
    return digits
