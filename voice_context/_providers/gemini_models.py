"""What each Gemini Live model is known to take. The first pattern that fits decides."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from voice_context._settings import Channel


@dataclass(frozen=True)
class Capabilities:
    channel: Channel = "cautious"
    """`content`: silent `clientContent` mid-call. `cautious`: only setup and tool replies."""
    must_ask_to_block: bool = False
    """Its calls do not wait for their reply unless the declaration says so."""


_MODELS = {
    "gemini-3.8-live-extended-thinking*": Capabilities("content"),
    "gemini-3.8-live*": Capabilities("content", must_ask_to_block=True),
    "gemini-2.5-*": Capabilities("content"),
    "gemini-live-2.5-*": Capabilities("content"),
    # 3.1 is documented to take content, but has closed calls over it. Unknown models may too.
    "*": Capabilities("cautious"),
}


def capabilities(model: str, overrides: Mapping[str, Channel]) -> Capabilities:
    known = next(each for pattern, each in _MODELS.items() if fnmatchcase(model, pattern))
    chosen = (channel for pattern, channel in overrides.items() if fnmatchcase(model, pattern))
    return replace(known, channel=next(chosen, known.channel))
