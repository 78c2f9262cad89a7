"""With the real model, which is downloaded once."""

import os
import shutil
import subprocess
import sys

import pytest

from voice_context import VoiceContext
from voice_context._base.background import unhurried
from voice_context._recall import embedder
from voice_context._recall.semantic import Semantic

QUESTION = "why nobody could sign in"


@pytest.fixture(scope="module")
def model():
    try:
        return [
            embedder._find("Xenova/all-MiniLM-L6-v2", [name])
            for name in ("tokenizer.json", "onnx/model_quantized.onnx")
        ]
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip("the model cannot be downloaded")


def fill(ctx):
    outage = ctx.add_draft("Outage postmortem", summary="Users were unable to log in on Tuesday")
    ctx.add_draft("Cake recipe", summary="Lemon sponge for a birthday")
    return outage


def test_a_paraphrase_is_found_with_a_model_from_a_folder(state, tmp_path, model):
    for path in model:
        shutil.copy(path, tmp_path)
    with VoiceContext(state, semantic=True, semantic_model=str(tmp_path)) as ctx:
        outage = fill(ctx)
        assert ctx.search(QUESTION)[0].id == outage.id
        assert ctx.recent_context(QUESTION)["match"]["items"][0]["id"] == outage.id


def test_meaning_does_not_overrule_words_or_outlive_forget(state, model):
    with VoiceContext(state, semantic=True) as ctx:
        outage = fill(ctx)
        assert ctx.recent_context("the cake recipe")["match"]["items"][0]["name"] == "Cake recipe"
        assert ctx.recent_context("the email to Osric")["match"]["status"] == "none"
        ctx.forget(outage.id)
        assert "Outage" not in str(ctx.recent_context(QUESTION))


def test_a_live_caller_is_served_once_the_background_has_caught_up(state, model):
    state.mkdir()
    index = Semantic(VoiceContext(state)._memory).new_index()
    for key in range(300):
        index.add(key, "a login failure" if key == 0 else f"recipe number {key}")
    while 0 not in index.nearest(QUESTION, 1, wait_for_model=False):
        unhurried.drain()
    assert list(index.nearest(QUESTION, 1, {7}, wait_for_model=False)) == [7]


def test_a_damaged_cache_is_made_again(state, model):
    with VoiceContext(state, semantic=True) as ctx:
        outage = fill(ctx)
        (state / "vectors.sqlite3").write_bytes(b"damaged" * 999)
        assert ctx.search(QUESTION)[0].id == outage.id


def test_a_missing_model_is_one_warning_and_the_cores_answers(state, tmp_path, caplog):
    with VoiceContext(state, semantic=True, semantic_model=str(tmp_path / "absent")) as ctx:
        outage = fill(ctx)
        assert [ctx.search("outage")[0].id for _ in range(2)] == [outage.id] * 2
    assert caplog.text.count("without semantic search") == 1


def test_telemetry_is_off_before_the_libraries_load(state, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setitem(sys.modules, embedder.__name__, None)  # Importing it now fails.
    with VoiceContext(state, semantic=True, semantic_model=str(tmp_path)) as ctx:
        fill(ctx)
        ctx.search("outage")
    assert os.environ == {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def test_a_writer_never_loads_the_model(state):
    code = """
import sys
from voice_context import VoiceContext
VoiceContext(sys.argv[1], semantic=True).add_draft("A")
print({"numpy", "onnxruntime"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code, state]).strip() == b"set()"


def test_exiting_during_indexing_is_clean(state, model):
    code = """
import sys, time
from voice_context import VoiceContext
from voice_context._recall.semantic import Semantic
index = Semantic(VoiceContext(sys.argv[1])._memory).new_index()
for key in range(5000):
    index.add(key, f"a long text about number {key} " * 30)
while not index.nearest("text", 1, wait_for_model=False):
    time.sleep(0.01)
"""
    assert subprocess.run([sys.executable, "-c", code, state], check=False).returncode == 0
