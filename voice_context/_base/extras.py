"""Optional extras: how to add one, wherever we came from, and how to do without importing one."""

import re
import shlex
import sys
from importlib.util import find_spec


def install_command(extra: str) -> str:
    """It names the extra's own packages, so it needs neither a checkout nor a registry's copy."""
    from importlib.metadata import requires

    parts = (each.partition(";") for each in requires("voice-context") or ())
    packages = [
        name.strip() for name, _, marker in parts if re.fullmatch(f" ?extra == .{extra}.", marker)
    ]
    pip = [sys.executable, "-m", "pip", "install"]
    uv = ["uv", "pip", "install", "--python", sys.executable]  # Its environments have no pip.
    return shlex.join([*(pip if find_spec("pip") else uv), *packages])


def is_a(thing: object, class_name: str) -> bool:
    """`isinstance`, for a class that may not be installed."""
    return any(each.__name__ == class_name for each in type(thing).__mro__)
