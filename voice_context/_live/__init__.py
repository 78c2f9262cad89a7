"""The one driver of a live call. The relay, Pipecat and LiveKit only translate for it."""
