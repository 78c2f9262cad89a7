"""What `--remove` cannot tell from the files themselves."""

import hashlib
import json
import os
from pathlib import Path
from typing import Self

from pydantic import BaseModel


class Receipt(BaseModel):
    """One project's, kept in the state directory. Without it, removal is only less exact."""

    folders: list[str] = []
    """The ones that `init` made."""
    originals: dict[str, str] = {}
    """Files that taking our entries out would not quite restore, such as a bare `{}`."""

    @classmethod
    def load(cls, directory: Path, root: Path) -> Self:
        try:
            return cls.model_validate(json.loads(_path(directory, root).read_bytes()))
        except (OSError, ValueError):
            return cls()

    def save(self, directory: Path, root: Path) -> None:
        path = _path(directory, root)
        if not self.folders and not self.originals:
            path.unlink(missing_ok=True)
            return
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(self.model_dump(), file)

    def remember(self, path: Path, stripped: str, original: str) -> None:
        self.originals[_digest(f"{path}\0{stripped}")] = original

    def restore(self, path: Path, stripped: str) -> str | None:
        """The original, unless the user has changed the file since. None if we made the file."""
        return self.originals.pop(_digest(f"{path}\0{stripped}"), stripped or None)


def _path(directory: Path, root: Path) -> Path:
    return directory / f".init-{_digest(str(root))}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
