"""One record for each platform that puts something of its own into a chat request.

Nothing in a body names a person: a browser or a caller ID can set most of it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from voice_context._base.records import Json
from voice_context._providers.machine import dig


@dataclass(frozen=True, kw_only=True)
class Platform:
    call_id: Callable[[HTTPConnection, Json], object] = lambda connection, body: None
    has_secret_ids: bool = True
    """If not, its id does not keep calls that name nobody apart."""
    person_header: str | None = None
    """One that its server sets, whatever the browser sends."""
    fields: tuple[str, ...] = ()
    message_fields: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    """By how their names start."""
    query: tuple[str, ...] = ()
    errands: tuple[str, ...] = ()
    """Patterns for the start of what it asks for its own ends: the instructions, then the text."""
    opening: tuple[str, str] | None = None
    """Words in its instructions, and the first message that it makes up in the person's name."""


def _ulid(connection: HTTPConnection, body: Json) -> object:
    """For other clients, `user` is not a call."""
    is_ulid = re.fullmatch("[0-7][0-9A-HJKMNP-TV-Z]{25}", str(body.get("user")))
    return is_ulid and body["user"]


VAPI = Platform(
    call_id=lambda connection, body: dig(body, "call").get("id"),
    fields=("call", "customer", "phoneNumber", "assistant"),
    headers=("x-vapi-", "x-call-id"),
)
ELEVENLABS = Platform(fields=("elevenlabs_extra_body", "user_id"), headers=("elevenlabs-", "xi-"))
HUME = Platform(
    call_id=lambda connection, body: connection.query_params.get("custom_session_id"),
    has_secret_ids=False,
    message_fields=("models", "time"),
    headers=("x-hume-",),
    query=("custom_session_id",),
)
TAVUS = Platform(headers=("x-tavus-",))
AGORA = Platform(
    fields=("turn_id", "timestamp", "context", "interruptable"),  # Vapi has a timestamp too.
    message_fields=("turn_id", "timestamp", "metadata"),
)
OPEN_WEBUI = Platform(
    call_id=lambda connection, body: connection.headers.get("x-openwebui-chat-id"),
    person_header="x-openwebui-user-id",
    headers=("x-openwebui-",),
    errands=(r".*\n### Task:",),
)
HOME_ASSISTANT = Platform(call_id=_ulid)
SPEECH_TO_SPEECH = Platform(
    errands=(r"You are a helpful assistant\nHello$", "You are a conversation memory compressor")
)
UNMUTE = Platform(opening=("You're in a speech conversation with a human user.", "Hello."))
PLATFORMS = (
    VAPI,
    ELEVENLABS,
    HUME,
    TAVUS,
    AGORA,
    OPEN_WEBUI,
    HOME_ASSISTANT,
    SPEECH_TO_SPEECH,
    UNMUTE,
)

_OF_OPENAI = """
    audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens messages modalities model moderation n parallel_tool_calls prediction
    presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort
    response_format safety_identifier seed service_tier stop store stream stream_options
    temperature tool_choice tools top_logprobs top_p user verbosity web_search_options
"""
_OF_OTHER_SERVERS = """
    cache_prompt chat_template_kwargs grammar min_p min_tokens provider reasoning repeat_penalty
    repetition_penalty stop_token_ids top_k typical_p
"""
CHAT_FIELDS = frozenset((_OF_OPENAI + _OF_OTHER_SERVERS).split())
"""All that passes of a request from Vapi, which has a `metadata` of its own and can spread any
keys over the body."""
