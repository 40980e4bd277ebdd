"""Redaction of speaker IDs and recording names, for reports that leave the laboratory."""

from collections.abc import Container, Mapping

lazy import pandas as pd

from clicklr.schemas.run_manifest import RunManifest
from clicklr.schemas.settings import SystemSettings
from clicklr.schemas.system_file import Scope
from clicklr.tables.filters import has_speaker_id

REDACTED = "(withheld)"
_ID_COLUMNS = ("speaker", "recording")
_FILTER_SETTINGS = ("where", "control", "recovered")


def redact_text(text: str, folded_ids: Container[str]) -> str:
    """Return `text`, or `REDACTED` if it contains one of the casefolded `folded_ids`."""
    return REDACTED if has_speaker_id(text, folded_ids) else text


def redact_id_filters[T: (SystemSettings, Scope)](conditions: T, folded_ids: Container[str] = ()) -> T:
    """Redact the filter values of `conditions` that are names or contain one of `folded_ids`."""
    filters = {
        setting: {
            column: (REDACTED,)
            if column in _ID_COLUMNS
            else tuple(redact_text(value, folded_ids) for value in values)
            for column, values in getattr(conditions, setting).items()
        }
        for setting in _FILTER_SETTINGS
    }
    return conditions.model_copy(update=filters)


def collect_folded_ids(tables: Mapping[str, pd.DataFrame]) -> set[str]:
    """Return the casefolded IDs of the speakers that the run `tables` use or exclude."""
    return {
        speaker.casefold()
        for name in ("speakers", "left_out")
        for speaker in tables[name]["speaker"].tolist()
    }


def redact_run(
    manifest: RunManifest, tables: Mapping[str, pd.DataFrame]
) -> tuple[RunManifest, dict[str, pd.DataFrame]]:
    """Return copies of `manifest` and `tables` without the IDs that a run report would show."""
    folded_ids = collect_folded_ids(tables)
    # The previous run's filter can name speakers that appear nowhere else in this run.
    changes = tuple(
        change.model_copy(update={"before": REDACTED, "after": REDACTED})
        if change.setting in _FILTER_SETTINGS
        else change
        for change in manifest.changes
    )
    # Notes, reasons and drift sentences can quote attribute values. Their numbers are not IDs.
    text_ids = {speaker for speaker in folded_ids if not speaker.isdecimal()}
    left_out: dict[str, int] = {}
    for reason, count in manifest.left_out.items():
        label = redact_text(reason, text_ids)
        left_out[label] = left_out.get(label, 0) + count
    updates = {
        "settings": redact_id_filters(manifest.settings, folded_ids),
        "changes": changes,
        "left_out": left_out,
        "notes": tuple(redact_text(note, text_ids) for note in manifest.notes),
        "drift": tuple(redact_text(sentence, text_ids) for sentence in manifest.drift),
    }
    breakdown = tables["breakdown"]  # In a run of 0.1.0, it includes attributes whose values are IDs.
    is_length = breakdown["attribute"].isin(("minutes", "words"))
    has_id = breakdown["value"].map(lambda value: has_speaker_id(value, folded_ids)).astype(bool)
    return manifest.model_copy(update=updates), {
        **tables,
        "speakers": tables["speakers"].assign(speaker=REDACTED),
        "left_out": tables["left_out"].head(0),
        "flagged": tables["flagged"].head(0),
        "breakdown": breakdown[is_length | ~has_id],
    }
