import subprocess
import sys
import textwrap

START = """
import os, resource, sys, threading
from voice_context import StoreError, VoiceContext
from voice_context._api.views import on_change
from voice_context._base.background import drain_all
resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
"""


def output_of(script, folder):
    command = [sys.executable, "-c", START + textwrap.dedent(script), str(folder)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_many_people_are_watched_with_few_descriptors_and_no_thread_each(tmp_path):
    script = """
        from voice_context._db import folders
        folders._RECHECK_SECONDS = 3_600
        contexts = [VoiceContext(sys.argv[1], person=f"p{n}") for n in range(70)]
        rung = [threading.Event() for _ in contexts]
        for ctx, bell in zip(contexts, rung):
            on_change(ctx, bell.set)
            bell.wait()
        for ctx in contexts[::69]:  # The first by a notification, and the last by polling.
            found = threading.Event()
            on_change(ctx, lambda ctx=ctx, found=found: ctx.search("parrot") and found.set())
            ctx.add_turn("user", "A parrot")
            found.wait()
        print(threading.active_count() < 60)
    """
    assert output_of(script, tmp_path) == "True\n"


def test_running_out_is_named_as_the_cause(tmp_path):
    script = """
        ctx = VoiceContext(sys.argv[1])
        ctx.add_turn("user", "A parrot")
        ctx.search("parrot")
        taken = []
        for free in range(4):
            drain_all()  # Background work would hold a connection, and later free it.
            ctx._memory.store.backend.close()
            try:
                while True:
                    taken.append(os.open(os.devnull, os.O_RDONLY))
            except OSError:
                for _ in range(free):
                    os.close(taken.pop())
            for attempt in (lambda: ctx.add_turn("user", "More"), lambda: ctx.search("parrot")):
                try:
                    attempt()
                except StoreError as error:
                    print(error)
    """
    errors = output_of(script, tmp_path).splitlines()
    assert len(errors) == 8 and all("Too many open files" in each for each in errors)
