import asyncio
import shutil
import threading

import psutil
import pytest

from tests.helpers.files import everything_on_disk
from voice_context import LiveCall, VoiceContext


@pytest.mark.skipif(not hasattr(psutil.Process, "num_fds"), reason="counts POSIX descriptors")
async def test_two_hundred_customers_in_one_worker(tmp_path, monkeypatch):
    monkeypatch.setattr("voice_context._live.call._READ_SECONDS", 30)  # This is no test of speed.
    process = psutil.Process()
    threads, descriptors = threading.active_count(), process.num_fds()
    contexts = [VoiceContext(tmp_path / str(n)) for n in range(200)]
    calls = [LiveCall(context, session_id="call") for context in contexts]

    async def converse(n):
        await contexts[n].aio.add_draft(f"Plan x{n}x", key="the same key")
        calls[n].record("user", f"My code is y{n}y")

    await asyncio.gather(*map(converse, range(200)))
    for n, call in enumerate(calls):
        block = await call.block("the plan")
        assert block.text.count("Plan x") == block.text.count(f"Plan x{n}x") > 0
    assert threading.active_count() - threads <= 16
    assert process.num_fds() - descriptors <= 100
    await asyncio.gather(*(call.aclose() for call in calls))
    for n, context in enumerate(contexts):
        found = [hit.text for hit in context.search("code")]
        assert found == [f"My code is y{n}y", f"Plan x{n}x"]  # By the talk just after it.

    contexts[17].close()
    shutil.rmtree(tmp_path / "17")
    assert b"y17y" not in everything_on_disk(tmp_path)
    assert not any("/17/" in file.path for file in process.open_files())
    assert contexts[17].search("code") == []
    assert contexts[18].search("code")
    for context in contexts:
        context.close()
