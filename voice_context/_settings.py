"""Configuration: arguments, then `VOICE_CONTEXT_*`, then `voice-context.toml`."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from voice_context._errors import InputError
from voice_context._locate import SETTINGS_FILE
from voice_context._text import decode

_PREFIX = "VOICE_CONTEXT_"

Channel = Literal["content", "cautious"]


class Settings(BaseModel):
    """docs/settings.md explains each one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    window_size: int = Field(3, ge=1, le=50)
    mask_secrets: bool = True
    budget_tokens: int = Field(300, ge=120)
    refresh_seconds: float = Field(480, gt=0)
    refresh_turns: int = Field(40, ge=1)
    idle_seconds: float = Field(300, gt=0)
    handover_seconds: float = Field(1800, ge=0, le=1e9)
    handover_tokens: int = Field(500, ge=0)
    semantic: bool = False
    semantic_model: str = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    gemini_channels: dict[str, Channel] = {}

    @field_validator("gemini_channels", mode="before")
    @classmethod
    def _pairs(cls, value: object) -> object:
        """An environment variable gives a table as `name=value,name=value`."""
        if not isinstance(value, str):
            return value
        pairs = (pair.partition("=") for pair in value.split(",") if pair.strip())
        return {name.strip(): each.strip() for name, _, each in pairs}


# pydantic-settings does this too, but importing it would nearly double the cost of a hook.
def load_settings(directory: Path, arguments: dict[str, Any]) -> Settings:
    path = directory.parent / SETTINGS_FILE
    environment = {
        name: value.strip()
        for name in Settings.model_fields
        if (value := os.environ.get(_PREFIX + name.upper()))
    }
    values = {**_read(path), **environment, **arguments}
    try:
        return Settings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        origin = (
            "the arguments"
            if name in arguments
            else _PREFIX + name.upper()
            if name in environment
            else path
        )
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            reason = f"there is no such setting; choose from {', '.join(Settings.model_fields)}"
        else:
            reason = f"{problem['msg'].lower()}, not {problem['input']!r:.80}"
        raise InputError(f"Bad setting {name!r} in {origin}: {reason}.") from None


def _read(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path):
        return {}
    import tomllib

    try:
        table = tomllib.loads(decode(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}. Fix or remove that file.") from None
    return {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
