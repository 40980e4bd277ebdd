"""The command that evaluates a published formula."""

from typing import Annotated

import typer
from typer import Argument, Option

from clicklr.cli.options import JsonOption
from clicklr.cli.output import print_result
lazy from clicklr.services.tools.calculator import lr as calculate_lr

app = typer.Typer()

CountsOption = Annotated[str, Option(metavar="N,N,...", help="One count per minute.")]
_MAX_FLOAT_EXPONENT = 300


@app.command()
def lr(
    model: Annotated[str, Argument(metavar="MODEL", help="poisson-gamma, bernoulli or empirical.")],
    control: CountsOption,
    recovered: CountsOption,
    prior: Annotated[
        str | None, Option(metavar="A,B,...", help="Alpha and beta; for bernoulli, three such pairs.")
    ] = None,
    moments: Annotated[
        str | None, Option(metavar="MEAN,VARIANCE", help="Moments of the gamma prior, instead of --prior.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a published formula on two lists of counts."""
    result = calculate_lr(model, control, recovered, prior=prior or (), moments=moments or ())
    value = f"{result.lr:.6g}" if abs(result.log10_lr) < _MAX_FLOAT_EXPONENT else f"10^{result.log10_lr:.1f}"
    text = f"LR {value} (log10 LR {result.log10_lr:z.4f}), neither calibrated nor bounded: not for casework."
    print_result(result, text, as_json=as_json)
