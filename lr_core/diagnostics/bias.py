"""The posterior probability of an interval within a window, given a possibly biased estimate.

Let f be the density of the true value minus the estimate, and [c, d] a window known to contain the true
value. The probability of [a, b] is the mass of f on [a, b] divided by its mass on [c, d]. For an estimate far
from the window it depends only on the tail of f, through the rate λ in f(x + δ)/f(x) → exp(−λδ).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.integrate import tanhsinh
from scipy.special import logsumexp, xlogy

from lr_core.arrays import Floats
from lr_core.errors import DomainError

type Span = tuple[float, float]

MAX_DISTANCE = 1e6
"""Maximum distance from the estimate to either end of the window, in standard deviations."""


@dataclass(frozen=True)
class ErrorDistribution:
    """A unimodal distribution in standard form. `IntervalPosterior` centres and scales it.

    Attributes
    ----------
    ln_density : callable
        `ln_density(x, offset)` is the log density at `x + offset`, up to a term that depends only on `x`.
        The arguments are separate because the sum would round `offset` away for large `x`.
    sd : float
        Standard deviation.
    tail_rate : float
        Exponential decay rate of the tail: 0 for a heavy tail, infinite for a light tail.
    mean, mode : float
        Mean and mode.
    support_start : float
        Lower end of the support.
    shape : float or None
        Shape parameter, if the family has one.
    """

    ln_density: Callable[[Floats, Floats], Floats]
    sd: float
    tail_rate: float
    mean: float = 0
    mode: float = 0
    support_start: float = -math.inf
    shape: float | None = None

    @property
    def tail(self) -> Literal["light", "exponential", "heavy"]:
        if self.tail_rate == math.inf:
            return "light"
        return "exponential" if self.tail_rate else "heavy"


def _compute_logistic_ln_density(x: Floats, offset: Floats) -> Floats:
    distance = np.abs(x + offset)
    return -distance - 2 * np.log1p(np.exp(-distance))


def _make_gamma(shape: float) -> ErrorDistribution:
    def compute_ln_density(x: Floats, offset: Floats) -> Floats:
        return xlogy(shape - 1, x + offset) - offset

    return ErrorDistribution(
        compute_ln_density,
        sd=math.sqrt(shape),
        tail_rate=1,
        mean=shape,
        mode=max(shape - 1, 0),
        support_start=0,
        shape=shape,
    )


def _make_student_t(degrees_of_freedom: float) -> ErrorDistribution:
    def compute_ln_density(x: Floats, offset: Floats) -> Floats:
        return -(degrees_of_freedom + 1) / 2 * np.log1p((x + offset) ** 2 / degrees_of_freedom)

    sd = math.sqrt(degrees_of_freedom / (degrees_of_freedom - 2))
    return ErrorDistribution(compute_ln_density, sd=sd, tail_rate=0, shape=degrees_of_freedom)


def _make_log_normal(sigma: float) -> ErrorDistribution:
    def compute_ln_density(x: Floats, offset: Floats) -> Floats:
        return -((np.log(x + offset) / sigma + sigma) ** 2) / 2

    mean = math.exp(sigma**2 / 2)
    return ErrorDistribution(
        compute_ln_density,
        sd=mean * math.sqrt(math.expm1(sigma**2)),
        tail_rate=0,
        mean=mean,
        mode=math.exp(-(sigma**2)),
        support_start=0,
        shape=sigma,
    )


class _ShapeFamily(NamedTuple):
    """A family of distributions with one shape parameter."""

    factory: Callable[[float], ErrorDistribution]
    shape_description: str
    default_shape: float
    shape_range: Span


_FIXED_FAMILIES = {
    "normal": ErrorDistribution(lambda x, offset: -offset * (x + offset / 2), sd=1, tail_rate=math.inf),
    "laplace": ErrorDistribution(lambda x, offset: -np.abs(x + offset), sd=math.sqrt(2), tail_rate=1),
    "logistic": ErrorDistribution(_compute_logistic_ln_density, sd=math.pi / math.sqrt(3), tail_rate=1),
}
_SHAPE_FAMILIES = {
    "gamma": _ShapeFamily(_make_gamma, "the shape parameter", 4, (0.1, 10_000)),
    "student-t": _ShapeFamily(
        _make_student_t, "the degrees of freedom; 2 or less gives no finite sd", 5, (2.01, 10_000)
    ),
    "log-normal": _ShapeFamily(_make_log_normal, "the sd of the logarithm", 0.5, (0.01, 3)),
}
FAMILIES = (*_FIXED_FAMILIES, *_SHAPE_FAMILIES)


def make_distribution(name: str, shape: float | None = None) -> ErrorDistribution:
    """Create an error distribution.

    Parameters
    ----------
    name : str
        One of `FAMILIES`.
    shape : float, optional
        Shape of "gamma" (default 4), degrees of freedom of "student-t" (default 5), or sigma of
        "log-normal" (default 0.5).

    Returns
    -------
    ErrorDistribution

    Raises
    ------
    DomainError
        If `name` is unknown, or `shape` is out of range or given for a family without a shape.
    """
    if name in _FIXED_FAMILIES:
        if shape is not None:
            raise DomainError(
                f"The {name} family has no shape parameter. "
                f"`shape=` applies only to: {', '.join(_SHAPE_FAMILIES)}."
            )
        return _FIXED_FAMILIES[name]
    if name not in _SHAPE_FAMILIES:
        raise DomainError(f'Unknown `family=` "{name}". Choose from: {", ".join(FAMILIES)}.')
    family = _SHAPE_FAMILIES[name]
    if shape is None:
        return family.factory(family.default_shape)
    low, high = family.shape_range
    if not low <= shape <= high:
        raise DomainError(
            f"`shape=` must be from {low:g} to {high:,g} for {name} ({family.shape_description}); "
            f"got {shape:g}."
        )
    return family.factory(shape)


class ProbabilityLimits(NamedTuple):
    """Limits of the probability as the estimate tends to −∞ and +∞. None if f has no tail on that side."""

    estimate_far_below: float
    estimate_far_above: float | None


@dataclass(frozen=True)
class IntervalPosterior:
    """The probability that the true value is in `interval`, as a function of its estimate.

    Attributes
    ----------
    distribution : ErrorDistribution
        Distribution of the true value minus the estimate, before centring and scaling.
    sd : float
        Standard deviation of that error.
    window : (float, float)
        Support of the uniform prior on the true value.
    interval : (float, float)
        Subinterval of `window`.

    Raises
    ------
    DomainError
        If `sd` is not positive and finite, a span is empty, or `interval` is not inside `window`.
    """

    distribution: ErrorDistribution
    sd: float
    window: Span
    interval: Span

    def __post_init__(self) -> None:
        (c, d), (a, b) = self.window, self.interval
        if not 0 < self.sd < math.inf:
            raise DomainError(f"`sd=` must be above 0 and finite; got {self.sd:g}.")
        if not c < d:
            raise DomainError(f"The window must start before it ends; got {c:g} to {d:g}.")
        if not a < b:
            raise DomainError(f"The interval must start before it ends; got {a:g} to {b:g}.")
        if not (c <= a and b <= d):
            raise DomainError(f"The interval must be inside the window {c:g} to {d:g}; got {a:g} to {b:g}.")

    @property
    def _scale(self) -> float:
        return self.sd / self.distribution.sd

    def compute_probability(self, estimate: float) -> float:
        """Compute the probability of the interval for one estimate.

        Parameters
        ----------
        estimate : float
            The estimate, in the units of `window`.

        Returns
        -------
        float

        Raises
        ------
        DomainError
            If `estimate` is more than `MAX_DISTANCE` sd from an end of the window, or gives it zero mass.
        """
        if not max(abs(end - estimate) for end in self.window) <= MAX_DISTANCE * self.sd:
            raise DomainError(
                f"The window extends past the limit of {MAX_DISTANCE:,.0f} sd from the estimate {estimate:g}."
            )
        probability = float(self.compute_probabilities(np.array([estimate]))[0])
        if math.isnan(probability):
            max_error = self.distribution.mean * self._scale
            raise DomainError(
                "The estimate rules out the whole window: "
                f"in this family the true value is at most {max_error:.4g} below the estimate."
            )
        return probability

    def compute_probabilities(self, estimates: Floats) -> Floats:
        """Compute the probability for each of `estimates`, or NaN where the window has zero mass.

        Differences of the CDF give 0/0 in the tails, so the density is integrated in log space, outwards
        from its maximum in the window.
        """
        (c, d), (a, b), distribution = self.window, self.interval, self.distribution
        breakpoints = np.array([c, a, b, d])
        x = (breakpoints - estimates[:, None]) / self._scale + distribution.mean
        window_start, window_end = x[:, :1], x[:, -1:]
        peak = np.clip(distribution.mode, window_start, window_end)
        # With the peak at an end of the window, `x - peak` would lose precision for a distant estimate.
        offsets = np.select(
            [peak == window_start, peak == window_end],
            [(breakpoints - c) / self._scale, (breakpoints - d) / self._scale],
            x - peak,
        )
        left_offsets = np.minimum(np.maximum(offsets, distribution.support_start - peak), 0)
        # Axes: side of the peak, estimate, breakpoint.
        side_offsets = np.stack([left_offsets, np.maximum(offsets, 0)])
        low, high = side_offsets[..., :-1], side_offsets[..., 1:]
        has_mass = (low < high) & (window_end > distribution.support_start)
        ln_mass = np.full(low.shape, -np.inf)
        peaks = np.broadcast_to(peak, low.shape)[has_mass]

        def compute_integrand(offset: Floats, x: Floats) -> Floats:
            return distribution.ln_density(x, offset)

        with np.errstate(divide="ignore", invalid="ignore"):
            quadrature = tanhsinh(
                compute_integrand, low[has_mass], high[has_mass], args=(peaks,), log=True, minlevel=7
            )
            ln_mass[has_mass] = quadrature.integral.real
            return np.exp(logsumexp(ln_mass[..., 1], axis=0) - logsumexp(ln_mass, axis=(0, 2))).clip(0, 1)

    def compute_limits(self) -> ProbabilityLimits:
        """Compute the limits of the probability under unbounded bias in each direction."""
        (c, d), (a, b) = self.window, self.interval
        has_left_tail = self.distribution.support_start == -math.inf
        far_above = self._compute_limit(d - b) if has_left_tail else None
        return ProbabilityLimits(self._compute_limit(a - c), far_above)

    def _compute_limit(self, distance: float) -> float:
        """Compute the limit for an interval at `distance` from the window end nearest to the estimate."""
        (c, d), (a, b) = self.window, self.interval
        rate = self.distribution.tail_rate / self._scale
        match self.distribution.tail:
            case "light":
                return float(distance == 0)
            case "exponential":
                return math.exp(-rate * distance) * math.expm1(-rate * (b - a)) / math.expm1(-rate * (d - c))
            case "heavy":
                return (b - a) / (d - c)
