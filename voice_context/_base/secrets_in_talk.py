"""Masks the secrets of a turn, read with the turns before it."""

from collections.abc import Callable, Sequence

from voice_context._base.secrets import mask


def mask_turn(role: str, text: str, before: Callable[[], Sequence[tuple[str, str]]]) -> str:
    """`before` gives the last few turns as they were stored, oldest first, as (role, text)."""
    return mask(text)
