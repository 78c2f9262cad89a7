"""Which project has which label in a shared state directory. Two with one label are one project."""

import json
from contextlib import suppress
from pathlib import Path

from voice_context._base.files import replacing

_FILE = ".labels.json"


def default_label(root: Path, directory: Path) -> str:
    """The folder's name, after as many of its parents' as set it apart from the other projects."""
    labels = _labels(directory)
    if (own := labels.get(str(root))) == root.name:
        return own
    # A project that has moved finds its label free.
    taken = {
        label for other, label in labels.items() if other != str(root) and Path(other).exists()
    }
    names = ("/".join(root.parts[start:]) for start in range(len(root.parts) - 1, 0, -1))
    return next((name for name in names if name not in taken), root.as_posix())


def claim_label(root: Path, directory: Path, label: str) -> None:
    if (labels := _labels(directory)).get(str(root)) != label:
        with replacing(directory / _FILE) as file:
            file.write(json.dumps(labels | {str(root): label}).encode())


def _labels(directory: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, AttributeError):
        stored = json.loads((directory / _FILE).read_bytes())
        return {root: label for root, label in stored.items() if isinstance(label, str)}
    return {}
