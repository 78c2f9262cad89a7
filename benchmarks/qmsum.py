"""A real meeting, in the next day's briefing and in search: python -m benchmarks.qmsum FOLDER

FOLDER has twenty product meetings of Yale-LILY/QMSum, one JSON file each: Zhong et al., "QMSum: A
New Benchmark for Query-based Multi-domain Meeting Summarization", NAACL 2021 (MIT). Its annotators
wrote the summaries and labelled the spans; the transcripts are from the AMI Meeting Corpus
(CC BY 4.0).

Coverage is the share of a summary's distinct stemmed content words that a 500-token briefing holds,
by our own estimate of tokens. The baseline is the newest talk that fits. The weights were set on
the first half of the meetings, and the second is reported. A few rules were mended after a look at
that too, so the figures are not blind.

Search is scored on all the meetings: the share of specific queries with one of the first five hits
in a labelled span. Its factors were chosen on these queries and on LoCoMo's.
"""

import json
import re
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

from benchmarks.common import parser_for
from voice_context import Turn, VoiceContext
from voice_context._base.text import sentences
from voice_context._journal.values import new_id
from voice_context._language import english
from voice_context._language.tokens import count_tokens
from voice_context._language.words import stem, words

BUDGET = 500
NOW = datetime(2026, 1, 6, 12, tzinfo=UTC)
WORDS_A_MINUTE = 150
MARKUP = re.compile(r"\{\w+\}|(?<=[A-Z])_")
ROLES = set(words("project manager marketing industrial designer user interface"))
IGNORED = english.STOP_WORDS | english.FILLERS | ROLES


def load(path):
    """The meeting's (speaker, text, time) turns, ending 20 hours ago, and its summary."""
    meeting = json.loads(path.read_text(encoding="utf-8"))
    turns, at = [], NOW - timedelta(hours=20)
    for turn in reversed(meeting["meeting_transcripts"]):
        text = MARKUP.sub("", turn["content"])
        if text := re.sub(r" (?=[.,?!])", "", " ".join(text.split())).lstrip("., "):
            turns.append((turn["speaker"], text, at))
            at -= timedelta(minutes=len(text.split()) / WORDS_A_MINUTE)
    return turns[::-1], meeting["general_query_list"][0]["answer"]


def briefing(turns):
    """The quoted lines only: our own headings earn nothing."""
    now = turns[0][2]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        VoiceContext(folder, briefing_tokens=BUDGET, clock=lambda: now) as ctx,
    ):
        for speaker, text, at in turns:
            now = at
            ctx.add_turn("user", text, speaker=speaker)
        now = NOW
        ctx.compact()
        with ctx.session() as call:
            return re.findall(r'"(.*?)"', call.injector.next_injection().text)


def newest(turns):
    lines = []
    for speaker, text, _ in reversed(turns):
        for sentence in reversed(sentences(text)):
            if count_tokens("\n".join(longer := [f"{speaker}: {sentence}", *lines])) > BUDGET:
                return lines
            lines = longer
    return lines


def coverage(lines, summary):
    wanted, held = (
        {stem(w) for w in words(t) if w not in IGNORED} for t in (summary, " ".join(lines))
    )
    return len(wanted & held) / len(wanted)


def short_share(lines):
    return mean(len(line.split(": ", 1)[-1].split()) <= 3 for line in lines)


def record(ctx, transcript):
    """Add every turn, ending 20 hours ago. Returns the line number for each of our ids."""
    texts = [MARKUP.sub("", line["content"]).split() for line in transcript]
    at = NOW - timedelta(hours=20, minutes=sum(map(len, texts)) / WORDS_A_MINUTE)
    numbers = {}
    with ctx._memory.store.transaction() as journal:
        for number, (line, said) in enumerate(zip(transcript, texts, strict=True)):
            at += timedelta(minutes=len(said) / WORDS_A_MINUTE)
            if said:
                details = {"text": " ".join(said), "speaker": line["speaker"], "at": at}
                turn = Turn(id=new_id("turn"), role="user", session="meeting", **details)
                numbers[journal.turns.add(turn).id] = number
    return numbers


def searched(meeting):
    """For each specific query, whether it was answered."""
    with tempfile.TemporaryDirectory() as folder, VoiceContext(folder, clock=lambda: NOW) as ctx:
        numbers = record(ctx, meeting["meeting_transcripts"])
        return [
            any(
                int(first) <= numbers[hit.id] <= int(last)
                for hit in ctx.search(asked["query"], limit=5)
                for first, last in asked["relevant_text_span"]
            )
            for asked in meeting["specific_query_list"]
        ]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tune", action="store_true", help="use the half tuned on")
    parser.add_argument("--show", action="store_true", help="print the briefings")
    arguments = parser.parse_args()
    if len(paths := sorted(arguments.folder.glob("*.json"))) < 2:
        parser.error(f"{arguments.folder} needs at least two meetings as .json files")
    half = len(paths) // 2
    meetings = [load(path) for path in (paths[:half] if arguments.tune else paths[half:])]
    for brief in (briefing, newest):
        briefs = [brief(turns) for turns, _ in meetings]
        if arguments.show and brief is briefing:
            print(*("\n".join(lines) + "\n" for lines in briefs), sep="\n")
        covered = mean(
            coverage(b, summary) for b, (_, summary) in zip(briefs, meetings, strict=True)
        )
        short = short_share([line for lines in briefs for line in lines])
        print(
            f"{brief.__name__:>8}: coverage {covered:.3f}; {short:.1%} of quotes under four words"
        )
    answered = [each for path in paths for each in searched(json.loads(path.read_bytes()))]
    print(f"  search: hit@5 {mean(answered):.3f}, over {len(answered)} queries")


if __name__ == "__main__":
    main()
