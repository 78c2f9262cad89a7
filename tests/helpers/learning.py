"""A learning model that answers from a script, and calls for it to read."""

import json
import re
from collections import deque


class Scripted:
    """An answer is text, an exception to raise, or a function of the prompt."""

    def __init__(self):
        self.answers, self.prompts = deque(), []

    def will(self, *changes, summary="A call."):
        added = [each for each in changes if "text" in each]
        retracted = [each for each in changes if each not in added]
        self.answers.append(json.dumps({"add": added, "retract": retracted, "summary": summary}))

    def __call__(self, prompt, max_tokens):
        self.prompts.append(prompt)
        answer = self.answers.popleft() if self.answers else '{"summary": "Nothing new."}'
        if isinstance(answer, Exception):
            raise answer
        return answer(prompt) if callable(answer) else answer


def add(text, quote, **more):
    return {"text": text, "quote": quote, **more}


def retract(note, quote):
    return {"note": note, "quote": quote}


def part(prompt, tag):
    return re.search(f"<{tag}>(.*)</{tag}>", prompt, re.DOTALL)[1]


def say(call, clock, *texts):
    """The assistant speaks first."""
    turns = []
    for n, text in enumerate(texts):
        clock.advance(seconds=10)
        turns.append(call.add_turn("user" if n % 2 else "assistant", text))
    return turns


def talk(ctx, clock, *texts, id=None):
    """A whole call, an hour after the last, and what is learned from it."""
    clock.advance(hours=1)
    with ctx.session(id) as call:
        turns = say(call, clock, *texts)
    ctx.compact()
    return turns


def standing(ctx):
    return [note["text"] for note in ctx.recent_context().get("notes", [])]


def told(ctx, about=None):
    with ctx.session() as call:
        injection = call.injector.current_block(about) if about else call.injector.next_injection()
    return injection.text if injection else ""
