"""How many tokens a text takes."""

import re

# Each piece is about one token in common vocabularies. Real counts for English are a bit lower.
_PIECES = re.compile(r"[A-Z]?[a-z]{1,6}|[A-Z]{1,2}|[0-9]{1,2}|[^\sA-Za-z0-9]")


def count_tokens(text: str) -> int:
    """A cautious estimate: providers do not publish their voice models' tokenizers."""
    wide = (len(text.encode(errors="replace")) - len(text)) // 4  # CJK and emoji cost more.
    return max(len(_PIECES.findall(text)) + wide, -(-len(text) // 4))
