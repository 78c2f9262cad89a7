"""The injections that we have sent on a connection, and that the provider may yet refuse."""

from collections.abc import Callable

from voice_context._base.recent import Recent
from voice_context._base.records import Injection

BLAME_SECONDS = 10
"""A connection that breaks later than this after an injection did not break on it."""


class Receipts:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._awaited: Recent[str, tuple[Injection, float]] = Recent(100)

    def sent(self, injection: Injection | None, *names: str) -> None:
        """Each of the `names` is that of a piece of it, as the provider's answer will give it."""
        if injection:
            for name in names or [str(id(injection))]:
                self._awaited[name] = injection, self._now()

    def taken(self, name: object) -> None:
        self._awaited.pop(str(name), None)

    def all_taken(self) -> None:
        """For a provider that acknowledges nothing, but has gone on with the call."""
        self._awaited.clear()

    def refused(self, name: object) -> Injection | None:
        """The injection that this is a piece of, unless another piece was refused before."""
        injection, _ = self._awaited.get(str(name), (None, 0))
        for piece in [each for each, (of, _) in self._awaited.items() if of is injection]:
            del self._awaited[piece]
        return injection

    def outstanding(self) -> list[Injection]:
        """Those that were sent just now, and of which the provider has given no sign."""
        since = self._now() - BLAME_SECONDS
        return [*{id(each): each for each, at in self._awaited.values() if at > since}.values()]
