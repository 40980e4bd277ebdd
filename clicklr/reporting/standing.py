"""The status of a run in its lab, as a report states it."""

from dataclasses import dataclass
from typing import Self

from clicklr.schemas.current_runs import PromotionRecord
from clicklr.schemas.run_manifest import RunManifest


@dataclass(frozen=True)
class RunStanding:
    """Whether casework uses a run at one time.

    Attributes
    ----------
    status : {"current", "superseded", "held", "study"}
        "superseded" if the run was promoted, or passed the gate, and another run is current.
    when : str or None
        ISO timestamp of the status. None for the gate's decision when the run was created.
    promotion : PromotionRecord or None
        The run's last promotion.
    current_run : str or None
        Name of the system's current run.
    refusal : str or None
        Why casework refuses the run although it is current.
    """

    status: str
    when: str | None = None
    promotion: PromotionRecord | None = None
    current_run: str | None = None
    refusal: str | None = None

    @classmethod
    def from_manifest(cls, manifest: RunManifest) -> Self:
        return cls("current" if manifest.status == "promoted" else manifest.status)
