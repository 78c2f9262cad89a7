"""Gemini Live's transcripts as turns. They come as fragments, with no ids and in no set order."""

from voice_context._providers.gemini_frames import get
from voice_context._providers.machine import Effect, Memory, Said, objects
from voice_context._records import Json

_SILENCE_SECONDS = 15  # After which speech that got no reply is a turn by itself.


class Transcript:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._prompt = self._spoken = self._written = ""
        # Heard during the reply: the end of the prompt, or the user breaking in.
        self._undecided = ""
        self._prompt_finished = self._prompt_is_late = self.is_interrupted = False
        self._prompt_at = self._heard_at = 0.0
        self._reply_at: float | None = None

    def typed(self, text: str) -> None:
        if self._reply_at is None:
            self._heard(f" {text}", finished=True)
        else:  # Unlike a transcript it is never late, so it belongs to the next exchange.
            self._settle()
            self._undecided += f" {text}"
            self._prompt_finished, self._heard_at = True, self._memory.now()

    def hear(self, content: Json) -> list[Effect]:
        if heard := get(content, "inputTranscription"):
            self._heard(heard.get("text") or "", finished=bool(heard.get("finished")))
        parts = objects(get(content, "modelTurn", "parts"))
        spoken = get(content, "outputTranscription", "text") or ""
        if parts or spoken:
            if self._reply_at is None:
                self._reply_at, self._prompt_is_late = self._memory.now(), not self._prompt
            self._spoken += spoken
            self._written += "".join(p.get("text") or "" for p in parts if not p.get("thought"))
            if self._prompt_is_late and not self.is_interrupted:
                self._settle()
        self.is_interrupted |= bool(content.get("interrupted"))
        return self._exchange() if get(content, "turnComplete") else []

    def _heard(self, text: str, *, finished: bool) -> None:
        self._heard_at = self._memory.now()
        if self._reply_at is not None:
            self._undecided += text
            if finished and not self._prompt and not self.is_interrupted:
                self._settle()
                self._prompt_finished = True
            return
        if not self._prompt:
            self._prompt_at = self._heard_at
        self._prompt += f" {text}" if self._prompt_finished else text
        self._prompt_finished = finished

    def _settle(self) -> None:
        """The model went on, so what was heard meanwhile is the tail of its prompt."""
        if not self._prompt_finished and self._undecided:
            if not self._prompt:
                self._prompt_at = self._reply_at or self._heard_at
            self._prompt, self._undecided = self._prompt + self._undecided, ""

    def _exchange(self) -> list[Effect]:
        if not self.is_interrupted:
            self._settle()
        turns: list[Effect] = [Said("user", " ".join(self._prompt.split()), self._prompt_at)]
        if self._reply_at is not None:
            reply = (self._spoken or self._written).strip()
            turns.append(Said("assistant", reply, self._reply_at, self.is_interrupted))
        self._prompt, self._prompt_at = self._undecided, self._memory.now()
        self._undecided = self._spoken = self._written = ""
        self._reply_at, self._prompt_finished, self.is_interrupted = None, False, False
        return [turn for turn in turns if isinstance(turn, Said) and turn.text]

    def tick(self) -> list[Effect]:
        silent = self._memory.now() - self._heard_at > _SILENCE_SECONDS
        return self._exchange() if self._prompt and self._reply_at is None and silent else []

    def finish(self) -> list[Effect]:
        self.is_interrupted = self._reply_at is not None
        return self._exchange() + self._exchange()
