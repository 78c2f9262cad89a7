"""`voice-context doctor`, and what it looks at."""

import json
import os
import shlex
import shutil
import stat
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from voice_context._agents.registry import AGENTS, Agent
from voice_context._base.errors import VoiceContextError
from voice_context._base.files import file_lock
from voice_context._base.limits import STALE_SECONDS
from voice_context._base.locate import (
    HOOKS_FOLDER,
    JOURNAL_FILE,
    PERSON_PREFIX,
    STATE_FILE,
    find_state_directory,
)
from voice_context._base.problems import HOW_TO_LEARN, NAME_CALLERS
from voice_context._base.text import printable
from voice_context._base.times import from_epoch, spoken_age, utc_now
from voice_context._cli.common import (
    EXACT_NAMES,
    DirOption,
    chosen_settings,
    command,
    open_context,
    print_line,
)
from voice_context._cli.wording import counted

if TYPE_CHECKING:
    from voice_context._base.settings import Settings

_RECENT = timedelta(days=1)


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    topic: str
    text: str
    fix: str | None = None


def doctor(
    model: Annotated[
        str | None,
        typer.Option(help="Make one short, billed call with your key: does it take injections?"),
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Where that call goes, if not the provider.")
    ] = None,
    quiet_seconds: Annotated[
        float, typer.Option(min=0, help="How long the model must stay silent.")
    ] = 4,
    repair: Annotated[bool, typer.Option("--repair", help="Rebuild the search index.")] = False,
    directory: DirOption = None,
) -> None:
    """Check that things work, and say how to fix what does not."""
    if upstream and model is None:
        raise typer.BadParameter("--upstream needs --model.")
    directory = Path(directory or find_state_directory()).expanduser().absolute()
    if repair:
        from voice_context._api.upkeep import rebuild_index

        with open_context(directory) as ctx:
            if rebuild_index(ctx):
                print_line("The search index was rebuilt.")
    if not (_check_model(model, upstream, quiet_seconds) if model else _check_setup(directory)):
        raise typer.Exit(1)


def _check_model(model: str, upstream: str | None, quiet_seconds: float) -> bool:
    import asyncio

    from voice_context._providers.registry import protocol_of
    from voice_context._sidecar.relay.probe import probe

    protocol = protocol_of(model)
    url = upstream or protocol.provider.upstream
    verdict = asyncio.run(probe(protocol, model, url, quiet_seconds))
    takes = "takes" if verdict.works else "does not take"
    print_line(f"{model} {takes} silent injection: {verdict.reason}.")
    if advice := protocol.advice(model, verdict.works):
        print_line(advice)
    return verdict.works


def _check_setup(directory: Path) -> bool:
    sound = True
    for level, topic, text, fix in _examine(directory):
        typer.echo(f"{level:<5} {topic:<14} {printable(text)}")
        if fix:
            typer.echo(f"{'':<20} Fix: {printable(fix)}")
        sound = sound and level != "FAIL"
    return sound


def _examine(directory: Path) -> Iterator[Finding]:
    """Check the state directory and this project's hooks. It creates and changes no file."""
    from voice_context._agents.hook.failures import recent_failures
    from voice_context._base.settings import Settings, load_settings

    settings = Settings()
    try:
        settings = load_settings(directory, chosen_settings)
        yield Finding("ok", "settings", "Valid.")
    except VoiceContextError as error:
        yield Finding("FAIL", "settings", str(error), "Correct it: no command runs until then.")
    if os.path.isdir(directory):
        yield _permissions(directory)
        yield from _store(directory, settings)
        yield _sidecar(directory)
        yield from _waiting(directory)
    elif settings.database:
        yield from _store(directory, settings)
    elif os.path.lexists(directory):
        yield Finding("FAIL", "store", f"{directory} is no directory.", "Name another with --dir.")
    else:
        fix = "Run `voice-context init` in your project, or name the directory with --dir."
        yield Finding("warn", "store", f"{directory} does not exist yet.", fix)
    yield from _hooks(directory)
    fix = "Remove that cause. The agent was not held up, but the event was not recorded."
    yield from _recent("hooks", "failure", recent_failures(directory), fix)


def _waiting(directory: Path) -> Iterator[Finding]:
    from voice_context._api.waiting import waiting_files

    if files := waiting_files(directory):
        text = f"Turns of {counted(len(files), 'call')} wait on disk for the store."
        fix = "Within a week, have a sidecar run on this directory while the store answers."
        yield Finding("warn", "waiting", text, fix)


def _permissions(directory: Path) -> Finding:
    from voice_context._api.upkeep import WRITE_LOCK_FILE

    quoted = shlex.quote(str(directory))
    ours = (directory / JOURNAL_FILE, directory / STATE_FILE, directory / WRITE_LOCK_FILE)
    files = [path for path in (*ours, *directory.glob("sidecar*")) if os.path.exists(path)]
    usable = os.R_OK | os.W_OK
    if not os.access(directory, usable | os.X_OK) or not all(os.access(f, usable) for f in files):
        fix = f"Run as its owner, or: chmod -R u+rwX {quoted}"
        return Finding("FAIL", "permissions", "You cannot read and write all of the state.", fix)
    if os.name != "posix":
        return Finding("ok", "permissions", "You can read and write the state.")
    if _is_exposed(directory, files):
        text = "Other users can read or change the state."
        return Finding("FAIL", "permissions", text, f"chmod 700 {quoted}")
    return Finding("ok", "permissions", "Private to you.")


def _is_exposed(directory: Path, files: list[Path]) -> bool:
    mode = directory.stat().st_mode
    if mode & (stat.S_IWGRP | stat.S_IWOTH) and mode & (stat.S_IXGRP | stat.S_IXOTH):
        return True
    secret = [path for path in files if path.suffix in (".json", ".sqlite3")]
    return bool(mode & 0o011) and any(path.stat().st_mode & 0o066 for path in secret)


def _store(directory: Path, settings: "Settings") -> Iterator[Finding]:
    from voice_context._api.upkeep import NO_MODEL, RESTORE, VANISHED, health_of

    try:
        found = health_of(directory, settings)
    except VoiceContextError as error:
        yield Finding("FAIL", "store", str(error))  # The message has the remedy.
        return
    if found.damage:
        yield Finding("FAIL", "store", f"The journal is damaged: {found.damage}", RESTORE)
        return
    if found.has_vanished:
        yield Finding("FAIL", "store", VANISHED)
        return
    place = "the database" if settings.database else directory
    yield Finding("ok", "store", f"{counted(found.records, 'record')} in {place}.")
    if settings.person is None and (settings.database or any(directory.glob(f"{PERSON_PREFIX}*"))):
        yield Finding(
            "ok", "people", "Named people are not counted. See `list people`, or add --person."
        )
    if settings.person is not None and not (found.records or found.last_delivery):
        yield Finding("warn", "people", "Nothing is stored under that name.", EXACT_NAMES)
    if found.index_problem:
        yield Finding("FAIL", "index", found.index_problem, f"Run `{command('doctor --repair')}`.")
    else:
        yield Finding("ok", "index", "In step with the journal.")
    window = found.window
    if window.problem:
        yield Finding("FAIL", "state file", window.problem)
    if window.paused:
        text = "Nothing is injected and no talk is recorded."
        yield Finding("warn", "paused", text, f"Run `{command('resume')}`.")
    if window.pending and (utc_now() - window.pending.at).total_seconds() >= STALE_SECONDS:
        fix = f"If it is over, run `{command('done')}` or `{command('cancel')}`."
        yield Finding("warn", "pending", f"The action was set {_ago(window.pending.at)}.", fix)
    for topic, at in (("last write", found.last_write), ("last delivery", found.last_delivery)):
        yield Finding("ok", topic, f"{_ago(at).capitalize()}." if at else "None yet.")
    if settings.learn_notes and not settings.summariser.url:
        yield Finding("warn", "learning", "It is on, but no server is named.", NO_MODEL)
    elif settings.learn_notes:
        yield Finding(
            "ok", "learning", f"On, with {counted(found.calls_to_learn, 'call')} to read."
        )
    elif found.has_talk:
        yield Finding("ok", "learning", f"Off, unless serve has --learn. {HOW_TO_LEARN}")
    fix = f"If it goes on, remove that cause. `{command('watch')}` shows each as it happens."
    yield from _recent("problems", "problem", found.problems, fix)
    if found.last_anonymous and utc_now() - found.last_anonymous < _RECENT and not settings.solo:
        text = f"A call named nobody {_ago(found.last_anonymous)}, so it got nobody's memory."
        yield Finding("warn", "anonymous", text, NAME_CALLERS)


def _sidecar(directory: Path) -> Finding:
    from voice_context._sidecar.files import ANNOUNCEMENT_FILE, LOCK_FILE

    announcement = directory / ANNOUNCEMENT_FILE
    if not _is_held(directory / LOCK_FILE):
        if not os.path.exists(announcement):
            return Finding("ok", "sidecar", "Not running. Only the relay and the page need it.")
        text = f"Not running, but {ANNOUNCEMENT_FILE} still sends clients to it."
        return Finding("warn", "sidecar", text, "Run `voice-context serve`, or delete that file.")
    try:
        pid = int(json.loads(announcement.read_bytes())["pid"])
    except (OSError, ValueError, LookupError, TypeError):
        text = f"Running, but clients cannot find it: {ANNOUNCEMENT_FILE} is missing or damaged."
        return Finding("warn", "sidecar", text, "Unless it is just starting, restart it.")
    return Finding("ok", "sidecar", f"Running as process {pid}.")


def _is_held(lock: Path) -> bool:
    # The lock tells the truth where a process id, which is used again, may not.
    if not os.path.exists(lock):
        return False
    try:
        with file_lock(lock, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def _hooks(directory: Path) -> Iterator[Finding]:
    from voice_context._agents.setup.agents import hook_files

    for root in (Path.cwd(), *Path.cwd().parents):
        findings = [
            finding
            for agent in AGENTS.values()
            for name in hook_files(agent)
            if (finding := _hook_file(agent, root, name, directory))
        ]
        if findings:
            yield from findings
            return
        if os.path.exists(root / ".git"):
            break
    text = "None in this project, so nothing is recorded unless an agent remembers to."
    yield Finding("warn", "hooks", text, "Run `voice-context init` in the project's folder.")


def _hook_file(agent: Agent, root: Path, name: str, directory: Path) -> Finding | None:
    from voice_context._agents.setup.agents import hook_files
    from voice_context._agents.setup.project import hooks_in

    try:
        hooks = hooks_in(root / name, agent)
    except (OSError, ValueError, RecursionError) as error:
        return Finding("FAIL", "hooks", f"Cannot read {root / name}: {error}.", "Fix that file.")
    if not hooks or (agent.plugin_is_global and hooks[0].target.root != root):
        return None
    local = " --local" if name != hook_files(agent)[0] else ""
    again = f"Run `voice-context init --{agent.name}{local}` in {root}."
    for target in (hook.target for hook in hooks):
        if not shutil.which(target.program[0]):
            text = f"{agent.title} runs {target.program[0]}, which is gone or not executable."
            return Finding("FAIL", "hooks", text, again)
        if os.path.realpath(target.root) != os.path.realpath(root):
            return Finding("FAIL", "hooks", f"{agent.title} is set up for {target.root}.", again)
        if os.path.realpath(target.directory) != os.path.realpath(directory):
            fix = f"Check that one with --dir {shlex.quote(str(target.directory))}"
            return Finding("warn", "hooks", f"{agent.title} writes to another directory.", fix)
    if missing := sorted(agent.events.keys() - {hook.event for hook in hooks}):
        return Finding("warn", "hooks", f"{agent.title} lacks {', '.join(missing)}.", again)
    try:
        fired = from_epoch((directory / HOOKS_FOLDER / f"fired-{agent.name}").stat().st_mtime)
    except OSError:
        text = f"{agent.title}'s hook in {name} has never fired."
        return Finding("warn", "hooks", text, f"For {agent.title}: {agent.next_step}.")
    return Finding("ok", "hooks", f"{agent.title}'s hook last fired {_ago(fired)}.")


def _recent(
    topic: str, noun: str, events: Sequence[tuple[datetime, str]], fix: str
) -> Iterator[Finding]:
    if recent := [event for event in events if utc_now() - event[0] < _RECENT]:
        at, message = max(recent)
        yield Finding("warn", topic, f"The last {noun} was {_ago(at)}: {message}", fix)


def _ago(at: datetime) -> str:
    return spoken_age((utc_now() - at).total_seconds())
