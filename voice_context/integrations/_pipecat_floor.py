"""Who has the floor in a Pipecat pipeline, by the frames that leave its LLM service."""

import asyncio

from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    Frame,
    FunctionCallResultFrame,
    InterruptionFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    TranscriptionFrame,
    TTSAudioRawFrame,
    TTSTextFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
)

from voice_context._base.background import is_set_within
from voice_context._providers.lull import REPLY_SECONDS, Lull

_AFTER_TRANSCRIPT_SECONDS = 5  # Not the whole wait for a reply, as a transcript can trail that.


class Floor:
    def __init__(self, lull: Lull) -> None:
        self.lull = lull
        self._user_speaks = self._bot_speaks = self._is_generating = self._has_words = False
        self._over = asyncio.Event()

    @property
    def is_free(self) -> bool:
        is_taken = self._user_speaks or self._bot_speaks or self._is_generating
        return self.lull.has_come and not is_taken

    def observe(self, frame: Frame) -> None:
        match frame:
            case TTSAudioRawFrame() | LLMTextFrame() | TTSTextFrame():
                self._has_words |= not self._over.is_set()
            case UserStartedSpeakingFrame():
                self._user_speaks = True
                self._over.set()
            case UserStoppedSpeakingFrame():
                self._user_speaks = False
                self.lull.expect_reply()
            case TranscriptionFrame() if self.lull.has_come:
                self.lull.expect_reply(_AFTER_TRANSCRIPT_SECONDS)
            case FunctionCallResultFrame():
                self.lull.expect_reply()
            case BotStartedSpeakingFrame() | BotStoppedSpeakingFrame():
                self._bot_speaks = isinstance(frame, BotStartedSpeakingFrame)
                self.lull.sound()
            case LLMFullResponseStartFrame():
                self._is_generating = True
            case InterruptionFrame():
                self._is_generating = False
                self.lull.expect_reply()
                self._over.set()
            case LLMFullResponseEndFrame():
                self._is_generating = False
                self.lull.replied()
                self._over.set()

    def take(self) -> None:
        """For a reply that we are about to ask for."""
        self._has_words = False
        self._over.clear()
        self.lull.expect_reply()

    @property
    def is_ours(self) -> bool:
        return not self._over.is_set()

    async def has_spoken(self) -> bool:
        """Once that reply is over: whether it got as far as a word."""
        await is_set_within(self._over, 2 * REPLY_SECONDS)
        if self._has_words:
            self.lull.succeeded()
        else:
            self.lull.failed()
        return self._has_words
