"""Starts Hugging Face's speech-to-speech without the two downloads that it makes at every start."""

import re

import nltk
import silero_vad
import torch

if __name__ == "__main__":
    torch.hub.load = lambda *_, **__: (silero_vad.load_silero_vad(), None)
    nltk.download = lambda *_, **__: False
    nltk.sent_tokenize = lambda text: re.split(r"(?<=[.!?])\s+", text)

    from speech_to_speech.cli import main

    main()
