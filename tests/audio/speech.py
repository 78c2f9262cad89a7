"""Piper and Whisper, for a Python that has them: `speak TEXT` writes audio, `hear` reads it.

Audio is 16-bit mono at 16 kHz. benchmarks/hear.py says what to install.
"""

import sys

import numpy as np

from benchmarks import hear

if __name__ == "__main__":
    if sys.argv[1] == "speak":
        audio = hear.speak(sys.argv[2], hear.load_voice(hear.VOICES[0]), np.random.default_rng(0))
        sys.stdout.buffer.write((audio.clip(-1, 1) * 32767).astype("<i2").tobytes())
    else:
        audio = np.frombuffer(sys.stdin.buffer.read(), "<i2").astype(np.float32) / 32768
        processor = hear.WhisperProcessor.from_pretrained(hear.RECOGNISER)
        model = hear.WhisperForConditionalGeneration.from_pretrained(hear.RECOGNISER)
        inputs = processor(audio, sampling_rate=hear.RECOGNISER_RATE, return_tensors="pt")
        tokens = model.generate(inputs.input_features, language="en", max_new_tokens=48)
        print(processor.batch_decode(tokens, skip_special_tokens=True)[0].strip())
