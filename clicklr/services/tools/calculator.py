"""Aitken's published formulas, evaluated on counts that are passed as arguments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clicklr.schemas.errors import InputError
from clicklr.schemas.limits import MAX_COUNT
from clicklr.services.domain_errors import translate_domain_errors
from lr_core.models.base import Model
from lr_core.models.bernoulli import Bernoulli
from lr_core.models.empirical import MAX_MINUTES, Empirical
from lr_core.models.frequencies import PUBLISHED_CLICKS
from lr_core.models.poisson_gamma import PoissonGamma, convert_moments_to_gamma
from lr_core.samples import Samples

type Numbers = Sequence[float] | str
"""A sequence of numbers, or a string of comma-separated numbers."""


@dataclass(frozen=True)
class CalculationResult:
    """Value of a published formula. It is neither calibrated nor bounded, so it is not for casework.

    Attributes
    ----------
    model : str
        Name of the formula.
    lr : float
        Likelihood ratio. It is infinite if it exceeds the range of a float.
    log10_lr : float
        Base-10 logarithm of the likelihood ratio.
    """

    model: str
    lr: float
    log10_lr: float


def _parse_numbers(values: Numbers, parameter: str) -> list[float]:
    numbers = []
    for item in values.split(",") if isinstance(values, str) else values:
        try:
            numbers.append(float(item))
        except ValueError:
            raise InputError(f'`{parameter}=` must be comma-separated numbers; got "{item}".') from None
    return numbers


def _parse_sample(values: Numbers, parameter: str) -> Samples:
    counts = _parse_numbers(values, parameter)
    for count in counts:
        if not (count.is_integer() and 0 <= count <= MAX_COUNT):
            raise InputError(
                f'`{parameter}=` must be whole numbers from 0 to {MAX_COUNT:,}; got "{count:g}".'
            )
    if not 0 < len(counts) <= MAX_MINUTES:
        raise InputError(
            f"`{parameter}=` must have one count per minute, for 1 to {MAX_MINUTES} minutes; "
            f"got {len(counts):,} counts."
        )
    return Samples.from_single_sample(np.array(counts)[:, None], ("clicks",))


def _build_model(name: str, prior: list[float], moments: list[float]) -> Model:
    if moments and (prior or name != PoissonGamma.name):
        raise InputError("`moments=` applies only to poisson-gamma, and cannot be combined with `prior=`.")
    if moments and not (len(moments) == 2 and min(moments) > 0):
        raise InputError(f"`moments=` must be a mean and a variance, both above 0; got {moments}.")
    match name:
        case PoissonGamma.name if prior or moments:
            return PoissonGamma.from_prior(prior or convert_moments_to_gamma(*moments))
        case PoissonGamma.name:
            raise InputError(
                "poisson-gamma needs `prior=` (alpha,beta, such as 3,1) or `moments=` (mean,variance)."
            )
        case Bernoulli.name if prior:
            return Bernoulli.from_prior(prior)
        case Bernoulli.name:
            raise InputError("bernoulli needs `prior=` with six numbers, such as the uniform 1,1,1,1,1,1.")
        case Empirical.name if prior:
            raise InputError("empirical takes no `prior=`: it uses the published frequency table.")
        case Empirical.name:
            return Empirical(PUBLISHED_CLICKS.counts, PUBLISHED_CLICKS.observed)
    raise InputError(
        f'`model=` must be poisson-gamma, bernoulli or empirical; got "{name}". '
        "The other models need a population: see `clicklr compare`."
    )


@translate_domain_errors()
def lr(
    model: str, control: Numbers, recovered: Numbers, *, prior: Numbers = (), moments: Numbers = ()
) -> CalculationResult:
    """Evaluate a published formula on two sequences of per-minute counts.

    Parameters
    ----------
    model : {"poisson-gamma", "bernoulli", "empirical"}
        Name of the formula.
    control : sequence of float or str
        Count in each minute of the control sample. A string holds comma-separated numbers.
    recovered : sequence of float or str
        Count in each minute of the recovered sample.
    prior : sequence of float or str, optional
        Alpha and beta for "poisson-gamma", or three such pairs for "bernoulli".
    moments : sequence of float or str, optional
        Mean and variance of the gamma prior, as an alternative to `prior`.

    Returns
    -------
    CalculationResult
        The uncalibrated, unbounded likelihood ratio.

    Raises
    ------
    InputError
        If `model` is unknown, a count is invalid, or the prior does not suit `model`.
    """
    samples = _parse_sample(control, "control"), _parse_sample(recovered, "recovered")
    formula = _build_model(model, _parse_numbers(prior, "prior"), _parse_numbers(moments, "moments"))
    log10_lr = formula.compare_samples(*samples)
    with np.errstate(over="ignore"):
        return CalculationResult(model, float(np.power(10.0, log10_lr)), log10_lr)
