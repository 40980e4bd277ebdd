"""Verbal equivalents of an LR. They describe the observations, never the probability of a proposition.

A verbal scale maps the name of each band to its lowest LR.
"""

import math
from collections.abc import Mapping

from clicklr.reporting.formats import LOG10_LR_TOLERANCE, format_lr

_SAME_SPEAKER = "come from the same speaker"
_DIFFERENT_SPEAKERS = "come from different speakers"


def get_verbal_band(log10_lr: float, scale: Mapping[str, float]) -> str:
    """Return the band of `scale` that contains `log10_lr` or its negation."""
    magnitude = abs(log10_lr) + LOG10_LR_TOLERANCE
    reached_bands = [band for band, min_lr in scale.items() if math.log10(min_lr) <= magnitude]
    return max(reached_bands, key=scale.__getitem__)


def format_verbal_equivalent(log10_lr: float, scale: Mapping[str, float]) -> str:
    """Name the band of `log10_lr` in `scale`, and the proposition that it supports."""
    band = get_verbal_band(log10_lr, scale)
    # Laboratories name their own bands; one such as "no meaningful support" has no direction.
    if band.casefold().startswith("no "):
        return f"{band} for either proposition"
    if log10_lr == 0:
        return "no support for either proposition"
    return f"{band} for the {'same' if log10_lr > 0 else 'different'}-speaker proposition"


def format_statement(log10_lr: float) -> str:
    """State `log10_lr` as a sentence about the probability of the observations."""
    magnitude = format_lr(abs(log10_lr))
    if magnitude == "1":
        return (
            f"The observations are about as probable if the samples {_SAME_SPEAKER} "
            f"as if they {_DIFFERENT_SPEAKERS}."
        )
    if log10_lr > 0:
        supported, alternative = _SAME_SPEAKER, _DIFFERENT_SPEAKERS
    else:
        supported, alternative = _DIFFERENT_SPEAKERS, _SAME_SPEAKER
    return (
        f"The observations are about {magnitude} times as probable if the samples {supported} "
        f"as if they {alternative}."
    )
