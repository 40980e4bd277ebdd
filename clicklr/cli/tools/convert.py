"""The command that converts transcripts to an utterance table."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clicklr.cli.options import JsonOption
from clicklr.cli.output import print_result
from clicklr.cli.tools.options import MapOption, OverwriteOption
lazy from clicklr.reporting.formats import format_count
lazy from clicklr.services.tools.convert import convert as convert_transcripts

app = typer.Typer()


@app.command()
def convert(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="WebVTT, SRT, Whisper, CHAT, TextGrid, ELAN, text or Word files."),
    ],
    map: MapOption = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="OUT", help="Utterance table to write: .csv or .parquet.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the speakers of transcripts, and write an utterance table.

    The output is a table that `ingest` and `compare` read.
    """
    result = convert_transcripts(files, map=map, out=out, overwrite=overwrite)
    lines = []
    for file in result.files:
        lines.append(file.file)
        lines += [f"  {label}: {format_count(count, 'word')}" for label, count in file.speakers.items()]
    if result.out:
        lines.append(
            f"Wrote {format_count(result.words, 'word')} of {format_count(result.speakers, 'speaker')}, "
            f"in {format_count(result.recordings, 'recording')}, to {result.out}"
        )
    else:
        lines.append("Nothing was written. `out=` writes the table, and `map=` assigns speakers to labels.")
    print_result(result, "\n".join(lines), as_json=as_json, warnings=result.warnings)
