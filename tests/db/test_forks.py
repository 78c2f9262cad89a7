"""An acknowledged write survives forks, and copies of an open directory."""

import os
import subprocess
import sys

import pytest

from tests.helpers.cli import run
from voice_context import VoiceContext

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import multiprocessing, os, shutil, subprocess, sys, threading, time
from voice_context import VoiceContext
state = sys.argv[1]
ctx = VoiceContext(state)
ctx.add_result("first")

def write(ctx, name, count):
    for n in range(count):
        os.write(1, f"{ctx.add_result(f'{name} {n}').id}\\n".encode())

def visit():
    code = "import sys, voice_context as v; c = v.VoiceContext(sys.argv[1]); c.paused; c.close()"
    subprocess.run([sys.executable, "-c", code, state], check=True)
"""


def check(state, script, expected):
    """Run until every descendant has ended. Each id that was printed must be stored."""
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script, state]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (finished.returncode, finished.stderr) == (0, "")
    acknowledged = finished.stdout.split()
    assert len(acknowledged) == expected
    exported = run("export", "--dir", state).stdout
    assert [id for id in acknowledged if id not in exported] == []
    with VoiceContext(state) as ctx:
        ctx.add_result("The lock is free")


@pytest.mark.parametrize("context", ["VoiceContext(state)", "ctx"])
@pytest.mark.parametrize("leave", ["ctx.close(); sys.exit()", "os._exit(0)"])
def test_a_child_writes_while_its_parent_exits(state, context, leave):
    script = f"""
parent, (readable, writable) = os.getpid(), os.pipe()
if os.fork():
    os.read(readable, 1)
    {leave}
own = {context}
write(own, "early", 10)
os.write(writable, b".")
while os.getppid() == parent:
    time.sleep(0.01)
write(own, "late", 30)
os._exit(0)
"""
    check(state, script, 40)


def test_multiprocessing(state):
    script = """
start = multiprocessing.get_context("fork").Process
workers = [start(target=write, args=(ctx, f"worker {n}", 10)) for n in range(3)]
for worker in workers:
    worker.start()
write(ctx, "parent", 10)
ctx.close()
for worker in workers:
    worker.join()
"""
    check(state, script, 40)


def test_prefork_workers_with_a_context_and_a_session_open(state):
    script = """
call = ctx.session("parent")
call.tools.call("recent_context")
for n in range(3):
    if not os.fork():
        with ctx.session(f"worker-{n}") as own:
            os.write(1, f"{own.add_turn('user', f'Hello from worker {n}').id} ".encode())
            assert "error" not in own.tools.call("search_history", {"query": "hello"})
            assert own.injector.next_injection()
        write(ctx, f"worker {n}", 9)
        ctx.close()
        sys.exit()
"""
    check(state, script, 30)


def test_forks_while_background_work_runs(state):
    script = """
stop = threading.Event()
def busy():
    with ctx.session("busy") as call:
        while not stop.wait(0.005):
            call.add_turn("user", f"It was a lovely day at {time.time()}. " * 30)
            call.tools.call("search_history", {"query": "lovely"})
thread = threading.Thread(target=busy)
thread.start()
for n in range(8):
    time.sleep(0.05)
    if not os.fork():
        import signal
        signal.alarm(30)
        write(ctx, f"child {n}", 3)
        assert "error" not in ctx.tools.call("search_history", {"query": "lovely"})
        ctx.compact()
        write(ctx, f"child {n} again", 1)
        ctx.close()
        os._exit(0)
stop.set()
thread.join()
"""
    check(state, script, 32)


@pytest.mark.skipif(sys.platform != "linux", reason="needs locks that belong to an open file")
def test_a_copy_of_the_open_directory(state):
    script = """
for n in range(2):
    shutil.copytree(state, f"{state}-copy-{n}")
    visit()
    write(ctx, f"round {n}", 20)
visit()
os._exit(0)
"""
    check(state, script, 40)


def test_a_child_does_not_keep_the_lock_of_a_parent_that_died(state):
    script = """
from voice_context._base.files import file_lock
with file_lock(f"{state}/.lock", 1):
    if os.fork():
        os._exit(0)
    write(ctx, "child", 3)
"""
    check(state, script, 3)
