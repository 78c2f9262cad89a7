"""The forgotten-draft story, played through the real API. It yields steps and prints nothing.

The talk is scripted. What the model is given is not: it is whatever the library returns.
"""

import json
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from voice_context._context import VoiceContext
from voice_context._session import Session
from voice_context._settings import Settings
from voice_context._times import Clock, utc_now

Actor = Literal["narrator", "person", "agent", "injection", "tool", "silence"]

_DRAFT = """\
Simpler pricing, starting Monday

We had five plans, and nobody could say which one they needed. From Monday there are two.

Solo is free for one person. Team is $12 a seat each month, with everything in it.

If you pay us today, your price stays as it is for a year. There is nothing you need to do."""


@dataclass(frozen=True, slots=True)
class Step:
    minute: int
    actor: Actor
    text: str
    given: str = ""
    """What the voice model receives at this step, if anything."""


def play() -> Iterator[Step]:
    start = utc_now()
    story = Story(lambda: start)
    with story.stage() as ctx:
        yield from story.steps(ctx)


class Story:
    def __init__(self, clock: Clock) -> None:
        """The story's time is `clock` plus the minutes that it has skipped."""
        self._clock = clock
        self._minute = 0

    def now(self) -> datetime:
        return self._clock() + timedelta(minutes=self._minute)

    @contextmanager
    def stage(self) -> Iterator[VoiceContext]:
        """A context of its own, deleted afterwards."""
        # As arguments, the defaults outrank the person's own settings.
        defaults = Settings.model_validate({}).model_dump()
        with (
            tempfile.TemporaryDirectory(prefix="voice-context-demo-") as folder,
            VoiceContext(Path(folder, "state"), clock=self.now, **defaults) as ctx,
        ):
            yield ctx

    def steps(self, ctx: VoiceContext) -> Generator[Step, None, None]:
        ctx.add_draft("Mini Draft A", summary="Blog post announcing the new pricing", text=_DRAFT)
        yield self._step("agent", 'Records the draft "Mini Draft A".')

        with ctx.session("demo") as call:
            self._minute = 1
            yield self._step("narrator", "A voice call starts.")
            yield self._injection(call)

            self._minute = 2
            yield self._say(call, "Draft A is good. I'll paste it into the blog later.")
            ctx.set_pending("Paste Mini Draft A", kind="paste", where="the blog editor")
            yield self._step("agent", "Records that a paste is waiting.")
            yield self._injection(call)
            yield from self._interlude(call, "drift")

            self._minute = 14
            yield self._step(
                "narrator", "Twelve minutes of other talk push the draft out of the model's window."
            )
            yield self._say(call, "Right, back to the post. Where was it going?")
            reply = call.tools.call("recent_context", {})
            asks = 'The model cannot place "the post", so it calls recent_context:'
            yield self._step("tool", asks, json.dumps(reply))
            yield from self._interlude(call, "answer")
            yield self._step("narrator", "Had it not asked, a timed refresh would have told it.")
            yield self._injection(call)

            self._minute = 15
            yield self._say(call, "Pasted, thanks.")
            ctx.clear_pending("done")
            yield self._step("agent", "Marks the paste as done.")
            yield self._injection(call)

            self._minute = 45
            ctx.add_result("Pricing page deployed", task_id="task-41")
            yield self._step("agent", "Records a result. Nobody has spoken for half an hour.")
            yield self._injection(call)
            yield from self._encore(ctx, call)

    def _interlude(self, call: Session, scene: str) -> Iterable[Step]:
        """Talk that the printed story only mentions."""
        return ()

    def _encore(self, ctx: VoiceContext, call: Session) -> Iterable[Step]:
        return ()

    def _step(self, actor: Actor, text: str, given: str = "") -> Step:
        return Step(self._minute, actor, text, given)

    def _say(self, call: Session, text: str) -> Step:
        call.add_turn("user", text)
        return self._step("person", f'"{text}"')

    def _injection(self, call: Session) -> Step:
        injection = call.injector.next_injection()
        if injection is None:
            return self._step("silence", "Nothing is injected while voice is idle: 0 tokens.")
        call.injector.confirm(injection)
        caption = f"Silent {injection.kind}, {injection.tokens} tokens:"
        return self._step("injection", caption, injection.text)
