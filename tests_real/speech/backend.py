"""Whisper and Piper behind OpenAI's audio endpoints: `backend.py MODELS PORT`."""

import sys
from pathlib import Path

import librosa
import numpy
import soxr
import uvicorn
from fastapi import FastAPI, Response, UploadFile
from piper import PiperVoice, SynthesisConfig
from transformers import WhisperForConditionalGeneration, WhisperProcessor

models = Path(sys.argv[1])
voice = PiperVoice.load(next((models / "piper").rglob("*.onnx")))
processor = WhisperProcessor.from_pretrained(models / "whisper")
whisper = WhisperForConditionalGeneration.from_pretrained(models / "whisper")
app = FastAPI()


@app.post("/v1/audio/transcriptions")
def transcribe(file: UploadFile) -> dict[str, str]:
    samples, rate = librosa.load(file.file, sr=16_000)
    features = processor(samples, sampling_rate=rate, return_tensors="pt").input_features
    tokens = whisper.generate(features, language="en", max_new_tokens=40)
    return {"text": processor.decode(tokens[0], skip_special_tokens=True).strip()}


@app.post("/v1/audio/speech")
def speak(request: dict) -> Response:
    # Without noise, the same words are always the same sound.
    chunks = voice.synthesize(request["input"], SynthesisConfig(noise_scale=0, noise_w_scale=0))
    samples = numpy.concatenate([chunk.audio_int16_array for chunk in chunks])
    pcm = soxr.resample(samples, voice.config.sample_rate, 24_000)
    return Response(pcm.tobytes(), media_type="audio/pcm")


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]))
