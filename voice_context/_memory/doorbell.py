"""Tells hooks that the person has spoken, so that a tool event need not open the store to ask.

It is a marker of the hooks' that differs after each ring. Without a listener there is no file.
"""

import os
from contextlib import suppress
from pathlib import Path

from voice_context._base.locate import HOOKS_FOLDER
from voice_context._base.person import PersonKey


class Doorbell:
    def __init__(self, root: Path, person: PersonKey) -> None:
        self.name = f"bell-{person.hex()}"
        self._path = os.path.join(root, HOOKS_FOLDER, self.name)

    def ring(self) -> None:
        with suppress(OSError), open(self._path, "r+b", buffering=0) as file:
            file.write(os.urandom(8).hex().encode())
