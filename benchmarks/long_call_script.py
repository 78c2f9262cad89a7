"""What happens in the long call. No I/O."""

import random
from dataclasses import dataclass, replace
from itertools import groupby

from benchmarks.days import targets
from benchmarks.references import PEOPLE, TOPICS

MINUTES = 60
TURN_MINUTES = 0.5
WRITING = (1, 35)
SILENCE = (12, 24)
# The labels describe a scenario's final state, so every reference follows the last write.
REFERRING = (36, 59.5)
RECONNECT = 45

_IDENTIFYING = {
    "draft": ("name", "summary"),
    "result": ("task_id", "subject"),
    "pending": ("what", "where"),
}
_NOD = "Mm-hm."
_FILLER = """I ran into {who} earlier and we got talking about the {topic}.|How did that go?
Honestly the {topic} has taken far longer than I thought it would.|These things often do.
Let's leave the {topic} until {who} is back next week.|Fine, it can wait.
Do you think the {topic} matters more than the {other}?|Probably, but not by much.
Hang on, someone is at the door. Right, where was I?|Take your time.
{who} reckons the {topic} will come to about {n} hundred.|That sounds plausible.
I've decided to sort out the {topic} before the {other}.|That order makes sense.
It has rained all day, and I still have to meet {who} at some point.|Take a coat, then.
Actually no, scrap that, I'd rather ask {who} about the {topic} first.|All right, ask first.
How would you go about something like the {topic}?|Start small, then review it.
I only slept a few hours, so bear with me if I ramble.|No problem at all.
Last year the {topic} took {n} days and nobody was happy about it.|What slowed it down?"""


@dataclass(frozen=True)
class Moment:
    """A write, an exchange, or both; or with neither, time passing in silence."""

    minute: float
    event: dict | None = None
    user: str = ""
    assistant: str = ""
    wanted: tuple[dict, ...] = ()
    """For a reference: the event of each of its targets."""
    keywords: str | None = None


def moments(scenario, form):
    """The whole call, with the queries in the given form: "said" or "heard"."""
    pick = random.Random(scenario["id"])
    queries = [query for query in scenario["queries"] if query["class"] != "time"]
    pick.shuffle(queries)
    story, references = _story(scenario["events"]), _spread(queries, *REFERRING)
    for turn in range(int(MINUTES / TURN_MINUTES)):
        minute = turn * TURN_MINUTES
        moment, query = story.get(minute), references.get(minute)
        event = moment and moment.event and moment.event | {"minutes_ago": MINUTES - minute}
        if SILENCE[0] < minute < SILENCE[1]:
            yield Moment(minute, event)
        elif moment:
            yield replace(moment, minute=minute, event=event)
        elif query:
            wanted = tuple(targets(scenario, query))
            yield Moment(minute, None, query[form], "Let me think.", wanted, query.get("keywords"))
        else:
            yield Moment(minute, None, *_filler(pick))


def _story(events):
    """By minute: the scenario's writes and its own talk, in order."""
    steps = _exchanges(events)
    if all(step.event for step in steps):
        return _spread(steps, *WRITING)
    start, end = _longest_quiet_run(steps)
    spaced = {
        **_spread(steps[:start], WRITING[0], SILENCE[0]),
        **_spread(steps[start:end], SILENCE[0] + TURN_MINUTES, SILENCE[1] - TURN_MINUTES),
        **_spread(steps[end:], SILENCE[1], WRITING[1]),
    }
    # "Let's call that the grumpy one" makes sense only if no filler comes between.
    story = {}
    for minute, step in spaced.items():
        story[max(story) + TURN_MINUTES if story and not step.event else minute] = step
    return story


def _exchanges(events):
    """Moments that have no minute yet."""
    steps = []
    for event in events:
        if event["type"] != "turn":
            steps.append(Moment(0, event, "How are things coming along?", _mention(event)))
        elif event["role"] == "user":
            steps.append(Moment(0, None, event["text"], _NOD))
        elif steps and steps[-1].assistant == _NOD:
            steps[-1] = replace(steps[-1], assistant=event["text"])
        else:
            steps.append(Moment(0, None, "Go on.", event["text"]))
    return steps


def _longest_quiet_run(steps):
    """The writes for the silence: nobody remarks on them, and the rest fit on either side."""
    room = min(SILENCE[0] - WRITING[0], WRITING[1] - SILENCE[1]) / TURN_MINUTES + 1

    def is_quiet(n):
        return all(step.event for step in steps[n : n + 2])

    runs = [list(run) for quiet, run in groupby(range(len(steps)), is_quiet) if quiet]
    runs = [run for run in runs if max(run[0], len(steps) - run[-1] - 1) <= room]
    if not runs:
        raise ValueError(f"{len(steps)} events do not fit around the call's silence")
    longest = max(runs, key=len)
    return longest[0], longest[-1] + 1


def _spread(things, first, last):
    """By minute: in their order, evenly spaced, each on a turn of its own."""
    step = (last - first) / TURN_MINUTES / max(len(things) - 1, 1)
    if step < 1:
        raise ValueError(f"{len(things)} events or queries do not fit in the call")
    return {first + round(n * step) * TURN_MINUTES: thing for n, thing in enumerate(things)}


def _filler(pick):
    topic, other = (" ".join(each.split()) for each in pick.sample(TOPICS.split(","), 2))
    slots = {"topic": topic, "other": other, "who": pick.choice(PEOPLE.split())}
    return pick.choice(_FILLER.splitlines()).format(n=pick.randint(2, 40), **slots).split("|")


def _mention(event):
    label = {"draft": "I drafted", "result": "I finished", "pending": "Over to you:"}
    fields = [event[name] for name in _IDENTIFYING[event["type"]] if event.get(name)]
    return f"{label[event['type']]} {', '.join(fields)}."
