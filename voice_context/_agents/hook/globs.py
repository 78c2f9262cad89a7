"""Path patterns, much as in .gitignore. Case is ignored."""


def matches(path: str, patterns: list[str]) -> bool:
    """Whether a pattern names this file or a folder above it, at any depth.

    A leading `/` ties a pattern to the start of the path, and `**` spans folders.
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
    if "?" in part or "[" in part:
        from fnmatch import fnmatchcase

        return fnmatchcase(name, part)
    # fnmatch compiles every pattern, which for the built-in lists takes longer than all else.
    first, *others = part.split("*")
    if not others or not name.startswith(first):
        return name == part
    rest = name[len(first) :]
    for piece in others[:-1]:
        if piece not in rest:
            return False
        rest = rest[rest.index(piece) + len(piece) :]
    return rest.endswith(others[-1])
