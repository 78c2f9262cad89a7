"""Where the state directory is. Hooks use this before anything heavy loads: keep it to `os`."""

import os

STATE_FILE = "voice-session-context.json"
JOURNAL_FILE = "journal.sqlite3"
SETTINGS_FILE = "voice-context.toml"
# The hidden one exists only by choice, where `state` is taken, so it comes first.
_FOLDERS = (".voice-context", "state")


def find_state_directory(start: str | None = None) -> str:
    """`VOICE_CONTEXT_DIR`, else the nearest of ours at or above `start`, else `start/state`."""
    if chosen := os.environ.get("VOICE_CONTEXT_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    start = folder = os.path.abspath(start or os.getcwd())
    while True:
        for candidate in (folder, *(os.path.join(folder, name) for name in _FOLDERS)):
            if _is_ours(candidate):
                return candidate
        if folder == (folder := os.path.dirname(folder)):
            return os.path.join(start, "state")


def _is_ours(folder: str) -> bool:
    try:
        # Someone else's /tmp/state must never receive this person's context.
        if hasattr(os, "geteuid") and os.stat(folder).st_uid != os.geteuid():
            return False
    except OSError:
        return False
    return any(os.path.isfile(os.path.join(folder, name)) for name in (JOURNAL_FILE, STATE_FILE))
