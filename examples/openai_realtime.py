"""A typed chat with OpenAI Realtime, given a memory by the relay.

    pip install "openai[realtime]"
    voice-context serve --solo --inject   # in another terminal
    voice-context pending "Paste Mini Draft A" --kind paste
    OPENAI_API_KEY=... python examples/openai_realtime.py [STATE_DIRECTORY]

Then ask "What was I about to do?". Tested against a local stand-in.
"""

import json
import os
import sys
from pathlib import Path

from openai import OpenAI


def main() -> None:
    state = Path(sys.argv[1] if len(sys.argv) > 1 else os.getenv("VOICE_CONTEXT_DIR", "state"))
    try:
        sidecar = json.loads((state / "sidecar.json").read_text(encoding="utf-8"))
    except FileNotFoundError:
        sys.exit(f"No sidecar.json in {state}. Start `voice-context serve --solo --inject` first.")

    # This URL is the only change: the relay adds its tools and answers them itself.
    client = OpenAI(websocket_base_url=sidecar["openai_url"])

    with client.realtime.connect(model=os.getenv("OPENAI_MODEL", "gpt-realtime-2.1")) as connection:
        connection.session.update(session={"type": "realtime", "output_modalities": ["text"]})
        print("Type a message. An empty line ends the chat.")
        while text := sys.stdin.readline().strip():
            connection.conversation.item.create(
                item={
                    "type": "message",
                    "role": "user",
                    "content": [{"type": "input_text", "text": text}],
                }
            )
            connection.response.create()
            for event in connection:
                if event.type == "response.output_text.delta":
                    print(event.delta, end="", flush=True)
                elif event.type == "error":
                    sys.exit(event.error.message)
                elif event.type == "response.done":
                    print()
                    break


if __name__ == "__main__":
    main()
