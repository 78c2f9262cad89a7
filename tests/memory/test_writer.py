import asyncio
import os
import stat
import subprocess
import sys
import threading
from datetime import datetime, timedelta

import pytest

from tests.helpers.files import events, everything_on_disk, load, names, statuses, subjects
from voice_context import InputError, VoiceContext
from voice_context._base.files import file_lock


def kept_text(ctx, item):
    with ctx._memory.store.snapshot() as journal:
        return journal.items.text(item.id, item.version)


def test_the_file_holds_the_newest_three_oldest_first_and_the_journal_all(ctx, state):
    for n in range(5):
        ctx.add_draft(f"Draft {n}")
        ctx.add_result(f"Result {n}", task_id=f"task-{n}")
    assert list(load(state)) == [
        *("revision", "updated_at", "active_drafts", "pending_action", "last_results")
    ]
    assert names(load(state)) == ["Draft 2", "Draft 3", "Draft 4"]
    assert subjects(load(state)) == ["Result 2", "Result 3", "Result 4"]
    assert len(statuses(ctx, "draft")) == len(statuses(ctx, "result")) == 5


def test_the_same_name_is_a_new_version_that_keeps_what_was_left_out(ctx, state):
    first = ctx.add_draft("Mini Draft A", summary="One", path="a.md", text="Body")
    ctx.add_draft("Other")
    second = ctx.add_draft("mini  draft a", summary="Two")
    assert (second.id, second.version, second.fields["path"]) == (first.id, 2, "a.md")
    assert kept_text(ctx, second) == "Body"
    assert [d["id"] for d in load(state)["active_drafts"]][-1] == first.id
    assert len(names(load(state))) == 2


def test_closing_a_draft_lets_an_older_one_back_in_and_writing_it_reopens_it(ctx, state):
    drafts = [ctx.add_draft(name) for name in "ABCD"]
    assert ctx.close_draft("d").status == "closed"
    assert names(load(state)) == ["A", "B", "C"]
    assert ctx.add_draft("D").id == drafts[3].id
    assert names(load(state)) == ["B", "C", "D"]


def test_closing_an_unknown_draft_names_the_active_ones(ctx):
    ctx.add_draft("Launch post")
    with pytest.raises(InputError, match=r"no draft named 'Lunch'.*'Launch post'"):
        ctx.close_draft("Lunch")


def test_each_action_ends_with_its_own_status(ctx, state, clock):
    first = ctx.set_pending("First")
    ctx.set_pending("Second")
    assert ctx.clear_pending(id=first.id) is None
    ctx.set_pending("Late to arrive", at=clock.ago(hours=1))
    assert ctx.clear_pending("cancelled").title == "Second"
    ctx.set_pending("Third")
    ctx.clear_pending()
    assert load(state)["pending_action"] is None
    assert statuses(ctx, "action") == {
        "First": "superseded",
        "Second": "cancelled",
        "Late to arrive": "superseded",
        "Third": "done",
    }


def test_a_repeated_key_records_nothing(ctx, state):
    assert ctx.add_result("Once", key="k").id == ctx.add_result("Twice", key="k").id
    assert ctx.add_turn("user", "hi", key="k").id == ctx.add_turn("user", "hi", key="k").id
    assert ctx.clear_pending(key="c") is None
    ctx.set_pending("Set after the first try")
    assert ctx.clear_pending(key="c") is None
    assert [event.kind for event in events(ctx)] == ["result", "turn", "action"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_draft_copies_its_file_at_write_time(ctx, tmp_path, encoding):
    (tmp_path / "a.md").write_bytes("Café\r\nnotes".encode(encoding))
    draft = ctx.add_draft("A", path="a.md")
    (tmp_path / "a.md").unlink()
    assert kept_text(ctx, draft) == "Café\nnotes"


def test_a_long_text_is_cut_with_a_cue(ctx, tmp_path):
    (tmp_path / "big.md").write_text("é" * 900_000, encoding="utf-8")
    text = kept_text(ctx, ctx.add_draft("Big", path=tmp_path / "big.md"))
    assert text == "é" * 100_000 + "\n… Only the first 100,000 characters were kept."


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("path", ["missing.md", ".", "pipe", "picture.png", "nul\0"])
def test_a_path_without_text_still_records_the_draft(ctx, tmp_path, path, caplog):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    assert kept_text(ctx, ctx.add_draft("A", path=path)) is None
    assert "No text was copied" in caplog.text


def test_given_text_means_the_path_is_not_opened(ctx, tmp_path):
    (tmp_path / "private.md").write_text("private")
    assert kept_text(ctx, ctx.add_draft("A", path="private.md", text="")) is None
    assert kept_text(ctx, ctx.add_draft("A", summary="Again")) is None


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda c: c.add_draft("  "), "name must not be empty"),
        (lambda c: c.add_draft(7), "name must be text"),
        (lambda c: c.add_draft("A", summary="x" * 10_001), "summary has 10,001.*10,000"),
        (lambda c: c.add_result("R", at=datetime(2026, 1, 1)), "time zone"),  # noqa: DTZ001
        (lambda c: c.add_result("R", at=c._memory.clock() + timedelta(hours=2)), "future"),
        (lambda c: c.clear_pending("finished"), "'done' or 'cancelled'"),
        (lambda c: c.add_turn("system", "hi"), "'user' or 'assistant'"),
        (lambda c: c.add_turn("user", "x" * 100_001), "limit is 100,000"),
    ],
)
def test_bad_input_is_refused_before_anything_is_stored(ctx, state, write, message):
    with pytest.raises(InputError, match=message):
        write(ctx)
    assert not state.exists()


def test_text_that_json_cannot_carry_is_still_recorded(ctx, state):
    ctx.add_draft("a\0b \ud83d 草稿 '; DROP TABLE items; --")
    assert names(load(state)) == ["a\ufffdb \ufffd 草稿 '; DROP TABLE items; --"]


def test_secrets_reach_no_file_unless_masking_is_off(ctx, state, tmp_path):
    key = "sk-proj-" + "a1B2" * 8
    ctx.add_draft(f"N {key}", summary=key, text=key, source=key, key=key)
    ctx.set_pending(key, where=key)
    ctx.add_result(key, text="x" * 99_985 + f" {key}")
    ctx.add_turn("user", key, speaker=key)
    ctx.close()
    assert key[:12].encode() not in everything_on_disk(state)
    with VoiceContext(tmp_path / "open", mask_secrets=False) as unmasked:
        assert unmasked.add_result(key).title == key


@pytest.mark.skipif(os.name != "posix", reason="POSIX modes")
def test_state_is_private(ctx, state):
    ctx.add_draft("A")
    ctx.recent_context()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in state.iterdir()}
    assert (stat.S_IMODE(state.stat().st_mode), modes) == (0o700, {0o600})


async def test_async_writers_wait_for_the_lock_off_the_loop_and_reads_pass_them(ctx, state):
    ctx.add_draft("A")
    with file_lock(state / ".lock", 1):
        writes = [asyncio.create_task(ctx.aio.add_result(f"R{n}")) for n in range(12)]
        await asyncio.sleep(0.05)
        assert names(await ctx.aio.recent_context()) == ["A"]
        assert names(await ctx.tools.call_async("recent_context")) == ["A"]
        assert not any(write.done() for write in writes)
    assert len({result.id for result in await asyncio.gather(*writes)}) == 12


def test_threads_share_one_context(ctx):
    def write(thread):
        for n in range(20):
            ctx.add_result(f"{thread}-{n}")
            ctx.recent_context()

    threads = [threading.Thread(target=write, args=(n,)) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(statuses(ctx, "result")) == 120


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, voice_context; print({'pydantic', 'sqlite3', 'typer'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_late_write_does_not_undo_a_newer_one(ctx, state, clock):
    ctx.add_draft("A", summary="New", text="New text")
    ctx.set_pending("Paste")
    assert ctx.add_draft("A", "Old", text="Old", at=clock.ago(days=4)).status == "superseded"
    assert ctx.clear_pending(at=clock.ago(days=4)) is None
    assert load(state)["active_drafts"][0]["summary"] == "New"
    assert kept_text(ctx, ctx.close_draft("A")) == "New text"
