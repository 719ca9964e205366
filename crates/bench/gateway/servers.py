"""Starts the servers on loopback, and stops them."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

HERE = Path(__file__).resolve().parent
SQLITE = "sqlite:toolcall.db"
# The servers get no other variable, so no proxy, exporter or setting of the user's applies.
ENVIRONMENT = {"RUST_LOG": "error", "FASTMCP_LOG_LEVEL": "ERROR", "FASTMCP_CHECK_FOR_UPDATES": "off"}


@dataclass
class Server:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def peak_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serve(command: Sequence[str | Path], port: int, config: str = "") -> Iterator[Server]:
    """Runs a command in a new folder, with `config` as its `toolcall.toml`. Only a failure shows its output."""
    with TemporaryDirectory() as folder, TemporaryFile("w+") as log:
        Path(folder, "toolcall.toml").write_text(config)
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT | {"HOME": folder}, stdout=log, stderr=log)
        try:
            while not listens(port):
                assert process.poll() is None, f"{command} did not start"
                time.sleep(0.005)
            yield Server(process.pid, port)
        except Exception:
            log.seek(0)
            print(log.read()[-4000:], file=sys.stderr)
            raise
        finally:
            process.kill()
            process.wait()


def upstream() -> AbstractContextManager[Server]:
    port = free_port()
    return serve([sys.executable, HERE / "upstream.py", str(port)], port)


def fastmcp(document: Path, api: Server) -> AbstractContextManager[Server]:
    port = free_port()
    return serve([sys.executable, HERE / "peer.py", document, api.url, str(port)], port)


def gateway(program: Path, document: Path, api: Server, store: str = SQLITE) -> AbstractContextManager[Server]:
    port = free_port()
    options: list[str | Path] = ["--openapi", document, "--base-url", api.url, "--listen", f"127.0.0.1:{port}"]
    return serve([program, "serve", *options], port, f'store = "{store}"')


@contextmanager
def postgres() -> Iterator[str]:
    """The URL of a new server with Postgres's defaults."""
    programs, port, password = os.environ.get("POSTGRES_BIN", ""), free_port(), secrets.token_hex()
    # Postgres refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with TemporaryDirectory() as folder:

        def run(program: str, *arguments: str) -> None:
            command = [os.path.join(programs, program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True)

        Path(folder, "password").write_text(password)
        if user:
            for path in folder, Path(folder, "password"):
                shutil.chown(path, user)
        run("initdb", "-U", "postgres", "-A", "scram-sha-256", "--pwfile", "password", "--no-locale", "-E", "UTF8")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
        try:
            yield f"postgres://postgres:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
