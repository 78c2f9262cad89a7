"""What mem0 finds for returning callers, for the --mem0 of benchmarks.callers and .answers.

python -m benchmarks.mem0_baseline FILE HITS [--embedder NAME] [--exchanges]

Run it in an environment of its own, made from the top of the checkout:

    pip install -r requirements/run.txt mem0ai sentence-transformers spacy fastembed
    python -m spacy download en_core_web_sm

This measures mem0's retrieval and not its extraction of facts, which needs a hosted model. Every
turn is added with `infer=False`, and comes back with its speaker and date. With --exchanges, a
memory is the assistant's turn with the reply to it, so that a bare answer keeps its question.
mem0 links entities only as it extracts, so it has none here. No reranker is used.

The manual's figures are from --exchanges with
`--embedder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2`. Of that embedder and the
default, each with and without --exchanges, it did best on the held-out people.

The search is mem0's own, over embeddings and its BM25 keyword index, in a local Qdrant. The index
would download a list of stop words, and is given spaCy's instead, which mem0 has already applied.
HITS gets two lists for each question: what a search returns by default, and a longer ranking
without a threshold, from which a budget of tokens can be filled.
"""

import json
import os
import tempfile
from datetime import timedelta
from pathlib import Path

from benchmarks.callers import NOW, read_people
from benchmarks.common import parser_for

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MORE_THAN_FIT = 100


class OnnxMiniLM:
    """The same model in 8 bits, in the shape that mem0 calls. It is quicker than mem0's own."""

    def __init__(self):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub import snapshot_download

        name, file = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(name), 384, file)
        folder = snapshot_download(name, allow_patterns=["*.json", file])
        self.model = TextEmbedding(name, threads=1, specific_model_path=folder)

    def embed(self, text, memory_action=None):
        return next(self.model.embed(text)).tolist()

    def embed_batch(self, texts, memory_action=None):
        return [self.embed(text) for text in texts]


def open_memory(folder, embedder=None):
    """`embedder` names a model of 384 dimensions. Without one, it is OnnxMiniLM."""
    os.environ |= {"MEM0_TELEMETRY": "False", "ORT_DISABLE_TELEMETRY": "1"}
    os.environ["MEM0_DIR"] = str(folder / "mem0")
    try:
        import en_core_web_sm  # noqa: F401  (Without it, mem0 would quietly search less well.)
        from fastembed import SparseTextEmbedding
        from mem0 import Memory
        from spacy.lang.en import STOP_WORDS
    except ImportError as error:
        raise SystemExit(f"{error}.\n\n{__doc__}") from None

    unused = {"provider": "openai", "config": {"api_key": "never-called"}}
    named = {"provider": "huggingface", "config": {"model": embedder}}
    vectors = {"path": str(folder / "qdrant"), "embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "llm": unused,
            "embedder": named if embedder else unused,
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": str(folder / "history.db"),
        }
    )
    if not embedder:
        memory.embedding_model = OnnxMiniLM()
    memory.vector_store._bm25_encoder = SparseTextEmbedding(
        "Qdrant/bm25", specific_model_path=str(folder), stopwords=STOP_WORDS
    )
    return memory


def locomo_searcher(folder, conversation):
    """Gives mem0 the conversation. Returns a function from a question to LoCoMo's ids."""
    memory = open_memory(folder)
    for turn in conversation.turns:
        text, label = f"{turn['speaker']}: {turn['text']}", {"label": turn["dia_id"]}
        memory.add(text, user_id="person", metadata=label, infer=False)

    def search(question):
        found = memory.search(question, top_k=10, filters={"user_id": "person"})
        return [hit["metadata"]["label"] for hit in found["results"]]

    return search


def memories_of(call, as_exchanges):
    """Yields what is searched, and how it is shown."""
    groups = []
    for role, text in call["turns"]:
        if as_exchanges and role == "user" and groups:
            groups[-1].append((role, text))
        else:
            groups.append([(role, text)])
    day = NOW - timedelta(days=call["days_ago"])
    for group in groups:
        shown = " ".join(f"{role}: {text}" for role, text in group)
        yield " ".join(text for _, text in group), f"{day:%a} {day.day} {day:%b}, {shown}"


def hits_for(memory, person, as_exchanges):
    def search(said, **options):
        found = memory.search(said, filters={"user_id": person["id"]}, **options)
        return [hit["metadata"]["shown"] for hit in found["results"]]

    for call in person["calls"]:
        for text, shown in memories_of(call, as_exchanges):
            memory.add(text, user_id=person["id"], metadata={"shown": shown}, infer=False)
    return {
        said: {"default": search(said), "ranked": search(said, top_k=MORE_THAN_FIT, threshold=0)}
        for said in (probe["said"] for probe in person["probes"])
    }


def main():
    parser = parser_for(__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("hits", type=Path, help="the file to write")
    parser.add_argument("--embedder", default=MINILM, help="a model of 384 dimensions")
    parser.add_argument("--exchanges", action="store_true", help="keep a reply with its question")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        memory = open_memory(Path(folder), arguments.embedder)
        people = read_people(arguments.file)
        found = {each["id"]: hits_for(memory, each, arguments.exchanges) for each in people}
    arguments.hits.write_text(json.dumps(found, ensure_ascii=False), "utf-8")


if __name__ == "__main__":
    main()
