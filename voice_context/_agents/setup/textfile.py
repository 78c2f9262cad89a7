"""Change a user's file and keep its encoding, mode and links."""

import codecs
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\r" if "\r" in text and "\n" not in text else "\n"


class TextFile:
    """`text` is the content to be saved, and None stands for no file."""

    def __init__(self, name: Path) -> None:
        self.name, self.path = name, Path(os.path.realpath(name))
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            data = None
        self._bom, self._encoding = next(
            (pair for pair in _BOMS if data and data.startswith(pair[0])), (b"", "utf-8")
        )
        self.original: str | None = None
        if data is not None:
            # Bytes of a legacy encoding pass through as they are.
            self.original = data[len(self._bom) :].decode(self._encoding, "surrogateescape")
            if "\0" in self.original:
                raise ValueError("it is not UTF-8 text")
        self.text = self.original

    @property
    def changed(self) -> bool:
        return self.text != self.original

    @property
    def writable(self) -> bool:
        folder = next(parent for parent in self.path.parents if parent.exists())
        return os.access(folder, os.W_OK) and (
            self.original is None or os.access(self.path, os.W_OK)
        )

    def save(self) -> None:
        if self.text is None:
            self.path.unlink()
            return
        data = self._bom + self.text.encode(self._encoding, "surrogateescape")
        if self.original is None or self.path.stat().st_nlink > 1:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(data)  # Replacing would part it from its hard links.
        else:
            self._replace(data)

    def _replace(self, data: bytes) -> None:
        descriptor, name = tempfile.mkstemp(dir=self.path.parent, prefix=f".{self.path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(name, self.path.stat().st_uid, self.path.stat().st_gid)
            shutil.copymode(self.path, name)
            os.replace(name, self.path)
        finally:
            Path(name).unlink(missing_ok=True)
