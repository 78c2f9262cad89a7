"""Spoken times: "an hour and a half ago", "yesterday", "last week"."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

_UNITS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": 86_400}
_UNITS |= {"week": 7 * 86_400, "fortnight": 14 * 86_400, "month": 30 * 86_400, "year": 31_536_000}
_AMOUNTS = {"a": 1, "an": 1, "one": 1, "couple": 2, "few": 3, "several": 4}
_AMOUNTS_OF_ONE = {"half": 0.5, "quarter": 0.25, "quarters": 0.25}
_DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_HOURS = {"morning": (0, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (17, 29)}

_AMOUNT = "|".join([r"\d{1,4}", *_AMOUNTS, *_AMOUNTS_OF_ONE])
_UNIT = f"(?:{'|'.join(_UNITS)})s?"
AGO = re.compile(
    rf"\b((?:(?:{_AMOUNT}) (?:of |and |or so |or )?){{0,5}}{_UNIT} "
    rf"(?:(?:and )?(?:a half|a quarter|\d{{1,2}}(?: {_UNIT})?) )?)(?:or so )?"
    r"(?:ago|back|earlier|old|(?:now )?since)\b"
)
_DAY = re.compile(
    rf"\b(day before yesterday|yesterday|last(?= night)|this(?= (?:{'|'.join(_HOURS)}))"
    rf"|(?:from|last|(?<=did )on|(?<=wrote )on) (?:{'|'.join(_DAYS)}))(?: ({'|'.join(_HOURS)}))?\b"
)
_HEAD_START = 120  # Seconds by which the time as heard is preferred.
_TEEN = re.compile(r"1([346789]) minutes ")
# Another way to say a time, and what recognition makes of one.
_SLIPS = [
    (
        re.compile(rf"\b(?:back|rewind) ((?:about )?(?:(?:{_AMOUNT}|and) )+{_UNIT})\b(?! ago)"),
        r"\1 ago",
    ),
    (re.compile(r"\b(?:and?|in) (?:hour|our)(?= ago| back| and a)"), "an hour"),
    (re.compile(rf"\b({_UNIT}) (?:a|to|if|of) go\b"), r"\1 ago"),
    (re.compile(rf"\btoo?(?= (?:and a half )?{_UNIT} (?:ago|back))"), "2"),
]
_PERIOD = re.compile(r"\blast (week|month)\b")


@dataclass(frozen=True)
class When:
    """Epoch seconds. Anything from `start` to `end` is on time; `slack` beyond that will do."""

    start: float
    end: float
    slack: float
    misheard: float | None = None
    """The other time that it may have been: "forty minutes" is often heard as 14."""

    def distance(self, at: float) -> float:
        distance = max(self.start - at, at - self.end, 0)
        if self.misheard is None:
            return distance
        return min(distance, abs(at - self.misheard) + _HEAD_START)

    def in_doubt(self, at: float) -> bool:
        """Whether there is another reading, and this fits the one that was heard."""
        return self.misheard is not None and abs(at - self.start) <= 2 * _HEAD_START


def take_time(text: str, now: datetime) -> tuple[When | None, str]:
    """The time that `text` names, and the rest of it."""
    for pattern, replacement in _SLIPS:
        text = pattern.sub(replacement, text)
    if found := AGO.search(text):
        age = _seconds(found[1].split())
        at, teen = now.timestamp() - age, _TEEN.fullmatch(found[1])
        misheard = now.timestamp() - int(teen[1]) * 600 if teen else None
        when = When(at, at, max(age * 0.6, 600), misheard)
    elif found := _DAY.search(text):
        when = _day(found[1], found[2], now.astimezone())
    elif found := _PERIOD.search(text):
        length = _UNITS[found[1]]
        when = When(now.timestamp() - 1.6 * length, now.timestamp() - 0.6 * length, length * 0.4)
    else:
        return None, text
    return when, f"{text[: found.start()].removesuffix('from ')} , {text[found.end() :]}"


def _seconds(words: list[str]) -> float:
    total, amount, unit = 0.0, 0.0, 60
    for before, word in zip(["", *words], words, strict=False):
        if word.removesuffix("s") in _UNITS:
            unit = _UNITS[word.removesuffix("s")]
            total, amount = total + (amount or 1) * unit, 0
        elif word.isdecimal():
            amount, unit = int(word), 60  # "An hour twenty" counts minutes.
        elif word in _AMOUNTS_OF_ONE:
            part = _AMOUNTS_OF_ONE[word]
            amount = amount + part if before == "a" else (amount or 1) * part
        elif word not in ("a", "an"):
            amount = _AMOUNTS.get(word, amount)
    return total + amount * unit


def _day(day: str, part: str | None, now: datetime) -> When:
    name = day.split()[-1]
    if name in _DAYS:
        back = (now.weekday() - _DAYS.index(name)) % 7 or 7
    else:
        back = {"this": 0, "day before yesterday": 2}.get(day, 1)
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=back)
    start, end = (midnight + timedelta(hours=hour) for hour in _HOURS.get(part or "", (0, 24)))
    return When(start.timestamp(), end.timestamp(), 6 * 3600)
