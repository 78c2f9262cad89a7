"""Whose words a prompt is. Agents add context to the person's, and also prompt themselves."""

import re

# Left for `re` to compile when needed. No name of HTML's has a hyphen or an underscore.
_OURS = r"(?s)\s*<hook_context>.*?</hook_context>"
_CONTEXT = (
    r"(?s)\s*<((?:system|ide|local)[-_][\w-]+|[\w-]+[-_](?:context|reminder))\b[^>]*>.*?</\1>"
)
_NOTICES = (
    r"<[\w-]+[-_](?:notification|message)\b",
    r".*:\s*\n<[\w-]*(?:session|agent|task|teammate)[-_](?:notification|message)\b",
    r"<system[-_]",
    r"(?s)<(?!user)([a-z]+[-_][\w-]+)\b.*</\1>$",
    r"\[(?:(?i:system)\b|[A-Z _-]*(?:NOTIFICATION|SUBAGENT|AUTOMATED)|IMPORTANT: Background)",
)


def without_briefing(prompt: str) -> str:
    """Gemini hands ours back."""
    block = re.match(_OURS, prompt) if "<hook_context>" in prompt else None
    return prompt[block.end() :] if block else prompt


def persons_words(prompt: str) -> str | None:
    """None for a notice, such as a subagent's report or another session's message."""
    words = prompt.strip()
    while words.startswith("<") and (block := re.match(_CONTEXT, words)):
        words = words[block.end() :].lstrip()
    has_label = "<" in words[:200] or words.startswith("[")
    is_notice = has_label and any(re.match(notice, words) for notice in _NOTICES)
    return None if is_notice or (prompt.strip() and not words) else words
