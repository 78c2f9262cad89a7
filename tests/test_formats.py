"""One story, as each release stored it in a directory or a database. See fixtures/README.md."""

import json
import math
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import psycopg
import pytest

from tests.helpers.formats import FIXTURES, exported, layout
from tests.helpers.line import get
from tests.helpers.people import SECRET, rpc
from tests.helpers.relay import eventually, relay
from voice_context import StoreError, VoiceContext
from voice_context._api.upkeep import health_of
from voice_context._api.views import listing
from voice_context._base.settings import Settings
from voice_context._db import postgres_schema
from voice_context._memory.backups import import_file
from voice_context._sidecar.tokens import Signer

NAMED = "Zoë/7"
THEN = datetime(2026, 3, 2, 10, tzinfo=UTC)
ALL = ["postgres-2", "format-3", "postgres-3"]
SINCE_FORMAT_3 = ALL[1:]


def lines_of(path):
    return [*map(json.loads, path.read_bytes().splitlines())]


class Stored:
    """A copy of one fixture."""

    def __init__(self, name, state, server):
        self.folder, self.state, self.database = FIXTURES / name, state, None
        self.facts = json.loads((self.folder / "facts.json").read_bytes())
        if server:
            self.database = server.new_database()
            server.as_admin((self.folder / "dump.sql").read_text("utf-8"), self.database)
        else:
            shutil.copytree(self.folder / "state", state)

    def open(self, person=None, now=THEN):
        settings = {"database": self.database, "person": person, "token_secret": SECRET}
        return VoiceContext(self.state, clock=lambda: now, **settings)

    def assert_whole(self):
        with self.open() as own, self.open(NAMED) as named:
            assert exported(own) == lines_of(self.folder / "own.jsonl")
            assert exported(named) == lines_of(self.folder / "named.jsonl")
            assert (own.paused, named.paused) == (False, True)
            for name in ("summaries", "agents"):
                listed = zip(listing(own, name)["entries"], self.facts[name], strict=True)
                assert all(now.items() >= then.items() for now, then in listed)


@pytest.fixture
def stored(request, state):
    server = request.getfixturevalue("postgres") if "postgres" in request.param else None
    return Stored(request.param, state, server)


def of(*names):
    return pytest.mark.parametrize("stored", names, indirect=True)


def notes(ctx):
    return sorted(note["text"] for note in ctx.recent_context()["notes"])


@of(*ALL)
def test_it_opens_whole(stored):
    stored.assert_whole()


@of(*ALL)
def test_what_it_holds_is_found_and_can_be_added_to(stored):
    with stored.open() as ctx, stored.open(NAMED) as named:
        assert ctx.search("autumn")[0].version == 2
        assert ctx.search("geranium") == ctx.search("Porto") == []
        assert "near the river" in " ".join(hit.text for hit in named.search("Porto"))
        summary = stored.facts["summaries"][-1]["id"]
        assert "Lisbon" in str(ctx.tools.call("expand_history", {"id": summary}))
        assert ctx.add_result("A retry", key="deploy-41").title == "Pricing page deployed"
        assert ctx.add_draft("Mini Draft A", text="Prices stay.").version == 3
        ctx.add_note("prefers mornings")
        ctx.add_note("Launch is on Monday", topic="launch")
        assert [note.lower().rstrip(".") for note in notes(ctx)] == [
            "launch is on monday",
            "prefers mornings",
        ]


@of("postgres-2", "format-3")
def test_talk_under_its_summaries_is_still_briefed_when_it_is_old(stored):
    with stored.open() as ctx:
        for _ in range(410):
            ctx.add_turn("user", "Okay.", "later")
        ctx.compact()
        with ctx.session() as call:
            assert "March 3" in call.injector.next_injection().text


@pytest.mark.parametrize("name", ["own", "named"])
@pytest.mark.parametrize("fixture", ALL)
def test_its_exports_import_whole(fixture, name, state):
    lines = lines_of(path := FIXTURES / fixture / f"{name}.jsonl")
    for line in lines:
        if line.get("fields", {}).get("kind") == "approval":
            line |= {"status": "closed", "shown": False}  # No hook there would ever answer it.
    with VoiceContext(state, clock=lambda: THEN) as ctx:
        import_file(ctx._memory, path, lambda done, total: None)
        assert exported(ctx) == lines


@of(*SINCE_FORMAT_3)
def test_each_kind_of_note_keeps_its_meaning(stored):
    lasting = ["Allergic to penicillin", "Has a dog called Biscuit", "Lives in Porto"]
    with stored.open(NAMED) as ctx:
        assert notes(ctx) == [*lasting, "Physio on 14 May"]
    with stored.open(NAMED, THEN.replace(month=5, day=16)) as ctx:
        assert notes(ctx) == lasting
        [said] = [hit for hit in ctx.search("river") if "river" in hit.text]
        ctx.forget(said.id)
        assert notes(ctx) == lasting[:2]
    settings = {"database": stored.database, "person": NAMED, "retention_days": 30}
    with VoiceContext(stored.state, clock=lambda: THEN.replace(month=6), **settings) as ctx:
        assert notes(ctx) == lasting[:1]


@of(*SINCE_FORMAT_3)
def test_no_backup_brings_back_what_it_forgot(stored, tmp_path):
    lines = [{"type": "voice-context", "format": 2}, stored.facts["forgotten"]]
    (backup := tmp_path / "backup.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with stored.open() as ctx, VoiceContext(tmp_path / "new") as new:
        for each in (ctx, new):
            import_file(each._memory, backup, lambda done, total: None)
        assert [len(each.search("geranium")) for each in (ctx, new)] == [0, 1]


@of(*ALL)
async def test_a_sidecar_lists_its_people(stored):
    shutil.rmtree(stored.state / "waiting", ignore_errors=True)
    token = Signer(SECRET).issue(None, "read", THEN.timestamp() + 60)
    with stored.open() as ctx:
        async with relay(ctx) as sidecar, rpc(sidecar, token) as client:
            people = (await client.call("list_people"))["people"]
    has_names = stored.folder.name in SINCE_FORMAT_3
    assert [each["person"] for each in people] == [NAMED if has_names else None]


@of(*SINCE_FORMAT_3)
async def test_a_token_stays_revoked(stored):
    shutil.rmtree(stored.state / "waiting", ignore_errors=True)
    with stored.open() as ctx:
        async with relay(ctx) as sidecar:
            refusal = await get(sidecar, "/", stored.facts["revoked"])
    assert (refusal.status_code, "revoked" in refusal.text) == (401, True)


@of("format-3")
async def test_turns_that_waited_are_stored(stored, monkeypatch):
    monkeypatch.setattr("voice_context._api.waiting.WITHHELD_SECONDS", math.inf)
    with stored.open() as ctx:
        async with relay(ctx):
            await eventually(lambda: not any(stored.state.glob("waiting/*.json")))
    with stored.open("carol") as ctx:
        turns = [(each["session"], each["text"]) for each in exported(ctx) if "role" in each]
    assert turns == [
        ("spoken", "My boiler is a Vaillant"),
        ("spoken", "Okay."),
        ("typed", "It rattles at night"),
        ("typed", "Reply 1."),
    ]


@of("format-3")
def test_its_journal_becomes_the_same_as_a_new_one(stored, tmp_path):
    """This also fails if a released step is edited."""
    with stored.open() as ctx, VoiceContext(tmp_path / "new") as new:
        for each in (ctx, new):
            each.add_draft("A")
    assert layout(stored.state) == layout(tmp_path / "new")
    checked = health_of(stored.state, Settings())
    assert checked.damage is checked.index_problem is None


SCHEMA = """
    SELECT concat_ws(' ', table_name, column_name, data_type, collation_name, column_default)
        FROM information_schema.columns WHERE table_schema = 'voice_context'
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'voice_context'
    UNION SELECT concat_ws(' ', relname, relrowsecurity, relforcerowsecurity) FROM pg_class
        WHERE relnamespace = 'voice_context'::regnamespace
    UNION SELECT concat_ws(' ', tablename, qual) FROM pg_policies
    UNION SELECT prosrc FROM pg_proc WHERE pronamespace = 'voice_context'::regnamespace
    UNION SELECT 'step ' || step FROM voice_context.steps
"""


@of("postgres-2", "postgres-3")
def test_its_schema_becomes_the_same_as_a_new_one(stored, postgres):
    """This also fails if a released step is edited."""
    with stored.open() as ctx, VoiceContext(database=(url := postgres.new_database())) as new:
        for each in (ctx, new):
            each.add_draft("A")
    assert set(postgres.as_admin(SCHEMA, stored.database)) == set(postgres.as_admin(SCHEMA, url))


@of("postgres-2")
async def test_a_migration_that_is_killed_halfway_starts_again(stored, postgres):
    def ask(sql):
        return postgres.as_admin(sql, stored.database)

    released = set(ask(SCHEMA))
    here = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND usename = 'voice'"
    write = "import sys, voice_context as v; v.VoiceContext(database=sys.argv[1]).add_draft('A')"
    with psycopg.connect(stored.database) as reader:
        reader.execute("LOCK voice_context.turns IN ACCESS SHARE MODE")  # Others change before it.
        command = [sys.executable, "-c", write, stored.database]
        with subprocess.Popen(command, cwd=stored.state.parent) as migrating:
            try:
                await eventually(lambda: ask(f"{here} AND wait_event = 'relation'"), 60)
            finally:
                migrating.kill()
    await eventually(lambda: not ask(here), 60)
    assert set(ask(SCHEMA)) == released
    stored.assert_whole()


@of("postgres-2")
def test_a_migration_that_fails_changes_nothing(stored, postgres, monkeypatch):
    released = set(postgres.as_admin(SCHEMA, stored.database))
    *steps, last = postgres_schema.MIGRATIONS
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(postgres_schema, "MIGRATIONS", [*steps, f"{last} SELECT 1 / 0;"])
        VoiceContext(database=f"{stored.database}?application_name=failing").add_draft("A")
    assert set(postgres.as_admin(SCHEMA, stored.database)) == released
    stored.assert_whole()
