"""What a returning caller's model is given with `learn_notes`, in o200k tokens.

python -m benchmarks.learning FILE --answers ANSWERS [--url URL | --prompts FOLDER] [--notes]

It plays the calls of benchmarks.callers, and has each learned from. ANSWERS keeps a model's answers
by the digest of their prompts, so a run can be repeated without the model. One that is missing is
asked of the server at --url, with the key in ANSWERS_API_KEY.

For a model that has no server, --prompts writes each person's next prompt to FOLDER as NAME.txt.
Put its answer beside it as NAME.json and run again, until none is left.

The `learned` files in benchmarks/data were made that way, by a large model that had not seen the
labels. It answered several calls of one person in one sitting, so its figures are an upper bound.
The calls are short, with at most 450 tokens of talk each, and a person has ten at most. The prompt
and the checks were developed on the `tune` pair of files.

The manual's small model was SmolLM3-3B, in 4 bits and without thinking, behind llama-cpp-python's
server at its default temperature. It ran once, on callers-tune.jsonl with a new ANSWERS file and
`--people dentist-1 builder-1 --url URL --notes`.
"""

import hashlib
import json
import logging
import os
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from benchmarks.callers import print_report, read_people, returning, trials
from benchmarks.common import parser_for
from benchmarks.tokens import o200k
from voice_context._api.views import listing
from voice_context._base.settings import Summariser
from voice_context._memory.model import _from_server

TARGETS = {
    "Facts in the briefing": "85%",
    "  core ones": "95%",
    "  changed ones with only the old value": "at most 3%",
    "Needed facts in the block": "90%",
    "  direct": "",
    "  changed": "",
    "  indirect": "",
    "  changed ones with only the old value, when asked": "at most 3%",
    "  the same in any block": "at most 3%",
    "Needed facts in recent_context(about)": "",
    "  with only the old value": "",
    "Needed facts in the briefing or the next update": "",
    "An update after small talk": "",
    "Facts in the notes alone": "",
    "Changed facts whose old value is in a standing note": "",
}


class Model:
    """Answers from the file, and adds to it."""

    def __init__(self, path, url=None, name="default", folder=None):
        self._path, self._folder = path, folder
        key = os.environ.get("ANSWERS_API_KEY")
        self._server = url and Summariser(url, name, key, timeout_seconds=900)
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        self._answers = {each["prompt"]: each["answer"] for each in map(json.loads, lines)}
        self.requests, self.unanswered = defaultdict(list), {}

    @contextmanager
    def returning(self, person):
        """As in benchmarks.callers, with each call learned from."""

        def complete(prompt, max_tokens):
            # What is said in the trials is not learned from.
            is_played = has_returned or person["id"] in self.unanswered
            return "{}" if is_played else self._answer(person["id"], prompt, max_tokens)

        has_returned = False
        settings = {"learn_notes": True, "summariser": complete}
        os.environ["VOICE_CONTEXT_SUMMARISER_TIMEOUT_SECONDS"] = "1000"
        with returning(person, **settings) as ctx:
            has_returned = True
            yield ctx

    def _answer(self, person, prompt, max_tokens):
        digest = hashlib.sha256(prompt.encode()).hexdigest()[:12]
        if digest not in self._answers:
            handed_in = self._folder and self._folder / f"{person}-{digest}.json"
            if self._server:
                answer = _from_server(self._server, prompt, max_tokens, as_json=True)
            elif handed_in and handed_in.exists():
                answer = handed_in.read_text("utf-8").strip()
            else:
                self.unanswered[person] = handed_in and handed_in.with_suffix(".txt")
                if handed_in:
                    self._folder.mkdir(parents=True, exist_ok=True)
                    self.unanswered[person].write_text(prompt, "utf-8")
                return "{}"
            self._answers[digest] = answer
            with self._path.open("a", encoding="utf-8") as file:
                print(
                    json.dumps({"prompt": digest, "answer": answer}, ensure_ascii=False), file=file
                )
        self.requests[person].append(o200k(prompt) + o200k(self._answers[digest]))
        return self._answers[digest]


def notes_of(ctx):
    pages = listing(ctx, "notes", ended=True)["pages"]
    found = (listing(ctx, "notes", page + 1, ended=True)["entries"] for page in range(pages))
    return [note for entries in found for note in entries][::-1]


def trials_of_notes(person, notes):
    standing = "\n".join(note["title"] for note in notes if note["status"] == "active").casefold()
    for fact in person["facts"]:
        is_noted = all(key.casefold() in standing for key in fact["keys"])
        yield "Facts in the notes alone", is_noted, fact["fact"]
        if fact["stale"]:
            has_old = any(old.casefold() in standing for old in fact["stale"])
            yield "Changed facts whose old value is in a standing note", has_old, fact["fact"]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--answers", type=Path, required=True)
    parser.add_argument("--url", help="the server's base URL, usually ending in /v1")
    parser.add_argument("--model", default="default")
    parser.add_argument("--prompts", type=Path, metavar="FOLDER")
    parser.add_argument("--lang", help="only the people who speak this language")
    parser.add_argument("--people", nargs="+", metavar="ID", help="only these")
    parser.add_argument("--notes", action="store_true", help="print what was learned")
    parser.add_argument("--errors", action="store_true", help="list the misses")
    parser.add_argument("--show", action="store_true", help="print what the voice model is given")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    model = Model(arguments.answers, arguments.url, arguments.model, arguments.prompts)
    people = read_people(arguments.file, arguments.lang)
    people = [each for each in people if each["id"] in (arguments.people or [each["id"]])]
    results, sizes = [], defaultdict(list)
    for person in people:
        with model.returning(person) as ctx:
            if arguments.prompts or model.unanswered:
                continue
            notes = notes_of(ctx)
            for note in notes if arguments.notes else ():
                marks = {name: note["fields"].get(name) for name in ("pinned", "until")}
                role = note["fields"]["evidence"]["role"]
                print(
                    note["ts"][:10], note["status"], role, note["title"], *filter(marks.get, marks)
                )
            found = trials(ctx, person, sizes, print if arguments.show else len)
            results += [(person, each) for each in (*trials_of_notes(person, notes), *found)]
    if arguments.prompts:
        print("\n".join(map(str, model.unanswered.values())) or "Every prompt has its answer.")
        return
    if model.unanswered:
        raise SystemExit("A prompt has no answer, so it may have changed. Give --url or --prompts.")
    sizes["request with its answer"] = [n for each in model.requests.values() for n in each]
    print(f"{arguments.file.name}: {len(people)} people")
    print_report(results, sizes, TARGETS, arguments.errors)
    calls = sum(len(person["calls"]) for person in people)
    requests = sum(map(len, model.requests.values()))
    print(f"  {requests} requests for {calls} calls. The target is one each, under 2,500 tokens.")


if __name__ == "__main__":
    main()
