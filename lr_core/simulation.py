"""Synthetic populations with between-speaker, between-session and within-recording variation."""

from collections.abc import Mapping, Sequence

import numpy as np

from lr_core.arrays import Floats
from lr_core.samples import Samples

SPEAKER_SD = 0.8
SESSION_SD = 0.25
_FEATURE_CORRELATION = 0.2
"""Correlation between the features' speaker effects, and between their session effects."""
_OVERDISPERSION_SHAPE = 8
"""Shape of the unit-mean gamma factor that multiplies the rate of each minute."""


def simulate_samples(
    rates: Mapping[str, float],
    measurements: Sequence[str] = (),
    *,
    speaker_count: int,
    recording_count: int,
    minute_range: tuple[int, int] = (4, 6),
    speaker_sd: float = SPEAKER_SD,
    session_sd: float = SESSION_SD,
    seed: int = 0,
) -> Samples:
    """Draw recordings with log-normal count rates and normal measurement means.

    Parameters
    ----------
    rates : mapping of str to float
        Median events per minute of each count feature.
    measurements : sequence of str, default ()
        Names of continuous features. Their means have the same random effects as the log rates.
    speaker_count : int
        Number of speakers.
    recording_count : int
        Number of recordings per speaker.
    minute_range : (int, int), default (4, 6)
        Inclusive range of the recording length.
    speaker_sd : float, default 0.8
        Standard deviation of the log rate between speakers.
    session_sd : float, default 0.25
        Standard deviation of the log rate between the recordings of one speaker.
    seed : int, default 0
        Seed of the random generator.

    Returns
    -------
    Samples
        One sample per recording, ordered by speaker. Count features precede measurements.
    """
    rng = np.random.default_rng(seed)
    features = (*rates, *measurements)

    def draw_effects(row_count: int, sd: float) -> Floats:
        common = rng.normal(size=(row_count, 1))
        specific = rng.normal(size=(row_count, len(features)))
        return sd * (np.sqrt(_FEATURE_CORRELATION) * common + np.sqrt(1 - _FEATURE_CORRELATION) * specific)

    speaker = np.repeat(np.arange(speaker_count), recording_count)
    segment_counts = rng.integers(*minute_range, size=len(speaker), endpoint=True)
    effects = draw_effects(speaker_count, speaker_sd)[speaker] + draw_effects(len(speaker), session_sd)
    log_rate, measurement_mean = np.hsplit(np.repeat(effects, segment_counts, axis=0), [len(rates)])
    rate_factor = rng.gamma(_OVERDISPERSION_SHAPE, 1 / _OVERDISPERSION_SHAPE, log_rate.shape)
    counts = rng.poisson(list(rates.values()) * np.exp(log_rate) * rate_factor)
    values = np.hstack([counts, np.round(rng.normal(measurement_mean), 4)])
    return Samples(values, segment_counts, speaker, features)
