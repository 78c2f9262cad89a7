"""Session memory for live voice assistants.

The names in `__all__` are the public API. Modules that start with an underscore are private.
"""

# Hooks import this package on every tool call of a coding agent, so it loads nothing until asked.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from voice_context._api.context import VoiceContext
    from voice_context._api.session import Injector, Session, Tools
    from voice_context._base.errors import InputError, StoreError, VoiceContextError
    from voice_context._base.records import Event, Hit, Injection, Item, Turn
    from voice_context._engines.engine import ContextEngine
    from voice_context._engines.turn_budget import TurnBudget
    from voice_context._live.call import LiveCall
    from voice_context._remote.context import RemoteContext
    from voice_context._sidecar.relay.sideband import attach

__all__ = [
    "ContextEngine",
    "Event",
    "Hit",
    "Injection",
    "Injector",
    "InputError",
    "Item",
    "LiveCall",
    "RemoteContext",
    "Session",
    "StoreError",
    "Tools",
    "Turn",
    "TurnBudget",
    "VoiceContext",
    "VoiceContextError",
    "attach",
]

_HOMES = {
    "ContextEngine": "_engines.engine",
    "Event": "_base.records",
    "Hit": "_base.records",
    "Injection": "_base.records",
    "Injector": "_api.session",
    "InputError": "_base.errors",
    "Item": "_base.records",
    "LiveCall": "_live.call",
    "RemoteContext": "_remote.context",
    "Session": "_api.session",
    "StoreError": "_base.errors",
    "Tools": "_api.session",
    "Turn": "_base.records",
    "TurnBudget": "_engines.turn_budget",
    "VoiceContext": "_api.context",
    "VoiceContextError": "_base.errors",
    "attach": "_sidecar.relay.sideband",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
