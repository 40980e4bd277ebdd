"""Flow run states that automations can match, and the artifact of headline metrics.

They contain only constant text, names from the settings, and statistics of the whole population.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from prefect import State
from prefect.artifacts import create_table_artifact
from prefect.states import Completed, Failed

from clicklr.schemas.errors import ClicklrError, RefusalError
from clicklr.services.inbox.tick import TickResult
from clicklr.services.runs.recalibrate import RecalibrationResult
from clicklr.storage.runs.run import Run

STATE_PRIORITY = ("Failed", "Held", "Rejected", "Promoted", "Study", "StillHeld", "Unchanged")


def _get_recalibrations(result: object) -> Sequence[RecalibrationResult]:
    if isinstance(result, RecalibrationResult):
        return [result, *result.other_systems]
    if isinstance(result, TickResult):
        return result.systems
    return []


def _format_log_reference(log_path: Path | None) -> str:
    if log_path is None:
        return "See the output of the process for details."
    return f"See inbox/log/{log_path.name} in the lab for details."


def _iter_outcomes(result: object) -> Iterator[tuple[str, str]]:
    """Yield a state name and a message for each outcome in `result`."""
    if isinstance(result, TickResult):
        if result.problems:
            yield "Failed", f"Part of the tick failed. {_format_log_reference(result.log)}"
        if result.rejected:
            yield "Rejected", f"Files moved to inbox/rejected: {len(result.rejected)}."
    for recalibration in _get_recalibrations(result):
        system, status = recalibration.system, recalibration.status
        if status == "held":
            run = Run(recalibration.run)
            failed_checks = "; ".join(check.check for check in run.manifest.failed_checks)
            yield (
                "Held" if recalibration.is_new else "StillHeld",
                f"System {system}: run {run.name} is held. Failed checks: {failed_checks}.",
            )
        else:
            yield status.title(), f"System {system}: {status}."


def create_final_state(result: object) -> State[Any]:
    """Name the state after the outcome in `result` that is first in `STATE_PRIORITY`.

    A held run is `Held` once and `StillHeld` afterwards, so that it triggers one notification.
    """
    outcomes = sorted(_iter_outcomes(result), key=lambda outcome: STATE_PRIORITY.index(outcome[0]))
    if not outcomes:
        return Completed(name="Completed", data=result)
    name, _ = outcomes[0]
    message = " ".join(outcome_message for _, outcome_message in outcomes)
    if name == "Failed":
        return Failed(name=name, message=message, data=ClicklrError(message))
    if name == "Held":
        return Failed(name=name, message=message, data=RefusalError(message, code="run_held"))
    return Completed(name=name, message=message, data=result)


def create_failed_state(error: Exception, log_path: Path | None) -> State[Any]:
    """Report the type of `error` and `log_path`, but not the error message, which can name speakers."""
    message = f"{type(error).__name__}. {_format_log_reference(log_path)}"
    return Failed(message=message, data=ClicklrError(message))


def publish_metrics(result: object) -> None:
    """Create an artifact for each new run in `result`.

    The runs of one system share a key, so the UI shows their history.
    """
    for recalibration in _get_recalibrations(result):
        if not recalibration.is_new:
            continue
        headline = recalibration.headline
        metrics = {
            "Cllr": headline.cllr,
            "Cllr, low end of the 95% interval": headline.cllr_low,
            "Cllr, high end of the 95% interval": headline.cllr_high,
            "Misleading share of same-speaker LRs": headline.misleading_same,
            "Misleading share of different-speaker LRs": headline.misleading_different,
            "Lowest log10 LR reported": headline.bounds[0],
            "Highest log10 LR reported": headline.bounds[1],
        }
        key_prefix = "study" if recalibration.status == "study" else "metrics"
        create_table_artifact(
            [{"metric": name, "value": round(float(value), 4)} for name, value in metrics.items()],
            key=f"{key_prefix}-{recalibration.system.lower().replace('_', '-')}",
            description=(
                f"Run {recalibration.run.name} ({recalibration.status}): "
                f"{headline.model} on {recalibration.pairing}."
            ),
        )
