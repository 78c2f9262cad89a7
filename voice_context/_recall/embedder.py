"""A small sentence embedding model on ONNX Runtime. Needs the `semantic` extra."""

from collections.abc import Container, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

Vectors = NDArray[np.float32]

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENS = 160


class Embedder:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or a name on Hugging Face that is downloaded once."""
        self._tokenizer = Tokenizer.from_file(_find(model, ["tokenizer.json"])).compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The other cores may be carrying a call.
        self._session = onnxruntime.InferenceSession(
            _find(model, _WEIGHTS), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, text: str) -> Vectors:
        """A unit vector. Not in batches: in a quantized model, their texts sway each other."""
        start = text[: _TOKENS * 10]
        encoded = self._tokenizer.encode(start, padding=None, truncation=Truncation(_TOKENS))
        ids = np.array([encoded.ids or [0]], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        inputs = {name: given.get(name, np.zeros_like(ids)) for name in self._inputs}
        output = self._session.run(None, inputs)[0][0]
        vector = output.mean(axis=0) if output.ndim == 2 else output
        return np.asarray(vector / (np.linalg.norm(vector) or 1), dtype=np.float32)


def _find(model: str, names: Sequence[str]) -> str:
    folder = Path(model).expanduser()
    if folder.is_dir() or folder.is_absolute() or model.startswith("."):
        for name in names:
            if (folder / name).is_file():
                return str(folder / name)
    else:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        for name in names:  # Once it is here, the network is never asked.
            if isinstance(cached := try_to_load_from_cache(model, name), str):
                return cached
        for name in names:
            try:
                return str(hf_hub_download(model, name))  # It shows progress on stderr.
            except LocalEntryNotFoundError:
                raise  # Offline, which another name would not change.
            except EntryNotFoundError:
                continue
    raise FileNotFoundError(f"{model} has no {names[-1]}")


class Matrix:
    """One thread may add while others compare: a row is filled before it is counted."""

    def __init__(self) -> None:
        self._keys: list[int] = []
        self._rows: Vectors = np.empty((0, 0), np.float32)

    def add(self, key: int, data: bytes) -> None:
        vector, place = np.frombuffer(data, np.float32), len(self._keys)
        if place == len(self._rows):
            self._rows = np.resize(self._rows, (max(64, place * 2), len(vector)))
        self._rows[place] = vector
        self._keys.append(key)

    def nearest(self, query: Vectors, count: int, among: Container[int] | None) -> dict[int, float]:
        filled = len(self._keys)
        cosines = self._rows[:filled] @ query if filled else query[:0]
        ranked = ((self._keys[place], float(cosines[place])) for place in np.argsort(-cosines))
        return dict(islice((pair for pair in ranked if among is None or pair[0] in among), count))
