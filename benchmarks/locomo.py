"""Evidence recall on LoCoMo: python -m benchmarks.locomo FOLDER [--semantic]

FOLDER holds one JSON file for each conversation, from snap-research/locomo: Maharana et al.,
"Evaluating Very Long-Term Conversational Memory of LLM Agents", ACL 2024. The questions and their
evidence labels are the work of its authors and their annotators, under CC BY-NC 4.0. The manual's
figures are from conversations 26, 30, 41, 42 and 43.

Each question of categories 1 to 4 is asked three days after the last turn. The figures are the
share of its evidence turns among search's first ten hits, and quoted in full in the per-turn block.
Each is also given without the speakers' names, which is closer to speech. Search's factors were
chosen on these questions, so the figures are not blind.
"""

import json
import re
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

from benchmarks.common import parser_for
from voice_context import VoiceContext
from voice_context._base.frame import quoted


@dataclass
class Conversation:
    name: str
    speakers: tuple[str, str]
    turns: list[dict]
    questions: list[tuple[str, set[str]]]

    def nameless(self, question):
        """The question without the speakers' names, which is closer to speech."""
        names = "|".join(map(re.escape, self.speakers))
        return " ".join(re.sub(rf"\b({names})(['’]s)?\b", "", question).split())


def load(folder):
    return [_conversation(path) for path in sorted(Path(folder).glob("*.json"))]


def _conversation(path):
    data = json.loads(path.read_text(encoding="utf-8"))
    turns = []
    for session in filter(re.compile(r"session_\d+").fullmatch, data):
        at = datetime.strptime(data[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")  # noqa: DTZ007
        turns += [turn | {"session": session, "at": at.astimezone(UTC)} for turn in data[session]]
    questions = [
        (qa["question"], evidence)
        for qa in data["qa"]
        if qa["category"] <= 4
        and (evidence := set(re.findall(r"D\d+:\d+", " ".join(qa["evidence"]))))
    ]
    return Conversation(path.stem, (data["speaker_a"], data["speaker_b"]), turns, questions)


def record(ctx, conversation):
    """Add every turn. Returns LoCoMo's id for each of ours."""
    labels = {}
    for turn in conversation.turns:
        role = "user" if turn["speaker"] == conversation.speakers[0] else "assistant"
        details = {name: turn[name] for name in ("session", "speaker", "at")}
        labels[ctx.add_turn(role, turn["text"], **details).id] = turn["dia_id"]
    return labels


def recall(found, evidence):
    return len(evidence.intersection(found)) / len(evidence)


def measure(conversation, semantic):
    """Each question's recall@10, and then the share of its evidence turns that the per-turn
    block quotes in full: each as written, and without names."""
    now = conversation.turns[-1]["at"] + timedelta(days=3)
    texts = {turn["dia_id"]: quoted(turn["text"])[1:-1] for turn in conversation.turns}
    with (
        tempfile.TemporaryDirectory() as folder,
        VoiceContext(folder, semantic=semantic, clock=lambda: now) as ctx,
    ):
        labels, rows = record(ctx, conversation), []
        ctx.compact()
        with ctx.session() as call:
            for question, evidence in conversation.questions:
                queries = (question, conversation.nameless(question))
                found = [[labels[hit.id] for hit in ctx.search(query, 10)] for query in queries]
                blocks = [call.injector.current_block(query).text for query in queries]
                found += [[id for id in evidence if texts.get(id, "\0") in b] for b in blocks]
                rows.append([recall(each, evidence) for each in found])
        return rows


def report(name, rows):
    figures = "recall@10 {:.3f}, no names {:.3f};  in the block {:.3f}, no names {:.3f}"
    print(
        f"{name:>4} {len(rows):>4} questions ", figures.format(*map(mean, zip(*rows, strict=True)))
    )


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("folder")
    parser.add_argument("--semantic", action="store_true")
    arguments = parser.parse_args()
    everything = []
    for conversation in load(arguments.folder):
        everything += (rows := measure(conversation, arguments.semantic))
        report(conversation.name, rows)
    report("all", everything)
