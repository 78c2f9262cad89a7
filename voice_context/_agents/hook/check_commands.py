"""Which commands are tests or builds, and when a run of one covers an earlier run."""

import os
import re
from itertools import pairwise

from voice_context._agents.hook.run import HookRun, tag
from voice_context._agents.hook.shell import Step

_TESTERS = {"pytest", "unittest", "tox", "nox", "jest", "vitest", "mocha", "rspec", "ctest"}
_BUILDERS = {"mypy", "pyright", "tsc", "ninja"}
_LINTERS = {"ruff", "eslint", "flake8", "pylint", "clippy"}
_TASK_RUNNERS = {"npm", "pnpm", "yarn", "bun", "deno", "cargo", "go", "dotnet", "swift", "mix"}
_TARGET_RUNNERS = {"make", "just", "mvn", "mvnw", "gradle", "gradlew"}  # Each word is a task.
_TASKS = ("test", "build", "check")
_WRAPPERS = {"timeout", "time", "nice", "npx", "bunx", "poetry", "pdm", "pipenv", "bundle", "exec"}
_WRAPPERS |= {"uv", "uvx", "run", "env", "hatch", "coverage"}
_LIKELY = {"test", "tests", "spec", "specs", "ci", "e2e", "build", "verify", "phpunit", "runtests"}
_LIKELY |= _TESTERS | _BUILDERS | _LINTERS
_LIKELY_ENDINGS = ("check", "lint")
# They may name a test or print an old count, but run none.
_FILE_TOOLS = {"rm", "mv", "cp", "mkdir", "touch", "chmod", "sed", "awk", "tar", "curl", "pip"}
_HARMLESS = {"gh", "jq", "tee", "pwd", "which", "true", "test", "[", "sort", "uniq", "diff", "set"}
_HARMLESS |= {"source", ".", "export", "printf", "cut", "tr", "stat", "tree", "ps", "exit"}
_HARMLESS_GIT = {"status", "add", "commit", "push", "fetch", "tag", "branch", "rev-parse", "remote"}
_NOT_RUN = {"--help", "-h", "--version", "--collect-only", "--co", "--dry-run"}
_NOT_RUN |= {"--list", "--listTests", "--init", "--no-run", "--fixtures", "-DskipTests"}
_COSMETIC_PAIRS = {"-n", "--tb", "--color", "--maxfail", "--durations"}  # Each takes a value.
_COSMETIC = {*_COSMETIC_PAIRS, "--quiet", "--verbose", "--silent", "--no-header", "--fix"}
_REWRITING = {"--fix", "--write", "format", "fmt"}
_INLINE = {"-", "-c", "-e"}
_NARROWING = ("-k", "-t", "-run", "--testNamePattern")


class Check:
    """Names are kept as tags, since markers hold none of the agent's text."""

    def __init__(self, run: HookRun, step: Step, words: list[str]) -> None:
        program = os.path.basename(words[0])
        self.is_one_off = program.startswith(("python", "node")) and _INLINE.issuperset(words[1:2])
        """Code that was typed for the occasion, and will not be run again."""
        arguments = [
            word
            for before, word in pairwise(words)
            if _COSMETIC_PAIRS.isdisjoint((before, word)) and not _is_cosmetic(word)
        ]
        if program in _TASK_RUNNERS and arguments[:1] == ["run"] and program not in ("cargo", "go"):
            arguments = arguments[1:]
        has_tasks = program in _TASK_RUNNERS | _TARGET_RUNNERS
        task = next((w for w in arguments[:2] if has_tasks and w.startswith(_TASKS)), "")
        self.runs_tests = program in _TESTERS or task.startswith("test")
        self.is_known = self.runs_tests or program in _BUILDERS or bool(task)
        """Only then does a good exit status alone make a pass."""
        builds_all = program == "make" and all(
            w == "all" or w[:1] in "-0123456789" for w in arguments
        )
        self.is_likely = self.is_known or builds_all or _sounds_like_one(words)
        """Otherwise it is a check only if it prints a count of tests."""
        rewrites = "--check" not in words and not _REWRITING.isdisjoint(words)
        self.only_reads = (
            self.is_known or program in _LINTERS or "lint" in arguments
        ) and not rewrites

        options, narrowing, places = [], [], []
        takes_paths = (self.is_known or program in _LINTERS) and program not in _TARGET_RUNNERS
        for before, word in pairwise(["", *arguments]):
            if before in _NARROWING or word in (*_NARROWING, "--lf", "--last-failed"):
                narrowing.append(word)
            elif takes_paths and not (
                word in (task, "run", "check") or "-" in word[:1] + before[:1]
            ):
                places.append(word)
            else:
                options.append(word)
        if program == "go" and not any(place.endswith("...") for place in places):
            narrowing.append(str(places))  # It leaves out the folders below.
        wrappers = step.words[: len(step.words) - len(words)]
        # A pass on one version of Python, say, does not cover a failure on another.
        versions = [word for word in wrappers if re.search(r"\d\.\d|^--", word)]
        kind = tag(_folder(run, step), step.variables, versions, program, options)
        self._kind = f"check-{run.session}-{kind}"
        self._narrowing = tag(narrowing) if narrowing else "all"
        self.places = sorted(map(_tags, places or [""]))
        self.marker = f"{self._kind}-{self._narrowing}-{tag(self.places)}"

    def covers(self, marker: str, places: str) -> bool:
        """Whether this runs all that the check with that marker did."""
        start = f"{self._kind}-" if self._narrowing == "all" else f"{self._kind}-{self._narrowing}"
        within = tuple(self.places)
        return marker.startswith(start) and all(each.startswith(within) for each in places.split())


def check_in(step: Step, run: HookRun) -> Check | None:
    """None if the step cannot be one."""
    if step.program in _FILE_TOOLS | _HARMLESS or step.program == "git" or step.ours() is not None:
        return None
    if step.is_a_looker() or step.copies() or not _NOT_RUN.isdisjoint(step.words):
        return None
    words = _unwrapped(step.words)
    installs = {"install", "add"} & set(words[1:3]) and words[0] not in _TESTERS | _TARGET_RUNNERS
    only_prints = words[0] == "make" and "-n" in words
    return (
        None if installs or only_prints or words[:2] == ["npm", "ci"] else Check(run, step, words)
    )


def leaves_files_alone(step: Step) -> bool:
    if any(not path.startswith("/dev/") and not path.endswith(".log") for path in step.outputs):
        return False
    if step.program == "git":
        return step.is_a_looker() or not _HARMLESS_GIT.isdisjoint(step.words[1:2])
    if step.program in ("sed", "find"):
        return not any(w.startswith(("-i", "--in-place", "-delete", "-exec")) for w in step.words)
    is_harmless = step.program in _HARMLESS or step.is_a_looker() or step.copies()
    return is_harmless or step.ours() is not None


def _unwrapped(words: list[str]) -> list[str]:
    """`timeout 60 python -m pytest` is `pytest`."""
    while len(words) > 1:
        first = os.path.basename(words[0])
        is_module = first.startswith("python") and words[1] == "-m"
        if not (is_module or first in _WRAPPERS or first[:1] in "-0123456789"):
            break
        words = words[1:]
    return words


def _sounds_like_one(words: list[str]) -> bool:
    """Such as ./run_tests.sh, or a runner in a container or a shell of its own."""
    is_script = os.path.basename(words[0]) in ("sh", "bash", "zsh")
    # An option's value, as in `psql -d test`, names no runner.
    plain = (
        w for before, w in pairwise(["", *words[:8]]) if " " not in w and not _takes_one(before)
    )
    text = " ".join(word[:200] for word in (words[:8] if is_script else plain)).lower()
    names = "".join(letter if letter.isalnum() else " " for letter in text).split()
    return any(name in _LIKELY or name.endswith(_LIKELY_ENDINGS) for name in names)


def _takes_one(option: str) -> bool:
    return len(option) == 2 and option[0] == "-" and option != "--"


def _is_cosmetic(word: str) -> bool:
    """It changes how a run looks or how soon it gives up, and not what must pass."""
    letters = set(word[1:])
    is_short = letters <= set("qvxs-") or (word[1:2] == "r" and letters <= set("raAfEsxXpPN"))
    return word.startswith("-") and (is_short or word.partition("=")[0] in _COSMETIC)


def _folder(run: HookRun, step: Step) -> str:
    place = run.place(step.folder, run.event.folder)
    # Claude Code gives the folder that the command's own `cd` has led to.
    has_moved = not os.path.isdir(place) and run.cwd.endswith(step.folder.rstrip("/").lstrip("."))
    return run.cwd if has_moved else place


def _tags(path: str) -> str:
    """One for each of its names, so that a folder's are the start of those of all that it holds."""
    names = [name for name in re.split(r"/|::", path) if name not in ("", ".", "...")]
    return "/" + "".join(f"{tag(name)}/" for name in names)
