"""Odd text within the limits. Nothing is timed: what is stored shows that the work was bounded."""

import asyncio
import json
import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.sidecar import connected, in_process
from voice_context import RemoteContext, VoiceContext
from voice_context._base.text import normalised, parse_json, storable
from voice_context._language.words import words
from voice_context._providers.machine import encode, parse


def test_a_long_run_of_marks_is_broken_up_and_kept(ctx):
    stored = ctx.add_turn("user", "a" + "\u0301\u0316" * 49_000).text
    runs = unicodedata.normalize("NFD", stored)[1:].split("\u034f")
    assert max(map(len, runs)) == 30 and sum(map(len, runs)) == 98_000
    assert storable(stored) == stored


@pytest.mark.parametrize("marks", ["\u0f73\u0f73", "\uff9e\u0301", "\u0344\u0316"])
def test_characters_that_decompose_to_marks_count_as_marks(marks):
    assert max(map(len, normalised("NFKD", marks * 1000).split("\u034f"))) <= 60


def test_the_words_of_a_text_stay_in_proportion_to_it():
    assert len(words("\ufdfa" * 100_000)) < 1000
    assert max(map(len, words("111," * 24_000))) < 100
    assert "1200000" in words("1,200,000")


@given(st.text(max_size=30), st.sampled_from(["NFC", "NFKC", "NFKD"]))
def test_other_text_is_normalised_as_unicode_says(text, form):
    assert normalised(form, text) == unicodedata.normalize(form, text)


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "😀", "\\", "ud83d", '"'])).map("".join))
def test_only_halves_of_characters_are_replaced(text):
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert parse_json(json.dumps(text)) == parse_json(json.dumps(text).encode()) == whole


def test_a_provider_frame_with_a_cut_emoji_is_read():
    assert encode(parse(rb'{"transcript": "hi \ud83d"}')) == '{"transcript":"hi \ufffd"}'
    assert parse(b"\xff\x00") is None


async def test_a_turn_with_a_cut_emoji_is_stored_and_answered(state):
    with VoiceContext(state) as context:
        async with in_process(context) as sidecar, connected(sidecar) as client:
            turn = await client.call("add_turn", role="user", text="Nice \ud83d")
            assert turn["text"] == "Nice \ufffd"
            with RemoteContext(sidecar.rpc_url, sidecar.tokens.write) as remote:
                now = datetime.now(UTC)
                await asyncio.to_thread(remote.add_turn, "user", "Nice too \ud83d", at=now)
        assert {hit.text for hit in context.search("nice")} == {"Nice \ufffd", "Nice too \ufffd"}
