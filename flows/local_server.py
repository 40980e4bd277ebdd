"""A password-protected Prefect server on loopback, in a child process that exits with its parent."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
lazy import uvicorn
lazy from prefect.server.api.server import create_app

from clicklr.flows import TELEMETRY_OPT_OUT
from clicklr.schemas.errors import ClicklrError

HOST = "127.0.0.1"
_SHUTDOWN_TIMEOUT_SECONDS = 20
_FILESYSTEM_LEASE_STORAGE = "prefect.server.concurrency.lease_storage.filesystem"


@dataclass(frozen=True)
class LocalServer:
    url: str
    auth_string: str = field(repr=False)
    """Credentials, as `user:password`."""
    auth_file: Path | None
    """File that stores `auth_string`, or None if an environment variable supplied it."""
    process: subprocess.Popen[str]

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None


def _create_prefect_home() -> Path:
    """Create the server's data directory.

    The default is neither Prefect's, which other projects share, nor the lab, which other users can read.
    """
    prefect_home = Path(os.environ.get("PREFECT_HOME") or "~/.clicklr/prefect").expanduser().resolve()
    prefect_home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return prefect_home


def _load_credentials(prefect_home: Path) -> tuple[str, Path | None]:
    """Return the auth string and its file in `prefect_home`, generating both if necessary."""
    for variable in ("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING"):
        if auth_string := os.environ.get(variable):
            return auth_string, None
    auth_file = prefect_home / "clicklr-login"
    auth_file.touch(mode=0o600)
    auth_string = auth_file.read_text().strip()
    if not auth_string:
        auth_string = f"clicklr:{secrets.token_urlsafe(24)}"
        auth_file.write_text(auth_string)
    return auth_string, auth_file


def _build_server_environment(prefect_home: Path, auth_string: str, *, persistent: bool) -> dict[str, str]:
    # Profiles are disabled because a profile can point the server at another database.
    inherited = {name: value for name, value in os.environ.items() if name != "PREFECT_PROFILE"}
    return {
        "PREFECT_LOGGING_LEVEL": "WARNING",
        "PREFECT_SERVER_LOGGING_LEVEL": "WARNING" if persistent else "CRITICAL",
        **inherited,
        **TELEMETRY_OPT_OUT,
        "PREFECT_HOME": str(prefect_home),
        "PREFECT_PROFILES_PATH": str(prefect_home / "no-profiles.toml"),
        "PREFECT_SERVER_API_AUTH_STRING": auth_string,
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": _FILESYSTEM_LEASE_STORAGE,
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_home / "ui"),
    }


@contextmanager
def start_local_server(port: int = 0, *, persistent: bool = False) -> Iterator[LocalServer]:
    """Run a server on `port`, or on a free port if `port` is in use.

    The UI and the scheduler run only if `persistent` is true.
    """
    prefect_home = _create_prefect_home()
    # Two servers must not create the database concurrently.
    with FileLock(prefect_home / "clicklr-start.lock") as startup_lock:
        auth_string, auth_file = _load_credentials(prefect_home)
        with subprocess.Popen(
            [sys.executable, "-m", __name__, str(port), "persistent" if persistent else "ephemeral"],
            cwd=prefect_home,
            env=_build_server_environment(prefect_home, auth_string, persistent=persistent),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # The server must outlive Ctrl-C to record the final flow run states.
        ) as process:
            assert process.stdin is not None
            assert process.stdout is not None
            try:
                url = process.stdout.readline().strip()
                if not url:
                    raise ClicklrError(
                        f"The local Prefect server did not start. Its data directory is {prefect_home}.",
                        code="prefect_unreachable",
                    )
                startup_lock.release()
                yield LocalServer(url, auth_string, auth_file, process)
            finally:
                process.stdin.close()
                try:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_SHUTDOWN_TIMEOUT_SECONDS)
                finally:
                    process.kill()


async def _print_url_when_started(server: uvicorn.Server, url: str) -> None:
    while not server.started:
        await asyncio.sleep(0.05)
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{url}\n".encode())
    # The parent reads one line only, so further output would fill the pipe.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


async def _run_server(port: int, *, persistent: bool) -> None:
    """Serve in the child process: print the URL when ready, and stop when stdin is closed."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError:
        listener = socket.create_server((HOST, 0))
    url = f"http://{HOST}:{listener.getsockname()[1]}"
    os.environ |= {
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": url,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_UI_URL": url,
    }
    app = create_app(ephemeral=not persistent, final=True)
    server = uvicorn.Server(
        uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=5)
    )

    def stop_on_stdin_eof() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=stop_on_stdin_eof, daemon=True).start()
    print_task = asyncio.create_task(_print_url_when_started(server, url))
    await server.serve([listener])
    print_task.cancel()


if __name__ == "__main__":
    asyncio.run(_run_server(int(sys.argv[1]), persistent=sys.argv[2] == "persistent"))
    os._exit(0)  # All data is written, and finalizing Prefect's modules would take two more seconds.
