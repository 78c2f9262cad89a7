"""Which draft, result or action a person means. `docs/recall.md` explains how."""

from voice_context._recall.references.resolver import Match, Resolver

__all__ = ["Match", "Resolver"]
