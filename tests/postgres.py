"""A throwaway PostgreSQL server for the session, and a fresh database on it for each test."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest


def find_binaries():
    on_path = [Path(found).resolve() for found in [shutil.which("pg_ctl")] if found]
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)
    return next((path.parent for path in on_path + debian), None)


class PostgresServer:
    def __init__(self, binaries, folder):
        self.binaries, self.folder, self.data = binaries, folder, folder / "data"
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.name == "posix" and os.geteuid() == 0 else None
        if self.user:
            shutil.chown(folder, self.user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(f"port={self.port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\nfsync=off\n")

    def _run(self, program, *arguments):
        command = [self.binaries / program, "-D", self.data, *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        """Does nothing if the server is up."""
        if not (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self):
        """Drops every connection. Does nothing if the server is down."""
        if (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode", "fast")

    def restart(self):
        self.stop()
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        """Runs a statement on the maintenance database, starting the server if a test left it down."""
        import psycopg

        self.start()
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg", reason="psycopg is not installed")
    if not (binaries := find_binaries()):
        pytest.skip("PostgreSQL is not installed: no pg_ctl on PATH or under /usr/lib/postgresql")
    # Not pytest's own temporary folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="teamwright-postgres-") as folder:
        server = PostgresServer(binaries, Path(folder))
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture
def postgres_url(postgres_server):
    name = f"test_{uuid.uuid4().hex}"
    postgres_server.execute(f"CREATE DATABASE {name}")
    yield postgres_server.url(name)
    postgres_server.execute(f"DROP DATABASE {name} WITH (FORCE)")
