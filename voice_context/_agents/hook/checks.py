"""How the tests and builds of a request ended. A false pass is the worst that we can say.

Each check has its own marker. A failure stands until a run that covers it passes, and a pass is
told only while no check is failing or in doubt.
"""

import json
import re

from voice_context._agents.hook.check_commands import Check, check_in, leaves_files_alone
from voice_context._agents.hook.run import HookRun
from voice_context._agents.hook.shell import Step

_FAILED, _PASSED, _UNSURE = "failed", "passed", "unsure"
_FAILED_BEFORE = "failed before"  # For an earlier request, so that it is no longer told.
_CLEARED = "cleared"  # A command that may have been a check no longer fails.
_ENDING_CHARS, _OUTPUT_CHARS = 400, 50_000
# Not a program's own "3 failed attempts".
_COUNT = (
    r"\b([1-9]\d{0,6}) (failed(?! (?!in |of |out |and |test|spec)[a-z])|failing|errors?|passed)\b"
)
_TROUBLE = (
    r"FAIL|ERR|(?i:error\b|interrupt|killed|terminated|aborted|timed out|not met|\b[1-9]\d* fail)"
)
_A_HOOK_FAILED = r"FAIL|Failed|\d failed"
_NOTHING_RAN = r"(?i)no tests|(?:ran|running) 0 tests|\d skipped|\d deselected"


def observe(run: HookRun) -> None:
    """Of any tool call that has ended."""
    event = run.event
    if not event.command:
        if event.may_change_files():
            outdate_passes(run)
        return
    checks = {step: check for step in event.steps if (check := check_in(step, run))}
    outcome = _Outcome(run, checks) if checks else None
    for step in event.steps:
        check = checks.get(step)
        if not (check.only_reads if check else leaves_files_alone(step)):
            outdate_passes(run)
        if outcome and check and (ended := outcome.of(step, check)):
            _record(run, check, ended, outcome.tally(ended, check))
    # A commit or a push can run checks of its own.
    may_have_hooks = event.failed and any(step.program == "git" for step in event.steps)
    if may_have_hooks and re.search(_A_HOOK_FAILED, "\n".join(event.output())):
        outdate_passes(run)


def begin_request(run: HookRun) -> None:
    for marker, known in _known(run):
        if known["verdict"] == _FAILED:
            run.markers.put(marker, json.dumps(known | {"verdict": _FAILED_BEFORE}))
        elif known["verdict"] != _FAILED_BEFORE:
            run.markers.remove(marker)


def verdict(run: HookRun) -> str:
    """Such as "failed (2 failed, 10 passed)". Empty if it is not known."""
    checks = [known for _, known in sorted(_known(run), key=lambda c: run.markers.time(c[0]))]
    failed = [known for known in checks if known["verdict"] == _FAILED]
    if not (failed or {known["verdict"] for known in checks} == {_PASSED}):
        return ""
    # The widest run says most: one test that is run again has a count of one.
    told = min(reversed(failed or checks), key=lambda c: (not c["tally"], len(c["places"])))
    return told["verdict"] + told["tally"]


def as_reason(verdict: str) -> str | None:
    """For a status, which tells only of a failure."""
    return f"its last test or build {verdict}" if verdict.startswith(_FAILED) else None


class _Outcome:
    """What one command's status and output show of each check in it."""

    def __init__(self, run: HookRun, checks: dict[Step, Check]) -> None:
        self._event, self._run, self._checks = run.event, run, checks
        texts = run.event.output()[:2]
        texts = [_without_colours(text[-_OUTPUT_CHARS:]) for text in texts]
        self._output = "\n".join(texts)
        self._ending = "\n".join(text[-_ENDING_CHARS:] for text in texts)
        self._counts = _counts(self._ending)
        if not self._event.shows_success or not _has_own_status(
            next(iter(checks)), run.event.steps
        ):
            # A later step's output may have pushed the failure out of the end.
            whole = _counts(self._output)
            self._counts = whole if _has_failures(whole) else self._counts
        # The counts are those of the tests, or else of a command that we do not know.
        tests = [check for check in checks.values() if check.runs_tests]
        unknown = [check for check in checks.values() if not check.is_known]
        likely = [check for check in unknown if check.is_likely and not check.only_reads]
        self._counted = tests or likely or unknown[-1:] or [*checks.values()]

    def of(self, step: Step, check: Check) -> str:
        """Empty if the step was no check after all."""
        event, steps = self._event, self._event.steps
        counts = self._counts if check in self._counted else {}
        if _has_failures(counts):
            return _FAILED
        sounds_like_tests = event.failed and check in self._counted and "FAIL" in self._ending
        if not (check.is_likely or counts or sounds_like_tests or self._had_a_verdict(check)):
            # For all we know it is the project's own test script.
            if event.failed and check in self._counted and not check.is_one_off:
                return _UNSURE
            return _CLEARED if event.succeeded and self._run.markers.has(check.marker) else ""
        if event.is_unfinished or "&" in step.then.replace("&&", ""):
            return _UNSURE
        has_own_status = _has_own_status(step, steps)
        if has_own_status and event.shows_success:
            has_counts = counts or "passed" in _counts(self._output)
            if not has_counts and check.runs_tests and re.search(_NOTHING_RAN, self._ending):
                return _UNSURE
            return _PASSED if check.is_known or counts or self._had_a_verdict(check) else _CLEARED
        if has_own_status and event.failed:
            if _has_failures(self._counts):
                return ""  # The tests beside it are to blame.
            if not counts and "no tests" in self._ending.lower():
                return _UNSURE  # As for a mistyped path, which no later run would cover.
            if not counts and step.folder and re.search(r"\bcd:.*[Nn]o such", self._ending):
                return ""  # It never ran.
            later = [s for s in steps[steps.index(step) + 1 :] if counts or not s.only_looks()]
            if not later:
                return _FAILED
            all_are_checks = all((c := self._checks.get(each)) and c.is_likely for each in later)
            return _FAILED if all_are_checks and not counts else _UNSURE
        is_clear = counts and len(self._counted) == 1 and not re.search(_TROUBLE, self._output)
        return _PASSED if is_clear else _UNSURE

    def _had_a_verdict(self, check: Check) -> bool:
        """Which shows that it is a check."""
        known = self._run.markers.get(check.marker)
        return bool(known) and json.loads(known)["verdict"] != _UNSURE

    def tally(self, ended: str, check: Check) -> str:
        fits = check in self._counted and _has_failures(self._counts) == (ended == _FAILED)
        return f" ({', '.join(self._counts.values())})" if self._counts and fits else ""


def _without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text) if "\x1b" in text else text


def _counts(text: str) -> dict[str, str]:
    if not any(word in text for word in (" passed", " failed", " failing")):
        return {}  # A count of errors alone may be about anything.
    return {word: f"{number} {word}" for number, word in re.findall(_COUNT, text)}


def _has_failures(counts: dict[str, str]) -> bool:
    return bool(counts.keys() - {"passed"})


def _has_own_status(step: Step, steps: list[Step]) -> bool:
    """Whether the command ends well only if this step did. After a pipe, say, it does not."""
    at = steps.index(step)
    *between, last = (each.then.strip("()\n") for each in steps[at:])
    may_be_skipped = at and steps[at - 1].then.strip("\n") in ("(", "||", "||(", ")||")
    return not may_be_skipped and set(between) <= {"&&"} and last in ("", ";")


def _record(run: HookRun, check: Check, ended: str, tally: str) -> None:
    if ended == _CLEARED:
        run.markers.remove(check.marker)
        return
    for marker, known in _known(run):
        if ended == _PASSED and check.covers(marker, known["places"]):
            run.markers.remove(marker)
        elif ended == _UNSURE and marker == check.marker and known["verdict"].startswith(_FAILED):
            return
    known = {"verdict": ended, "tally": tally, "places": " ".join(check.places)}
    run.markers.put(check.marker, json.dumps(known))


def outdate_passes(run: HookRun) -> None:
    """A pass says nothing about what was changed, or found, after it."""
    for marker, known in _known(run):
        if known["verdict"] == _PASSED:
            run.markers.remove(marker)


def _known(run: HookRun) -> list[tuple[str, dict[str, str]]]:
    stored = ((name, run.markers.get(name)) for name in run.markers.names(f"check-{run.session}-"))
    return [(marker, json.loads(text)) for marker, text in stored if text]
