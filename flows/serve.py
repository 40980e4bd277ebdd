"""Run the tick flow on a schedule, with a local Prefect server unless the environment configures one."""

import asyncio
import hashlib
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from prefect import get_client
from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from clicklr.flows.connection import connect_to_server
from clicklr.flows.local_server import LocalServer
from clicklr.flows.tick import tick
from clicklr.schemas.errors import ClicklrError, InputError
from clicklr.storage.inbox.scanning import DEFAULT_SETTLE_SECONDS
from clicklr.storage.lab import Lab

_POLL_INTERVAL_SECONDS = 5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True)
class ScheduleInfo:
    """Description of a running schedule.

    Attributes
    ----------
    ui : str or None
        URL of the Prefect UI.
    login_file : Path or None
        File that stores the UI's password, or None if an environment variable supplied it.
    deployment : str
        Name of the deployment, as `flow/deployment`.
    cron : str
        Cron expression of the schedule.
    timezone : str
        Time zone of `cron`.
    inbox : Path
        Directory that each tick reads.
    """

    ui: str | None
    login_file: Path | None
    deployment: str
    cron: str
    timezone: str
    inbox: Path


def _parse_schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("timezone",):
            message = f'`timezone=` must be an IANA time zone such as Europe/London; got "{timezone}".'
        else:
            message = f'`cron=` must be a cron expression such as "0 2 * * *" (02:00 daily); got "{cron}".'
        raise InputError(message) from None


def _format_deployment_name(lab: Lab) -> str:
    """Append a hash of the path, so that two labs with the same directory name have separate deployments."""
    slug = re.sub(r"[^\w-]+", "-", lab.root.name)
    return f"{slug}-{hashlib.sha256(bytes(lab.root)).hexdigest()[:6]}"


async def _create_deployment(runner: Runner, schedule: CronSchedule, parameters: dict[str, Any]) -> None:
    """Register the tick flow with `schedule`, and create one flow run that starts immediately."""
    deployment_id = await runner.aadd_flow(
        tick,
        runner.name,
        schedules=[schedule],
        parameters=parameters,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    async with get_client() as client:
        await client.create_flow_run_from_deployment(deployment_id)


async def _supervise_runner(
    runner: Runner, local_server: LocalServer | None, on_started: Callable[[], None]
) -> None:
    """Run `runner` until it stops or `local_server` exits, which `runner` would not detect for minutes."""
    runner_task = asyncio.create_task(runner.start())
    while not (runner.started or runner_task.done()):
        await asyncio.wait([runner_task], timeout=0.05)
    if runner.started:
        on_started()
    while not runner_task.done():
        if local_server and not local_server.is_running:
            runner.pause_on_shutdown = False
            if runner.stopping:  # A service manager stops both processes at the same time.
                return
            raise ConnectionError("the server process exited.")
        await asyncio.wait([runner_task], timeout=0.5)
    runner_task.result()


@contextmanager
def _handle_sigint_as_sigterm(runner: Runner) -> Iterator[None]:
    """Block SIGINT in child processes, so that `runner` cancels a flow run that Ctrl-C would crash."""
    if sys.platform == "win32":
        yield
        return
    signal.signal(signal.SIGINT, runner.handle_sigterm)
    # A child inherits the signal mask of the thread that starts it, so an idle thread receives the signal.
    stop_event = threading.Event()
    threading.Thread(target=stop_event.wait, daemon=True).start()
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        stop_event.set()


def serve(
    lab: Path | str,
    *,
    cron: str = "*/15 * * * *",
    timezone: str = "UTC",
    port: int = 4200,
    settle: float = DEFAULT_SETTLE_SECONDS,
    on_ready: Callable[[ScheduleInfo], None] = lambda info: None,
) -> None:
    """Run `tick` once immediately and then on a schedule, until SIGINT or SIGTERM.

    Starts a local Prefect server unless `PREFECT_API_URL` or `PREFECT_PROFILE` selects one.

    Parameters
    ----------
    lab : Path or str
        Lab directory.
    cron : str, default "*/15 * * * *"
        Cron expression of the schedule.
    timezone : str, default "UTC"
        IANA time zone of `cron`.
    port : int, default 4200
        Port of the local server. A free port is used if this one is in use.
    settle : float, default 20
        Seconds for which an inbox file must be unchanged before it is ingested.
    on_ready : callable, optional
        Called with a `ScheduleInfo` when the schedule has started.

    Raises
    ------
    InputError
        If `lab`, its settings, `cron` or `timezone` is invalid.
    ClicklrError
        If the Prefect server is unreachable, or the connection to it is lost.
    """
    opened_lab = Lab.open(lab)
    schedule = _parse_schedule(cron, timezone)
    opened_lab.read_settings()  # Report invalid settings now and not in every tick.
    opened_lab.inbox_directory.mkdir(exist_ok=True)
    deployment_name = _format_deployment_name(opened_lab)
    previous_handlers = {
        signum: signal.signal(signum, signal.default_int_handler) for signum in _STOP_SIGNALS
    }
    try:
        with suppress(KeyboardInterrupt), connect_to_server(port, persistent=True) as local_server:
            runner = Runner(
                deployment_name, query_seconds=_POLL_INTERVAL_SECONDS, prefetch_seconds=0, limit=1
            )
            asyncio.run(_create_deployment(runner, schedule, {"lab": str(opened_lab.root), "settle": settle}))
            info = ScheduleInfo(
                ui=get_current_settings().ui_url,
                login_file=local_server.auth_file if local_server else None,
                deployment=f"{tick.name}/{deployment_name}",
                cron=cron,
                timezone=timezone,
                inbox=opened_lab.inbox_directory,
            )
            with _handle_sigint_as_sigterm(runner):
                asyncio.run(_supervise_runner(runner, local_server, lambda: on_ready(info)))
    except* (httpx.HTTPError, ConnectionError, RuntimeError) as error_group:
        raise ClicklrError(
            f"The connection to the Prefect server was lost: {error_group.exceptions[0]}",
            code="prefect_unreachable",
        ) from None
    finally:
        for signum, handler in previous_handlers.items():
            signal.signal(signum, handler)
