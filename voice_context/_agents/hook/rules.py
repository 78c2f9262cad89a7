"""Which files count and which work is excluded: the hook's settings, read without pydantic."""

import json
import os
import re

from voice_context._agents.hook.globs import matches
from voice_context._agents.hook.markers import Markers
from voice_context._errors import InputError
from voice_context._locate import SETTINGS_FILE

DRAFT_GLOBS = ["*.md", "*.mdx", "*.markdown", "*.txt", "*.rst", "*.adoc", "*.org", "*.eml"]
RESULT_GLOBS = ["results/task-*.txt"]
_SECRET = """
    .env* *.env *.env.* .ssh/ .gnupg/ .aws/ secrets/ credentials/ id_rsa* id_ed25519* *.pem *.key
    *secret.* *secrets.* *password.* *passwords.* *credential.* *credentials.* *creds.*
    *token.txt *tokens.txt key.txt keys.txt *[-_.]key.txt *[-_.]keys.txt
    *apikey.* *apikeys.* *api?key.* *api?keys.* *recovery*codes* *backup*codes*
"""
_NOT_PROSE = """
    node_modules/ vendor/ site-packages/ venv/ *.egg-info/ *.dist-info/ build/ _build/ dist/
    target/ coverage/ generated/ *.generated.* logs/ log.txt *.log.* *-log.txt *_log.txt
    fixtures/ testdata/ __snapshots__/ requirements*.txt *requirements.txt requirements/*.txt
    constraints*.txt cmakelists.txt robots.txt llms*.txt runtime.txt version.txt
    license license.* licence.* copying.* notice.txt changelog.*
    claude.md claude.local.md agents.md agents.override.md gemini.md skill.md memory.md
"""
_NAMES = ("draft_globs", "ignore_globs", "result_globs", "exclude_pattern")


class Rules:
    def __init__(self, directory: str, markers: Markers) -> None:
        self._values = _from_file(os.path.join(os.path.dirname(directory), SETTINGS_FILE), markers)
        for name in _NAMES:
            if value := os.environ.get(f"VOICE_CONTEXT_{name.upper()}"):
                self._values[name] = value.strip()
        self._drafts = self._globs("draft_globs", DRAFT_GLOBS)
        self._ignored = self._globs("ignore_globs", [])
        self.result_globs = self._globs("result_globs", RESULT_GLOBS)
        pattern = self._values.get("exclude_pattern")
        try:
            self._exclusion = re.compile(str(pattern)) if pattern else None
        except re.error as error:
            raise InputError(f"Bad setting 'exclude_pattern': {error}.") from None

    def _globs(self, name: str, default: list[str]) -> list[str]:
        value = self._values.get(name, default)
        globs = value.split(",") if isinstance(value, str) else value
        if not isinstance(globs, list) or not all(isinstance(glob, str) for glob in globs):
            raise InputError(f"Bad setting {name!r}: it must be a list of patterns.")
        return [os.path.expanduser(glob.strip()) for glob in globs if glob.strip()]

    def is_draft(self, path: str) -> bool:
        if not matches(path, self._drafts):
            return False
        # A folder named like a draft (example.org/) says nothing about the files in it.
        if self._drafts == DRAFT_GLOBS and not matches(os.path.basename(path), DRAFT_GLOBS):
            return False
        # What is hidden belongs to tools, unless a pattern asks for it by name.
        asked = [glob for glob in self._drafts if "/." in f"/{glob.removeprefix('./')}"]
        if "/." in f"/{path}" and not matches(path, asked):
            return False
        return not self.is_barred(path) and not matches(path, _NOT_PROSE.split())

    def is_result(self, path: str) -> bool:
        return matches(path, self.result_globs) and not self.is_barred(path)

    def is_barred(self, path: str) -> bool:
        return matches(path, self._ignored + _SECRET.split())

    @property
    def has_exclusion(self) -> bool:
        return self._exclusion is not None

    def excludes(self, *texts: str) -> bool:
        return bool(self._exclusion and any(map(self._exclusion.search, filter(None, texts))))


def _from_file(path: str, markers: Markers) -> dict[str, object]:
    """tomllib alone would spend an idle event's time, so it runs once for each saved version."""
    if not os.path.isfile(path):
        return {}
    status = os.stat(path)
    version = [status.st_mtime_ns, status.st_size, status.st_ino]
    try:
        cached_version, cached = json.loads(markers.get("settings") or "")
        if cached_version == version:
            return dict(cached)
    except (ValueError, TypeError):
        pass
    import tomllib

    from voice_context._text import decode

    try:
        with open(path, "rb") as file:
            table = tomllib.loads(decode(file.read()))
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {error}. Fix or remove that file.") from None
    named = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
    values = {name: named[name] for name in _NAMES if name in named}
    markers.put("settings", json.dumps([version, values], default=str))
    return values
