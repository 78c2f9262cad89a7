"""A real primary and its standby, and each way of losing the first."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from tests.db.test_postgres import eventually
from tests.helpers.files import subjects
from tests.helpers.forwarder import Forwarder
from tests.helpers.postgres import Postgres
from voice_context import LiveCall, StoreError, VoiceContext
from voice_context._base.errors import StoreDown
from voice_context._db import postgres as backend
from voice_context._db.postgres_silence import Lookout

BRISK = {
    "_db.postgres_silence._SILENT_SECONDS": 0.3,
    "_db.postgres_silence._TRAVEL_SECONDS": 0.5,
    "_db.postgres_silence._STANDBY_SECONDS": 0.5,
    "_db.postgres_hosts._CONNECT_SECONDS": 2,
    "_db.postgres_hosts._HEAD_START_SECONDS": 0.3,
    "_db.postgres_server._HEARTBEAT_SECONDS": 0.3,
    "_memory.unstored._RETRY_SECONDS": 0.1,
}


@pytest.fixture(autouse=True)
def _brisk_deadlines(postgres, monkeypatch):
    for name, seconds in BRISK.items():
        monkeypatch.setattr(f"voice_context.{name}", seconds)


@pytest.fixture
def ending():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def primary(ending):
    return ending.enter_context(closing(Postgres()))


@pytest.fixture
def url(primary):
    return primary.new_database()


@pytest.fixture
def standby(primary, url, ending):
    server = ending.enter_context(closing(Postgres(standby_of=primary)))
    primary.set("synchronous_standby_names", "*")
    eventually(
        lambda: primary.as_admin("SELECT sync_state FROM pg_stat_replication") == [("sync",)]
    )
    return server


@pytest.fixture
def network(postgres, ending):
    return ending.enter_context(closing(Forwarder(postgres.port)))


def promote(standby):
    standby.set("synchronous_standby_names", "")
    standby.promote()


def logged(ctx):
    return ctx._memory.store.events(0, 1_000)


@pytest.mark.parametrize("failure", ["frozen", "a standby", "read-only", "silent, and moved"])
async def test_a_lost_primary_is_left_for_the_next(
    primary, standby, url, ending, failure, monkeypatch
):
    monkeypatch.setattr(backend, "_RECHECK_SECONDS", 3_600)  # So only a notification tells.
    address = ending.enter_context(closing(Forwarder(primary.port)))
    ports = [address.port] if "moved" in failure else [primary.port, standby.port]
    ctx = ending.enter_context(VoiceContext(database=primary.url_by(url, *ports)))
    ctx.add_result("The order was placed")
    told = []

    async def send(text):
        told.append(text)
        return True

    async def until(look):
        await asyncio.to_thread(eventually, look)

    async with LiveCall(ctx, session_id="live") as call:
        informing = asyncio.create_task(call.keep_informed(send))
        await until(lambda: told)
        {
            "frozen": primary.freeze,
            "a standby": primary.come_back_as_standby,
            "read-only": lambda: primary.set("default_transaction_read_only", "on"),
            "silent, and moved": address.go_silent,
        }[failure]()
        call.record("user", "Said during the outage")

        def is_down():
            try:
                ctx.add_result("The parcel was sent", key="parcel")
            except StoreDown:
                return True

        await until(is_down)
        promote(standby)
        address.to = standby.port
        address.come_back()
        await until(lambda: ctx.add_result("The parcel was sent", key="parcel"))
        with VoiceContext(database=primary.url_by(url, standby.port)) as elsewhere:
            await until(lambda: elsewhere.search("outage"))
            await until(lambda: "parcel" in str(told))
            elsewhere.add_result("The refund went through")
            await until(lambda: "refund" in str(told))
            assert len(elsewhere.search("outage", type="turn")) == 1
            assert len(subjects(elsewhere.recent_context())) == 3
    await asyncio.wait([informing])


def test_a_silent_first_host_is_passed_over_and_not_tried_again(postgres, database, network, state):
    network.go_silent()
    url = postgres.url_by(database, network.port, postgres.port)
    with VoiceContext(database=url, person=str(state)) as ctx:
        ctx.add_result("First")
        tries = len(network.trips)
        with pytest.MonkeyPatch.context() as patch, ExitStack() as reading:
            patch.setattr("voice_context._db.postgres_hosts._HEAD_START_SECONDS", 60)
            for _ in range(4):  # Each needs a connection of its own.
                assert reading.enter_context(ctx._memory.store.snapshot()).has_records()
    assert len(network.trips) == tries > 0


def test_one_silence_condemns_the_other_connections(postgres, database, network, state):
    url = postgres.url_by(database, network.port)
    with VoiceContext(database=url, person=str(state)) as ctx:
        with ExitStack() as reading:
            for _ in range(5):
                reading.enter_context(ctx._memory.store.snapshot()).has_records()
        network.go_silent()
        network.come_back()
        with pytest.raises(StoreDown, match="stopped answering"):
            ctx.add_result("Lost")
        for n in range(5):
            ctx.add_result(f"Step {n}")


def test_a_write_that_was_cut_off_does_not_keep_its_person_locked(
    postgres, database, network, state
):
    with VoiceContext(database=postgres.url_by(database, network.port), person=str(state)) as ctx:
        with pytest.raises(StoreDown), ctx._memory.store.transaction():
            network.go_silent()
            network.come_back()
        ctx.add_result("Done")


def test_a_long_wait_on_a_living_server_succeeds(postgres, monkeypatch):
    url, checks, check = postgres.new_database(), [], Lookout._ask
    monkeypatch.setattr(Lookout, "_ask", lambda self: checks.append(check(self)) or checks[-1])
    with VoiceContext(database=url) as ctx, ThreadPoolExecutor() as pool:
        ctx.add_result("The order was placed")
        with psycopg.connect(url) as db:
            db.execute("LOCK TABLE voice_context.search_documents")
            search = pool.submit(ctx.search, "order")
            eventually(lambda: search.done() or len(checks) > 2)
        assert len(search.result()) == 1


def test_a_write_that_an_asynchronous_standby_missed_is_not_told_in_place_of_the_next(
    primary, url, ending
):
    with VoiceContext(database=url) as ctx:
        ctx.add_result("The order was placed")
    standby = ending.enter_context(closing(Postgres(standby_of=primary)))
    standby.stop()
    both = primary.url_by(url, primary.port, standby.port)
    with VoiceContext(database=both) as ctx, ctx.session() as call:
        ctx.set_pending("Pay the invoice")
        assert "Pay the invoice" in call.injector.current_block().text
        assert ctx.recent_context()["pending_action"]["what"] == "Pay the invoice"
        primary.stop("immediate")
        standby.start()
        standby.promote()
        with VoiceContext(database=primary.url_by(url, standby.port)) as other:
            other.set_pending("Sign the lease")
        eventually(lambda: "Sign the lease" in str(call.injector.current_block()))
        assert ctx.recent_context()["pending_action"]["what"] == "Sign the lease"


def test_without_its_synchronous_standby_no_write_is_acknowledged(primary, standby, url):
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

    def refused(ctx):
        with pytest.raises(StoreDown, match="synchronous standby"):
            ctx.add_result("The refund went through", key="refund")

    with VoiceContext(database=url) as ctx:
        ctx.add_result("The order was placed")
        standby.stop()
        refused(ctx)
        with VoiceContext(database=url, person="another") as another:
            refused(another)
        assert primary.as_admin(f"SELECT count(*) {waiting}") == [(1,)]
        with (
            VoiceContext(database=f"{url}?application_name=other") as worker,
            pytest.raises(StoreDown, match="synchronous standby"),
            worker._memory.store.transaction(0.1),
        ):
            pass
        assert subjects(ctx.recent_context()) == ["The order was placed"]

        # Now the write shows on the primary alone. Its repeat waits, and is cancelled too.
        primary.as_admin(f"SELECT pg_cancel_backend(pid) {waiting}")
        eventually(lambda: ctx.search("refund"))
        with ThreadPoolExecutor() as pool:
            repeat = pool.submit(refused, ctx)
            cancel = f"SELECT pg_cancel_backend(pid) {waiting}"
            eventually(lambda: repeat.done() or primary.as_admin(cancel))
            repeat.result()
        standby.start()
        eventually(lambda: ctx.add_result("The refund went through", key="refund"))
        assert len(ctx.search("refund")) == 1


def test_a_call_during_an_outage_is_in_the_log_afterwards(primary, url):
    with VoiceContext(database=url) as ctx:
        ctx.add_result("The order was placed")
    primary.stop()
    with VoiceContext(database=url) as ctx, ctx.session("unlucky") as call:
        assert call.injector.next_injection() is None
    primary.start()
    with VoiceContext(database=url) as ctx:
        eventually(lambda: "session_ended" in [event.kind for event in logged(ctx)])
        ours = [event for event in logged(ctx) if event.data.get("session") == "unlucky"]
    assert [event.kind for event in ours] == ["session_started", "problem", "session_ended"]
    assert "cannot be used" in ours[1].data["message"]


def test_a_log_whose_commit_went_unanswered_is_stored_once(database, state, monkeypatch):
    commit, is_lost = backend._Transaction.commit, threading.Event()

    def commit_unheard(transaction):
        commit(transaction)
        if transaction._to_write and not is_lost.is_set():
            is_lost.set()
            raise psycopg.OperationalError("the connection was lost")

    with VoiceContext(database=database, person=str(state)) as ctx:
        ctx.add_result("The order was placed")
        monkeypatch.setattr(backend._Transaction, "commit", commit_unheard)
        ctx._memory.activity.add("problem", lambda *_: {"message": "First"})
        eventually(is_lost.is_set)
        ctx._memory.activity.add("problem", lambda *_: {"message": "Second"})
        eventually(lambda: logged(ctx)[-1].data.get("message") == "Second")
        assert [event.data["message"] for event in logged(ctx)[1:]] == ["First", "Second"]


def test_a_program_ends_although_its_server_is_silent(postgres, database, network, state):
    script = (
        "import sys; from voice_context import VoiceContext\n"
        "ctx = VoiceContext(database=sys.argv[1], person=sys.argv[2]); ctx.add_result('Done')\n"
        "print(flush=True); input(); ctx.session().close()"
    )
    command = [sys.executable, "-c", script, postgres.url_by(database, network.port), str(state)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        network.go_silent()
        try:
            program.communicate(b"\n", timeout=60)
        finally:
            program.kill()
    assert program.returncode == 0


def test_the_urls_own_choice_of_server_wins(primary, standby, url):
    with VoiceContext(database=url) as ctx:
        ctx.add_result("The order was placed")
    to_standby = primary.url_by(url, standby.port)
    with VoiceContext(database=f"{to_standby}?target_session_attrs=any") as ctx:
        eventually(lambda: ctx.search("order"))
    with VoiceContext(database=to_standby) as ctx, pytest.raises(StoreError, match="read-only"):
        ctx.add_result("Done")


def test_the_set_up_lines_work_for_an_admin_who_is_no_superuser(primary, request):
    manual = (request.config.rootpath / "docs/fleet.md").read_text()
    lines = manual.partition("```sql\n")[2].partition("```")[0].splitlines()
    primary.as_admin("DROP ROLE voice")
    primary.as_admin("CREATE ROLE managed LOGIN CREATEROLE CREATEDB")
    with psycopg.connect(primary.url("postgres", "managed"), autocommit=True) as db:
        for line in lines:
            db.execute(line)
    with VoiceContext(database=primary.url("voice")) as ctx:
        ctx.add_result("Done")
