"""A context on a known day, for tests that read dates."""

from datetime import UTC, datetime

import pytest

from voice_context import VoiceContext


@pytest.fixture
def clock(clock):
    clock.now = datetime(2026, 3, 2, 10, tzinfo=UTC)
    return clock


@pytest.fixture
def ctx(state, clock):
    with VoiceContext(state, clock=clock, timezone="UTC") as context:
        yield context
