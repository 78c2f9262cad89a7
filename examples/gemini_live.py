"""A typed chat with Gemini Live through the relay. Ask it what is waiting.

    pip install google-genai
    voice-context pending "Paste Mini Draft A" --where "the blog editor"
    voice-context serve --solo --inject                     # in another terminal
    GEMINI_API_KEY=... python examples/gemini_live.py

Only `http_options` has to do with voice-context. The model answers in audio, which is billed;
this prints its transcript. Tested against a local stand-in.
"""

import argparse
import asyncio
import json
import os
import ssl
import sys
from pathlib import Path

from google import genai


async def chat(sidecar: dict[str, str], model: str) -> None:
    trust = ssl.create_default_context(cafile=sidecar["ca_file"])
    client = genai.Client(
        http_options={"base_url": sidecar["gemini_url"], "async_client_args": {"ssl": trust}}
    )
    config = {"response_modalities": ["AUDIO"], "output_audio_transcription": {}}
    async with client.aio.live.connect(model=model, config=config) as session:
        print("Type a message. An empty line ends the chat.")
        while text := (await asyncio.to_thread(sys.stdin.readline)).strip():
            await session.send_realtime_input(text=text)
            async for message in session.receive():
                if (content := message.server_content) and content.output_transcription:
                    print(content.output_transcription.text or "", end="", flush=True)
            print()


def main() -> None:
    parser = argparse.ArgumentParser(description="A typed chat with Gemini Live.")
    parser.add_argument("--dir", type=Path, default=os.environ.get("VOICE_CONTEXT_DIR", "state"))
    parser.add_argument("--model", default="gemini-3.8-live")
    arguments = parser.parse_args()
    if not (os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY")):
        sys.exit("Set GEMINI_API_KEY to your key.")
    announcement = arguments.dir / "sidecar.json"
    if not announcement.exists():
        sys.exit(f"There is no {announcement}. Start `voice-context serve --solo`, or pass --dir.")
    asyncio.run(chat(json.loads(announcement.read_bytes()), arguments.model))


if __name__ == "__main__":
    main()
