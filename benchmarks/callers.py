"""What a returning caller's model is given, through the public API, in o200k tokens.

python -m benchmarks.callers FILE... [--lang en] [--mem0 HITS] [--errors] [--show]

Each person's earlier calls are played through sessions of their own, on an injected clock. Then
each thing that they say in a new call is tried on its own. A fact is given when the text holds all
its keys, and stale when the text holds an old value and not the new one. That happens when the
change shares no word with the old value or the question, and is not particular enough to be chosen
for itself. The product's weights were set on the `tune` files.

--mem0 scores what benchmarks.mem0_baseline found in the same way, in place of ours. It has the
best hits that fit our block's budget, and then the number that mem0 returns by default. Each hit is
a line, best first, and nothing else is charged to the budget.

benchmarks/data/README.md has the format, and benchmarks/tokens.py what must be installed.
"""

import json
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import accumulate, takewhile
from pathlib import Path
from statistics import mean

from benchmarks.common import parser_for
from benchmarks.days import as_sent, briefing_of, strings_in, text_of
from benchmarks.tokens import o200k
from voice_context import VoiceContext

NOW = datetime(2026, 10, 21, 15, tzinfo=UTC)
TURN_SECONDS = 12
BLOCK_TOKENS = 850  # The default of `briefing_tokens`.
TARGETS = {
    "Facts in the briefing": "55%",
    "  core ones": "",
    "  changed ones with only the old value": "at most 8%",
    "Needed facts in the block": "78%",
    "  direct": "90%",
    "  changed": "",
    "  indirect": "",
    "  changed ones with only the old value, when asked": "at most 8%",
    "  the same in any block": "at most 8%",
    "Needed facts in recent_context(about)": "60%",
    "  with only the old value": "at most 8%",
    "Needed facts in the briefing or the next update": "",
    "An update after small talk": "",
}


def read_people(path, lang=None):
    people = [json.loads(line) for line in path.read_text("utf-8").splitlines() if line]
    if not (people := [each for each in people if lang in (None, each["lang"])]):
        raise SystemExit(f"Nobody in {path} has the language {lang!r}.")
    return people


class Mem0Hits:
    """What benchmarks.mem0_baseline wrote, as text for a model."""

    def __init__(self, path):
        self._found = json.loads(path.read_text("utf-8"))

    def in_budget(self, person, said):
        hits = self._found[person["id"]][said]["ranked"]
        texts = accumulate(hits, lambda text, hit: f"{text}\n{hit}")
        return ["", *takewhile(lambda text: o200k(text) <= BLOCK_TOKENS, texts)][-1]

    def by_default(self, person, said):
        return "\n".join(self._found[person["id"]][said]["default"])


@contextmanager
def returning(person, **settings):
    """A context that has heard all of the person's calls."""
    now = NOW
    with (
        tempfile.TemporaryDirectory() as directory,
        VoiceContext(directory, clock=lambda: now, timezone="UTC", **settings) as ctx,
    ):
        for earlier in person["calls"]:
            now = NOW - timedelta(days=earlier["days_ago"])
            with ctx.session() as call:
                for role, text in earlier["turns"]:
                    now += timedelta(seconds=TURN_SECONDS)
                    call.add_turn(role, text)
            ctx.compact()
        now = NOW
        yield ctx


def needed(person, probe):
    return [fact for fact in person["facts"] if fact["id"] in probe["needs"]]


def is_given(fact, text):
    return all(key.casefold() in text.casefold() for key in fact["keys"])


def is_stale(fact, text):
    has_old = any(old.casefold() in text.casefold() for old in fact["stale"])
    return has_old and not is_given(fact, text)


def update_after(ctx, said):
    """What a speech-to-speech model is sent after these words. They are then forgotten."""
    with ctx.session() as call:
        call.injector.confirm(call.injector.next_injection())
        turn = call.add_turn("user", said)
        update = text_of(call.injector.next_injection())
    ctx.forget(turn.id)
    return update


def block_trials(person, probe, block):
    """Yields the row, whether it holds, and what it was about."""
    for fact in person["facts"]:
        if fact["stale"]:
            yield "  the same in any block", is_stale(fact, block), probe["said"]
    for fact in needed(person, probe):
        about = f"{probe['said']} ({fact['fact']})"
        yield "Needed facts in the block", is_given(fact, block), about
        yield f"  {probe['class']}", is_given(fact, block), about
        if fact["stale"]:
            yield "  changed ones with only the old value, when asked", is_stale(fact, block), about


def trials(ctx, person, sizes, show):
    """As block_trials, for all that the model is given."""
    briefing = briefing_of(ctx)
    sizes["briefing"].append(o200k(briefing))
    show(briefing)
    for fact in person["facts"]:
        yield "Facts in the briefing", is_given(fact, briefing), fact["fact"]
        if fact["core"]:
            yield "  core ones", is_given(fact, briefing), fact["fact"]
        if fact["stale"]:
            yield "  changed ones with only the old value", is_stale(fact, briefing), fact["fact"]
    for probe in person["probes"]:
        said = probe["said"]
        with ctx.session() as call:
            block = text_of(call.injector.current_block(said))
            reply = call.tools.call("recent_context", {"about": said}, compact=True)
        update, replied = update_after(ctx, said), strings_in(reply)
        kind = "" if probe["needs"] else ", small talk"
        sizes[f"block{kind}"].append(o200k(block))
        sizes[f"reply{kind}"].append(o200k(as_sent(reply)))
        sizes[f"update{kind}"].append(o200k(update))
        show(f"> {said}\n{block}")
        if not probe["needs"]:
            yield "An update after small talk", bool(update), said
        yield from block_trials(person, probe, block)
        for fact in needed(person, probe):
            about = f"{said} ({fact['fact']})"
            yield "Needed facts in recent_context(about)", is_given(fact, replied), about
            told = is_given(fact, briefing + update)
            yield "Needed facts in the briefing or the next update", told, about
            if fact["stale"]:
                yield "  with only the old value", is_stale(fact, replied), about


def report(people, show, lists_errors):
    results, sizes = [], defaultdict(list)
    for person in people:
        with returning(person) as ctx:
            results += [(person, each) for each in trials(ctx, person, sizes, show)]
    print_report(results, sizes, TARGETS, lists_errors)


def report_mem0(people, hits, show):
    ways = {f"in {BLOCK_TOKENS} tokens": hits.in_budget, "by default": hits.by_default}
    for name, text_for in ways.items():
        results, sizes = [], defaultdict(list)
        for person in people:
            for probe in person["probes"]:
                block = text_for(person, probe["said"])
                show(f"> {probe['said']}\n{block}")
                sizes["block" if probe["needs"] else "block, small talk"].append(o200k(block))
                results += [(person, each) for each in block_trials(person, probe, block)]
        scored = {row for _, (row, *_) in results}
        print(f"mem0's hits, {name}")
        print_report(results, sizes, {row: "" for row in TARGETS if row in scored}, False)


def print_report(results, sizes, targets, lists_errors):
    rows = defaultdict(list)
    for person, (row, holds, about) in results:
        rows[row].append((holds, f"{person['id']}: {about}"))
    for row, target in targets.items():
        hits, count = sum(holds for holds, _ in rows[row]), len(rows[row])
        print(f"  {row:52}{hits / max(count, 1):6.1%} {f'({hits}/{count})':10} {target}")
        for holds, about in rows[row] if lists_errors and target else ():
            if holds == target.startswith("at most"):
                print(f"        {about}")
    for name, tokens in sorted(sizes.items()):
        print(f"  Tokens, {name:44}{mean(tokens):6.0f}, at most {max(tokens)}")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--lang", help="only the people who speak this language")
    parser.add_argument("--mem0", type=Path, metavar="HITS", help="score mem0's hits instead")
    parser.add_argument("--errors", action="store_true", help="list the misses")
    parser.add_argument("--show", action="store_true", help="print what the model is given")
    arguments = parser.parse_args()
    show = print if arguments.show else len
    for path in arguments.files:
        people = read_people(path, arguments.lang)
        print(f"{path.name}: {len(people)} people")
        if arguments.mem0:
            report_mem0(people, Mem0Hits(arguments.mem0), show)
        else:
            report(people, show, arguments.errors)
