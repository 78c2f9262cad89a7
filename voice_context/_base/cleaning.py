"""The one path that outside values take before they are stored."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from voice_context._base import limits
from voice_context._base.errors import InputError
from voice_context._base.frame import without_frames
from voice_context._base.masking.secrets import (
    MASK,
    mask,
    mask_keys,
    mask_named_values,
    names_a_secret,
)
from voice_context._base.text import checked, storable
from voice_context._base.times import parse_day

CUT_CUE = f"\n… Only the first {limits.KEPT_TEXT_CHARS:,} characters were kept."
_LABELS = frozenset(["task_id", "speaker"])  # Often ids too, so their numbers stay.
# Masked, two that looked like cards would become one.
_IDS = _LABELS | {"id", "session", "call", "record", "digest", "turn", "draws_on", "ended_by"}


@dataclass(frozen=True)
class Cleaner:
    mask_secrets: bool

    def masked(self, text: str) -> str:
        return mask(text) if self.mask_secrets else text

    def turn(self, role: str, text: str, before: Callable[[], Sequence[tuple[str, str]]]) -> str:
        """People give a secret as an answer, so a turn is masked with the last few in view."""
        if not self.mask_secrets:
            return text
        from voice_context._base.masking.secrets_in_talk import mask_turn

        return mask_turn(role, text, before)

    def card_shown_by(
        self, role: str, text: str, before: Callable[[], Sequence[tuple[str, str]]]
    ) -> str | None:
        """The digits of a card of which the turns `before` this one may hold parts."""
        if not self.mask_secrets:
            return None
        from voice_context._base.masking.card_parts import card_shown_by

        return card_shown_by(role, text, before)

    def cleaned(self, checked_text: str) -> str:
        return self.masked(without_frames(checked_text)).strip()

    def optional(self, name: str, value: object, limit: int = limits.FIELD_CHARS) -> str | None:
        if value is None:
            return None
        text = checked(name, value, limit)
        return self._id(name, text).strip() if name in _IDS else self.cleaned(text)

    def required(self, name: str, value: object, limit: int = limits.FIELD_CHARS) -> str:
        if text := self.optional(name, value, limit):
            return text
        raise InputError(f"{name} must not be empty.")

    def day(self, name: str, value: object) -> str | None:
        if value is None:
            return None
        if day := parse_day(value):
            return day.isoformat()
        raise InputError(f"{name} must be a date, such as 2027-05-14, not {value!r:.80}.")

    def body(self, value: object) -> str | None:
        """The bounded copy of a long text."""
        if value is None:
            return None
        kept = limits.KEPT_TEXT_CHARS
        is_cut = isinstance(value, str) and 4 * kept < len(value) <= limits.GIVEN_TEXT_CHARS
        # Normalising all the rest would take long.
        whole = checked(
            "text", str(value)[: 4 * kept] if is_cut else value, limits.GIVEN_TEXT_CHARS
        )
        # Mask before cutting: half of a key is no longer recognised as one.
        text = self.masked(without_frames(whole[: limits.MASKED_TEXT_CHARS]))
        return (text[:kept] + CUT_CUE if is_cut or len(whole) > kept else text) or None

    def json(self, value: Any, depth: int = 0) -> Any:
        """Any parsed JSON, masked and reduced to what every JSON library can write."""
        _check_depth(depth)
        match value:
            case str():
                return self.masked(storable(value))
            case dict():
                return {
                    self.json(str(key)): self._under(str(key), inner, depth + 1)
                    for key, inner in value.items()
                }
            case list() | tuple():
                return [self.json(inner, depth + 1) for inner in value]
            case float():
                return value if math.isfinite(value) else None
            case None:
                return None
            case int() if abs(value) < 2**63:
                return value
        return self.json(str(value))

    def record(self, data: dict[str, Any], depth: int = -limits.NESTING) -> dict[str, Any]:
        """One of our own, such as a log entry or a line of an export. Its ids stay as they are."""
        cleaned: dict[str, Any] = {}
        for key, value in data.items():
            _check_depth(depth + 1)
            if key in _IDS and isinstance(value, str):
                cleaned[key] = self._id(key, storable(value))
            elif key in ("data", "fields", "evidence") and isinstance(value, dict):
                cleaned[key] = self.record(value, depth + 1)
            else:
                cleaned |= self.json({key: value}, depth)
        return cleaned

    def _id(self, name: str, text: str) -> str:
        is_masked = self.mask_secrets and name in _LABELS
        return mask_named_values(mask_keys(text)) if is_masked else text

    def _under(self, key: str, value: Any, depth: int) -> Any:
        secret = self.mask_secrets and value and isinstance(value, str) and names_a_secret(key)
        return MASK if secret else self.json(value, depth)


def _check_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise InputError(f"it is nested deeper than {limits.NESTING} levels")
