import pytest

from voice_context import InputError, VoiceContext


def test_arguments_outrank_the_environment_which_outranks_the_file(state, monkeypatch):
    toml = "Window-Size = 5\r\nbudget_tokens = 500\r\nrefresh_turns = 5\r\n"
    (state.parent / "voice-context.toml").write_bytes(toml.encode("utf-16"))
    monkeypatch.setenv("VOICE_CONTEXT_BUDGET_TOKENS", "600")
    monkeypatch.setenv("VOICE_CONTEXT_REFRESH_TURNS", "6")
    settings = VoiceContext(state, refresh_turns=7)._memory.settings
    assert (settings.window_size, settings.budget_tokens, settings.refresh_turns) == (5, 600, 7)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("window_size = 0", r"'window_size' in .*voice-context\.toml.*greater than"),
        ("windw_size = 3", "no such setting; choose from .*window_size"),
        ('exclude_pattern = "("', "'exclude_pattern' in .*not a regular expression"),
        ('timezone = "Mars/Olympus"', "'timezone' in .*like Europe/Paris"),
        ("window_size = ", r"Cannot read .*voice-context\.toml"),
    ],
)
def test_a_bad_setting_says_where_it_is(state, toml, message):
    (state.parent / "voice-context.toml").write_text(toml)
    with pytest.raises(InputError, match=message):
        VoiceContext(state)


def test_the_directory_is_found_from_below(ctx, state, tmp_path, monkeypatch):
    deep = tmp_path / "src" / "app"
    (deep / "state").mkdir(parents=True)  # Not ours: it has no journal or state file.
    monkeypatch.chdir(deep)
    assert VoiceContext().directory == deep / "state"
    ctx.add_draft("A")
    assert VoiceContext().directory == state
    monkeypatch.setenv("VOICE_CONTEXT_DIR", str(tmp_path / "chosen"))
    assert VoiceContext().directory == tmp_path / "chosen"
