"""What reaches the model on a working day, through the public API, in o200k tokens.

python -m benchmarks.days FILE... [--busy FILE] [--errors] [--dump FOLDER]

An item is within reach when the text given to the model holds its whole title, and whole when it
also holds all of a draft's summary. An ambiguous query needs all its targets. Being within reach
does not mean that a model would pick it: `--dump` writes what is needed to ask one.

Each day is written into a new context, and each utterance is tried on its own. A busy day also has
every draft and result of the `--busy` file, at its own time. Queries without `keywords` go with
`about` alone. benchmarks/tokens.py says what must be installed.
"""

import json
import random
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from statistics import mean

from benchmarks.common import parser_for
from benchmarks.references import NOW, judge, read_scenarios, record
from benchmarks.tokens import o200k
from voice_context import VoiceContext
from voice_context._base.frame import _TAME

BUSY_SET = Path(__file__).parent / "data/references-tune-2.jsonl"
HINT = "The user's last words"
_TITLES = {"draft": ("name", "summary"), "result": ("subject",), "pending": ("what",)}


@dataclass(frozen=True)
class Trial:
    """One utterance, tried one way."""

    day: dict
    query: dict
    hit: bool
    tokens: int = 0
    got: str = ""


def as_sent(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def strings_in(value):
    """The text of a tool's reply, free of JSON's escapes."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(map(strings_in, value))
    return value if isinstance(value, str) else ""


def titles(event):
    return [event[name] for name in _TITLES[event["type"]] if event.get(name)]


def targets(day, query):
    return [event for event in day["events"] if event["id"] in query["targets"]]


def within_reach(events, text, *, whole=False):
    def plain(words):
        return " ".join(words.translate(_TAME).split())

    given = plain(text)
    return all(plain(title) in given for e in events for title in titles(e)[: 2 if whole else 1])


def busier(day, others):
    """The day, with the drafts and results of other scenarios among its own."""
    added, names = [], {event.get("name", "").casefold() for event in day["events"]}
    for event in (event for other in others for event in other["events"]):
        name = event.get("name", "").casefold()
        # A draft of the same name would become a new version of the day's own.
        if event["type"] == "result" or (event["type"] == "draft" and name not in names):
            names.add(name)
            added.append(event | {"id": f"busy-{len(added)}"})
    return day | {"events": sorted(added + day["events"], key=lambda e: -e["minutes_ago"])}


@contextmanager
def lived(day):
    """A context that holds the day, and the id that it gave to each item."""
    with (
        tempfile.TemporaryDirectory() as directory,
        VoiceContext(directory, clock=lambda: NOW, semantic=False) as ctx,
    ):
        ids = {}
        for event in day["events"]:
            if event["type"] == "turn":
                at = NOW - timedelta(minutes=event["minutes_ago"])
                ctx.add_turn(event["role"], event["text"], "earlier", at=at)
            else:
                ids[event["id"]] = record(ctx, event)
        ctx.compact()  # Now, so that no figure depends on how far the background work has got.
        yield ctx, ids


def text_of(injection):
    return injection.text if injection else ""


def briefing_of(ctx):
    with ctx.session() as call:
        return text_of(call.injector.next_injection())


def reach(day, query, given, **options):
    """`given` is an injection's text or a tool's reply."""
    sent = given if isinstance(given, str) else as_sent(given)
    hit = within_reach(targets(day, query), strings_in(given), **options)
    return Trial(day, query, hit, o200k(sent))


def decisions(day, query, match, ids):
    """A trial for each of "right", "wrong" and "among"."""
    names = {id: name for name, id in ids.items()}
    got = " ".join([match["status"], *(names.get(item["id"], "?") for item in match["items"])])
    marks = judge(query, match, ids)
    return {name: Trial(day, query, hit, got=got) for name, hit in marks.items()}


def ordinary_trials(day):
    with lived(day) as (ctx, ids):
        briefing = briefing_of(ctx)
        with ctx.session() as call:
            for query in day["queries"]:
                about = query["said"]
                match = ctx.recent_context(about)["match"]
                reply = call.tools.call("recent_context", {"about": about}, compact=True)
                block = text_of(call.injector.current_block(about))
                yield decisions(day, query, match, ids) | {
                    "briefing": reach(day, query, briefing),
                    "block": reach(day, query, block),
                    "whole briefing": reach(day, query, briefing, whole=True),
                    "whole block": reach(day, query, block, whole=True),
                    "reply": reach(day, query, reply),
                    "hint": Trial(day, query, HINT in block),
                }


def busy_trials(day):
    with lived(day) as (ctx, ids), ctx.session() as call:
        for query in day["queries"]:
            arguments = {"about": query["said"], "keywords": query.get("keywords")}
            match = ctx.recent_context(**arguments)["match"]
            reply = call.tools.call("recent_context", arguments, compact=True)
            yield decisions(day, query, match, ids) | {"reply": reach(day, query, reply)}


def share(trials):
    hits = sum(trial.hit for trial in trials)
    return f"{hits / len(trials):6.1%} {f'({hits}/{len(trials)})':9}" if trials else "  no data"


def print_row(label, trials, target, *, errors=False, bad=False):
    """With `bad`, a hit is a fault."""
    tokens = [trial.tokens for trial in trials]
    size = f"{mean(tokens):6.0f}{max(tokens):8}" if any(tokens) else ""
    print(f"  {label:42}{share(trials):16}{size:14}  {target}")
    for trial in trials:
        if errors and trial.hit == bad:
            query = trial.query
            wanted = " ".join([query["expect"], *query["targets"]])
            got = f", got {trial.got}" if trial.got else ""
            print(f"      {query['id']} {query['class']} {query['said']!r}: wanted {wanted}{got}")


def report(path, days, others, errors):
    ordinary = [trials for day in days for trials in ordinary_trials(day)]
    busy_days = [busier(day, others) for day in days]
    busy = [trials for day in busy_days for trials in busy_trials(day)]

    def row(label, rows, measure, target, where=lambda trial: True):
        trials = [each[measure] for each in rows if where(each[measure])]
        print_row(label, trials, target, errors=errors, bad=measure in ("wrong", "hint"))

    def refers(trial):
        return trial.query["expect"] != "none"

    def english(trial):
        return trial.day.get("lang", "en") == "en"

    def items(days):
        return round(mean(sum(e["type"] != "turn" for e in day["events"]) for day in days))

    keyed = sum(bool(query.get("keywords")) for day in days for query in day["queries"])
    print(f"{path.name}: {len(days)} days, {len(ordinary)} utterances, {keyed} with keywords")
    print(f"{f'An ordinary day, {items(days)} items':60}tokens largest  target")
    row("Within reach in the briefing", ordinary, "briefing", "95%, at most 850", refers)
    row("  in the per-turn block", ordinary, "block", "95%, at most 850", refers)
    row("  in a compact reply, with about only", ordinary, "reply", "95%, 750 on average", refers)
    row("Whole in the briefing", ordinary, "whole briefing", "", refers)
    row("  in the per-turn block", ordinary, "whole block", "", refers)
    row(
        "A nickname's item among the first three",
        *(ordinary, "among", "90%", lambda trial: trial.query["class"] == "nickname"),
    )
    row("A match with a wrong item", ordinary, "wrong", "at most 4%")
    row("A hint when nothing was meant", ordinary, "hint", "at most 5%", lambda t: not refers(t))
    print(f"A busy day, {items(busy_days)} items, with keywords")
    row(
        "Within reach in a reply, English", busy, "reply", "90%", lambda t: refers(t) and english(t)
    )
    row("  other languages", busy, "reply", "85%", lambda t: refers(t) and not english(t))
    row("A match with a wrong item", busy, "wrong", "none set")
    print()


def report_declarations():
    with lived({"events": []}) as (ctx, _), ctx.session() as call:
        tokens = o200k(as_sent(call.tools.declarations("openai")))
    print(f"{'Declarations':60}{tokens:6}{'':10}at most 421")


def dump(days, folder):
    """A sheet for each day, to give to a model, and the key, to keep from it."""
    (folder / "sheets").mkdir(parents=True, exist_ok=True)
    key = {}
    for day in days:
        with lived(day) as (ctx, _):
            lines = [briefing_of(ctx), "", "Utterances, each on its own:"]
        # Shuffled and numbered afresh, as the file's order gives the classes away.
        queries = random.Random(day["id"]).sample(day["queries"], len(day["queries"]))
        key[day["id"]] = {}
        for number, query in enumerate(queries, 1):
            lines.append(f"{number}. {query['said']}")
            labels = {name: query[name] for name in ("id", "class", "expect")}
            key[day["id"]][number] = labels | {"targets": list(map(titles, targets(day, query)))}
        (folder / "sheets" / f"{day['id']}.txt").write_text("\n".join(lines) + "\n", "utf-8")
    (folder / "key.json").write_text(json.dumps(key, indent=1, ensure_ascii=False), "utf-8")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--busy", type=Path, default=BUSY_SET, help="the items of a busy day")
    parser.add_argument("--errors", action="store_true", help="list the misses")
    parser.add_argument("--dump", type=Path, metavar="FOLDER", help="write sheets for a model")
    arguments = parser.parse_args()
    for path in arguments.files:
        days = read_scenarios(path)
        report(path, days, read_scenarios(arguments.busy), arguments.errors)
        if arguments.dump:
            dump(days, arguments.dump / path.stem)
    report_declarations()


if __name__ == "__main__":
    main()
