"""What an app's own tool returned, as text that can be searched and read aloud in its order."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from voice_context._base import limits
from voice_context._base.cleaning import Cleaner
from voice_context._base.text import parse_json, shorten, storable

_ARGUMENT_CHARS, _SUBJECT_CHARS = 160, 400


def subject_and_text(
    name: str, arguments: object, result: object, cleaner: Cleaner
) -> tuple[str, str]:
    def cut(text: str, limit: int) -> str:
        # Masked first, so that a secret across the cut is seen whole.
        return shorten(cleaner.masked(storable(text[: limit + 10_000])), limit)

    asked = cut(_inline(_parsed(arguments) or ""), _ARGUMENT_CHARS)
    lines = islice(_lines(_parsed(result)), limits.TOOL_RESULT_CHARS)
    text = cut("\n".join(lines), limits.TOOL_RESULT_CHARS)
    return cut(f"{name}({asked}) gave: {' '.join(text.split()) or 'nothing'}", _SUBJECT_CHARS), text


def _parsed(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return parse_json(value)
    return value


def _lines(value: object, depth: int = 0) -> Iterator[str]:
    """A list is numbered, so that "the second one" can be told."""
    if isinstance(value, list | tuple):
        yield from (f"{number}. {_inline(each)}" for number, each in enumerate(value, 1))
    elif isinstance(value, Mapping) and depth < limits.NESTING:
        for key, inner in value.items():
            if isinstance(inner := _parsed(inner), list | tuple | Mapping):
                yield f"{key}:"
                yield from _lines(inner, depth + 1)
            elif inner is not None:
                yield f"{key}: {inner}"
    elif value is not None:
        yield _inline(value, depth)


def _inline(value: object, depth: int = 0) -> str:
    if not isinstance(value, list | tuple | Mapping):
        return str(value)
    if depth >= limits.NESTING:
        return "…"
    if isinstance(value, Mapping):
        parts = (f"{k}: {_inline(v, depth + 1)}" for k, v in value.items() if v is not None)
    else:
        parts = (_inline(each, depth + 1) for each in value)
    return f"({', '.join(parts)})" if depth else ", ".join(parts)
