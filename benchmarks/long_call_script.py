"""What happens in the long call, and what counts as the right item being there. No I/O."""

import json
import random
import re
from dataclasses import dataclass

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
_LEAST_WORDS = 5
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
    wanted: tuple[list[str], ...] = ()
    """For a reference: the marks of each of its targets."""


def moments(scenario, form):
    """The whole call, with references in the given form: "said" or "heard"."""
    events, pick = scenario["events"], random.Random(scenario["id"])
    queries = [q for q in scenario["queries"] if q["class"] != "time" and q["expect"] != "none"]
    pick.shuffle(queries)
    writes, references = _spread(events, *WRITING), _spread(queries, *REFERRING)
    marks = {event["id"]: _marks(event, events) for event in events}
    for turn in range(int(MINUTES / TURN_MINUTES)):
        minute = turn * TURN_MINUTES
        event, query = writes.get(minute), references.get(minute)
        if event:
            event = event | {"minutes_ago": MINUTES - minute}
        if SILENCE[0] < minute < SILENCE[1]:
            yield Moment(minute, event)
        elif event:
            yield Moment(minute, event, "How are things coming along?", _mention(event))
        elif query:
            wanted = tuple(marks[target] for target in query["targets"])
            yield Moment(minute, None, query[form], "Let me think.", wanted)
        else:
            yield Moment(minute, None, *_filler(pick))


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


def _fields(event):
    return [event[name] for name in _IDENTIFYING[event["type"]] if event.get(name)]


def _mention(event):
    label = {"draft": "I drafted", "result": "I finished", "pending": "Over to you:"}
    return f"{label[event['type']]} {', '.join(_fields(event))}."


def _words(text):
    return re.findall(r"[^\W_]+", text.casefold())


def _holds(text, marks):
    spaced = f" {' '.join(_words(text))} "
    return all(f" {mark} " in spaced for mark in marks)


def _marks(event, events):
    """How each identifying field starts: five words, or enough to tell it from every other."""
    fields = [_words(field) for field in _fields(event)]
    others = [" ".join(_fields(other)) for other in events if other is not event]
    for count in range(_LEAST_WORDS, max(_LEAST_WORDS, *map(len, fields)) + 1):
        marks = [" ".join(words[:count]) for words in fields]
        if not any(_holds(other, marks) for other in others):
            break
    return marks


def _records(value):
    """The text of each object in some JSON, without that of the objects inside it."""
    if isinstance(value, dict):
        yield " ".join(each for each in value.values() if isinstance(each, str))
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _records(each)


def is_there(wanted, messages, replies):
    """Whether every target has all its marks on one line of a message, or one record of a reply."""
    places = [line for message in messages for line in message.splitlines()]
    places += [record for reply in replies for record in _records(json.loads(reply))]
    return all(any(_holds(place, marks) for place in places) for marks in wanted)
