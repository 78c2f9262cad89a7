"""Patterns for paths. Only the standard library, since an idle hook uses them."""

from fnmatch import fnmatchcase


def matches(path: str, patterns: list[str]) -> bool:
    """Whether a pattern names this file or a folder above it, at any depth.

    As in .gitignore, a leading `/` ties it to the start and `**` spans folders. Case is ignored.
    pathspec would double the time of a hook that records nothing.
    """
    names = _names(path)
    for pattern in patterns:
        starts = [0] if pattern.startswith(("/", "./")) else range(len(names))
        parts = _names(pattern) + (["*"] if pattern.endswith("/") else [])
        if parts and any(_begins(names[start:], parts) for start in starts):
            return True
    return False


def _names(path: str) -> list[str]:
    return [name for name in path.lower().replace("\\", "/").split("/") if name not in ("", ".")]


def _begins(names: list[str], parts: list[str]) -> bool:
    if not parts:
        return True
    if parts[0] == "**":
        return any(_begins(names[start:], parts[1:]) for start in range(len(names)))
    return bool(names) and _fits(names[0], parts[0]) and _begins(names[1:], parts[1:])


def _fits(name: str, part: str) -> bool:
    # fnmatch compiles each pattern, which for the built-in lists would take longer than all else.
    # So it gets only those whose plain pieces are in the name.
    pieces = part.partition("[")[0].replace("?", "*").split("*")
    return all(piece in name for piece in pieces) and fnmatchcase(name, part)
