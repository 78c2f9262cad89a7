"""`voice-context demo`: the forgotten-draft story, printed or played into the page.

The talk is scripted. What the model is given is not: it is whatever the library returns.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import orjson
import typer

from voice_context._base.frame import CLOCK
from voice_context._base.records import Role
from voice_context._base.times import utc_now
from voice_context._cli.common import open_browser

Actor = Literal["narrator", "user", "assistant", "agent", "injection", "tool", "silence"]

_LAST_MINUTE = 46
_DAY_MINUTES = 24 * 60
_SHORTEST_PAUSE_SECONDS = 0.05  # The story's end is a loop.
_ROLES: tuple[Role, Role] = ("user", "assistant")
_SPEAKERS = {
    "narrator": ("", "italic"),
    "user": ("Person", "cyan"),
    "assistant": ("Voice model", "magenta"),
    "agent": ("Coding agent", "green"),
    "injection": ("Voice model", "magenta"),
    "tool": ("Voice model", "magenta"),
    "silence": ("Voice model", "magenta"),
}
_INTRODUCTION = (
    "A person talks to a voice model while a coding agent does the work. The talk is scripted; "
    "the boxes hold what the library really gives the model. Your own state is not touched."
)
_PLAYING = """\
The forgotten draft is playing at {url}
The talk is scripted, and your own state is not touched. Ctrl+C stops it.
"""
_NEXT = """
Try it in two terminals (in a checkout, `source .venv/bin/activate` first):
  voice-context watch
  voice-context draft "Draft A" --summary "The pricing post"
"""
_DRAFT = """\
Simpler pricing, starting Monday

We had five plans, and nobody could say which one they needed. From Monday there are two.

Solo is free for one person. Team is $12 a seat each month, with everything in it.

If you pay us today, your price stays as it is for a year. There is nothing you need to do."""

# Just long enough to be summarised, so that the page has a summary to show. The two take turns.
_YESTERDAY = """\
I want to sort out the pricing this week. Five plans is too many, and half of our support mail \
is people asking which one they need.
Then let's start from what people buy. Nearly everyone is on the cheapest plan or the middle one, \
and the other three together bring in less than a tenth of the revenue.
So we decided on two plans, Solo and Team. Solo stays free, because that is how most teams find \
us in the first place.
That leaves the price of Team. The middle plan is ten dollars a seat today, and the one above it \
is nineteen. Folding them together argues for something in between.
Let's go with twelve dollars a seat for Team. Fifteen would look like a rise to most customers, \
and I would rather have the volume.
Twelve it is. What should happen to the people who pay today? Some would pay a little more under \
the new plans, and a few would pay a good deal less.
Existing customers keep their price for a year. Anyone who would pay less should be moved at \
once, without having to ask us for it.
That is generous, and easy to explain in one sentence. It does mean that billing has to carry the \
old plans for another twelve months, hidden from the pricing page.
That's fine. What worries me more is the annual invoices. Some of those renew in the first week, \
and I don't want anyone surprised by a different number.
The coding agent could list every account that renews in the next thirty days, with the old and \
the new amount side by side, so that you can read it before anything is sent.
Good, have it do that. And we need a blog post. Keep it short, with no talk of exciting journeys. \
Say what changes, when, and that nobody has to do anything.
Understood: a short post with the two plans, the date and the promise to existing customers. Do \
you want the email to customers to go out before the post or after it?
The email goes out first, on Monday morning. Customers should hear it from us before they see it \
on the blog or anywhere else.
Then the order is the email, the pricing page, and the post. The page should be live before \
either of the others links to it, so it may be safer to deploy it the evening before.
Agreed, the page is deployed first. There is also the comparison table, which has forty rows. \
I doubt that anyone has ever read to the bottom of it.
With two plans, most of those rows would say the same thing twice. Six would cover the real \
differences: seats, shared projects, history, roles, single sign-on and support.
Cut the table to six rows, then. Put the rest in the docs, for the people who have to fill in a \
procurement form and need every last detail.
I'll pass that on. One thing is still open: the discount for schools and charities was tied to a \
plan that is going away, and about sixty accounts use it.
Keep the discount, at half the price of Team. It costs us very little, and those are some of the \
nicest people who write to us.
Half price for schools and charities. Should they have to apply for it as they do now, or is an \
address at a school enough to get it automatically?
They should still apply, but make the form shorter. Name, organisation and a link will do. We can \
tighten it later if somebody abuses it.
A form with three fields, then. The help centre also has eleven articles that mention the old \
plans by name, and they will be wrong from the moment that the page changes.
Those have to be updated before Monday. Ask the agent to find them all and propose the edits in \
one go, so that I only have to review it once.
It will be one change to review. Do you want to measure anything in particular afterwards, so \
that we can tell whether the simpler page has worked?
Two things: how many trials turn into Team, and how much mail we get about choosing a plan. If \
the second doesn't drop, we have missed the point.
Both are easy to count, and we have three months of figures to compare them with. I would wait \
four weeks before reading much into either of them.
Four weeks is fine. Remind me then, and we'll look at whether twelve dollars was the right \
number.
I will. So that is the post, the email to customers, the shorter table, the form for charities \
and the help centre. I'll hand all five to the coding agent now, and tell you about each of them \
as soon as it is ready for you to read.""".splitlines()


class Step(NamedTuple):
    minute: int
    actor: Actor
    text: str
    given: str = ""
    """What the voice model receives at this step, if anything."""


class Story:
    """It has a context of its own, which `close` deletes, and a call."""

    def __init__(self) -> None:
        from tempfile import TemporaryDirectory

        from voice_context._api.context import ContextOf
        from voice_context._api.parts import Parts
        from voice_context._base.background import shared
        from voice_context._base.settings import Settings

        # None of the person's own are read: they may name a database, or a model that is billed.
        self.settings = Settings(solo=True)
        self._minute = 0
        with ExitStack() as stack:
            state = Path(stack.enter_context(TemporaryDirectory(prefix="voice-context-")), "state")
            parts = Parts(state, self.settings, self._now, None, None, shared)
            self.ctx = stack.enter_context(ContextOf(parts))
            self._call = stack.enter_context(self.ctx.session("demo"))
            self.close = stack.pop_all().close

    def record_yesterday(self) -> None:
        start = utc_now() - timedelta(hours=26)
        for minute, (role, text) in enumerate(zip(cycle(_ROLES), _YESTERDAY)):
            self.ctx.add_turn(role, text, "yesterday", at=start + timedelta(minutes=minute))
        decided = start + timedelta(minutes=30)
        self.ctx.add_note("Team costs $12 a seat", "price of Team", at=decided)
        self.ctx.compact()

    def steps(self) -> Iterator[Step]:
        ctx = self.ctx
        promise, yesterday = "Old prices stay for a year", self._now() - timedelta(days=1)
        ctx.add_draft("Customer email", promise, text=promise, at=yesterday)
        yield self._step("narrator", "A voice call starts. One draft is left from yesterday.")
        yield self.injection()

        self._minute = 1
        refusal = "Refuses a refund on last year's invoice"
        ctx.add_draft("Reply to Dana", refusal, text="Dana, we cannot refund a year already used.")
        yield self._step("agent", 'Records the draft "Reply to Dana".')
        yield self.injection()
        yield self._say("user", "Ouch. Let's call that the grumpy one.")
        yield self._say("assistant", "The grumpy one it is.")

        self._minute = 4
        ctx.add_draft("Pricing FAQ", "Eight questions on the two plans")
        ctx.add_draft("Help centre edits", "Takes the old plans out of eleven articles")
        ctx.add_draft("Charity form", "Three fields, to apply for half price")
        ctx.add_draft("Mini Draft A", "Blog post announcing the new pricing", text=_DRAFT)
        ctx.set_pending("Paste Mini Draft A", kind="paste", where="the blog editor")
        yield self._step("agent", "Records four more drafts, and that a paste is waiting.")
        yield self.injection()

        self._minute = 20
        gone = "By now the model has forgotten Dana, and the file lists only three newer drafts."
        yield self._step("narrator", gone)
        yield self._say("user", "Back to the grumpy one. Who was it for?")
        reply = self._call.tools.call("recent_context", {"about": "the grumpy one"}, compact=True)
        asks = 'The model calls recent_context(about="the grumpy one"):'
        yield self._step("tool", asks, orjson.dumps(reply).decode())
        yield self._say("assistant", "For Dana. It refuses the refund.")
        yield self._step("narrator", "Had it not asked, a timed refresh would have told it.")
        yield self.injection()

        self._minute = 21
        yield self._say("user", "That can wait. I've pasted the post.")
        ctx.clear_pending("done")
        yield self._step("agent", "Marks the paste as done.")
        yield self.injection()

        self._minute = 45
        ctx.add_result("Pricing page deployed", task_id="task-41")
        ctx.set_pending("Review the customer email", kind="review", where="the mail tool")
        yield self._step("agent", "Records a result and a review. Nobody has spoken for a while.")
        yield self.injection()

        self._minute = _LAST_MINUTE
        yield self._say("user", "I'm back. What's left?")
        yield self.injection()
        yield self._say("assistant", "The page is live. Only the customer email is left.")
        yield self._say("user", "Good. Book my flight to Lisbon for the launch, on the aisle.")
        yield self._say("assistant", "Done. You have seat 23C on flight TP1351, leaving at 9:40.")
        yield self._say("user", "Haha, I can't wait! Thanks, bye.")

    def later_call(self) -> Iterator[Step]:
        """It goes on after `steps`, past the present, so the page does not play it."""
        self._call.close()
        self._minute += 3 * _DAY_MINUTES
        with self.ctx.session() as self._call:
            yield self._step(
                "narrator", "Three days later, a new call. Nobody wrote the flight down."
            )
            yield self.injection()
            yield self._say("user", question := "Which seat am I in?")
            if block := self._call.injector.current_block(question):
                caption = "A host that builds each prompt gets a block instead. It ends:"
                yield self._step("injection", caption, block.text[block.text.index(CLOCK) :])
            yield self._say("assistant", "Seat 23C, on the 9:40 to Lisbon.")

    def injection(self) -> Step:
        injection = self._call.injector.next_injection()
        if injection is None:
            return self._step("silence", "Nothing is injected while voice is idle: 0 tokens.")
        self._call.injector.confirm(injection)
        caption = f"Silent {injection.kind}, about {injection.tokens} tokens:"
        return self._step("injection", caption, injection.text)

    def _step(self, actor: Actor, text: str, given: str = "") -> Step:
        return Step(self._minute, actor, text, given)

    def _say(self, role: Role, text: str) -> Step:
        self._call.add_turn(role, text)
        return self._step(role, f'"{text}"')

    def _now(self) -> datetime:
        """The story ends in the present, where the page carries on."""
        return utc_now() - timedelta(minutes=_LAST_MINUTE - self._minute)


def demo(
    page: Annotated[
        bool, typer.Option("--page", help="Play it into the page of a temporary sidecar.")
    ] = False,
    pace: Annotated[
        float, typer.Option(min=0, max=60, metavar="SECONDS", help="Between steps, with --page.")
    ] = 2,
) -> None:
    """Play the forgotten-draft story. It needs no API key."""
    if page:
        _play_into_page(max(pace, _SHORTEST_PAUSE_SECONDS))
    else:
        with closing(Story()) as story:
            _print_story([*story.steps(), *story.later_call()])


def _print_story(steps: list[Step]) -> None:
    from rich.console import Console
    from rich.panel import Panel
    from rich.table import Table
    from rich.text import Text

    script = Table.grid(padding=(0, 2))
    script.add_column(justify="right", style="dim", no_wrap=True)
    script.add_column(no_wrap=True)
    script.add_column(overflow="fold")
    minute = None
    for step in steps:
        if step.minute != minute:
            script.add_row()
        speaker, style = _SPEAKERS[step.actor]
        days = step.minute // _DAY_MINUTES
        time = "" if step.minute == minute else f"{days} days" if days else f"{step.minute} min"
        script.add_row(time, Text(speaker, style), Text(step.text, "" if speaker else style))
        if step.given:
            script.add_row("", "", Panel(Text(step.given), border_style=style))
        minute = step.minute

    console = Console(markup=False, highlight=False)
    console.width = min(console.width, 100)
    console.print("The forgotten draft", style="bold")
    console.print(_INTRODUCTION)
    console.print(script)
    console.print(_NEXT, end="")


def _play_into_page(pace: float) -> None:
    import asyncio

    from voice_context._base.background import is_set_within
    from voice_context._sidecar.server import run_until_stopped, running

    async def play(stop: asyncio.Event) -> None:
        with closing(Story()) as story:
            story.record_yesterday()
            async with running(story.ctx, port=0) as sidecar:
                typer.echo(_PLAYING.format(url=sidecar.url))
                if sys.stdout.isatty():
                    open_browser(sidecar.url)
                captions = _captions(story)
                while not await is_set_within(stop, pace):
                    if caption := await asyncio.to_thread(next, captions):
                        typer.echo(caption)

    run_until_stopped(play)


def _captions(story: Story) -> Iterator[str | None]:
    """Take one step at a time, for ever, and say what happened if anything did."""
    from voice_context._api.coding_agent import AgentMemory

    def caption(step: Step) -> str:
        return f"{step.minute:3} min  {step.text.removesuffix(':')}"

    yield from map(caption, story.steps())
    settings = replace(story.settings, project="billing")
    with closing(AgentMemory(str(story.ctx.directory), None, "claude", settings)) as agent:
        question, options = "Move annual plans now or at renewal?", ["Now", "At renewal"]
        agent.status.set("demo", "waiting for an answer", question=question, options=options)
    yield '\nYour turn: mark the action done, or look up "the post".'
    while True:  # The model goes on being told what the person does on the page.
        step = story.injection()
        yield caption(step) if step.given else None
