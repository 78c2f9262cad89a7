"""A directory or a database, for tests that must hold in both."""

from functools import partial

from tests.helpers.files import everything_on_disk
from voice_context import VoiceContext


class Place:
    def __init__(self, state, clock, postgres):
        self.state, self.clock, self._postgres = state, clock, postgres
        self.database = postgres and postgres.new_database()

    def open(self, person="alice", **settings):
        settings |= {"clock": self.clock, "person": person, "database": self.database}
        return VoiceContext(self.state, **settings)

    def raw(self):
        """Every file, or every row: dead rows and a server's log are beyond a client's reach."""
        if not self.database:
            return everything_on_disk(self.state).decode("latin-1").lower()
        ask = partial(self._postgres.as_admin, url=self.database)
        tables = ask("SELECT tablename FROM pg_tables WHERE schemaname = 'voice_context'")
        rows = " UNION ALL ".join(f"SELECT t::text FROM voice_context.{t} t" for (t,) in tables)
        return str(ask(rows)).lower()
