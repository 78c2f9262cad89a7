"""The sidecar's own files in the state directory."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from voice_context._errors import StoreError, VoiceContextError
from voice_context._sidecar.access import Tokens
from voice_context._store.lock import file_lock

ANNOUNCEMENT_FILE = "sidecar.json"
IDENTITY_FILE = "sidecar-identity.json"
LOCK_FILE = "sidecar.lock"
DEFAULT_PORT = 8737


class Identity(BaseModel):
    """What stays the same across restarts, so that clients are configured once."""

    port: int = Field(default=DEFAULT_PORT, ge=1, le=65535)
    tls_port: int | None = Field(default=None, ge=1, le=65535)
    tokens: Tokens = Field(default_factory=Tokens.generate)


class Announcement(BaseModel):
    """How to reach the running sidecar."""

    url: str
    rpc_url: str
    openai_url: str
    openai_base_url: str
    gemini_url: str
    gemini_js_url: str
    ca_file: str
    tokens: Tokens
    pid: int


@contextmanager
def claimed(directory: Path) -> Iterator[None]:
    """Be the directory's only sidecar, and leave no announcement behind."""
    with ExitStack() as stack:
        try:
            stack.enter_context(file_lock(directory / LOCK_FILE, timeout=0))
        except TimeoutError:
            raise VoiceContextError(
                f"A sidecar is already serving {directory}. Its address and pid are in "
                f"{ANNOUNCEMENT_FILE} there: use it, stop it, or choose another --dir."
            ) from None
        except OSError as error:
            raise _unwritable(directory / LOCK_FILE, error) from None
        _withdraw(directory)  # A killed sidecar could not.
        stack.callback(_withdraw, directory)
        yield


def load_identity(directory: Path, *, rotate_tokens: bool) -> Identity:
    path = directory / IDENTITY_FILE
    try:
        identity = Identity.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return Identity()
    except (OSError, ValidationError):
        if rotate_tokens:
            return Identity()
        raise StoreError(
            f"{path} is damaged or unreadable. Run `voice-context serve --rotate-tokens` to "
            "replace it, then give your clients the new tokens."
        ) from None
    if rotate_tokens:
        identity.tokens = Tokens.generate()
    return identity


def save(path: Path, content: BaseModel) -> None:
    replace_private(path, content.model_dump_json(indent=2).encode() + b"\n")


def replace_private(path: Path, content: bytes) -> None:
    """Replace `path` atomically with a file that only its owner can read."""
    try:
        with ExitStack() as cleanup:
            descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
            cleanup.callback(Path(name).unlink, missing_ok=True)
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            os.replace(name, path)
    except OSError as error:
        raise _unwritable(path, error) from None


def _withdraw(directory: Path) -> None:
    with suppress(OSError):
        (directory / ANNOUNCEMENT_FILE).unlink()


def _unwritable(path: Path, error: OSError) -> StoreError:
    return StoreError(
        f"Cannot write {path}: {error.strerror}. Check the directory's permissions and free space."
    )
