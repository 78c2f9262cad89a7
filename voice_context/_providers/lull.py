"""When a conversation has fallen quiet enough for the model to speak unasked."""

from collections.abc import Callable

PAUSE_SECONDS = 2  # After any sound, so that the person has the first chance to speak.
REPLY_SECONDS = 15  # A reply that has not begun by then is not coming.
_RETRY_SECONDS = 10


class Lull:
    """It keeps the times. Whether someone is speaking right now is for its host to know."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now, self._sound_until = now, now()
        self._reply_by = self._retry_at = 0.0
        self._failures = 0

    @property
    def has_come(self) -> bool:
        return self._now() >= max(self._sound_until + PAUSE_SECONDS, self._reply_by, self._retry_at)

    def sound(self, seconds: float = 0) -> None:
        """Something is heard now, or will play for this long after all that is playing."""
        self._sound_until = max(self._sound_until, self._now()) + seconds

    def cut(self) -> None:
        """What was still to be played will not be."""
        self._sound_until = self._now()

    def expect_reply(self, seconds: float = REPLY_SECONDS) -> None:
        self._reply_by = self._now() + seconds

    def replied(self) -> None:
        self._reply_by = 0
        self.sound()

    def failed(self) -> None:
        """Each wait is twice the last, as a try may be billed."""
        self._retry_at = self._now() + _RETRY_SECONDS * 2**self._failures
        self._failures += 1

    def succeeded(self) -> None:
        self._failures, self._retry_at = 0, 0
