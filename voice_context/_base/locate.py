"""Where the state directory is. Hooks use this before anything heavy loads: keep it to `os`."""

import os

STATE_FILE = "voice-session-context.json"
JOURNAL_FILE = "journal.sqlite3"
SETTINGS_FILE = "voice-context.toml"
SOLO_FILE = "solo"
HOOKS_FOLDER = "hooks"
PERSON_PREFIX = "person-"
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


def may_have_a_database(directory: str) -> bool:
    """Then there can be a history without a state directory."""
    settings = os.path.join(os.path.dirname(directory), SETTINGS_FILE)
    return bool(os.environ.get("VOICE_CONTEXT_DATABASE")) or os.path.isfile(settings)


def _is_ours(folder: str) -> bool:
    try:
        # Someone else's /tmp/state must never receive this person's context.
        if hasattr(os, "geteuid") and os.stat(folder).st_uid != os.geteuid():
            return False
        if any(os.path.isfile(os.path.join(folder, name)) for name in (JOURNAL_FILE, STATE_FILE)):
            return True
        with os.scandir(folder) as entries:
            people = (entry for entry in entries if entry.name.startswith(PERSON_PREFIX))
            return any(os.path.isfile(os.path.join(each, JOURNAL_FILE)) for each in people)
    except OSError:
        return False
