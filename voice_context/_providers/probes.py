"""What `doctor --model` says to a model of each protocol, and how it reads the answers."""

from collections.abc import Callable
from dataclasses import dataclass

from voice_context._base.errors import InputError
from voice_context._base.frame import framed
from voice_context._base.records import Json
from voice_context._providers.gemini_messages import silent_content
from voice_context._providers.machine import dig, message_item

DRAFT_NAME = "Marmalade"
_INJECTION = framed([f'Draft "{DRAFT_NAME}" (just now)'])


@dataclass(frozen=True)
class Script:
    opening: list[Json]
    is_ready: Callable[[Json], bool]
    say: Callable[[str], list[Json]]
    injection: Json
    is_reply: Callable[[Json], bool]
    words: Callable[[Json], str]
    is_done: Callable[[Json], bool]


def unknown(model: str) -> Script:
    raise InputError(f"There is no check for the protocol of {model!r:.80}.")


def gemini_live(model: str) -> Script:
    def words(message: Json) -> str:
        return dig(message, "serverContent", "outputTranscription").get("text") or ""

    def is_done(message: Json) -> bool:
        content = dig(message, "serverContent")
        status = content.get("interactionStatus")
        return status == "IDLE" or (bool(content.get("turnComplete")) and status != "IN_PROGRESS")

    setup = {
        "model": model if "/" in model else f"models/{model}",
        "generationConfig": {"responseModalities": ["AUDIO"]},
        "outputAudioTranscription": {},
    }
    return Script(
        opening=[{"setup": setup}],
        is_ready=lambda message: "setupComplete" in message,
        say=lambda text: [{"realtimeInput": {"text": text}}],
        injection=silent_content(_INJECTION),
        # Not a transcript, which can trail the reply before.
        is_reply=lambda message: "modelTurn" in dig(message, "serverContent"),
        words=words,
        is_done=is_done,
    )


def openai_realtime(model: str) -> Script:
    def say(text: str) -> list[Json]:
        content = [{"type": "input_text", "text": text}]
        item = {"type": "message", "role": "user", "content": content}
        return [{"type": "conversation.item.create", "item": item}, {"type": "response.create"}]

    def words(event: Json) -> str:
        has_words = str(event.get("type")).endswith(("transcript.delta", "text.delta"))
        return str(event.get("delta")) if has_words else ""

    return Script(
        opening=[],
        is_ready=lambda event: event.get("type") == "session.created",
        say=say,
        injection={
            "type": "conversation.item.create",
            "item": message_item("vc_probe", "system", _INJECTION),
        },
        is_reply=lambda event: event.get("type") == "response.created",
        words=words,
        is_done=lambda event: event.get("type") == "response.done",
    )
