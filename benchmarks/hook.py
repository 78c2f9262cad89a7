"""The cost of one hook process, against its yardsticks: python -m benchmarks.hook

It times whole processes, with 1,000 records stored, and most of that time goes to imports. A hook
with nothing to record or tell is set against `python -c "import json"`. One that opens the store is
set against importing pydantic and defining one model. The target is 1.5x for both.
"""

import itertools
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from benchmarks.common import fill, medians, parser_for
from voice_context import VoiceContext

ROUNDS = 21
JSON = "import json"
PYDANTIC = "import pydantic\nclass Model(pydantic.BaseModel):\n    name: str"


def compare(root, label, yardstick, make_event):
    # An installed package has its bytecode, so this one must be allowed to write it.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    command = [Path(sysconfig.get_path("scripts"), "voice-context"), "hook", "claude"]
    numbers = itertools.count()

    def hook():
        event = json.dumps({"session_id": "s", "cwd": str(root), **make_event(next(numbers))})
        arguments = [*command, "--dir", root / "state"]
        finished = subprocess.run(arguments, input=event.encode(), capture_output=True, env=env)
        assert not finished.stderr, finished.stderr

    def bare():
        subprocess.run([sys.executable, "-c", yardstick], input=b"", capture_output=True, env=env)

    ours, theirs = medians(hook, bare, rounds=ROUNDS)
    against = "json" if yardstick == JSON else "pydantic"
    print(f"{label:22}{ours * 1e3:6.0f} ms {ours / theirs:5.2f}x {against} ({theirs * 1e3:.0f} ms)")


def tool(name, **arguments):
    return {"hook_event_name": "PostToolUse", "tool_name": name, "tool_input": arguments}


def stop(reply):
    return {"hook_event_name": "Stop", "last_assistant_message": reply}


def main():
    parser_for(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        fill(root / "state", 1000)
        (root / "voice-context.toml").write_text('ignore_globs = ["old/"]')

        def draft(n):
            (root / "post.md").write_text(f"# Launch post\n\nTake {n}. " + "More words. " * 300)
            return tool("Write", file_path="post.md")

        idle = {
            "read": tool("Read", file_path="post.md"),
            "source edit": tool("Edit", file_path="app.py"),
            "shell command": tool("Bash", command="pytest -q 2>&1 | tail"),
            "shell redirect": tool("Bash", command="make > build.log"),
        }
        prompt = {"hook_event_name": "UserPromptSubmit"}
        compare(root, "prompt", PYDANTIC, lambda n: prompt | {"prompt": f"Fix bug {n}"})
        with VoiceContext(root / "state") as ctx:

            def talk(n):
                ctx.add_turn("user", f"Hold the deploy for {n} minutes.")
                return idle["read"]

            compare(root, "talk to tell", PYDANTIC, talk)
        for label, event in idle.items():  # All that talk has been told.
            compare(root, label, JSON, lambda _, event=event: event)
        compare(root, "idle pass", PYDANTIC, lambda _: stop("Checked the queue. No new tasks."))
        compare(root, "result", PYDANTIC, lambda n: stop(f"Fixed bug {n}. All tests pass."))
        compare(root, "draft", PYDANTIC, draft)
        compare(root, "briefing", PYDANTIC, lambda _: {"hook_event_name": "SessionStart"})


if __name__ == "__main__":
    main()
