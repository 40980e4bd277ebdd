"""Connection to a Prefect server: the one that the environment configures, or else a local one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import httpx
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from clicklr.flows.local_server import HOST, LocalServer, start_local_server
from clicklr.schemas.errors import ClicklrError

_FLUSH_TIMEOUT_SECONDS = 10
_AUTHENTICATION_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def _get_configured_api_url() -> str | None:
    """Return the API URL if `PREFECT_API_URL` or `PREFECT_PROFILE` selects a server.

    A profile that is only marked active belongs to other projects and is ignored.
    """
    if os.environ.get("PREFECT_API_URL") or os.environ.get("PREFECT_PROFILE"):
        return get_current_settings().api.url
    return None


def _check_server_health(api_url: str) -> None:
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        if (
            isinstance(error, httpx.HTTPStatusError)
            and error.response.status_code in _AUTHENTICATION_STATUSES
        ):
            raise ClicklrError(
                f"The Prefect server at {api_url} rejected the credentials. "
                "Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY.",
                code="prefect_authentication_failed",
            ) from None
        raise ClicklrError(
            f"The Prefect server at {api_url} does not respond. "
            "Start it, or unset PREFECT_API_URL to use a local server.",
            code="prefect_unreachable",
        ) from None


def _exclude_loopback_from_proxy() -> None:
    """Add `HOST` to `no_proxy`, so that a configured proxy receives no request for the local server."""
    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if no_proxy != "*" and HOST not in no_proxy.split(","):
        os.environ |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{no_proxy},{HOST}".lstrip(","))


def flush_logs_and_events() -> None:
    """Wait until Prefect's background threads have sent their logs and task events to the server."""
    APILogWorker.drain_all(_FLUSH_TIMEOUT_SECONDS)
    EventsWorker.drain_all(_FLUSH_TIMEOUT_SECONDS)


@contextmanager
def connect_to_server(port: int = 0, *, persistent: bool = False) -> Iterator[LocalServer | None]:
    """Point Prefect at a healthy server, and yield that server if it was started here.

    `port` and `persistent` are passed to `start_local_server`.
    """
    _exclude_loopback_from_proxy()
    if api_url := _get_configured_api_url():
        _check_server_health(api_url)
        yield None
        return
    with start_local_server(port, persistent=persistent) as server:
        settings: dict[Any, str | None] = {
            "api.url": f"{server.url}/api",
            "api.auth_string": server.auth_string,
            "api.key": None,
            "ui_url": server.url,
        }
        with temporary_settings(settings):
            try:
                yield server
            finally:
                flush_logs_and_events()
