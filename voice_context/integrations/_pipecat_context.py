"""Edits to Pipecat's `LLMContext`: our block, our tools, and a compacted history."""

from typing import Any, cast

from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import AdapterType, ToolsSchema
from pipecat.processors.aggregators.llm_context import LLMContext, LLMContextMessage
from pipecat.services.llm_service import FunctionCallHandler

from voice_context._compaction.messages import text_of, view


class _Block(dict[str, str]):
    """Our message. It is known by its type, since anyone could write its words."""


def _role(message: object) -> str | None:
    return view(message).get("role")


def user_text(message: object) -> str:
    return text_of(view(message)) if _role(message) == "user" else ""


def _last_user_turn(messages: list[Any]) -> slice:
    """A turn with pauses in it is several messages."""
    end = len(messages)
    while end and _role(messages[end - 1]) != "user":
        end -= 1
    start = end
    while start and _role(messages[start - 1]) == "user":
        start -= 1
    return slice(start, end)


def user_words(context: LLMContext) -> str:
    """What this request answers. Words answered already must not wake an idle call."""
    messages = without_block(context)
    turn = _last_user_turn(messages)
    since = [_role(message) for message in messages[turn.stop :]]
    if "assistant" in since and since[-1] != "tool":
        return ""
    return " ".join(map(user_text, messages[turn]))


def has_prompt(context: LLMContext) -> bool:
    return any(_role(message) != "system" for message in context.get_messages())


def without_block(context: LLMContext) -> list[Any]:
    return [message for message in context.get_messages() if not isinstance(message, _Block)]


def remove_block(context: LLMContext) -> None:
    context.set_messages(without_block(context))


def add_block(context: LLMContext, text: str) -> None:
    """Late, to keep the cached prefix, but before what the model must answer.

    Some providers get a developer message as the user's, so last it would be taken for the turn.
    """
    messages = list(context.get_messages())
    turn = _last_user_turn(messages)
    index = turn.start if turn.stop else len(messages)
    if not turn.stop and messages and _role(messages[-1]) == "developer":
        index -= 1  # The app's request for a greeting.
    messages.insert(index, cast(LLMContextMessage, _Block(role="developer", content=text)))
    context.set_messages(messages)


def replace_start(context: LLMContext, old: list[Any], new: list[Any]) -> None:
    """Keeps what was added meanwhile. Does nothing if the app has rewritten the list."""
    if without_block(context)[: len(old)] != old:
        return
    messages = context.get_messages()
    kept = [i for i, message in enumerate(messages) if not isinstance(message, _Block)]
    end = kept[len(old) - 1] + 1 if old else 0
    blocks = [message for message in messages[:end] if isinstance(message, _Block)]
    context.set_messages([*new, *messages[end:]])
    for block in blocks:  # A request is under way.
        add_block(context, block["content"])


def schema(declaration: dict[str, Any], handler: FunctionCallHandler) -> FunctionSchema:
    parameters = declaration["parameters"]
    return FunctionSchema(
        declaration["name"],
        declaration["description"],
        parameters.get("properties", {}),
        parameters.get("required", []),
        handler=handler,
    )


def with_tools(theirs: Any, ours: list[FunctionSchema]) -> ToolsSchema | None:
    """The app's tools and ours, or None if there is nothing to add. The app's win a name."""
    if not isinstance(theirs, ToolsSchema):
        listed = list(theirs or [])
        standard = [each for each in listed if isinstance(each, FunctionSchema) or callable(each)]
        native = [each for each in listed if each not in standard]
        theirs = ToolsSchema(standard, dict.fromkeys(AdapterType, native) if native else None)
    taken = {each.name for each in theirs.standard_tools}
    if not (missing := [each for each in ours if each.name not in taken]):
        return None
    return _changed(theirs, [*theirs.standard_tools, *missing])


def remove_tools(context: LLMContext, ours: list[FunctionSchema]) -> None:
    """They answer for this caller, and the context may go on to serve another."""
    if isinstance(tools := context.tools, ToolsSchema):
        kept = [each for each in tools.standard_tools if not any(each is our for our in ours)]
        if len(kept) < len(tools.standard_tools):
            context.set_tools(_changed(tools, kept))


def _changed(tools: ToolsSchema, standard: list[FunctionSchema]) -> ToolsSchema:
    # A plain function loses its handler unless it is passed as a function again.
    functions = {each.name: each.function for each in tools.direct_functions}
    return ToolsSchema([functions.get(each.name, each) for each in standard], tools.custom_tools)
