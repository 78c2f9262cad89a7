"""An engine that keeps the last two user turns and drops the rest.

pip install ./examples/engine
export VOICE_CONTEXT_COMPRESSION_ENGINE=last-turns
"""

from typing import Any

from voice_context import ContextEngine


class LastTurnsEngine(ContextEngine):
    def __init__(self) -> None:
        self.dropped = 0

    def update_from_response(self, usage: dict[str, Any]) -> None:
        pass

    def should_compress(self, prompt_tokens: int) -> bool:
        return prompt_tokens >= self.threshold_tokens

    def compress(self, messages: list[Any], current_tokens: int) -> list[Any]:
        # Cutting only in front of a user message never parts a tool call from its result.
        starts = [
            place
            for place, message in enumerate(messages)
            if isinstance(message, dict) and message.get("role") == "user"
        ]
        if len(starts) <= 2:
            return messages
        self.dropped += starts[-2] - starts[0]
        return messages[: starts[0]] + messages[starts[-2] :]

    def get_tool_schemas(self) -> list[dict[str, Any]]:
        return [{"name": "count_dropped", "description": "How many earlier messages are gone."}]

    def handle_tool_call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"dropped": self.dropped}

    def on_session_reset(self, session_id: str) -> None:
        self.dropped = 0
