"""Configuration: arguments, then `VOICE_CONTEXT_*`, then `voice-context.toml`.

docs/settings.md explains each setting.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import tzinfo
from functools import cache
from pathlib import Path
from typing import Any, Literal

from voice_context._base.errors import InputError
from voice_context._base.lazy import cached_property
from voice_context._base.locate import SETTINGS_FILE, SOLO_FILE
from voice_context._base.text import decode

_PREFIX = "VOICE_CONTEXT_"
_LISTS = ("draft_globs", "ignore_globs", "result_globs", "tools", "capture_tools")
DEFAULT_ATTEMPTS, _LEAST_ATTEMPTS, _MOST_ATTEMPTS = 3, 1, 10

Channel = Literal["content", "cautious"]
ToolName = Literal[
    "recent_context",
    "search_history",
    "describe_history",
    "expand_history",
    "remember",
    "forget_that",
]


def _within(default: float | str | None, **bounds: float) -> Any:
    return field(default=default, metadata=bounds)


class _Checked:
    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012


@dataclass(frozen=True)
class Compression(_Checked):
    engine: str = "lossless"
    max_attempts: Any = DEFAULT_ATTEMPTS  # Never refused: `attempt_cap` clamps it, or falls back.
    context_tokens: int = _within(32_000, ge=200)
    threshold: float = _within(0.75, gt=0, le=1)
    deadline_seconds: float = _within(2, gt=0)


@dataclass(frozen=True)
class Summariser(_Checked):
    url: str | None = None
    model: str = "default"
    api_key: str | None = field(default=None, repr=False)
    timeout_seconds: float = _within(60, gt=0)


@dataclass(frozen=True)
class Settings(_Checked):
    database: str | None = field(default=None, repr=False)
    person: Any = field(default=None, repr=False)  # Checked where it is used: any text will do.
    token_secret: str | None = field(default=None, repr=False)
    solo: bool = False
    window_size: int = _within(3, ge=1, le=50)
    mask_secrets: bool = True
    briefing_tokens: int = _within(850, ge=120)
    budget_tokens: int = _within(300, ge=120)
    refresh_seconds: float = _within(480, gt=0)
    refresh_turns: int = _within(40, ge=1)
    idle_seconds: float = _within(300, gt=0)
    handover_seconds: float = _within(1800, ge=0, le=1e9)
    tools: list[ToolName] | None = None
    voice_notes: bool = False
    announce: bool = False
    learn_notes: bool = False
    capture_tools: list[str] = field(default_factory=list)
    timezone: str | None = None
    semantic: bool = False
    semantic_model: str = _within("Xenova/all-MiniLM-L6-v2", min_length=1)
    gemini_channels: dict[str, Channel] = field(default_factory=dict)
    retention_days: float | None = _within(None, gt=0, le=15_000)
    project: str | None = _within(None, max_length=200)
    draft_globs: list[str] | None = None
    ignore_globs: list[str] = field(default_factory=list)
    result_globs: list[str] | None = None
    exclude_pattern: str | None = None
    brief_agent_on_talk: bool = True
    compression: Compression = Compression()
    summariser: Summariser = Summariser()

    @cached_property
    def zone(self) -> tzinfo | None:
        if self.timezone is None:
            return None
        from zoneinfo import ZoneInfo

        return ZoneInfo(self.timezone)


_GROUPS: dict[str, type] = {"compression": Compression, "summariser": Summariser}


def load_settings(directory: Path, arguments: dict[str, Any]) -> Settings:
    path = directory.parent / SETTINGS_FILE
    given = {name: value for name, value in arguments.items() if value is not None}
    layers = {
        # Not in the settings file, which may be committed and so reach a server.
        "init": {"solo": True} if os.path.exists(directory / SOLO_FILE) else {},
        str(path): _read_table(path),
        "the environment": _environment(),
        "the arguments": given,
    }
    values: dict[str, Any] = {}
    for layer in layers.values():
        for name, value in layer.items():
            if name in _GROUPS and isinstance(value, dict) and isinstance(values.get(name), dict):
                value = values[name] | value
            values[name] = _unpacked(name, value)
    try:
        return _validated(values)
    except _BadSetting as bad:
        where, reason = bad.args
    top, name = str(where[0]), ".".join(map(str, where))
    origin = next(origin for origin in reversed(layers) if top in layers[origin])
    if origin == "the environment":
        origin = _PREFIX + (name if top in _GROUPS else top).replace(".", "_").upper()
    raise InputError(f"Bad setting {name!r} in {origin}: {reason}.")


class _BadSetting(Exception):
    """Its arguments are the path to the setting, and the reason."""


def _validated(values: dict[str, Any]) -> Settings:
    # Loading pydantic would double the time that a hook takes.
    is_ready = all(_needs_no_conversion(name, value) for name, value in values.items())
    settings = Settings(**values) if is_ready else _converted(values)
    if isinstance(settings.person, str) and not settings.person.strip():
        raise _BadSetting(
            ["person"], "person must not be empty or blank; give a name, or do not set it"
        )
    try:
        re.compile(settings.exclude_pattern or "")
    except re.error as error:
        raise _BadSetting(["exclude_pattern"], f"not a regular expression ({error})") from None
    if reason := why_no_zone(settings.timezone):
        raise _BadSetting(["timezone"], reason)
    return settings


def attempt_cap(settings: Settings, warn: Callable[[str], None]) -> int:
    value = settings.compression.max_attempts
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        from decimal import Decimal

        with suppress(ArithmeticError):
            number = Decimal(value)
            if number.is_finite() and number == number.to_integral_value():
                return int(min(max(number, Decimal(_LEAST_ATTEMPTS)), Decimal(_MOST_ATTEMPTS)))
    warn(
        f"compression.max_attempts must be a whole number, not {value!r:.80}; using "
        f"{DEFAULT_ATTEMPTS}."
    )
    return DEFAULT_ATTEMPTS


def why_no_zone(name: Any) -> str | None:
    try:
        _ = Settings(timezone=name).zone
    except (KeyError, ValueError, OSError, TypeError):
        return f"give a name like Europe/Paris, not {name!r:.80}"
    return None


def _needs_no_conversion(name: str, value: object) -> bool:
    """For the settings that a coding agent's project usually has."""
    if name.endswith("_globs") and name in _LISTS:
        return isinstance(value, list) and all(isinstance(each, str) for each in value)
    if name in ("project", "person", "database", "exclude_pattern", "timezone"):
        return isinstance(value, str) and len(value) <= 200
    return name in ("solo", "mask_secrets", "brief_agent_on_talk") and isinstance(value, bool)


@cache
def _validator() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Settings)


def _converted(values: dict[str, Any]) -> Settings:
    from pydantic import ValidationError

    try:
        settings: Settings = _validator().validate_python(values)
    except ValidationError as error:
        where = (problem := error.errors()[0])["loc"]
        reason = problem["msg"].lower()
        if problem["type"] == "unexpected_keyword_argument":
            names = (each.name for each in fields(_GROUPS.get(str(where[0]), Settings)))
            reason = f"there is no such setting; choose from {', '.join(names)}"
        elif where[-1] not in ("database", "token_secret", "api_key"):
            reason += f", not {problem['input']!r:.80}"
        raise _BadSetting(where, reason) from None
    return settings


def _unpacked(name: str, value: object) -> object:
    """An environment variable gives a list as `a,b`, and a table as `name=value,name=value`."""
    if not isinstance(value, str) or name not in (*_LISTS, "gemini_channels"):
        return value
    parts = [part.strip() for part in value.split(",") if part.strip()]
    pairs = (part.partition("=") for part in parts)
    return parts if name in _LISTS else {key.strip(): each.strip() for key, _, each in pairs}


def _environment(group: type = Settings, prefix: str = _PREFIX) -> dict[str, Any]:
    """`compression.max_attempts` is VOICE_CONTEXT_COMPRESSION_MAX_ATTEMPTS."""
    values: dict[str, Any] = {}
    for name in (each.name for each in fields(group)):
        variable = prefix + name.upper()
        if name in _GROUPS:
            values[name] = _environment(_GROUPS[name], f"{variable}_")
        else:
            values[name] = os.environ.get(variable, "").strip()
    # A name that went missing must be refused, and not open the memory that has none.
    is_named = f"{prefix}PERSON" in os.environ
    return {
        name: value for name, value in values.items() if value or (name == "person" and is_named)
    }


def _read_table(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path):
        return {}
    import tomllib

    try:
        table = tomllib.loads(decode(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}. Fix or remove that file.") from None
    return {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
