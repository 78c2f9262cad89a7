"""Rebuild the resolver's table of related words from the embedding model.

pip install ".[semantic]"
python -m benchmarks.data.relate_words
"""

import gzip
import json
import re
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from voice_context._recall.embedder import Embedder
from voice_context._recall.references import english, related
from voice_context._recall.references.words import stem

MODEL = "Xenova/all-MiniLM-L6-v2"
NEIGHBOURS = 24
LEAST = 0.3


def main():
    tokenizer = json.loads(Path(hf_hub_download(MODEL, "tokenizer.json")).read_text("utf-8"))
    vocabulary, forms = tokenizer["model"]["vocab"], {}
    for word in sorted(vocabulary, key=vocabulary.get):  # The commonest form stands for its stem.
        if re.fullmatch("[a-z]{3,}", word) and word not in english.FUNCTION_WORDS:
            forms.setdefault(stem(word), word)
    stems, embedder = sorted(forms), Embedder(MODEL)
    matrix = np.array([embedder.embed(forms[word]) for word in stems], dtype=np.float32)
    matrix -= matrix.mean(axis=0)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    lines = []
    for start in range(0, len(stems), 1000):
        for n, near in enumerate(matrix[start : start + 1000] @ matrix.T, start):
            near[n] = 0
            best = sorted(np.argpartition(-near, NEIGHBOURS)[:NEIGHBOURS])
            words = [f"{stems[at]}{min(int(near[at] * 10), 9)}" for at in best if near[at] >= LEAST]
            if words:
                lines.append(f"{stems[n]} {' '.join(words)}\n")
    related.TABLE.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    main()
