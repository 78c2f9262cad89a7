"""Accuracy of short spoken references, through `recent_context(about=...)`, with no language model.

python -m benchmarks.references FILE... [--semantic] [--errors]

A decision is right if it has the labelled status and item: a match, ambiguous or none. Each query
is tried as said, as heard through poor speech recognition, and behind 1,000 earlier items. Most
that fail are paraphrases that share no word with their item, which a voice model resolves from the
briefing or with `keywords`; benchmarks.days measures that.

It exits with status 1 if, in any file, under 78% of the decisions on the words as said are right.
benchmarks.data.fit_references fits the weights again on the tuning files.
"""

import json
import random
import shutil
import statistics
import sys
import tempfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.common import parser_for
from voice_context import Item, VoiceContext
from voice_context._journal.values import new_id

NOW = datetime(2026, 5, 13, 17).astimezone()
LEAST_RIGHT = 0.78

PEOPLE = "Ana Bruno Chen Dalia Emeka Farah Gus Hana Ivo Jonas Kira Luis Mona Nils Omar Priya"
TOPICS = """login page, search index, billing service, database backup, API documentation, mobile
app, checkout flow, staging server, password reset, dark mode, test suite, release schedule, error
logs, customer survey, pricing change, product launch, team offsite, quarterly budget, job opening,
office move, supplier contract, tax return, car service, home insurance, kitchen repair, rent
increase, dentist visit, school trip, birthday party, summer holiday, flight booking, hotel stay,
train tickets, wedding gift, garden fence, phone bill, gym schedule, book club, charity run, grant
report, conference talk, photo shoot, delivery delay, unpaid invoice, refund policy, parking permit,
training course, weekly menu, website redesign, sales figures, security audit, volunteer rota"""
SORTS = "Email,Post,Notes,Plan,Proposal,Letter,Checklist,Report,Announcement,Summary,Message"
SUMMARIES = """Asks {who} for a decision on the {topic} by Friday
Short update on the {topic}, friendly tone
Explains why the {topic} is late and what happens next
Three options for the {topic}, with costs
Thanks {who} for helping with the {topic}
Formal request to review the {topic} before the {other}
Lists open questions about the {topic} and the {other}
Tells {who} that the {topic} has moved to next month"""
SUBJECTS = """Found {n} problems with the {topic}
Compared {n} quotes for the {topic}; the cheapest is {m}
Fixed the {topic} after a complaint from {who}
Checked the {topic}: nothing has changed
Updated the {topic} to match the {other}
The {topic} came to {m}, up {n} percent
Booked a call with {who} about the {topic}
Summarised {n} pages on the {topic}"""


def history(count):
    """Drafts, results and finished actions from one to twelve weeks ago, oldest first."""
    pick = random.Random(1)
    topics = [" ".join(topic.split()) for topic in TOPICS.split(",")]
    for n in range(count):
        topic, other = pick.sample(topics, 2)
        who, sort = pick.choice(PEOPLE.split()), pick.choice(SORTS.split(","))
        slots = {"topic": topic, "other": other, "who": who}
        slots |= {"n": pick.randint(2, 40), "m": pick.randint(50, 900)}
        if n % 20 == 0:
            type, status = "action", "done"
            kind = pick.choice(["paste", "review"])
            fields = {"kind": kind, "what": f"{sort} on the {topic}", "where": "browser"}
        elif n % 2:
            type, status = "draft", "active"
            personal = sort in ("Email", "Letter", "Message") and pick.random() < 0.6
            name = f"{sort} to {who}" if personal else f"{topic.title()} {sort}"
            summary = pick.choice(SUMMARIES.splitlines()).format(**slots)
            fields = {"name": name, "summary": summary, "path": f"drafts/old{n:05}.md"}
        else:
            type, status = "result", "done"
            subject = pick.choice(SUBJECTS.splitlines()).format(**slots)
            fields = {"task_id": f"task-{20_000 + n}", "subject": subject}
        at = NOW - timedelta(days=84 - 77 * n / count)
        yield Item(id=new_id(type), type=type, status=status, at=at, fields=fields)


def write_history(directory, count):
    with (
        VoiceContext(directory, clock=lambda: NOW) as ctx,
        ctx._memory.store.publishing() as journal,
    ):
        for item in history(count):
            journal.items.put(item)
            journal.touch(item.at)


def read_scenarios(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]


def record(ctx, event):
    at, status = NOW - timedelta(minutes=event["minutes_ago"]), event.get("status")
    if event["type"] == "turn":
        item = ctx.add_turn(event["role"], event["text"], at=at)
    elif event["type"] == "draft":
        item = ctx.add_draft(
            event["name"], event.get("summary"), event.get("path"), text="-", at=at
        )
        if status == "closed":
            ctx.close_draft(event["name"], at=at)
    elif event["type"] == "result":
        item = ctx.add_result(event["subject"], task_id=event.get("task_id"), at=at)
    else:
        item = ctx.set_pending(event["what"], kind=event["kind"], where=event.get("where"), at=at)
        if status in ("done", "cancelled"):
            ctx.clear_pending(outcome=status, at=at)
    return item.id


def outcomes(scenarios, forms, semantic, past=None):
    """For each query and form: the query, the form, the reply, and how it fared."""
    for scenario in scenarios:
        with tempfile.TemporaryDirectory() as directory:
            if past:
                shutil.copytree(past, directory, dirs_exist_ok=True)
            with VoiceContext(directory, clock=lambda: NOW, semantic=semantic) as ctx:
                ids = {event["id"]: record(ctx, event) for event in scenario["events"]}
                for query in scenario["queries"]:
                    for form in forms:
                        if query.get(form) is not None:
                            reply = ctx.recent_context(about=query[form])["match"]
                            yield query, form, reply, judge(query, reply, ids)


def judge(query, reply, ids):
    targets = {ids[target] for target in query["targets"]}
    found = [item["id"] for item in reply["items"]]
    right = reply["status"] == query["expect"]
    if right and query["expect"] == "match":
        right = found[0] in targets
    elif right and query["expect"] == "ambiguous":
        right = set(found[:2]) <= targets
    wrong = reply["status"] == "match" and found[0] not in targets
    return {"right": right, "wrong": wrong, "among": bool(targets.intersection(found))}


def share(rows, measure):
    hits = sum(marks[measure] for *_, marks in rows)
    return f"{hits / len(rows):6.1%}  ({hits}/{len(rows)})" if rows else "no data"


def answerable(rows):
    return [row for row in rows if row[0]["expect"] != "none"]


def report(path, semantic, errors, past):
    """Prints the figures, and returns the share of right decisions as said."""
    scenarios = read_scenarios(path)
    rows = list(outcomes(scenarios, ("said", "heard"), semantic))
    said, heard = ([row for row in rows if row[1] == form] for form in ("said", "heard"))
    behind = list(outcomes(scenarios, ("said",), semantic, past))
    print(f"{path.name}, {'semantic' if semantic else 'core'}")
    for label, figure in [
        ("Right decision, as said", share(said, "right")),
        ("Right decision, as heard", share(heard, "right")),
        ("Target among three, as heard", share(answerable(heard), "among")),
        ("Match and ambiguous queries, as said", share(answerable(said), "right")),
        ("  with 1,000 earlier items", share(answerable(behind), "right")),
        ("Wrong match, as heard", share(heard, "wrong")),
    ]:
        print(f"  {label:40}{figure}")
    if errors:
        missed = {query["id"] for query, *_, marks in said if not marks["right"]}
        print(
            "  Missed as said:", dict(Counter(r[0]["class"] for r in said if r[0]["id"] in missed))
        )
        for label, group in [("said", said), ("heard", heard), ("history", answerable(behind))]:
            for query, form, reply, marks in group:
                if not marks["right"] and (label == "said" or query["id"] not in missed):
                    first = next(iter(reply["items"]), {})
                    title = first.get("name") or first.get("subject") or first.get("what")
                    print(
                        f"  {label} {query['id']} {query[form]!r} expected {query['expect']} "
                        f"{' '.join(query['targets'])}, got {reply['status']}: {title}"
                    )
    return statistics.mean(marks["right"] for *_, marks in said)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--semantic", action="store_true", help="use the embedding model")
    parser.add_argument("--errors", action="store_true", help="list the wrong decisions")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as past:
        write_history(past, 1000)
        with VoiceContext(past, semantic=arguments.semantic) as ctx:
            ctx.recent_context(about="the tax return")  # Embeds the history once, for every copy.
        short = [
            path.name
            for path in arguments.files
            if report(path, arguments.semantic, arguments.errors, past) < LEAST_RIGHT
        ]
    if short:
        sys.exit(f"Under {LEAST_RIGHT:.0%} right as said: {', '.join(short)}")


if __name__ == "__main__":
    main()
