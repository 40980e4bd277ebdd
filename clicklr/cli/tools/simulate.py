"""The command that writes a synthetic population."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clicklr.cli.options import FeaturesOption, JsonOption, MeasurementsOption, split_names
from clicklr.cli.output import print_result
from clicklr.cli.tools.options import OverwriteOption
lazy from clicklr.services.tools.simulate import simulate as simulate_population

app = typer.Typer()


@app.command()
def simulate(
    out: Annotated[Path, Argument(metavar="OUT", help="Output file: .csv or .parquet.")],
    speakers: Annotated[int, Option(metavar="N", help="Number of speakers.")] = 100,
    recordings: Annotated[int, Option(metavar="K", help="Number of recordings per speaker.")] = 3,
    seed: Annotated[int, Option(metavar="S", help="Random seed. Each seed gives different speakers.")] = 0,
    features: FeaturesOption = None,
    measurements: MeasurementsOption = None,
    minutes: Annotated[
        tuple[int, int], Option(metavar="FROM TO", help="Minimum and maximum length of a recording.")
    ] = (4, 6),
    speaker_sd: Annotated[
        float, Option(metavar="X", help="Standard deviation of log rates between speakers.")
    ] = 0.8,
    day_sd: Annotated[
        float, Option(metavar="X", help="Standard deviation of log rates within a speaker.")
    ] = 0.25,
    transcripts: Annotated[bool, Option("--transcripts", help="Write utterances instead of counts.")] = False,
    words: Annotated[
        tuple[int, int], Option(metavar="FROM TO", help="Minimum and maximum length of a transcript.")
    ] = (500, 900),
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a synthetic population."""
    result = simulate_population(
        out,
        speakers=speakers,
        recordings=recordings,
        seed=seed,
        features=split_names(features),
        measurements=split_names(measurements),
        minutes=minutes,
        speaker_sd=speaker_sd,
        day_sd=day_sd,
        transcripts=transcripts,
        words=words,
        overwrite=overwrite,
    )
    if transcripts:
        content = f"{result.utterances:,} synthetic utterances"
    else:
        content = (
            f"{result.minutes:,} synthetic minutes of {', '.join(result.features + result.measurements)}"
        )
    print_result(result, f"Wrote {content} to {result.out}", as_json=as_json)
