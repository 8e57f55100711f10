"""A throwaway PostgreSQL server, from the binaries on this machine."""

import os
import shutil
import socket
import subprocess
from pathlib import Path


def find_binaries() -> Path | None:
    on_path = [Path(found).resolve() for found in [shutil.which("pg_ctl")] if found]
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)
    return next((path.parent for path in on_path + debian), None)


class PostgresServer:
    def __init__(self, binaries: Path, folder: Path) -> None:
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

    def _run(self, program: str, *arguments: str | Path) -> None:
        command = [self.binaries / program, "-D", self.data, *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        """Does nothing if the server is up."""
        if not (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self) -> None:
        """Drops every connection. Does nothing if the server is down."""
        if (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode", "fast")

    def restart(self) -> None:
        self.stop()
        self.start()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, statement: str) -> None:
        """Runs a statement on the maintenance database, starting the server if a test left it down."""
        import psycopg

        self.start()
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)
