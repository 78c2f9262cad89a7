"""What only the PostgreSQL backend promises, against a real server."""

import json
import logging
import os
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from random import Random
from time import monotonic, sleep

import psycopg
import pytest

from tests.helpers.files import subjects
from tests.helpers.postgres import PASSWORD, Postgres
from voice_context import InputError, StoreError, VoiceContext
from voice_context._api import upkeep
from voice_context._base.errors import StoreBusy
from voice_context._db import postgres as backend
from voice_context._db.postgres_schema import TABLES
from voice_context._journal.values import dumps

PRELUDE = """
import os, sys
from voice_context import VoiceContext
ctx = VoiceContext(database=sys.argv[1], person=sys.argv[2])
"""


@pytest.fixture
def person(state):
    return str(state)


@pytest.fixture
def ctx(state, database, person, clock):
    with VoiceContext(state, database=database, person=person, clock=clock) as context:
        yield context


@pytest.fixture
def worker(database, person, tmp_path):
    """Runs a script in another process, with this person's `ctx`."""

    def run(script):
        command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script, database, person]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")

    return run


def eventually(look):
    deadline = monotonic() + 20
    while monotonic() < deadline:
        with suppress(StoreError):
            if found := look():
                return found
        sleep(0.02)
    pytest.fail("It never happened.")


def live(ctx):
    with ctx._memory.store.snapshot() as journal:
        return ctx._memory.activity.live_sessions(journal)


def test_every_table_hides_its_rows_from_a_query_that_names_nobody(ctx, postgres, database):
    ctx.add_draft("Letter", text="About the boiler", key="once")
    ctx.add_turn("user", "Call it the boiler letter")
    guarded = postgres.as_admin(
        "SELECT relname, relrowsecurity AND relforcerowsecurity FROM pg_class WHERE relkind = 'r' "
        "AND relnamespace = 'voice_context'::regnamespace "
        "AND relname NOT IN ('steps', 'marks', 'people')",
        database,
    )
    assert dict(guarded) == dict.fromkeys(TABLES, True)
    with psycopg.connect(database) as db:
        for table in TABLES:
            assert db.execute(f"SELECT * FROM voice_context.{table}").fetchall() == []


def test_a_person_cannot_reach_another_even_by_id(ctx, database, person):
    draft = ctx.add_draft("Letter", text="About insulin", key="same")
    with VoiceContext(database=database, person=f"{person} 2") as other:
        assert other.add_draft("Advert", text="A trombone", key="same").id != draft.id
        assert other.search("insulin") == []
        assert other.forget(draft.id) == 0
        assert upkeep.erase_person(other) == 1
    assert [hit.id for hit in ctx.search("insulin")] == [draft.id]


@pytest.mark.parametrize("power", ["SUPERUSER", "BYPASSRLS"])
def test_a_role_that_bypasses_row_security_is_refused(postgres, database, power):
    postgres.as_admin(f"CREATE ROLE has_{power} LOGIN {power}")
    url = database.replace("//voice:", f"//has_{power.lower()}:")
    with VoiceContext(database=url) as ctx, pytest.raises(StoreError, match="CREATE ROLE"):
        ctx.add_result("Done")


def test_a_role_that_gains_that_power_later_is_refused_too(postgres):
    postgres.as_admin("CREATE ROLE promoted LOGIN")
    postgres.as_admin("CREATE DATABASE promoted OWNER promoted")
    with VoiceContext(database=postgres.url("promoted", "promoted")) as ctx:
        ctx.add_result("Done")
        postgres.as_admin("ALTER ROLE promoted BYPASSRLS")
        with pytest.raises(StoreError, match="NOBYPASSRLS"):
            ctx.search("done")


def test_ten_workers_create_the_schema_at_once(postgres):
    url, together = postgres.new_database(), threading.Barrier(10)

    def start(n):  # Each URL has connections of its own, as a process would.
        with VoiceContext(database=f"{url}?application_name=worker-{n}") as ctx:
            together.wait()
            return ctx.add_result(f"Worker {n} started").id

    with ThreadPoolExecutor(10) as pool, VoiceContext(database=url) as ctx:
        assert set(pool.map(start, range(10))) == {hit.id for hit in ctx.search("started")}
    theirs = "pg_stat_activity WHERE application_name LIKE 'worker-%'"
    postgres.as_admin(f"SELECT pg_terminate_backend(pid) FROM {theirs}")  # The server is shared.


def test_a_newer_schema_is_refused(postgres):
    with VoiceContext(database=(url := postgres.new_database())) as ctx:
        ctx.add_result("Done")
    postgres.as_admin("INSERT INTO voice_context.steps VALUES (99)", url)
    with pytest.raises(StoreError, match="Upgrade"):
        VoiceContext(database=f"{url}?application_name=old").add_result("Done")


@pytest.mark.parametrize("is_notified", [True, False])
def test_another_workers_write_reaches_a_live_call(ctx, worker, monkeypatch, is_notified):
    monkeypatch.setattr(backend, "_RECHECK_SECONDS", 3_600 if is_notified else 0.2)
    if not is_notified:
        monkeypatch.setattr(backend.Server, "_ring", lambda *_: None)
    ctx.add_result("The order was placed")
    told = []
    with ctx.session() as call, ExitStack() as listening:
        listening.callback(call._call.listen(lambda: told.append(call.injector.current_block())))
        eventually(lambda: told)
        worker("ctx.add_result('The refund went through')")
        assert "order" in eventually(lambda: "refund" in told[-1].text and told[-1].text)


def test_a_session_on_another_machine_is_live_until_its_lease_lapses(
    ctx, worker, postgres, database
):
    worker("ctx.session('far away'); ctx.close(); os._exit(0)")
    change = "UPDATE voice_context.live_sessions SET {} WHERE id = 'far away'"
    postgres.as_admin(change.format("host = 'elsewhere'"), database)
    assert live(ctx) == {"far away"}
    postgres.as_admin(change.format("lease_until = lease_until - 91"), database)
    assert live(ctx) == set()


def test_one_worker_summarises_a_person_at_a_time(ctx, database, person):
    place = {"database": f"{database}?application_name=second"}
    same, other = (VoiceContext(person=name, **place) for name in (person, f"{person} 2"))

    def summarising(context):
        return context._memory.store.backend.lock("summarising", 0)

    with summarising(ctx), summarising(other):
        same.add_result("Writers do not wait for it")
        with pytest.raises(StoreBusy, match="Another worker is still summarising"):
            summarising(same).__enter__()
    with summarising(same):
        assert subjects(ctx.recent_context()) == ["Writers do not wait for it"]


def test_a_person_moves_into_the_database_and_out_again(ctx, tmp_path, clock):
    def move(source, target):
        (file := tmp_path / "export").write_text("\n".join(map(dumps, upkeep.export_lines(source))))
        upkeep.import_from(target, file, lambda *_: None)

    def stored(context):
        return [json.loads(dumps(line)) for line in upkeep.export_lines(context)]

    with (
        VoiceContext(tmp_path / "first", clock=clock) as first,
        VoiceContext(tmp_path / "last", clock=clock) as last,
    ):
        first.add_draft("Letter", text="The boiler is broken")
        first.add_draft("Letter", text="Die Heizung läuft 🔥")
        first.set_pending("Post the letter", key="post")
        first.add_note("Rent is due on Friday", topic="rent")
        turn = first.add_turn("user", "Call it the grumpy one")
        move(first, ctx)
        move(ctx, last)
        assert stored(first) == stored(ctx) == stored(last)
        assert turn.id in [hit.id for hit in ctx.search("grumpy")]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://voice:{password}@127.0.0.1:{port}/missing",
        "postgresql://nobody@127.0.0.1:{port}/postgres?password={password}",
        "postgresql://voice:x@{password}@127.0.0.1:{port}/postgres",
        "postgresql://voice:{password}/x@127.0.0.1:{port}/postgres",
        "postgresql://voice:{password}%zz@127.0.0.1:{port}/postgres",
        "postgresql://voice:{password}@127.0.0.1:{port}/postgres?sslmode=wrong",
        "postgresql+psycopg://voice:{password}@127.0.0.1:{port}/postgres",
    ],
)
def test_the_password_is_never_shown(postgres, caplog, url):
    caplog.set_level(logging.DEBUG)
    shown = []
    with (
        pytest.raises((InputError, StoreError)) as raised,
        VoiceContext(database=url.format(password=PASSWORD, port=postgres.port)) as ctx,
    ):
        shown += [ctx.recent_context(), vars(ctx), vars(ctx._memory), ctx.directory]
        ctx.add_result("Done")
    assert PASSWORD not in f"{shown} {traceback.format_exception(raised.value)} {caplog.text}"


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_call_outlives_an_outage_and_its_memory_comes_back(postgres, caplog, mode):
    with closing(Postgres()) as server, VoiceContext(database=server.new_database()) as ctx:
        ctx.add_result("The order was placed")
        with ctx.session() as call:
            assert "order" in call.injector.current_block().text
            server.stop(mode)
            try:
                assert call.injector.current_block("the order") is None
                assert "order was placed" not in str(call.tools.call("recent_context", {}))
                assert call.add_turn("user", "Hello?") is None
                # Not `StoreBusy`, which comes after a wait.
                with pytest.raises(
                    StoreError, match=r"PostgreSQL at 127\.0\.0\.1.* cannot be used"
                ):
                    ctx.add_result("Lost")
            finally:
                server.start()
            eventually(lambda: ctx.add_result("The refund went through", key="refund"))
            assert "refund" in call.injector.current_block().text
        assert subjects(ctx.recent_context()) == ["The order was placed", "The refund went through"]
    assert "cannot be used" in caplog.text and PASSWORD not in caplog.text


def test_a_write_whose_answer_was_lost_records_once_when_retried(ctx, monkeypatch):
    commit = backend._Transaction.commit

    def commit_unheard(transaction):
        commit(transaction)
        raise psycopg.OperationalError("the connection was lost")

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="can be retried"):
        patch.setattr(backend._Transaction, "commit", commit_unheard)
        ctx.add_result("Refunded", key="refund")
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: ctx.add_result("Refunded", key="refund").id, range(4)))
    assert [hit.id for hit in ctx.search("refunded")] == list(ids)


def test_a_worker_makes_do_with_the_connections_that_a_full_server_gave_it(postgres):
    postgres.as_admin("CREATE ROLE limited LOGIN CONNECTION LIMIT 3")
    postgres.as_admin("CREATE DATABASE limited OWNER limited")
    with VoiceContext(database=postgres.url("limited", "limited")) as ctx:
        ctx.add_result("First")
        with ThreadPoolExecutor(8) as pool:
            assert len({item.id for item in pool.map(ctx.add_result, ["Done"] * 40)}) == 40


def test_a_snapshot_takes_no_connection_until_it_is_read(database, person):
    with ExitStack() as stack:
        contexts = [VoiceContext(database=database, person=f"{person} {n}") for n in range(15)]
        # As a watcher does: it reads the window while it has a snapshot.
        for each in contexts:
            stack.enter_context(each._memory.store.snapshot())
        assert [each._memory.window().problem for each in contexts] == [None] * 15


def test_a_name_too_long_for_an_index_is_refused_and_costs_nothing_else(ctx):
    name = "".join(map(chr, Random(1).sample(range(0x4E00, 0x9FFF), 1_000)))
    with pytest.raises(InputError, match="2,500 bytes"):
        ctx.add_turn("user", "Hello", name)
    turn = ctx.add_turn("user", "Hello", name[:833])
    assert [hit.id for hit in ctx.search("hello", session=name[:833])] == [turn.id]
    assert ctx.add_draft(name, text=name).id == ctx.add_draft(name, "Again").id


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_leaves_its_parents_connections_alone(ctx, worker):
    worker("""
ctx.add_result("Step before")
child = os.fork()
for n in range(10):
    ctx.add_result(f"Step {n}")
if child:
    assert os.waitpid(child, 0)[1] == 0
    ctx.add_result("Step after")
""")
    assert len(ctx.search("step", 50)) == 22
