"""A program on a terminal of its own, for its dialogs."""

import os
import re
import shlex
import signal

from tests_real.machine import Machine, wait_until


class Terminal:
    def __init__(self, machine: Machine, *command: str) -> None:
        self._machine, self._tmux = machine, ("tmux", "-S", machine.folder / "tmux")
        machine.cleanup.callback(machine.run, *self._tmux, "kill-server", check=False)
        self._run("new-session", "-d", "-x", "150", "-y", "50", f"exec {shlex.join(command)}")

    def _run(self, *arguments: str) -> str:
        return self._machine.run(*self._tmux, *arguments)

    def wait_for(self, pattern: str) -> None:
        wait_until(lambda: re.search(pattern, self._run("capture-pane", "-p")))

    def press(self, key: str) -> None:
        self._run("send-keys", key)

    def kill(self) -> None:
        """As `kill -9` of the job, which leaves the program no last word."""
        os.killpg(int(self._run("display-message", "-p", "#{pane_pid}")), signal.SIGKILL)
