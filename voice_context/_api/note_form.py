"""The page's form for a note, which adds one, corrects one or brings one back."""

from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._api.views import item_view
from voice_context._base.records import Json
from voice_context._memory.corrections import ChangedMeanwhile, WouldReplace
from voice_context._memory.corrections import Seen as Seen


def save_note(context: VoiceContext, text: str, topic: str | None, seen: Seen) -> Json:
    """One write or none. Gives what was `saved`, or what the person must see first."""
    writer = parts_of(context).writer
    try:
        note = writer.add_note(text, topic, writer.stamp(None, "page", None), seen=seen)
    except ChangedMeanwhile as changed:
        return {"changed_to": changed.note and item_view(changed.note)}
    except WouldReplace as refusal:
        return {"would_replace": [*map(item_view, refusal.notes)]}
    return {"saved": note.to_json()}
