"""What the system says of a process. Hooks use this before anything heavy loads."""

import os
import sys

_HAS_PROC = sys.platform == "linux"


class ProcessStat:
    def __init__(self, name: str, parent: int, state: str = "", started: str | None = None) -> None:
        self.name, self.parent, self.state, self.started = name, parent, state, started


def process_stat(pid: int) -> ProcessStat | None:
    """From /proc, so it is quick. None without one, or without that process."""
    try:
        # A sandbox may have kept the /proc of the processes outside it.
        if not _HAS_PROC or os.readlink("/proc/self") != str(os.getpid()):
            return None
        with open(f"/proc/{pid}/stat", encoding="utf-8", errors="replace") as file:
            name, _, rest = file.read().partition("(")[2].rpartition(")")
        fields = rest.split()
        return ProcessStat(name, int(fields[1]), fields[0], fields[19])
    except (OSError, IndexError):
        return None


def described(pid: int) -> ProcessStat | None:
    """On macOS too, which takes a run of `ps`."""
    if _HAS_PROC or sys.platform == "win32":
        return process_stat(pid)
    import subprocess

    command = ["/bin/ps", "-o", "ppid=", "-o", "comm=", "-p", str(pid)]
    try:
        listed = subprocess.run(command, capture_output=True, timeout=2, check=True).stdout
        parent, name = os.fsdecode(listed).split(maxsplit=1)
        return ProcessStat(os.path.basename(name.strip()), int(parent))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
