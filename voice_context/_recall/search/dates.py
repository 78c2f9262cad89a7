"""The days that a question names."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta

Span = tuple[float, float]

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_NUMBERS = {name: number for number, name in enumerate(_MONTHS.split(), 1)}
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:19[789]|20\d)\d"
_YEARS_BACK = 5  # How far "in June" reaches.
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7}
_DATE = re.compile(
    rf"\b(?:(?P<iso>{_YEAR} \d\d \d\d)"
    rf"|(?:(?P<before>{_DAY}) (?:of )?)?(?P<month>{'|'.join(_MONTH_NUMBERS)})"
    rf"(?: (?:the )?(?P<after>{_DAY})\b)?(?: (?:of )?(?P<year>{_YEAR}))?"
    rf"|(?P<whole_year>{_YEAR})"
    rf"|(?P<weekday>{'|'.join(_WEEKDAYS.split())})"
    r"|(?P<today>today|tonight|this (?:morning|afternoon|evening))"
    r"|(?P<yesterday>yesterday|last night)"
    r"|(?P<which>this|last) (?P<period>week|month|year)"
    rf"|(?P<count>\d\d?|{'|'.join(_COUNTS)}) (?P<unit>day|week|month|year)s? ago)\b"
)


def named_dates(words: list[str], now: datetime) -> tuple[list[Span], set[str]]:
    """The spans in local time, and the words that named them."""
    text, today = " ".join(words), now.astimezone().date()
    spans: list[Span] = []
    used: set[str] = set()
    for match in _DATE.finditer(text):
        if match[0] == "may" and not text.endswith(("in ", "of ", "last "), 0, match.start()):
            continue
        with suppress(ValueError, OverflowError, OSError):  # Such as 31 June.
            spans += [(_midnight(first), _midnight(end)) for first, end in _days(match, today)]
            used.update(match[0].split())
    return spans, used


def _days(match: re.Match[str], today: date) -> Iterator[tuple[date, date]]:
    """Each reading's first day, and the day after its last."""
    if match["month"]:
        month, day = _MONTH_NUMBERS[match["month"]], match["before"] or match["after"]
        recent = range(today.year, today.year - _YEARS_BACK, -1)
        for year in [int(match["year"])] if match["year"] else recent:
            first = date(year, month, 1)
            yield _day(first, int(day.rstrip("stndrh")) - 1) if day else _period("month", first)
    elif match["iso"]:
        yield _day(date.fromisoformat(match["iso"].replace(" ", "-")), 0)
    elif match["whole_year"]:
        yield _period("year", date(int(match["whole_year"]), 1, 1))
    elif match["weekday"]:
        yield _day(today, -((today.weekday() - _WEEKDAYS.split().index(match["weekday"])) % 7 or 7))
    elif match["period"]:
        current = _period(match["period"], today)
        last = _period(match["period"], current[0] - timedelta(1))
        yield current if match["which"] == "this" else last
    elif match["unit"]:
        days = _UNIT_DAYS[match["unit"]]
        first, end = _day(today, -days * (_COUNTS.get(match["count"]) or int(match["count"])))
        yield first - timedelta(days // 2), end + timedelta(days // 2)
    else:
        yield _day(today, 0 if match["today"] else -1)


def _day(start: date, offset: int) -> tuple[date, date]:
    return start + timedelta(offset), start + timedelta(offset + 1)


def _period(unit: str, day: date) -> tuple[date, date]:
    if unit == "week":
        monday = day - timedelta(day.weekday())
        return monday, monday + timedelta(7)
    if unit == "month":
        return day.replace(day=1), (day.replace(day=1) + timedelta(31)).replace(day=1)
    return date(day.year, 1, 1), date(day.year + 1, 1, 1)


def _midnight(day: date) -> float:
    return datetime.combine(day, time()).timestamp()
