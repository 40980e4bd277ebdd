"""The command that converts annotations and timed transcripts to a table of counts."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clicklr.cli.options import JsonOption
from clicklr.cli.output import print_result, print_to_stderr, print_warnings
from clicklr.cli.tools.options import MapOption, OverwriteOption
lazy from clicklr.reporting.formats import format_count
lazy from clicklr.services.tools.count import count as count_features
lazy from clicklr.services.tools.tiers import list_tiers

_MAX_LISTED_LABELS = 20

app = typer.Typer()


def _print_tiers(files: list[Path], *, as_json: bool) -> None:
    result = list_tiers(files)
    lines = []
    for file in result.files:
        lines.append(file.file)
        for name, label_counts in file.tiers.items():
            labels = [f'"{text[:40]}" ({count})' for text, count in label_counts.items()]
            if len(labels) > _MAX_LISTED_LABELS:
                labels[_MAX_LISTED_LABELS:] = [f"and {len(labels) - _MAX_LISTED_LABELS:,} more"]
            lines.append(f"  {name}: {', '.join(labels) or 'no labels'}")
    print_result(result, "\n".join(lines), as_json=as_json, warnings=result.warnings)


@app.command()
def count(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...", help="TextGrid, ELAN or Audacity files, timed transcripts, or directories."
        ),
    ],
    feature: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=PATTERN,...",
            help="Column name, and the words or phrases to count in it. Repeatable. "
            "A name alone is the column of --label (default: clicks).",
        ),
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Whole label to count, matched exactly. Repeatable.")
    ] = None,
    tier: Annotated[
        list[str] | None, Option(metavar="NAME", help="Tier, or speaker label, to search. Repeatable.")
    ] = None,
    speech_tier: Annotated[
        str | None, Option(metavar="NAME", help="Tier whose labelled intervals are the net speech.")
    ] = None,
    silence: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Additional non-speech label on the speech tier.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Label that resembles a feature, but is another event.")
    ] = None,
    duration: Annotated[
        float | None, Option(metavar="SECONDS", help="Length of the recording, for clock minutes.")
    ] = None,
    speaker: Annotated[
        str | None, Option(metavar="ID", help="Speaker of all the files. By default, each file's name.")
    ] = None,
    speaker_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="Pattern of the speaker in a file name, such as '^[^_]+'.")
    ] = None,
    map: MapOption = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="OUT.csv", help="Output file. By default, stdout.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_list: Annotated[
        bool, Option("--list", help="List each file's tiers and labels, and count nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Count labels, words or phrases in each minute of annotations and timed transcripts.

    The output is a table that `ingest` reads.
    """
    if as_list:
        _print_tiers(files, as_json=as_json)
        return
    result = count_features(
        files,
        label or (),
        feature=feature or (),
        tier=tier or (),
        speech_tier=speech_tier,
        silence=silence or (),
        ignore=ignore or (),
        duration=duration,
        speaker=speaker,
        speaker_pattern=speaker_pattern,
        map=map,
        out=out,
        overwrite=overwrite,
    )
    totals = ", ".join(f"{name} {total:,}" for name, total in result.totals.items())
    summary = (
        f"Counted {result.counted:,} of {format_count(result.events, 'event')} ({totals}), "
        f"in {round(result.seconds / 60, 2):,g} {result.time_base} minutes."
    )
    if as_json or out:
        print_result(result, f"{summary}\nWrote {result.out}", as_json=as_json, warnings=result.warnings)
    else:
        sys.stdout.write(result.to_csv())
        print_to_stderr(summary)
        print_warnings(result.warnings)
