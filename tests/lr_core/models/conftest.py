from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from lr_core.metrics.performance import compute_cllr
from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import CALIBRATED
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.pairing import FOLD_COUNT, Pairing
from lr_core.validation.scoring import tally_pairs


@pytest.fixture(scope="session")
def simulate_levels():
    """Return a generator of synthetic recording levels, repeated per minute, and of unit normal noise."""

    def generate(
        mean, between, within, speakers, recordings=3, lag_1=0.0, modes=None, minutes=(4, 10), seed=0
    ):
        rng, size = np.random.default_rng(seed), len(mean)
        level = rng.multivariate_normal(mean, between, speakers)
        if modes is not None:
            level += rng.choice(modes, speakers)
        speaker = np.repeat(np.arange(speakers), recordings)
        level = level[speaker] + rng.multivariate_normal(np.zeros(size), within, len(speaker))
        lengths = rng.integers(*minutes, len(speaker))
        noise = lfilter([np.sqrt(1 - lag_1**2)], [1, -lag_1], rng.normal(size=(size, lengths.sum() + 50)))
        names = tuple(f"feature{column}" for column in range(size))
        return Samples(np.repeat(level, lengths, axis=0), lengths, speaker, names), noise.T[50:]

    return generate


@pytest.fixture(scope="session")
def compute_held_out_cllr():
    """Return a function that cross-validates `model` on `samples` and returns the Cllr."""

    def cross_validate(model, samples, stage=CALIBRATED, **options):
        index, all_true = np.arange(len(samples)), np.ones(len(samples), dtype=bool)
        pairing = Pairing(samples, samples.speaker % FOLD_COUNT, index, 0 * index, index, all_true, all_true)
        components = build_components(model, samples.features, samples.features)
        return compute_cllr(
            tally_pairs(CrossValidatedModel.fit(components, pairing, FitOptions(**options))).tallies[stage]
        )

    return cross_validate


@pytest.fixture(scope="session")
def score_samples():
    """Return a function that scores the pooled `control` indices against the pooled `recovered` ones."""

    def score_pooled(model, samples, control, recovered):
        sides = (model.pool_samples(samples.take(np.array(side)))[None] for side in (control, recovered))
        return model.score_blocks(*sides).item()

    return score_pooled


@pytest.fixture(scope="session")
def add_feature():
    def append_column(samples, column):
        values = np.column_stack([samples.values, column])
        return replace(samples, values=values, features=(*samples.features, "added"))

    return append_column
