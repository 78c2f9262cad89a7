"""Two sidecars on one PostgreSQL database: what one is told about a person, the other knows.

    pip install ".[postgres]"
    export VOICE_CONTEXT_DATABASE=postgresql://voice:PASSWORD@localhost/voice
    python examples/fleet/two_sidecars.py

It needs no provider's key, and erases the person that it makes up. See docs/fleet.md.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import jwt

from voice_context import RemoteContext

COMMAND = [sys.executable, "-m", "voice_context"]
SECRET = secrets.token_hex(32)  # In a real fleet, it comes from your store of secrets.


def token(person, grant):
    """What your backend does once a person has signed in. It needs no sidecar for that."""
    claims = {"sub": person, "grant": grant, "exp": int(time.time()) + 600}
    return jwt.encode(claims, SECRET, "HS256")


@contextmanager
def sidecar():
    """Each has a directory of its own, for its address and certificate. No memory is kept there."""
    environment = os.environ | {"VOICE_CONTEXT_TOKEN_SECRET": SECRET}
    with tempfile.TemporaryDirectory() as directory:
        serve = [*COMMAND, "serve", "--dir", directory, "--port", "0", "--inject"]
        with subprocess.Popen(serve, env=environment, stdout=subprocess.PIPE) as process:
            try:
                if not process.stdout.readline():  # It prints once it is listening.
                    sys.exit("A sidecar did not start.")
                yield json.loads(Path(directory, "sidecar.json").read_text())["rpc_url"]
            finally:
                process.terminate()


def pending(url, person):
    with RemoteContext(url, token(person, "read"), read_seconds=5) as context:
        action = context.recent_context().get("pending_action")
        return action["what"] if action else "nothing"


def main():
    if not os.environ.get("VOICE_CONTEXT_DATABASE"):
        sys.exit("Set VOICE_CONTEXT_DATABASE to a PostgreSQL URL.")
    alice, bob = (f"example-{name}-{secrets.token_hex(4)}" for name in ("alice", "bob"))
    with sidecar() as first, sidecar() as second:
        with RemoteContext(first, token(alice, "write")) as context:
            context.set_pending("Confirm the dentist on Friday")
        print("Alice, on the second sidecar:", pending(second, alice))
        print("Bob, on the second sidecar:", pending(second, bob))

        subprocess.run([*COMMAND, "erase", alice, "--yes"], check=True, stdout=subprocess.DEVNULL)
        print("Alice, once erased:", pending(first, alice))


if __name__ == "__main__":
    main()
