"""Gemini Live and OpenAI Realtime as state machines without I/O: frames in, effects out."""
