"""What one hook process leaves for the next: small files, which hold none of the agent's text."""

import os
import time
from binascii import crc32

FOLDER = "hooks"
_KEPT_SECONDS = 7 * 86_400


def tag(*parts: object) -> str:
    """A short name that is safe in a file name. hashlib is slow to load."""
    return f"{crc32(ascii(parts).encode()):08x}"


class Markers:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._folder = os.path.join(directory, FOLDER)

    def get(self, name: str) -> str | None:
        try:
            with open(os.path.join(self._folder, name), "rb") as file:
                return file.read().decode(errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def has(self, name: str) -> bool:
        return self.time(name) > 0

    def time(self, name: str) -> float:
        """When it was put, or 0."""
        try:
            return os.stat(os.path.join(self._folder, name)).st_mtime
        except OSError:
            return 0

    def put(self, name: str, value: str = "", *, essential: bool = False) -> None:
        """Only an `essential` marker is worth creating a state directory for."""
        if not (essential or os.path.isdir(self._directory)):
            return
        for folder in (self._directory, self._folder):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        staged = os.path.join(self._folder, f".{os.getpid()}")
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(value.encode())
        os.replace(staged, os.path.join(self._folder, name))

    def remove(self, name: str) -> None:
        try:  # noqa: SIM105 (contextlib is slow to load)
            os.unlink(os.path.join(self._folder, name))
        except (FileNotFoundError, NotADirectoryError):
            pass

    def names(self, prefix: str = "") -> list[str]:
        try:
            return sorted(name for name in os.listdir(self._folder) if name.startswith(prefix))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sweep(self) -> None:
        for name in self.names():
            if time.time() - self.time(name) > _KEPT_SECONDS:
                self.remove(name)
