"""A real PostgreSQL server on loopback, in a temporary folder."""

import glob
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

PASSWORD = "dummy-Pw-7c1"


def programs():
    """The folder with `initdb`, or None."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))]
    return next((Path(each).resolve().parent for each in found if each), None)


class Postgres:
    def __init__(self, *, durable=False, standby_of=None):
        self._folder, self._names = Path(tempfile.mkdtemp(prefix="postgres-")), itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if durable else 'off'}"
        self._options += " -c max_connections=600"  # A test's pool outlasts it by a minute.
        self._frozen = []
        if standby_of:
            source = f"host=127.0.0.1 port={standby_of.port} user=admin"
            self._run("pg_basebackup", "-d", source, "-R", "-c", "fast", "--no-sync")
            self.start()
            return
        self._run("initdb", "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        self.as_admin(f"CREATE ROLE voice LOGIN PASSWORD '{PASSWORD}'")

    def _run(self, program, *arguments):
        subprocess.run(
            [programs() / program, "-D", self._folder / "data", *arguments],
            user=self._user,
            cwd=self._folder,
            env={},
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def start(self):
        self._run("pg_ctl", "-w", "-l", self._folder / "log", "-o", self._options, "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-w", "-m", mode, "stop")

    def promote(self):
        self._run("pg_ctl", "-w", "promote")

    def come_back_as_standby(self):
        """Of nobody."""
        self.stop()
        (self._folder / "data/standby.signal").touch(0o644)
        self.start()

    def freeze(self):
        """Stop all its processes. Their kernel still accepts connections and acknowledges."""
        main = int((self._folder / "data/postmaster.pid").read_text().split()[0])
        os.kill(main, signal.SIGSTOP)
        self._frozen = [main]
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == main:
                    os.kill(child := int(stat.parent.name), signal.SIGSTOP)
                    self._frozen.append(child)

    def thaw(self):
        while self._frozen:
            with suppress(ProcessLookupError):
                os.kill(self._frozen.pop(), signal.SIGCONT)

    def set(self, name, value):
        self.as_admin(f"ALTER SYSTEM SET {name} = '{value}'")
        self.as_admin("SELECT pg_reload_conf()")

    def close(self):
        self.thaw()
        if (self._folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def url(self, database, role="voice"):
        return f"postgresql://{role}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def url_by(self, url, *ports):
        """The same database, at these ports in turn."""
        return url.replace(f"127.0.0.1:{self.port}", ",".join(f"127.0.0.1:{n}" for n in ports))

    def as_admin(self, sql, url="/postgres"):
        """In the database of that URL."""
        import psycopg

        with psycopg.connect(self.url(url.rpartition("/")[2], "admin"), autocommit=True) as db:
            cursor = db.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"voice_{next(self._names)}"
        self.as_admin(f"CREATE DATABASE {name} OWNER voice")
        return self.url(name)
