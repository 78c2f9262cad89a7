import json
import unicodedata

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voice_context._base import large_json, text
from voice_context._base.frame import without_frames
from voice_context._base.large_json import READ_BYTES, StandIns, has_more_values

WORDS = st.text('ab ",:\\[]{}é😀\n', max_size=120)
VALUES = st.recursive(
    st.none() | st.integers(0, 99) | WORDS,
    lambda inner: (
        st.lists(inner, max_size=12) | st.dictionaries(st.text('k"', max_size=3), inner, max_size=8)
    ),
    max_leaves=60,
)


@pytest.fixture
def tiny(monkeypatch):
    """So that small examples cross many steps and every bound."""
    bounds = {"STEP_BYTES": 48, "READ_BYTES": 300, "READ_VALUES": 30, "_HEAD_BYTES": 20}
    for name, value in bounds.items():
        monkeypatch.setattr(large_json, name, value)


def done(coroutine):
    with pytest.raises(StopIteration) as end:
        while True:
            coroutine.send(None)
    return end.value.value


def values_in(value):
    if not isinstance(value, dict | list):
        return 0
    inner = [*value.values()] if isinstance(value, dict) else value
    return max(len(inner), 1) + len(value) * isinstance(value, dict) + sum(map(values_in, inner))


def test_what_is_left_out_is_put_back_also_into_an_edited_message(tiny):
    shortened = []

    @given(VALUES, st.booleans())
    def check(value, as_ascii):
        message = {"type": "a", "value": value, "more": ["a b " * 30] * 4}
        data, stand_ins = json.dumps(message, ensure_ascii=as_ascii).encode(), StandIns()
        assert b"".join(stand_ins.restored(done(stand_ins.shortened(data)))) == data
        assert not stand_ins
        if (short := done(stand_ins.shortened(data))).startswith(b"{"):
            shortened.append(short != data)
            edited = orjson.dumps(orjson.loads(short) | {"ours": 1})
            assert json.loads(b"".join(stand_ins.restored(edited))) == message | {"ours": 1}

    check()
    assert sum(shortened) > 20


def test_values_are_counted_outside_strings_only(tiny):
    @given(VALUES)
    def check(value):
        data, count = json.dumps([value]).encode(), values_in([value])
        assert done(has_more_values(data, count - 1)) and not done(has_more_values(data, count))

    check()


@pytest.mark.parametrize(
    "data",
    [b'{"a":"' + b"x" * 2**21, b'{"a":' + b"[" * 2**17, b"{" + b" " * 2**21 + b"}", bytes(2**21)],
    ids=["unfinished", "deep", "spaces", "binary"],
)
def test_what_cannot_be_outlined_passes_whole(data):
    short = done((stand_ins := StandIns()).shortened(data))
    assert len(short) < 100 and b"".join(stand_ins.restored(short)) == data


def test_settings_can_be_sent_again_and_are_held_once():
    data = orjson.dumps({"session": {"instructions": "Be brief. " * 200_000}})
    stand_ins = StandIns([b"session"])
    short = done(stand_ins.shortened(data))
    assert len(short) < READ_BYTES and done(stand_ins.shortened(data)) == short
    assert [b"".join(stand_ins.restored(short)) for _ in range(2)] == [data, data]


def test_responses_are_let_go_once_many_more_have_come(monkeypatch):
    monkeypatch.setattr(large_json, "_PASSING_BYTES", 3 * READ_BYTES)
    monkeypatch.setattr(large_json, "_HELD_BYTES", 6 * READ_BYTES)
    stand_ins = StandIns([b"session"], [b"response"])
    session = orjson.dumps({"session": {"instructions": "Be brief. " * 110_000}})
    lasting = done(stand_ins.shortened(session))
    for number in range(12):
        data = orjson.dumps({"response": {"conversation": "none", "url": f"{number:04}" * 300_000}})
        short = done(stand_ins.shortened(data))
        assert orjson.loads(short)["response"]["conversation"] == "none"
        assert [b"".join(stand_ins.restored(short)) for _ in range(2)] == [data, data]
    assert b"".join(stand_ins.restored(lasting)) == session


@pytest.mark.parametrize("is_escaped", [False, True])
@pytest.mark.parametrize("words", ["我的锅炉坏了", "😀", "word", "a word ", "\\u0041 "])
def test_the_start_of_a_long_text_is_read_and_no_stand_in_is_kept(words, is_escaped):
    whole = words * (READ_BYTES // len(words))
    data = json.dumps({"text": whole}, ensure_ascii=is_escaped).encode()
    start = without_frames(orjson.loads(done(StandIns().shortened(data)))["text"])
    assert len(start) > 10_000 and start.endswith(" …") and whole.startswith(start[:-2])


@pytest.mark.parametrize("form", ["NFC", "NFKC", "NFKD"])
def test_text_is_normalised_in_steps_as_it_is_at_once(form, monkeypatch):
    @given(
        st.lists(st.sampled_from([*"e\u0301\u0323 \u1100\u1161\u11a8ﬁ", "\u0301" * 45, "é" * 150]))
    )
    def check(parts):
        given = "".join(parts)
        at_once = text.normalised(form, given)
        if "\u034f" not in at_once:
            assert at_once == unicodedata.normalize(form, given)
        with monkeypatch.context() as patched:
            patched.setattr(text, "_STEP_CHARS", 7)
            assert text.normalised(form, given) == at_once

    check()


@given(
    st.lists(st.sampled_from([r"\ud83d", r"\uDE00", "\\\\", "ud83d", r"\u0041", "é", "a" * 499]))
)
def test_only_half_characters_are_mended(parts):
    written = f'["\\ud83d", "{"".join(parts)}"]'
    halves = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")
    assert text.parse_json(written) == [each.translate(halves) for each in json.loads(written)]
