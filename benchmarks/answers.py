"""Does a model answer a returning caller? It asks any OpenAI-compatible server.

python -m benchmarks.answers FILE --url http://127.0.0.1:8000/v1 [--model NAME] [--lang en]
    [--learned ANSWERS | --mem0 HITS] [--cache FILE]

Each direct or changed question of benchmarks.callers goes to the model once, at temperature 0, with
the per-turn block. With --learned, the block has the notes of benchmarks.learning. With --mem0, the
model has mem0's hits instead, within the same budget, and is told today's date as it is by a block.

A question counts as answered if the reply holds all the keys of the facts that it needs. That is
lenient with a reply that also says something wrong, and strict with one that spells a date or
number otherwise. A key for the server goes in ANSWERS_API_KEY.

--cache keeps each reply by the digest of its request, so another run asks only what has changed.
The digest includes --model but not --url: give each model its own name.

The manual's figures are from HuggingFaceTB/SmolLM3-3B, with `--system /no_think`. It is a text
model, and far weaker than those that run calls. Its replies were made in batches with PyTorch, with
8-bit weights and activations, and read from --cache; a server's may differ a little. mem0's hits
were those of --exchanges with the English MiniLM, which hold as many of these questions' facts as
the multilingual one's.
"""

import hashlib
import json
import os
from collections import Counter
from pathlib import Path

import httpx

from benchmarks.callers import NOW, Mem0Hits, is_given, needed, read_people, returning
from benchmarks.common import parser_for
from benchmarks.days import text_of
from benchmarks.learning import Model

INSTRUCTIONS = (
    "You are a voice assistant, on a call with someone who has called before. Answer in one or two "
    "short sentences, with the specific names, numbers and dates that you know."
)
MEMORIES = f"It is now {NOW:%a %d %b %H:%M}. Memories from earlier calls, the most relevant first:"
CLASSES = ("direct", "changed")


class Replies:
    """From the cache, or else from the server."""

    def __init__(self, server, cache):
        self._server, self._cache = server, cache
        lines = cache.read_text("utf-8").splitlines() if cache and cache.exists() else []
        self._known = {each["request"]: each["reply"] for each in map(json.loads, lines)}

    def to(self, request):
        digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        if digest not in self._known:
            try:
                reply = self._server.post("chat/completions", json=request).raise_for_status()
            except httpx.HTTPError as error:
                raise SystemExit(f"The model could not be asked: {error}") from None
            self._known[digest] = reply.json()["choices"][0]["message"]["content"] or ""
            if self._cache:
                with self._cache.open("a", encoding="utf-8") as file:
                    print(json.dumps({"request": digest, "reply": self._known[digest]}), file=file)
        return self._known[digest]


def request_for(arguments, block, said):
    system = "\n\n".join(filter(None, [arguments.system, INSTRUCTIONS, block]))
    messages = [{"role": "system", "content": system}, {"role": "user", "content": said}]
    limits = {"temperature": 0, "max_tokens": arguments.max_tokens}
    return {"model": arguments.model, "messages": messages} | limits


def questions(people, arguments):
    """Yields each with the facts that it needs and its block, in an order for a prompt cache."""
    hits = arguments.mem0 and Mem0Hits(arguments.mem0)
    learner = arguments.learned and Model(arguments.learned)
    for person in people:
        probes = [probe for probe in person["probes"] if probe["class"] in CLASSES]
        if hits:
            blocks = [f"{MEMORIES}\n{hits.in_budget(person, each['said'])}" for each in probes]
        else:
            played = learner.returning if learner else returning
            with played(person) as ctx, ctx.session() as call:
                blocks = [text_of(call.injector.current_block(each["said"])) for each in probes]
        if learner and learner.unanswered:
            raise SystemExit(f"{arguments.learned} lacks answers for {person['id']}.")
        # Sorted, each block follows the one with which it shares the longest start.
        for block, probe in sorted(zip(blocks, probes, strict=True), key=lambda pair: pair[0]):
            yield probe, needed(person, probe), block


def main():
    parser = parser_for(__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--url", required=True, help="the server's base URL, usually ending in /v1")
    parser.add_argument("--model", default="default")
    parser.add_argument("--lang", help="only the people who speak this language")
    parser.add_argument("--people", type=int, help="only the first so many")
    parser.add_argument("--system", help="starts the system message, such as /no_think")
    parser.add_argument("--max-tokens", type=int, default=80)
    parser.add_argument("--cache", type=Path, metavar="FILE", help="keep the replies here")
    parser.add_argument("--show", action="store_true", help="print each question and reply")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--learned", type=Path, metavar="ANSWERS", help="from benchmarks.learning")
    source.add_argument("--mem0", type=Path, metavar="HITS", help="from benchmarks.mem0_baseline")
    arguments = parser.parse_args()
    people = read_people(arguments.file, arguments.lang)[: arguments.people]
    key = os.environ.get("ANSWERS_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    asked, given, answered = Counter(), Counter(), Counter()
    with httpx.Client(base_url=arguments.url, headers=headers, timeout=1800) as server:
        replies = Replies(server, arguments.cache)
        for probe, facts, block in questions(people, arguments):
            reply = replies.to(request_for(arguments, block, probe["said"]))
            is_right = all(is_given(fact, reply) for fact in facts)
            for name in (probe["class"], "all"):
                asked[name] += 1
                given[name] += all(is_given(fact, block) for fact in facts)
                answered[name] += is_right
            if arguments.show:
                keys = [key for fact in facts for key in fact["keys"]]
                print(f"{'ok  ' if is_right else 'MISS'} {probe['said']} {keys}\n     {reply!r}")
    print(f"{len(people)} people; the target is 70% answered")
    for name in filter(asked.get, (*CLASSES, "all")):
        count, right = asked[name], answered[name]
        print(
            f"{name:>8}: {right} of {count} answered ({right / count:.0%}); "
            f"the block had the fact for {given[name]}"
        )


if __name__ == "__main__":
    main()
