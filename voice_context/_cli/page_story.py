"""The story as the page shows it: with a past, both sides of the talk, and an open end."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import cycle

from voice_context._cli.story import Step, Story
from voice_context._context import VoiceContext
from voice_context._records import Role
from voice_context._session import Session
from voice_context._times import utc_now

_LENGTH = timedelta(minutes=46)
_ROLES: tuple[Role, Role] = ("user", "assistant")

# Long enough to be summarised. The person speaks first, and the two take turns.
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
number.""".splitlines()

_INTERLUDES: dict[str, list[tuple[int, Role, str]]] = {
    "drift": [
        (2, "assistant", "It will be waiting. What's next?"),
        (4, "user", "The sign-up tests keep failing. Any idea why?"),
        (9, "assistant", "Two of them share a mailbox, so they fail when they run together."),
        (12, "user", "Give each its own, then."),
    ],
    "answer": [(14, "assistant", "Mini Draft A, the pricing post. It goes in the blog editor.")],
}


class PageStory(Story):
    def __init__(self) -> None:
        super().__init__(lambda: utc_now() - _LENGTH)  # So that it ends in the present.

    def set_scene(self, ctx: VoiceContext) -> None:
        start = self.now() - timedelta(days=1)
        for minute, (role, text) in enumerate(zip(cycle(_ROLES), _YESTERDAY)):
            ctx.add_turn(role, text, "yesterday", at=start + timedelta(minutes=minute))
        ctx.add_draft(
            "Customer email",
            summary="Old prices stay for a year",
            text="Our plans change on Monday. Your price stays as it is for a year.",
            at=start + timedelta(hours=1),
        )
        ctx.compact()

    def _interlude(self, call: Session, scene: str) -> Iterator[Step]:
        for minute, role, text in _INTERLUDES[scene]:
            self._minute = minute
            call.add_turn(role, text)
            yield self._step("person" if role == "user" else "narrator", f'"{text}"')

    def _encore(self, ctx: VoiceContext, call: Session) -> Iterator[Step]:
        """Never ends: the model goes on being told what the person does on the page."""
        self._minute = 46
        yield self._say(call, "I'm back. What's left?")
        ctx.set_pending("Review the customer email", kind="review", where="the mail tool")
        yield self._injection(call)
        call.add_turn("assistant", "The pricing page is live. Only the customer email is left.")
        yield self._step("narrator", 'Your turn: mark the action done, or look up "the post".')
        while True:
            step = self._injection(call)
            yield step if step.given else self._step("silence", "")
