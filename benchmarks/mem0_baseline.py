"""The mem0 search that other benchmarks compare with.

It needs mem0ai, sentence-transformers (not with `onnx`), spacy with its en_core_web_sm, and
fastembed for mem0's keyword search.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks import locomo

EMBEDDERS = ["torch", "onnx"]


class OnnxMiniLM:
    """Our embedder, in the shape that mem0 calls."""

    def __init__(self):
        from voice_context._recall.embedder import Embedder

        self.model = Embedder("Xenova/all-MiniLM-L6-v2")

    def embed(self, text, memory_action=None):
        return self.model.embed(text).tolist()

    def embed_batch(self, texts, memory_action=None):
        return [self.embed(text) for text in texts]


def searcher(folder, conversation, onnx):
    """Gives mem0 the conversation. Returns a function from a question to LoCoMo's ids."""
    os.environ |= {"MEM0_TELEMETRY": "False", "ORT_DISABLE_TELEMETRY": "1"}
    os.environ["MEM0_DIR"] = str(folder / "mem0")
    from mem0 import Memory

    model = {"model": "sentence-transformers/all-MiniLM-L6-v2"}
    unused = {"provider": "openai", "config": {"api_key": "never-called"}}
    vectors = {"path": str(folder / "qdrant"), "embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "llm": unused,
            "embedder": unused if onnx else {"provider": "huggingface", "config": model},
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": str(folder / "history.db"),
        }
    )
    if onnx:
        memory.embedding_model = OnnxMiniLM()
    for turn in conversation.turns:
        text, label = f"{turn['speaker']}: {turn['text']}", {"label": turn["dia_id"]}
        memory.add(text, user_id="person", metadata=label, infer=False)

    def search(question):
        found = memory.search(question, top_k=10, filters={"user_id": "person"})
        return [hit["metadata"]["label"] for hit in found["results"]]

    return search


@contextmanager
def timer(python, locomo_folder, embedder):
    """A function from a question to mem0's seconds, on the last conversation.

    mem0 has a process of its own, so that its imports and threads stay out of our timings.
    """
    command = [python, "-m", __name__, locomo_folder, embedder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:

        def seconds(question):
            print(" ".join(question.split()), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                sys.exit(f"mem0 did not run in {python}. Name one that has it with --mem0-python.")
            return float(answer)

        seconds("Is mem0 ready?")
        yield seconds


def serve(locomo_folder, embedder):
    answers, sys.stdout = sys.stdout, sys.stderr  # Libraries print.
    with tempfile.TemporaryDirectory() as folder:
        search = searcher(Path(folder), locomo.load(locomo_folder)[-1], embedder == "onnx")
        for question in sys.stdin:
            start = time.perf_counter()
            search(question.strip())
            print(time.perf_counter() - start, file=answers, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
