"""Which draft, result or action a person means.

`phrase` reads what is asked for, `index` holds the items as words, `scoring` says how well each
fits, and `resolver` decides. A model acts on a `match`, so a doubtful case is `ambiguous` or
`none`, and the model chooses among the candidates.
"""

from voice_context._recall.references.resolver import Match, Resolver

__all__ = ["Match", "Resolver"]
