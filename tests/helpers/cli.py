"""Run the real command in a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager

from tests.helpers import warm_start

COMMAND = [sys.executable, "-m", "voice_context"]


def run(*arguments, status=0, env=None, input=b"", cwd=None):
    """Run it to the end and check its exit status. The output comes back as text."""
    environment = _environment(env)
    # Python reads its own variables only as it starts.
    if warm_start.IS_POSSIBLE and not any(name.startswith("PYTHON") for name in env or ()):
        finished = warm_start.run(arguments, input, environment, cwd)
    else:
        options = {"input": input, "env": environment, "cwd": cwd}
        finished = subprocess.run([*COMMAND, *arguments], capture_output=True, **options)
    finished.stdout, finished.stderr = finished.stdout.decode(), finished.stderr.decode()
    assert finished.returncode == status, finished.stderr
    assert "Traceback" not in finished.stderr
    return finished


@contextmanager
def running(*arguments, env=None, stdout=subprocess.PIPE):
    """Start it, and kill it at the end if it is still there."""
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=_environment(env),
        encoding="utf-8",
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _environment(extra):
    # Unbuffered output would hide a missing flush.
    return {**os.environ, "PYTHONUNBUFFERED": "", "PYTHONIOENCODING": "utf-8", **(extra or {})}
