name: voice-context
version: "1"
description: Shares drafts, results and status with your voice assistant, and remembers talk.
# Said outright, or Hermes would load only the memory provider and skip the hooks and the engine.
kind: standalone
