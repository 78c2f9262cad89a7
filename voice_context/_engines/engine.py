"""What a context engine must provide."""

from abc import ABC, abstractmethod
from typing import Any

from voice_context._base.records import Json


class ContextEngine(ABC):
    """Decides when and how a list of OpenAI chat-style messages is made shorter.

    Methods run on worker threads, under `compression.deadline_seconds`. One that raises, is late
    or returns nonsense is reported, and the built-in engine takes that step instead.
    """

    threshold_tokens: int = 24_000
    """The prompt size at which to compact. Set from the settings before a session starts."""

    @abstractmethod
    def update_from_response(self, usage: Json) -> None:
        """Learn what the last request cost: the provider's `usage`, as a dict."""

    @abstractmethod
    def should_compress(self, prompt_tokens: int) -> bool:
        """Whether a prompt of this size needs compacting."""

    @abstractmethod
    def compress(self, messages: list[Any], current_tokens: int) -> list[Any]:
        """Return a shorter list, with each tool call and its result both kept or both dropped.

        `messages` is a copy. After an overflow this is called even below the threshold.
        """

    def should_compress_preflight(self, messages: list[Any]) -> bool:
        """Ask for one pass at the start of a turn, although the prompt is below the threshold."""
        return False

    def get_tool_schemas(self) -> list[Json]:
        """Tools to add to the session's: `name`, `description` and JSON Schema `parameters`."""
        return []

    def handle_tool_call(self, name: str, arguments: Json) -> Json:
        """Answer a call to one of those tools with a JSON-ready dict."""
        raise NotImplementedError(f"{type(self).__name__} does not handle {name}")

    def on_session_start(self, session_id: str) -> None:
        """Called before anything else in a session."""
        return

    def on_session_end(self, session_id: str) -> None:
        """Called when the session is closed."""
        return

    def on_session_reset(self, session_id: str) -> None:
        """Drop what is remembered: the context was reset, or something was forgotten."""
        return
