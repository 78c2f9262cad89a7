"""Both kinds of masking error, on the docs, metadata and source of the installed packages.

    python -m benchmarks.masking [--show]

Published packages hold next to no real secrets, so every changed line counts as a false alarm,
example credentials included. For recall, random secrets replace the values in their assignments.
The rules were tuned on this text.
"""

import random
import re
import string
import sysconfig
from pathlib import Path

from benchmarks.common import parser_for
from voice_context._base.masking.secrets import mask

SUFFIXES = {".py", ".md", ".rst", ".txt", ".yaml", ".yml", ".toml", ".cfg"}
# Chosen apart from the masker's own rules: a credential's name, a sign and a quoted value.
ASSIGNMENT = re.compile(
    r"""(?i)(?:password|passwd|api[_-]?key|(?:client|webhook)_secret|secret_key
    |(?:access|auth|refresh)_token)["']?\]?\s*[:=]\s*["']([^"'\s]+)["']""",
    re.VERBOSE,
)
ALPHABETS = [
    (string.hexdigits[:16], 32),
    (string.ascii_letters + string.digits, 24),
    (string.ascii_letters + string.digits + "+/", 40),
    (string.ascii_letters + string.digits + "!@#$%^&*", 12),
    (string.ascii_lowercase, 9),
]


def corpus(files: int) -> list[str]:
    """Distinct lines, from all docs and metadata and a seeded sample of the source files."""
    paths = sorted(Path(sysconfig.get_path("purelib")).rglob("*"))
    paths = [p for p in paths if (p.suffix in SUFFIXES or p.name == "METADATA") and p.is_file()]
    source = [p for p in paths if p.suffix == ".py"]
    random.Random(0).shuffle(source)
    chosen = [p for p in paths if p.suffix != ".py"] + source[:files]
    lines = {line for p in chosen for line in p.read_text("utf-8", "replace").splitlines()}
    return sorted(line for line in lines if line.strip())


def planted(lines: list[str]) -> list[tuple[str, str]]:
    rng = random.Random(0)
    cases = []
    for line in lines:
        if found := ASSIGNMENT.search(line):
            for alphabet, length in ALPHABETS:
                secret = "".join(rng.choices(alphabet, k=length))
                cases.append((line[: found.start(1)] + secret + line[found.end(1) :], secret))
    return cases


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--files", type=int, default=3000, help="source files to sample")
    parser.add_argument("--show", action="store_true", help="print changed lines and misses")
    args = parser.parse_args()
    lines = corpus(args.files)
    cases = planted(lines)
    changed = [(line, masked) for line in lines if (masked := mask(line)) != line]
    missed = [line for line, secret in cases if secret[-6:] in mask(line)]
    if args.show:
        for line, masked in changed:
            print(f"- {line.strip()[:160]}\n+ {masked.strip()[:160]}")
        for line in missed:
            print(f"missed: {line.strip()[:160]}")
    print(
        f"Changed {len(changed)} of {len(lines):,} lines ({len(changed) / len(lines):.4%});"
        f" masked {len(cases) - len(missed)} of {len(cases)} planted secrets"
    )


if __name__ == "__main__":
    main()
