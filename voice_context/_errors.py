"""The exception tree. Every message names the cause and, where there is one, the remedy."""


class VoiceContextError(Exception):
    """Base class of every error that this package raises on purpose."""


class InputError(VoiceContextError, ValueError):
    """An argument, setting or file was refused. Nothing was stored."""


class StoreError(VoiceContextError):
    """The state directory could not be read or written."""
