"""Descriptions of a population that several commands print."""

from collections.abc import Mapping

lazy from clicklr.reporting.formats import format_count

_CHANGE_UNITS = dict.fromkeys(("withdrawn", "erased", "renamed", "reinstated"), "speaker")


def format_population_size(
    speaker_count: int, recording_count: int, minute_count: int, utterance_count: int = 0
) -> str:
    counts = {"speaker": speaker_count, "recording": recording_count}
    if minute_count or not utterance_count:
        counts["minute"] = minute_count
    if utterance_count:
        counts["utterance"] = utterance_count
    return ", ".join(format_count(count, noun) for noun, count in counts.items())


def format_changes(changes: Mapping[str, int]) -> str:
    """Describe the non-zero counts in `changes`, as in "3 recordings added, 1 recording replaced"."""
    return ", ".join(_format_change(kind, count) for kind, count in changes.items() if count)


def _format_change(kind: str, count: int) -> str:
    if kind == "attributes":
        return f"{format_count(count, 'attribute')} set"
    if kind == "distinct":
        return f"{format_count(count, 'pair')} declared distinct"
    return f"{format_count(count, _CHANGE_UNITS.get(kind, 'recording'))} {kind.replace('_', ' ')}"
