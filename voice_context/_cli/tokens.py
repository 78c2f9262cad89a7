"""The command that lets people into the sidecar, and shuts them out again."""

import re
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from voice_context._base.errors import InputError
from voice_context._base.times import from_epoch
from voice_context._cli.common import DatabaseOption, DirOption, choose, open_context, print_line

if TYPE_CHECKING:
    from voice_context._api.parts import Parts

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


def token(
    person: Annotated[
        str | None, typer.Argument(metavar="[PERSON]", help="Whose context it opens.")
    ] = None,
    grant: Annotated[
        Literal["relay", "read", "write"] | None, typer.Option(help="What it opens.")
    ] = None,
    anyone: Annotated[
        bool, typer.Option("--anyone", help="For your backend: each request names its person.")
    ] = False,
    ttl: Annotated[
        str | None,
        typer.Option(help="Like 90s, 10m, 2h or 7d. Default: 10m, or with --anyone 365d."),
    ] = None,
    timezone: Annotated[str | None, typer.Option(help="The person's, like Europe/Paris.")] = None,
    revoke: Annotated[
        str | None,
        typer.Option(metavar="TOKEN", help="End this one on every sidecar. - reads it from input."),
    ] = None,
    directory: DirOption = None,
    database: DatabaseOption = None,
) -> None:
    """Print a token that opens the sidecar for one person or for anyone, or revoke one."""
    from voice_context._api.parts import parts_of
    from voice_context._sidecar.files import load_signer

    if (person is not None) + anyone + (revoke is not None) != 1:
        raise typer.BadParameter("Give one of PERSON, --anyone and --revoke.")
    choose(database=database)
    if revoke is not None:
        with open_context(directory) as context:
            _revoke(parts_of(context), (sys.stdin.readline() if revoke == "-" else revoke).strip())
        return
    if grant is None:
        raise typer.BadParameter("Give relay, read or write.", param_hint="--grant")
    seconds = _lifetime(("365d" if anyone else "10m") if ttl is None else ttl)
    with open_context(directory, timezone=timezone) as context:
        parts = parts_of(context)
        expires = parts.clock().timestamp() + seconds
        signer = load_signer(parts.root, parts.settings.token_secret)
        print_line(signer.issue(person, grant, expires, timezone))
    if anyone and sys.stderr.isatty():
        until = f"{from_epoch(expires):%Y-%m-%d %H:%M} UTC"
        print_line(f"It opens everyone's memory until {until}. Keep it on your backend.", err=True)


def _lifetime(ttl: str) -> int:
    if not (given := re.fullmatch(r"([1-9]\d{0,5})([smhd])", ttl.strip().lower())):
        raise InputError(f"--ttl takes a duration like 90s, 10m, 2h or 7d, not {ttl!r:.80}.")
    if (seconds := int(given[1]) * _SECONDS[given[2]]) > 3_650 * _SECONDS["d"]:
        raise InputError("--ttl takes at most 3650d.")
    return seconds


def _revoke(parts: "Parts", token: str) -> None:
    from voice_context._sidecar.files import IDENTITY_FILE, SECRET_FILE, load_identity, load_signer
    from voice_context._sidecar.revocations import revoke
    from voice_context._sidecar.tokens import Refused

    root, settings = parts.root, parts.settings
    if "." not in token:
        raise InputError(
            "Nothing was revoked: that is no token from `voice-context token` or your backend. "
            "`serve --rotate-tokens` replaces those in sidecar.json."
        )
    # In any other directory this would seem to work, and no sidecar would hear of it.
    is_a_sidecars = any((root / name).exists() for name in (IDENTITY_FILE, SECRET_FILE))
    if not (is_a_sidecars or (settings.database and settings.token_secret)):
        raise InputError(
            f"Nothing was revoked: no sidecar has used {root}. Give the sidecar's --dir, or its "
            "database and token_secret."
        )
    if load_identity(root, rotate_tokens=False).has_database == (settings.database is None):
        fix = "Leave the database out" if settings.database else "Give its --database"
        raise InputError(f"Nothing was revoked: the sidecar of {root} would not hear of it. {fix}.")
    try:
        claims = load_signer(root, settings.token_secret).verify(token, None)
    except Refused as why:
        raise InputError(f"Nothing was revoked. {why}") from None
    revoke(parts, claims)
    where = "the database" if settings.database else root
    print_line(f"Revoked, for every sidecar on {where}. Its calls go on without memory.")
