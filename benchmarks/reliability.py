"""Measure how often a run's 95% intervals contain the true metrics, on synthetic populations.

Usage: python benchmarks/reliability.py [--model M] [--repeats N]
"""

import argparse

import numpy as np
import pandas as pd

from lr_core.metrics.performance import METRIC_NAMES, compute_metrics
from lr_core.metrics.tally import Tally
from lr_core.metrics.uncertainty import (
    MAX_RESAMPLED_PAIRS,
    SpeakerCosts,
    bootstrap_metric_deviations,
    compute_intervals,
)
from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.simulation import simulate_samples
from lr_core.validation.calibrated_model import REPORTED
from lr_core.validation.casework import score_cases
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.pairing import Pairing, assign_folds

RATES = {"clicks": 0.7, "uh": 2.5}
COVERAGE_POPULATIONS = ((20, 0.45), (20, 0.8), (40, 0.45), (40, 0.8), (100, 0.45))


def simulate_pairing(speakers: int, speaker_sd: float, seed: int) -> Pairing:
    samples = simulate_samples(
        RATES, speaker_count=speakers, recording_count=3, speaker_sd=speaker_sd, seed=seed
    )
    return Pairing.from_recordings(samples, assign_folds(map(str, range(speakers)), seed)[samples.speaker])


def measure_coverage(model: str, repeats: int) -> None:
    """Print how often a run's intervals contain its casework model's metrics on 3,000 new speakers."""
    components, rows = build_components(model, tuple(RATES), ()), {}
    for speakers, speaker_sd in COVERAGE_POPULATIONS:
        test_pairing = simulate_pairing(3000, speaker_sd, seed=2**31)
        i, j = test_pairing.sample_pairs(10_000, seed=0)
        is_covered = []
        for seed in range(repeats):
            pairing = simulate_pairing(speakers, speaker_sd, seed)
            cross_validated = CrossValidatedModel.fit(components, pairing, FitOptions())
            control, recovered = pairing.sample_pairs(MAX_RESAMPLED_PAIRS, seed=0)
            held_out = cross_validated.score_pairs(control, recovered)[REPORTED]
            pair_speakers = pairing.speaker[control], pairing.speaker[recovered]
            low, high = compute_intervals(
                compute_metrics(Tally.from_labels(held_out, np.equal(*pair_speakers))),
                SpeakerCosts.from_pairs(*pair_speakers, held_out),
                bootstrap_metric_deviations(*pair_speakers, held_out, seed=0),
                is_cross_validated=True,
            )
            stages, _ = score_cases(cross_validated.fold_models[()], test_pairing.samples, i, j)
            is_same = test_pairing.speaker[i] == test_pairing.speaker[j]
            actual = np.array(compute_metrics(Tally.from_labels(stages[REPORTED], is_same)))
            is_covered.append(np.where(np.isnan(low), np.nan, (low <= actual) & (actual <= high)))
        table = pd.DataFrame(is_covered, columns=METRIC_NAMES)
        rows[speakers, speaker_sd] = {
            name: f"{column.sum():.0f}/{column.count()}" for name, column in table.items()
        }
    print("Intervals that contain the true value / intervals stated, by speakers and sd of their log rates:")
    print(pd.DataFrame(rows).T.to_string())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="three-level")
    parser.add_argument("--repeats", type=int, default=40)
    arguments = parser.parse_args()
    measure_coverage(arguments.model, arguments.repeats)


if __name__ == "__main__":
    main()
