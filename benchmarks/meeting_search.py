"""Search in real meetings: python -m benchmarks.meeting_search FOLDER

The figure is the share of specific queries with one of the first five hits in a labelled span.
FOLDER holds one JSON file for each meeting, from Yale-LILY/QMSum: Zhong et al., "QMSum: A New
Benchmark for Query-based Multi-domain Meeting Summarization", NAACL 2021 (MIT). The spans are its
annotators' work, and the transcripts are from the AMI Meeting Corpus (CC BY 4.0).
"""

import argparse
import json
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

from benchmarks.qmsum import MARKUP, WORDS_A_MINUTE
from voice_context import Turn, VoiceContext
from voice_context._journal.values import new_id


def record(ctx, transcript):
    """Add every turn, ending 20 hours ago. Returns the line number for each of our ids."""
    texts = [MARKUP.sub("", line["content"]).split() for line in transcript]
    at = datetime.now(UTC) - timedelta(hours=20, minutes=sum(map(len, texts)) / WORDS_A_MINUTE)
    numbers = {}
    with ctx._memory.store.transaction() as journal:
        for number, (line, said) in enumerate(zip(transcript, texts, strict=True)):
            at += timedelta(minutes=len(said) / WORDS_A_MINUTE)
            if said:
                details = {"text": " ".join(said), "speaker": line["speaker"], "at": at}
                turn = Turn(id=new_id("turn"), role="user", session="meeting", **details)
                numbers[journal.turns.add(turn).id] = number
    return numbers


def measure(meeting):
    """For each specific query, whether it was answered."""
    with tempfile.TemporaryDirectory() as folder, VoiceContext(folder) as ctx:
        numbers = record(ctx, meeting["meeting_transcripts"])
        return [
            any(
                int(first) <= numbers[hit.id] <= int(last)
                for hit in ctx.search(asked["query"], limit=5)
                for first, last in asked["relevant_text_span"]
            )
            for asked in meeting["specific_query_list"]
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.json"))
    answered = [each for path in paths for each in measure(json.loads(path.read_bytes()))]
    print(f"{len(paths)} meetings, {len(answered)} queries  hit@5 {mean(answered):.3f}")
