"""Which draft, result or action a person means. `docs/references.md` explains how."""

from voice_context._recall.references.choosing import Match
from voice_context._recall.references.resolver import Resolver

__all__ = ["Match", "Resolver"]
