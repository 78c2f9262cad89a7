from datetime import UTC, datetime

import pytest

from tests.helpers.learning import Scripted
from voice_context import VoiceContext


@pytest.fixture
def clock(clock):
    clock.now = datetime(2026, 5, 13, 9, tzinfo=UTC)  # A Wednesday.
    return clock


@pytest.fixture
def model():
    return Scripted()


@pytest.fixture
def learning(model):
    """The settings."""
    return {"learn_notes": True, "summariser": model, "timezone": "UTC"}


@pytest.fixture
def ctx(state, clock, learning):
    with VoiceContext(state, clock=clock, voice_notes=True, **learning) as context:
        yield context
