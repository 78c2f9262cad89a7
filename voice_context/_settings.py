"""Configuration: arguments, then `VOICE_CONTEXT_*`, then `voice-context.toml`."""

import os
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator

from voice_context._errors import InputError
from voice_context._locate import SETTINGS_FILE
from voice_context._text import decode

_PREFIX = "VOICE_CONTEXT_"

Channel = Literal["content", "cautious"]


class Compression(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    engine: str = "lossless"
    max_attempts: Any = 3  # Never refused: the attempt budget clamps it, or falls back.
    context_tokens: int = Field(default=32_000, ge=200)
    threshold: float = Field(default=0.75, gt=0, le=1)
    deadline_seconds: float = Field(default=2, gt=0)


class Summariser(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    url: str | None = None
    model: str = "default"
    api_key: SecretStr | None = None
    timeout_seconds: float = Field(default=60, gt=0)


class Settings(BaseModel):
    """docs/settings.md explains each one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    window_size: int = Field(default=3, ge=1, le=50)
    mask_secrets: bool = True
    budget_tokens: int = Field(default=300, ge=120)
    refresh_seconds: float = Field(default=480, gt=0)
    refresh_turns: int = Field(default=40, ge=1)
    idle_seconds: float = Field(default=300, gt=0)
    handover_seconds: float = Field(default=1800, ge=0, le=1e9)
    handover_tokens: int = Field(default=500, ge=0)
    semantic: bool = False
    semantic_model: str = Field(default="Xenova/all-MiniLM-L6-v2", min_length=1)
    gemini_channels: dict[str, Channel] = {}
    retention_days: float | None = Field(default=None, gt=0, le=15_000)
    project: str | None = Field(default=None, max_length=200)
    draft_globs: list[str] | None = None
    ignore_globs: list[str] = []
    result_globs: list[str] | None = None
    exclude_pattern: str | None = None
    brief_agent_on_talk: bool = True
    compression: Compression = Compression()
    summariser: Summariser = Summariser()

    @field_validator("draft_globs", "ignore_globs", "result_globs", mode="before")
    @classmethod
    def _list(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return [each.strip() for each in value.split(",") if each.strip()]

    @field_validator("exclude_pattern")
    @classmethod
    def _pattern(cls, value: str | None) -> str | None:
        try:
            re.compile(value or "")
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return value

    @field_validator("gemini_channels", mode="before")
    @classmethod
    def _pairs(cls, value: object) -> object:
        """An environment variable gives a table as `name=value,name=value`."""
        if not isinstance(value, str):
            return value
        pairs = (pair.partition("=") for pair in value.split(",") if pair.strip())
        return {name.strip(): each.strip() for name, _, each in pairs}


_GROUPS: dict[str, type[BaseModel]] = {"compression": Compression, "summariser": Summariser}


# pydantic-settings does this too, but importing it would slow every hook that writes.
def load_settings(directory: Path, arguments: dict[str, Any]) -> Settings:
    path = directory.parent / SETTINGS_FILE
    given = {name: value for name, value in arguments.items() if value is not None}
    layers = {str(path): _read(path), "the environment": _environment(), "the arguments": given}
    values: dict[str, Any] = {}
    for layer in layers.values():
        for name, value in layer.items():
            merges = (
                name in _GROUPS and isinstance(value, dict) and isinstance(values.get(name), dict)
            )
            values[name] = values[name] | value if merges else value
    try:
        return Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        top, name = str(problem["loc"][0]), ".".join(map(str, problem["loc"]))
        origin = next(origin for origin in reversed(layers) if top in layers[origin])
        if origin == "the environment":
            origin = _PREFIX + (name if top in _GROUPS else top).replace(".", "_").upper()
        if problem["type"] == "extra_forbidden":
            names = _GROUPS.get(top, Settings).model_fields
            reason = f"there is no such setting; choose from {', '.join(names)}"
        else:
            reason = f"{problem['msg'].lower()}, not {problem['input']!r:.80}"
        raise InputError(f"Bad setting {name!r} in {origin}: {reason}.") from None


def _environment(model: type[BaseModel] = Settings, prefix: str = _PREFIX) -> dict[str, Any]:
    """`compression.max_attempts` is VOICE_CONTEXT_COMPRESSION_MAX_ATTEMPTS."""
    values: dict[str, Any] = {}
    for name in model.model_fields:
        variable = prefix + name.upper()
        if name in _GROUPS:
            inner = _environment(_GROUPS[name], f"{variable}__")
            values[name] = inner | _environment(_GROUPS[name], f"{variable}_")
        else:
            values[name] = os.environ.get(variable, "").strip()
    return {name: value for name, value in values.items() if value}


def _read(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path):
        return {}
    import tomllib

    try:
        table = tomllib.loads(decode(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}. Fix or remove that file.") from None
    return {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
