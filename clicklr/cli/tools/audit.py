"""The commands that check a population's labels and coders."""

import typer

from clicklr.cli.options import JsonOption, LabArgument, SystemOption
from clicklr.cli.output import print_result
lazy from clicklr.reporting.formats import format_count, format_fixed
lazy from clicklr.services.tools.agreement import CoderAgreement
lazy from clicklr.services.tools.agreement import agreement as measure_agreement
lazy from clicklr.services.tools.audit import audit as audit_labels

app = typer.Typer()


@app.command()
def audit(lab: LabArgument, system: SystemOption = None, as_json: JsonOption = False) -> None:
    """List recordings and speaker ids that are probably mislabelled.

    Nothing is changed.
    """
    result = audit_labels(lab, system=system)
    size = f"{format_count(result.recordings, 'recording')} of {format_count(result.speakers, 'speaker')}"
    lines = [f"{format_count(len(result.suspects), 'suspect')} among {size}, by the LRs of {result.model}."]
    for suspect in result.suspects:
        if suspect.kind == "mislabelled":
            subject = f"Mislabelled: {suspect.speaker}, recording {suspect.recording}"
        else:
            subject = f"Same person: {suspect.speaker} and {suspect.other_speaker}"
        probability = f"{min(suspect.probability, 0.99):.0%}"
        lines += ["", f"{subject} (about {probability})", f"  {suspect.evidence}", f"  {suspect.command}"]
    if result.suspects:
        lines += [
            "",
            "Correct only what the audio or the records confirm. "
            "Removing recordings because they are hard makes the validation optimistic.",
        ]
    print_result(result, "\n".join([*lines, *result.notes]), as_json=as_json)


def _format_estimate(value: float, low: float, high: float) -> str:
    return f"{format_fixed(value, 2)} ({format_fixed(low, 2)} to {format_fixed(high, 2)})"


def _format_agreement_table(pairs: list[CoderAgreement]) -> list[str]:
    header = "coders", "feature", "recordings", "ICC", "rate ratio", "same", "different", "absolute"
    rows = [
        (
            ", ".join(pair.coders),
            pair.feature,
            f"{pair.recording_count:,}",
            _format_estimate(pair.icc, pair.icc_low, pair.icc_high),
            _format_estimate(pair.rate_ratio, pair.rate_ratio_low, pair.rate_ratio_high),
            format_fixed(pair.same_speaker_shift, 2),
            format_fixed(pair.different_speaker_shift, 2),
            format_fixed(pair.mean_absolute_shift, 2),
        )
        for pair in pairs
    ]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        *("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in (header, *rows)),
        "",
        "The rate ratio is the second coder's over the first's. Intervals are 95%.",
        "The last three columns show how the log10 LR changes when the second coder codes that feature of",
        "the recovered sample: the mean in same- and different-speaker pairs, and the mean absolute change.",
    ]


@app.command()
def agreement(lab: LabArgument, system: SystemOption = None, as_json: JsonOption = False) -> None:
    """Compare coders on the recordings that both coded."""
    result = measure_agreement(lab, system=system)
    lines = _format_agreement_table(result.pairs) if result.pairs else []
    print_result(result, "\n".join([*lines, *result.notes]), as_json=as_json)
