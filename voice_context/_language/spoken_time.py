"""The one reader of spoken time: "an hour and a half ago", "yesterday", "last week", "3 June"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise

from voice_context._base.times import zone_of
from voice_context._language import english
from voice_context._language.spoken_numbers import with_digits

Span = tuple[float, float]
"""In epoch seconds."""

_DAY_SECONDS = 86_400
_YEARS_BACK = 5  # How far "in June" reaches.
_UNITS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": _DAY_SECONDS}
_UNITS |= {"week": 604_800, "fortnight": 1_209_600, "month": 2_592_000, "year": 31_536_000}
_AMOUNTS = {"a": 1, "an": 1, "one": 1, "couple": 2, "few": 3, "several": 4}
_FRACTIONS = {"half": 0.5, "quarter": 0.25, "quarters": 0.25}
_HOURS = {"morning": (0, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (17, 29)}
_DAYS_BACK = {"yesterday": 1, "last": 1, "day before yesterday": 2}

_AMOUNT = "|".join([r"\d{1,4}", *english.NUMBERS, *_AMOUNTS, *_FRACTIONS])
_UNIT = f"(?:{'|'.join(_UNITS)})s?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:19[789]|20\d)\d"
AGO = re.compile(
    rf"\b(?P<age>(?:(?:{_AMOUNT}) (?:of |and |or so |or )?){{0,5}}{_UNIT} "
    rf"(?:(?:and )?(?:a half|a quarter|\d{{1,2}}(?: {_UNIT})?) )?)(?:or so )?"
    r"(?:ago|back|earlier|old|(?:now )?since)\b"
)
_TIME = re.compile(
    rf"{AGO.pattern}|\b(?:(?P<iso>{_YEAR} \d\d \d\d)"
    rf"|(?:(?P<before>{_DAY}) (?:of )?)?(?P<month>{'|'.join(english.MONTHS)})"
    rf"(?: (?:the )?(?P<after>{_DAY})\b)?(?: (?:of )?(?P<year>{_YEAR}))?"
    rf"|(?P<whole_year>{_YEAR})|(?P<which>this|last) (?P<period>week|month|year)"
    r"|(?P<pointer>from |last |(?<=did )on |(?<=wrote )on )?"
    rf"(?P<day>{'|'.join(english.WEEKDAYS)}|today|tonight|(?:day before )?yesterday|last(?= night)"
    rf"|this(?= (?:{'|'.join(_HOURS)})))(?: (?P<part>{'|'.join(_HOURS)}))?)\b"
)


@dataclass(frozen=True)
class SpokenTime:
    spans: list[Span]
    """Each reading, the likeliest first. An age, such as "two hours ago", has no length."""
    slack: float
    """How many seconds beyond a span a person could still mean."""
    place: tuple[int, int]
    """Where it stands in the text."""
    looks_back: bool
    """False for what is as often part of a subject: "the Friday rota", "the June invoices"."""

    def distance(self, at: float) -> float:
        return min(max(start - at, at - end, 0) for start, end in self.spans)

    @property
    def is_age(self) -> bool:
        return self.spans[0][0] == self.spans[0][1]


def spoken_times(text: str, now: datetime) -> Iterator[SpokenTime]:
    """`text` is the tokeniser's words, joined by spaces. Days are in the zone of `now`."""
    zone = zone_of(now)
    today = now.astimezone(zone).date()

    def at(day: date, hours: int = 0) -> float:
        return (datetime.combine(day, time(), zone) + timedelta(hours=hours)).timestamp()

    for found in _TIME.finditer(text):
        if found["age"]:
            age = _seconds(with_digits(found["age"].split()))
            then = now.timestamp() - age
            yield SpokenTime([(then, then)], max(age * 0.6, 600), found.span(), True)
        elif found[0] != "may" or text.endswith(("in ", "of ", "last "), 0, found.start()):
            first, last = _HOURS.get(found["part"], (0, 24))
            with suppress(ValueError, OverflowError, OSError):  # Such as 31 June.
                days = _days(found, today)
                spans = [(at(start, first), at(end, last - 24)) for start, end in days]
                slack = (spans[0][1] - spans[0][0]) * 0.4 if found["period"] else 6 * 3600
                names_a_day = found["day"] not in (None, "today", "tonight", *english.WEEKDAYS)
                looks_back = bool(names_a_day or found["pointer"] or found["which"] == "last")
                yield SpokenTime(spans, slack, found.span(), looks_back)


def _seconds(words: list[str]) -> float:
    total, amount, unit = 0.0, 0.0, 60
    for before, word in pairwise(["", *words]):
        if word.removesuffix("s") in _UNITS:
            unit = _UNITS[word.removesuffix("s")]
            total, amount = total + (amount or 1) * unit, 0
        elif word.isdecimal():
            amount, unit = int(word), 60  # "An hour twenty" counts minutes.
        elif word in _FRACTIONS and before == "a":
            amount += _FRACTIONS[word]
        elif word in _FRACTIONS:
            amount = (amount or 1) * _FRACTIONS[word]
        elif word not in ("a", "an"):
            amount = _AMOUNTS.get(word, amount)
    return total + amount * unit


def _days(found: re.Match[str], today: date) -> Iterator[tuple[date, date]]:
    """Each reading's first day, and the day after its last."""
    if found["month"]:
        month, day = english.MONTHS.index(found["month"]) + 1, found["before"] or found["after"]
        number = int(day.rstrip("stndrh")) if day else 1
        last = today.year - ((month, number) > (today.month, today.day))  # All talk is past.
        recent = range(last, last - _YEARS_BACK, -1)
        for year in [int(found["year"])] if found["year"] else recent:
            first = date(year, month, 1)
            yield _day(first, number - 1) if day else _period("month", first)
    elif found["iso"]:
        yield _day(date.fromisoformat(found["iso"].replace(" ", "-")), 0)
    elif found["whole_year"]:
        yield _period("year", date(int(found["whole_year"]), 1, 1))
    elif found["period"]:
        start, end = _period(found["period"], today)
        is_last = found["which"] == "last"
        yield _period(found["period"], start - timedelta(1)) if is_last else (start, end)
    elif found["day"] in english.WEEKDAYS:
        yield _day(today, -((today.weekday() - english.WEEKDAYS.index(found["day"])) % 7 or 7))
    else:
        yield _day(today, -_DAYS_BACK.get(found["day"], 0))


def _day(start: date, offset: int) -> tuple[date, date]:
    return start + timedelta(offset), start + timedelta(offset + 1)


def _period(unit: str, day: date) -> tuple[date, date]:
    if unit == "week":
        monday = day - timedelta(day.weekday())
        return monday, monday + timedelta(7)
    if unit == "month":
        return day.replace(day=1), (day.replace(day=1) + timedelta(31)).replace(day=1)
    return date(day.year, 1, 1), date(day.year + 1, 1, 1)
