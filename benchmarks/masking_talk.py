"""Both kinds of masking error, on talk.

    python -m benchmarks.masking_talk DIALOGUES... [--real FOLDER] [--show]

DIALOGUES are files such as benchmarks/data/masking-tune.txt. The rules have been fitted to all of
those, so they only guard against regressions; the README beside them has the one blind score.

FOLDER holds the folders `locomo` and `qmsum`, which the benchmarks of those names describe. They
and the callers of callers-tune.jsonl have next to no secrets, so every changed turn counts as a
false alarm. The rules were fitted to the callers too.
"""

import json
import re
import time
from collections import Counter
from pathlib import Path

from benchmarks.common import parser_for
from voice_context._base.masking.secrets_in_talk import mask_turn

CALLERS = Path(__file__).parent / "data/callers-tune.jsonl"
ROLES = {"A": "assistant", "U": "user"}
SECRET, EITHER_WAY = re.compile("«.*?»"), re.compile("‹.*?›")
MARKS = re.compile("[«»‹›]")


def dialogues(path):
    lines = Path(path).read_text("utf-8").splitlines()
    return [[(ROLES[turn[0]], turn[3:]) for turn in line.split(" | ")] for line in lines if line]


def stored(mask_turn, turns):
    """Each turn as a store would keep it."""
    kept = []
    for role, text in turns:
        kept.append((role, mask_turn(role, MARKS.sub("", text), lambda: kept[-4:])))
    return [text for _, text in kept]


def letters(text):
    return Counter(filter(str.isalnum, text.replace("[masked]", "")))


def errors(turns, kept):
    """Whether any character of a secret was kept, and whether any other was lost."""
    leaked = lost = False
    for (_, marked), text in zip(turns, kept, strict=True):
        may_stay = SECRET.sub("", marked)
        leaked |= bool(letters(text) - letters(may_stay))
        lost |= bool(letters(EITHER_WAY.sub("", may_stay)) - letters(text))
    return leaked, lost


def real_conversations(folder):
    def alternating(texts):
        return [(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]

    def files(name):
        return [json.loads(p.read_text("utf-8")) for p in sorted((folder / name).glob("*.json"))]

    people = map(json.loads, CALLERS.read_text("utf-8").splitlines())
    return {
        "callers": [call["turns"] for person in people for call in person["calls"]],
        "locomo": [
            alternating(turn["text"] for turn in session)
            for data in files("locomo")
            for key, session in data.items()
            if re.fullmatch(r"session_\d+", key)
        ],
        "qmsum": [
            alternating(
                re.sub(r"\{\w+\}", "", turn["content"]) for turn in data["meeting_transcripts"]
            )
            for data in files("qmsum")
        ],
    }


def score_dialogues(path, show):
    counts = Counter()
    for turns in dialogues(path):
        kept = stored(mask_turn, turns)
        leaked, lost = errors(turns, kept)
        if any(SECRET.search(text) for _, text in turns):
            counts.update(secret=1, missed=leaked, too_much=lost)
        else:
            counts.update(harmless=1, alarms=lost)
        if show and (leaked or lost):
            print("    missed:" if leaked else "    lost:", " | ".join(kept))
    print(
        f"  {path.name}: missed {counts['missed']} of {counts['secret']} dialogues with a secret"
        f" (masked too much in {counts['too_much']});"
        f" false alarms in {counts['alarms']} of {counts['harmless']} harmless ones"
    )


def score_real(name, conversations, show):
    counts = Counter()

    def counting(role, text, before):
        return mask_turn(role, text, lambda: counts.update(looks=1) or before())

    start = time.process_time()
    for turns in conversations:
        for (_, text), kept in zip(turns, stored(counting, turns), strict=True):
            changed = kept != MARKS.sub("", text)
            counts.update(turns=1, changed=changed)
            if show and changed:
                print(f"    - {text[:200]}\n    + {kept[:200]}")
    each = (time.process_time() - start) / counts["turns"]
    print(
        f"  {name}: changed {counts['changed']} of {counts['turns']:,} turns; looked back for"
        f" {counts['looks'] / counts['turns']:.0%}; {each * 1e6:.0f} µs a turn"
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("dialogues", nargs="*", type=Path)
    parser.add_argument("--real", type=Path, help="the folder of conversations")
    parser.add_argument("--show", action="store_true", help="print the errors")
    args = parser.parse_args()
    real = real_conversations(args.real) if args.real else {}
    for path in args.dialogues:
        score_dialogues(path, args.show)
    for corpus, conversations in real.items():
        score_real(corpus, conversations, args.show)


if __name__ == "__main__":
    main()
