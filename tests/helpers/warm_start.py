"""Fork each command from a process that has done the imports, which are most of its time.

The command still has a process of its own, from `main` to Python's ordinary exit.
"""

import atexit
import gc
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

IS_POSSIBLE = sys.platform == "linux"  # Windows cannot fork, and on macOS that is not safe.
_PRELOADED = ("_cli.app", "_live", "_memory.backups", "_sidecar.server")
_STREAMS = ("stdin", "stdout", "stderr")

_idle = []


def run(arguments, input, env, cwd):
    """Like `subprocess.run` of the command, with the output captured."""
    parent = _idle.pop() if _idle else _start(env)
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in _STREAMS)
        stdin.write_bytes(input)
        request = [[*map(os.fsdecode, arguments)], env, os.path.abspath(cwd or "."), folder]
        print(json.dumps(request), file=parent.stdin, flush=True)
        status = int(parent.stdout.readline())
        _idle.append(parent)  # Not if the test timed out, as it is then still busy.
        output = stdout.read_bytes(), stderr.read_bytes()
    return subprocess.CompletedProcess(arguments, status, *output)


def _start(env):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # -P keeps this folder's names, such as `files`, from hiding real modules.
    parent = subprocess.Popen([sys.executable, "-P", __file__], env=env, cwd="/", **pipes)
    atexit.register(parent.stdin.close)
    return parent


def _fork_for_each_request():
    for name in _PRELOADED:
        import_module(f"voice_context.{name}")
    for name in ("chardet", "filelock", "rich.progress", "typer.rich_utils"):
        import_module(name)
    gc.freeze()  # Or each child would copy every page as it collects.
    # Not through sys.stdin and sys.stdout, which the children must find unused.
    with open(os.dup(0)) as requests:
        for request in requests:
            if not (child := os.fork()):
                _become_the_command(*json.loads(request))
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            os.write(1, b"%d\n" % status)


def _become_the_command(arguments, env, cwd, folder):
    for descriptor, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    sys.argv[1:] = arguments
    runpy.run_module("voice_context", run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__":
    _fork_for_each_request()
