"""The exception tree. Every message names the cause and, where there is one, the remedy."""


class VoiceContextError(Exception):
    """Base class of every error that this package raises on purpose."""


class InputError(VoiceContextError, ValueError):
    """An argument, setting or file was refused. Nothing was stored."""


class StoreError(VoiceContextError):
    """The state directory or the database could not be read or written."""


class StoreDown(StoreError):
    """The database's server does not answer, for now."""


class StoreDamaged(StoreError):
    """The file is no longer a database."""


class Hopeless(StoreError):
    """Trying again would not help: the client is closed, or its token does not allow this."""


class StoreBusy(StoreError):
    """Someone else has held a lock for too long."""
