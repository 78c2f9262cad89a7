"""Fill in `heard` in reference scenarios: speak `said`, degrade it, transcribe it.

    pip install piper-tts scipy torch transformers
    python benchmarks/hear.py FILE...

Each file is rewritten in place. The models are downloaded from Hugging Face on first use.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice
from scipy import signal
from transformers import WhisperForConditionalGeneration, WhisperProcessor

VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
RECOGNISER = "openai/whisper-base"
RECOGNISER_RATE = 16_000
LINE_RATE = 8_000
LINE_BAND = (300, 3400)
SNR_DB = 25
BATCH = 8


def load_voice(name: str) -> PiperVoice:
    """Load a Piper voice that runs on one thread."""
    stem = f"en/{name.replace('-', '/')}/{name}"
    model = hf_hub_download("rhasspy/piper-voices", f"{stem}.onnx")
    config = Path(hf_hub_download("rhasspy/piper-voices", f"{stem}.onnx.json"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return PiperVoice(
        session=onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]),
        config=PiperConfig.from_dict(json.loads(config.read_text(encoding="utf-8"))),
    )


def speak(text: str, voice: PiperVoice, rng: np.random.Generator) -> np.ndarray:
    """Return `text` as it sounds over a noisy telephone line, at the recogniser's rate."""
    audio = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
    audio = signal.resample_poly(audio, LINE_RATE, voice.config.sample_rate)
    band = signal.butter(4, LINE_BAND, "bandpass", fs=LINE_RATE, output="sos")
    audio = signal.sosfilt(band, audio)
    audio += rng.normal(0, audio.std() / 10 ** (SNR_DB / 20), len(audio))
    return signal.resample_poly(audio, RECOGNISER_RATE, LINE_RATE).astype(np.float32)


def words(text: str) -> list[str]:
    """Split into words, ignoring case and punctuation."""
    return re.findall(r"\w+", text.lower().replace("'", ""))


def word_errors(said: str, heard: str) -> int:
    """Return the edit distance in words."""
    heard_words = words(heard)
    row = list(range(len(heard_words) + 1))
    for i, expected in enumerate(words(said), 1):
        above, row = row, [i]
        for j, actual in enumerate(heard_words):
            row.append(min(above[j] + (expected != actual), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    files = parser.parse_args().files

    torch.set_num_threads(1)
    voices = [load_voice(name) for name in VOICES]
    processor = WhisperProcessor.from_pretrained(RECOGNISER)
    model = WhisperForConditionalGeneration.from_pretrained(RECOGNISER)

    for path in files:
        rng = np.random.default_rng(0)
        scenarios = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        queries = [query for scenario in scenarios for query in scenario["queries"]]
        for start in range(0, len(queries), BATCH):
            batch = queries[start : start + BATCH]
            clips = [
                speak(query["said"], voices[i % len(voices)], rng)
                for i, query in enumerate(batch, start)
            ]
            inputs = processor(clips, sampling_rate=RECOGNISER_RATE, return_tensors="pt")
            tokens = model.generate(
                inputs.input_features,
                language="en",
                task="transcribe",
                max_new_tokens=48,
            )
            texts = processor.batch_decode(tokens, skip_special_tokens=True)
            for query, text in zip(batch, texts, strict=True):
                query["heard"] = text.strip()
            print(f"{path.name}: {start + len(batch)}/{len(queries)}", flush=True)
        path.write_text("".join(json.dumps(s) + "\n" for s in scenarios), encoding="utf-8")
        errors = sum(word_errors(query["said"], query["heard"]) for query in queries)
        total = sum(len(words(query["said"])) for query in queries)
        print(f"{path.name}: word error rate {errors / total:.1%}")


if __name__ == "__main__":
    main()
