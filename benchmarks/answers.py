"""Does a model answer a returning caller from our block? It asks any OpenAI-compatible server.

python -m benchmarks.answers FILE... --url http://127.0.0.1:8000/v1 [--model NAME] [--lang en]

Each direct or changed question of benchmarks.callers goes to the model with the per-turn block. It
counts as answered if the reply holds all the keys of the facts that it needs. That is lenient with
a reply that also says something wrong, and strict with one that spells a date or number otherwise.
A key for the server goes in ANSWERS_API_KEY.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import httpx

from benchmarks.callers import is_given, needed, read_people, returning
from benchmarks.days import text_of
from benchmarks.learning import Model

INSTRUCTIONS = (
    "You are a voice assistant, on a call with someone who has called before. Answer in one or two "
    "short sentences, with the specific names, numbers and dates that you know."
)
CLASSES = ("direct", "changed")


def ask(server, arguments, block, said):
    system = "\n\n".join(filter(None, [arguments.system, INSTRUCTIONS, block]))
    messages = [{"role": "system", "content": system}, {"role": "user", "content": said}]
    request = {"model": arguments.model, "messages": messages, "temperature": 0}
    reply = server.post("chat/completions", json=request | {"max_tokens": arguments.max_tokens})
    return reply.raise_for_status().json()["choices"][0]["message"]["content"] or ""


def questions(person, returning):
    """Each with its block and the facts that it needs. In a row, they suit a prompt cache."""
    with returning(person) as ctx, ctx.session() as call:
        return [
            (probe, text_of(call.injector.current_block(probe["said"])), needed(person, probe))
            for probe in person["probes"]
            if probe["class"] in CLASSES
        ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--url", required=True, help="the server's base URL, usually ending in /v1")
    parser.add_argument("--model", default="default")
    parser.add_argument("--lang", help="only the people who speak this language")
    parser.add_argument("--people", type=int, help="only the first so many")
    parser.add_argument("--system", help="starts the system message, such as /no_think")
    parser.add_argument("--max-tokens", type=int, default=80)
    parser.add_argument("--show", action="store_true", help="print each question and reply")
    parser.add_argument(
        "--learned", type=Path, metavar="ANSWERS", help="with learning, from benchmarks.learning"
    )
    arguments = parser.parse_args()
    people = [person for path in arguments.files for person in read_people(path)]
    people = [each for each in people if arguments.lang in (None, each["lang"])][: arguments.people]
    if not people:
        parser.error(f"nobody in those files has the language {arguments.lang!r}")
    learner = arguments.learned and Model(arguments.learned)
    played = learner.returning if learner else returning
    trials = [each for person in people for each in questions(person, played)]
    if learner and learner.unanswered:
        parser.error(f"{arguments.learned} lacks answers for these people")
    key = os.environ.get("ANSWERS_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    asked, given, answered = Counter(), Counter(), Counter()
    with httpx.Client(base_url=arguments.url, headers=headers, timeout=600) as server:
        for probe, block, facts in trials:
            try:
                reply = ask(server, arguments, block, probe["said"])
            except httpx.HTTPError as error:
                raise SystemExit(f"The model could not be asked: {error}") from None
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
