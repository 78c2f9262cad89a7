"""What does the next day's briefing hold of a real meeting? python -m benchmarks.qmsum FOLDER

FOLDER has QMSum's product meetings, one JSON file each: Zhong et al., "QMSum: A New Benchmark for
Query-based Multi-domain Meeting Summarization", NAACL 2021 (MIT). Its annotators wrote the
summaries; the transcripts are from the AMI Meeting Corpus (CC BY 4.0). Coverage is the share of
a summary's distinct stemmed content words that a 500-token briefing holds.
"""

import argparse
import json
import re
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

from voice_context import VoiceContext
from voice_context._base.text import sentences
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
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


if __name__ == "__main__":
    main()
