"""Which talk a model may be shown, and which it has already."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    session: str | None = None
    """The call that asks."""
    others: frozenset[str] | None = None
    """The other live calls, whose talk it is not shown. None has them looked up."""
    held_turns: int = 0
    """How many of that call's last turns the model has,"""
    held_since: datetime | None = None
    """as far as they were said from this time on."""
    held_texts: frozenset[str] = frozenset()
    """Whatever else is in its prompt."""
    is_unasked: bool = False
    """For an injection, which keeps to `handover_seconds` and offers no guesses."""
