"""Notifications of held runs, rejected files and failures, through Apprise.

A message contains constant text, counts, and the names of the lab, systems, runs and log entries. It never
contains an error message or a submitted file's name, which can name speakers.
"""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

lazy import apprise

from clicklr.schemas.errors import ClicklrError
from clicklr.storage.inbox.claims import list_rejections
from clicklr.storage.inbox.log import read_sent_notifications, write_log_entry, write_sent_notifications
from clicklr.storage.lab import SETTINGS_FILE, Lab
from clicklr.storage.settings_file import read_notify_urls
lazy from clicklr.services.system_state import read_system_states

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    """A failed job, as far as it may be described outside the lab."""

    job_name: str
    kind: str
    """Name of the exception type, or other constant text."""
    log_path: Path | None = None


@dataclass(frozen=True)
class _Event:
    subject: str
    message: str
    identity: str
    """Distinguishes this event from others. Each URL is notified of an identity once."""


def _list_events(lab: Lab, failure: Failure | None) -> list[_Event]:
    events = []
    if failure:
        details = f"inbox/log/{failure.log_path.name}" if failure.log_path else "the command's output"
        message = f"The {failure.job_name} failed ({failure.kind}). See {details}."
        # A failure that persists is reported again once a day.
        events.append(_Event("failure", message, f"{message} {datetime.now(UTC).date()}"))
    with suppress(ClicklrError):  # The failure reports invalid settings and damage.
        for state in read_system_states(lab, lab.read_settings()).values():
            if run := state.held:
                checks = "; ".join(check.check for check in run.failed_checks)
                message = f"System {state.name}: run {run.name} is held. Failed checks: {checks}."
                events.append(_Event("held run", message, run.name))
    events += [
        _Event("rejected file", f"A file was rejected. See inbox/rejected/{claim_id}_*.txt.", claim_id)
        for claim_id in list_rejections(lab)
    ]
    return events


def _send_message(url: str, title: str, events: Sequence[_Event]) -> bool:
    notifier = apprise.Apprise()
    has_failure = any(event.subject == "failure" for event in events)
    return bool(
        notifier.add(url)
        and notifier.notify(
            title=f"{title}: {', '.join(dict.fromkeys(event.subject for event in events))}",
            body="\n".join(event.message for event in events),
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=apprise.NotifyType.FAILURE if has_failure else apprise.NotifyType.WARNING,
        )
    )


def _compute_delivery_key(url: str, event: _Event) -> str:
    return hashlib.sha256(f"{url}\n{event.identity}".encode(errors="replace")).hexdigest()


def send_notifications(lab: Lab, failure: Failure | None = None) -> None:
    """Notify each URL in the `notify` setting of `failure`, and of each held run and rejected file, once.

    Events are derived from the lab's state, so the next call sends what this call could not deliver.
    """
    urls = read_notify_urls(lab.root / SETTINGS_FILE)
    if not urls:
        return
    with lab.lock("log", check=False):
        events, sent_keys = _list_events(lab, failure), read_sent_notifications(lab)
        delivered_keys: set[str] = set()
        errors = []
        for number, url in enumerate(urls, 1):
            events_by_key = {_compute_delivery_key(url, event): event for event in events}
            new_events = [event for key, event in events_by_key.items() if key not in sent_keys]
            if not new_events or _send_message(url, f"clicklr, lab {lab.root.name}", new_events):
                delivered_keys |= events_by_key.keys()
            else:  # The URL is not quoted, because it usually contains a password.
                delivered_keys |= events_by_key.keys() & sent_keys
                errors.append(f"The notification to URL number {number} of `notify` was not delivered.")
        # While the lab cannot be read, `events` is incomplete, so earlier deliveries are kept.
        write_sent_notifications(lab, delivered_keys | sent_keys if failure else delivered_keys)
        if errors:
            text = "\n".join([*errors, "Check the URL and its service. The next run tries again."])
            logger.warning("Warning: %s", text)
            write_log_entry(lab, "notify", text)
