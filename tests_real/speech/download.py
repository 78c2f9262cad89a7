"""Fetches the two models into the folder that is named."""

import sys
from pathlib import Path

from huggingface_hub import snapshot_download

for folder, repository, files in (
    ("whisper", "openai/whisper-tiny", ["*.json", "*.txt", "*.safetensors"]),
    ("piper", "rhasspy/piper-voices", ["en/en_US/ljspeech/medium/*.onnx*"]),
):
    snapshot_download(repository, local_dir=Path(sys.argv[1], folder), allow_patterns=files)
