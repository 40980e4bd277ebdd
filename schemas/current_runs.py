"""The contents of a lab's current.json."""

from clicklr.schemas.settings import StrictModel


class CurrentRun(StrictModel):
    """The run that casework uses for one system."""

    run: str


class PromotionRecord(StrictModel):
    """One change of a system's current run."""

    system: str
    run: str
    who: str
    when: str
    reason: str
    automatic: bool
    """True if the gate promoted the run, False if a user did."""


class AcknowledgementRecord(StrictModel):
    """One use of `acknowledge`."""

    who: str
    when: str
    reason: str
    losses: tuple[str, ...]
    """What was lost or damaged, such as "version 000003"."""


class CurrentRuns(StrictModel):
    """Each system's current run, and all promotions and acknowledgements in chronological order."""

    format_version: int
    systems: dict[str, CurrentRun]
    log: tuple[PromotionRecord, ...]
    acknowledgements: tuple[AcknowledgementRecord, ...] = ()
