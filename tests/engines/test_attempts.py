"""The attempt cap, by what an engine sees."""

import pytest

from voice_context import ContextEngine, VoiceContext


class Nibbler(ContextEngine):
    """Drops one message a pass."""

    def __init__(self, needed=True, eager=False, helps=True):
        self.needed, self.eager, self.helps, self.passes = needed, eager, helps, 0

    def update_from_response(self, usage):
        pass

    def should_compress(self, prompt_tokens):
        return self.needed

    def should_compress_preflight(self, messages):
        return self.eager

    def compress(self, messages, current_tokens):
        self.passes += 1
        return messages[1:] if self.helps else messages


def talk(count=30):
    return [{"role": "user", "content": f"Message {n}"} for n in range(count)]


@pytest.fixture
def open_call(state):
    def open_call(engine, **compression):
        opened.append(VoiceContext(state, engine=engine, compression=compression))
        return opened[-1].session()

    opened = []
    yield open_call
    for ctx in opened:
        ctx.close()


@pytest.mark.parametrize(
    ("value", "cap"),
    [(6, 6), (6.0, 6), (" 6 ", 6), ("6.0", 6), (0, 1), ("-4", 1), (99, 10), (10**400, 10)],
    ids=lambda value: repr(value)[:9],
)
def test_whole_numbers_are_clamped(open_call, caplog, value, cap):
    engine = Nibbler()
    open_call(engine, max_attempts=value).begin_turn().preflight(talk())
    assert engine.passes == cap
    assert not caplog.records


@pytest.mark.parametrize(
    "value", [True, False, 4.5, "4.5", "many", "", None, [6], float("nan"), "inf"]
)
def test_anything_else_is_three_with_a_warning(open_call, caplog, value):
    engine = Nibbler()
    open_call(engine, max_attempts=value).begin_turn().preflight(talk())
    assert engine.passes == 3
    assert "max_attempts" in caplog.text


def test_a_long_tool_loop_compacts_at_most_cap_times_and_the_next_turn_starts_again(open_call):
    engine, messages = Nibbler(), talk()
    call = open_call(engine)
    for turns in (1, 2):
        turn = call.begin_turn()
        for _ in range(20):
            messages = turn.after_tool_result(turn.before_request([*messages, *talk(1)]))
        assert engine.passes == 3 * turns


def test_all_four_moments_share_the_counter(open_call):
    engine = Nibbler(needed=False, eager=True)
    turn = open_call(engine, max_attempts=4).begin_turn()
    messages = turn.preflight(talk())
    engine.needed = True
    messages = turn.after_overflow(turn.after_tool_result(turn.before_request(messages)))
    assert (len(messages), turn.retained) == (26, 26)
    assert turn.after_overflow(messages) is None
    assert turn.preflight(messages) == messages
    assert engine.passes == 4


def test_an_engines_own_preflight_gets_one_pass_a_turn(open_call):
    engine = Nibbler(needed=False, eager=True)
    turn = open_call(engine).begin_turn()
    assert len(turn.preflight(turn.preflight(talk()))) == 29
    assert engine.passes == 1


def test_an_idle_preflight_does_not_hold_back_a_needed_pass(open_call):
    engine = Nibbler(needed=False, eager=True, helps=False)
    turn = open_call(engine, max_attempts=1).begin_turn()
    messages = turn.preflight(turn.preflight(talk()))
    assert engine.passes == 1
    engine.needed = engine.helps = True
    assert len(turn.before_request(messages)) == 29


def test_a_pass_that_does_not_help_is_not_repeated_and_ends_the_retries(open_call):
    engine = Nibbler(helps=False)
    turn = open_call(engine).begin_turn()
    messages = turn.before_request(turn.preflight(talk()))
    assert engine.passes == 1
    assert turn.after_overflow(messages) is None


async def test_the_coroutines_share_it_too(open_call):
    turn = open_call(Nibbler()).begin_turn()
    messages = await turn.after_tool_result_async(await turn.before_request_async(talk()))
    messages = await turn.preflight_async(messages)
    assert len(messages) == 27
    assert await turn.after_overflow_async(messages) is None
