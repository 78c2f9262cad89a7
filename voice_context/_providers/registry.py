"""One record for each provider and each of its wire protocols."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import quote

from voice_context._base.errors import InputError
from voice_context._base.settings import Settings
from voice_context._providers import probes
from voice_context._providers.gemini import GeminiLive, GeminiLiveConstrained
from voice_context._providers.gemini_messages import capabilities
from voice_context._providers.machine import Machine
from voice_context._providers.openai import OpenAIRealtime
from voice_context._providers.openai_live import OpenAILive, OpenAILiveAttached

Api = Literal["realtime", "live"]


class Address(NamedTuple):
    """How one kind of client reaches a provider through the relay."""

    scheme: Literal["ws", "http"]
    path: str = ""
    needs_tls: bool = False


class Sideband(NamedTuple):
    """A second socket on a call that is under way."""

    api: Api
    path: str
    """With `{}` for the call's id."""
    machine: type[Machine]


@dataclass(frozen=True)
class Provider:
    name: str
    """As in the relay's path, and in `--upstream-NAME`."""
    upstream: str
    key_variables: tuple[str, ...]
    key_header: Callable[[str], tuple[str, str]]
    addresses: Mapping[str, Address]
    """By their keys in `sidecar.json`."""

    @property
    def key_variable(self) -> str:
        """The one that is set, or else the usual one."""
        given = (name for name in self.key_variables if os.environ.get(name, "").strip())
        return next(given, self.key_variables[0])

    @property
    def has_key(self) -> bool:
        return bool(os.environ.get(self.key_variable, "").strip())

    def key(self) -> str:
        if not self.has_key:
            raise InputError(f"Set {self.key_variable} to your key first.")
        if not re.fullmatch("[!-~]+", key := os.environ[self.key_variable].strip()):
            raise InputError(
                f"{self.key_variable} has a space or other odd character. Set it anew."
            )
        return key


@dataclass(frozen=True, kw_only=True)
class WireProtocol:
    title: str
    provider: Provider
    machines: Mapping[str, type[Machine]]
    """By a pattern for the socket's path. The first that fits decides."""
    sideband: Sideband | None = None
    default_model: str = ""
    """For `talk`. Without one, the page cannot speak this protocol."""
    target: Callable[[str], str] = lambda model: ""
    """The path and query of a call that we make ourselves."""
    probe: Callable[[str], probes.Script] = probes.unknown
    in_model_names: str = ""
    takes_content: Callable[[str, Settings], bool] = lambda model, settings: True
    """Whether this model can be sent an injection mid-call."""
    advice: Callable[[str, bool], str] = lambda model, works: (
        "" if works else "Run `serve` without --inject: the tools still work."
    )
    """What to do, once a probe has shown whether that is so."""


OPENAI = Provider(
    "openai",
    "https://api.openai.com",
    ("OPENAI_API_KEY",),
    lambda key: ("Authorization", f"Bearer {key}"),
    {"openai_url": Address("ws", "/v1"), "openai_base_url": Address("http", "/v1")},
)
GEMINI = Provider(
    "gemini",
    "https://generativelanguage.googleapis.com",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    lambda key: ("x-goog-api-key", key),
    {"gemini_url": Address("http", needs_tls=True), "gemini_js_url": Address("http")},
)
PROVIDERS = {each.name: each for each in (OPENAI, GEMINI)}

OPENAI_REALTIME = WireProtocol(
    title="OpenAI Realtime",
    provider=OPENAI,
    machines={r"/realtime/*$": OpenAIRealtime},
    sideband=Sideband("realtime", "/realtime?call_id={}", OpenAIRealtime),
    default_model="gpt-realtime-2.1",
    target=lambda model: f"/v1/realtime?model={quote(model)}",
    probe=probes.openai_realtime,
)
OPENAI_LIVE = WireProtocol(
    title="OpenAI Live",
    provider=OPENAI,
    machines={
        r"/live/sessions(/[^/]+/fork)?/?$": OpenAILive,
        r"/live/sessions/[^/]+/attach/?$": OpenAILiveAttached,
    },
    sideband=Sideband("live", "/live/sessions/{}/attach", OpenAILive),
)
GEMINI_LIVE = WireProtocol(
    title="Gemini Live",
    provider=GEMINI,
    machines={
        r"BidiGenerateContent.*Constrained": GeminiLiveConstrained,
        r"BidiGenerateContent|^/$": GeminiLive,
    },
    default_model="gemini-3.8-live",
    target=lambda model: (
        "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
    ),
    probe=probes.gemini_live,
    in_model_names="gemini",
    takes_content=lambda model, settings: (
        capabilities(model.rpartition("/")[2], settings.gemini_channels).channel == "content"
    ),
    advice=lambda model, works: (
        "To tell the relay so, set VOICE_CONTEXT_GEMINI_CHANNELS="
        f"{model.rpartition('/')[2]}={'content' if works else 'cautious'}"
    ),
)
PROTOCOLS = (OPENAI_REALTIME, OPENAI_LIVE, GEMINI_LIVE)


def machine_for(provider: Provider, path: str) -> type[Machine] | None:
    known = (each.machines.items() for each in PROTOCOLS if each.provider is provider)
    return next((m for pairs in known for pattern, m in pairs if re.search(pattern, path)), None)


def protocol_of(model: str) -> WireProtocol:
    """By its name. Other servers' models have any name, and speak OpenAI Realtime."""
    named = (p for p in PROTOCOLS if p.in_model_names and p.in_model_names in model.lower())
    return next(named, OPENAI_REALTIME)
