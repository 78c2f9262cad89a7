"""Times: as people write them, as we write them, and as a voice says them."""

import re
import warnings
from collections.abc import Callable
from datetime import UTC, date, datetime, timezone, tzinfo

from voice_context._base.limits import CLOCK_SKEW_SECONDS

Clock = Callable[[], datetime]

_EPOCH_NUMBER = re.compile(r"\d{9,19}(\.\d+)?([eE]\+?\d+)?|\d\.\d+[eE]\+?\d+")
_ZONE_NAME_SUFFIX = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\])$")
_GMT_OFFSET = re.compile(r"\s*(?:GMT|UTC)\s?(?=[+-]\d)")
# Only abbreviations with one meaning in practice; IST and CST each have several.
_ZONE_HOURS = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4}
_ZONE_HOURS |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10}
_UNITS = (("year", 31_536_000), ("month", 2_592_000), ("day", 86_400), ("hour", 3_600))


def utc_now() -> datetime:
    return datetime.now(UTC)


def from_epoch(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds")[:-6] + "Z"


def zone_of(now: datetime) -> tzinfo | None:
    """The person's zone, from a time that `Memory.now` gave. None stands for the machine's."""
    return None if isinstance(now.tzinfo, timezone) else now.tzinfo


def local(moment: datetime, now: datetime) -> datetime:
    return moment.astimezone(zone_of(now))


def day_of(moment: datetime, now: datetime) -> str:
    """Such as "Tue 12 May", in the person's zone."""
    there = local(moment, now)
    year = f" {there.year}" if abs((now - moment).days) > 300 else ""
    return there.strftime(f"%a {there.day} %b{year}")


def written_day(day: date) -> str:
    """Such as "Tue 12 May 2026", for a text that may be read in any year."""
    return f"{day:%a} {day.day} {day:%b %Y}"


def day_and_time(moment: datetime, now: datetime) -> str:
    return f"{day_of(moment, now)} {local(moment, now):%H:%M}"


def spoken_age(seconds: float) -> str:
    """`725` gives "12 minutes ago"."""
    if seconds < -CLOCK_SKEW_SECONDS:  # It was written while a clock was wrong.
        return "time unknown"
    if seconds < 60:
        return "just now"
    unit, size = next(((u, s) for u, s in _UNITS if seconds >= s), ("minute", 60))
    count = int(seconds / size + (0.5 if size == 3_600 else 0))
    return f"{count} {unit}{'' if count == 1 else 's'} ago"


def parse_day(value: object) -> date | None:
    """A date, or one in ISO 8601 such as 2027-05-14. None for anything else."""
    try:
        return date.fromisoformat(value.strip() if isinstance(value, str) else str(value))
    except ValueError:
        return None


def parse_time(value: object) -> datetime | None:
    """Read any usual spelling of a time; None if it is unreadable or could mean two dates.

    A time without a zone is local time.
    """
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    text = str(value).strip()
    try:
        moment = _from_number(float(text)) if _EPOCH_NUMBER.fullmatch(text) else _from_text(text)
        return moment.astimezone(UTC) if moment and moment.year > 1970 else None
    except (ValueError, ArithmeticError, OSError):
        return None


def _from_number(number: float) -> datetime | None:
    # Seconds, milliseconds, microseconds or nanoseconds: only one lands in our era.
    for unit in (1, 1e3, 1e6, 1e9):
        if number / unit < 1e11:
            return from_epoch(number / unit)
    return None


def _from_text(text: str) -> datetime | None:
    if len(text) > 100:
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    from dateutil import parser  # Slow to import, and most files never need it.

    # JavaScript's "GMT+0200" is east of Greenwich; dateutil would read it as west.
    text = _GMT_OFFSET.sub(" ", _ZONE_NAME_SUFFIX.sub("", text))
    zones = {name: hours * 3600 for name, hours in _ZONE_HOURS.items()}
    day_first = bool(re.match(r"\d{1,2}\.\d{1,2}\.", text))  # Dots are only ever day first.
    either_way = bool(re.match(r"\d{1,2}[/-]\d{1,2}[/-]", text))
    # Two readings with different defaults agree only if the text gives a whole, single date.
    readings = set()
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        for day, swap in ((1, False), (2, either_way)):
            default = datetime(2000 + day, day, day)  # noqa: DTZ001
            try:
                readings.add(
                    parser.parse(text, default=default, dayfirst=day_first or swap, tzinfos=zones)
                )
            except parser.UnknownTimezoneWarning:
                return None
    return readings.pop() if len(readings) == 1 else None
