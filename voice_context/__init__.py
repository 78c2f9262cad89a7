"""Session memory for live voice assistants.

The names in `__all__` are the public API. Modules that start with an underscore are private.
"""

# Hooks import this package on every tool call of a coding agent, so it loads nothing until asked.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from voice_context._compaction.attempts import TurnBudget
    from voice_context._compaction.engine import ContextEngine
    from voice_context._context import VoiceContext
    from voice_context._errors import InputError, StoreError, VoiceContextError
    from voice_context._records import Event, Hit, Item, Turn
    from voice_context._remote.context import RemoteContext
    from voice_context._session import Session
    from voice_context._voice.injector import Injection, Injector
    from voice_context._voice.tools import Tools

__all__ = [
    "ContextEngine",
    "Event",
    "Hit",
    "Injection",
    "Injector",
    "InputError",
    "Item",
    "RemoteContext",
    "Session",
    "StoreError",
    "Tools",
    "Turn",
    "TurnBudget",
    "VoiceContext",
    "VoiceContextError",
]

_HOMES = {
    "ContextEngine": "_compaction.engine",
    "Event": "_records",
    "Hit": "_records",
    "Injection": "_voice.injector",
    "Injector": "_voice.injector",
    "InputError": "_errors",
    "Item": "_records",
    "RemoteContext": "_remote.context",
    "Session": "_session",
    "StoreError": "_errors",
    "Tools": "_voice.tools",
    "Turn": "_records",
    "TurnBudget": "_compaction.attempts",
    "VoiceContext": "_context",
    "VoiceContextError": "_errors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
