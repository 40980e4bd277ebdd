"""The `ngram` model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lr_core.arrays import Bools, Floats, Ints, find_equal_pairs
from lr_core.errors import DomainError
from lr_core.models.base import FitOptions, Model, Parameter, dump_fields, load_fields
from lr_core.models.ngram.comparison import EmbeddedSamples, PairStatistics
from lr_core.models.ngram.conventions import Conventions
from lr_core.models.ngram.embedding import Embedding
from lr_core.models.ngram.guard import Guard
from lr_core.models.ngram.regression import ScoreRegression
from lr_core.models.ngram.training import MIN_WORD_COUNT, NestedFit, TrainingData, fit_nested
from lr_core.samples import Samples
from lr_core.text.ngrams import NgramCounts, count_ngrams, make_group_matrix
from lr_core.text.transcripts import Transcripts

WORDS_PER_RATE = 1000
"""Reported rates are per this many tokens."""
_PARAMETER_NGRAM_COUNT = 30
_INNER_FOLD_COUNT = 5
_CHUNK_PAIR_COUNT = 16_384
"""Pairs per pass of the regression and the guard, to suit the CPU cache."""
_REGRESSION_FIELDS = {key: key for key in ("max_length", "reference_reliability", "coefficients")}
_GUARD_FIELDS = {key: key for key in ("knots", "medians", "spreads")}


def mark_short_pairs(statistics: PairStatistics) -> Bools:
    """Mark the pairs of `statistics` with a sample that is shorter than the calibration covers."""
    return np.minimum(statistics.control_lengths, statistics.recovered_lengths) < MIN_WORD_COUNT


@dataclass(frozen=True)
class NgramModel(Model):
    """Compares the rates of up to 4,000 words and bigrams, weighted by their stability across sessions.

    The LR is a logistic regression of similarity scores and sample lengths. The scores that it was fitted
    on, and the percentiles of the guard, come from speakers that an inner fit did not see.

    Attributes
    ----------
    embedding : Embedding
        Maps counts to vectors.
    conventions : Conventions
        Measures how a sample departs from the population.
    regression : ScoreRegression
        Maps the scores of a pair to its LR.
    guard : Guard
        Reduces or refuses the LR of a pair that departs from the population.
    """

    name = "ngram"
    input_kind = "transcripts"
    is_multivariate = True

    embedding: Embedding
    conventions: Conventions
    regression: ScoreRegression
    guard: Guard

    @staticmethod
    def compute_profiles(samples: Samples) -> Transcripts:
        if samples.transcripts is None:
            raise DomainError(
                "ngram needs transcripts: a table with the columns speaker, recording and text."
            )
        return samples.transcripts

    @classmethod
    def fit(cls, samples: Samples, options: FitOptions) -> Self:
        """Fit on `samples`, each as its own session. A validation uses `fit_nested` to share inner fits."""
        fold = np.unique(samples.speaker, return_inverse=True)[1] % _INNER_FOLD_COUNT
        i, j = find_equal_pairs(fold, fold)
        transcripts, session = cls.compute_profiles(samples), np.arange(len(samples))
        pairs = i[i < j], j[i < j]
        data = TrainingData.from_transcripts(transcripts, samples.speaker, session, fold, pairs, options.seed)
        fits = fit_nested(data, [()])
        if not fits:
            raise DomainError("ngram needs more speakers with two or more transcripts.")
        return cls.from_nested_fit(fits[()])

    @classmethod
    def from_nested_fit(cls, fit: NestedFit) -> Self:
        """Build the model of `fit`."""
        # A serialization round trip makes the validated model identical to the one in system.json.
        return cls.from_dict(cls(*fit.front_end, fit.regression, fit.guard).to_dict())

    def embed_counts(self, counts: NgramCounts) -> EmbeddedSamples:
        """Compute the vector and the departures of each sample of `counts`."""
        return EmbeddedSamples.from_counts(
            counts, self.embedding, self.conventions, self.regression.max_length
        )

    def prepare_profiles(self, profiles: Transcripts) -> EmbeddedSamples:
        return self.embed_counts(count_ngrams(profiles, self.embedding.ngrams))

    def count_case(self, control: Samples, recovered: Samples) -> NgramCounts:
        """Count the pooled `control` samples as row 0, and the pooled `recovered` samples as row 1."""
        transcripts = Transcripts.concatenate(
            [self.compute_profiles(control), self.compute_profiles(recovered)]
        )
        side: Ints = np.repeat([0, 1], [len(control), len(recovered)])
        return count_ngrams(transcripts, self.embedding.ngrams).sum_samples(make_group_matrix(side))

    def compute_retention(self, statistics: PairStatistics) -> Floats:
        """Return the retained fraction of a positive and of a negative log LR. Both are 0 for a refusal."""
        retention = self.guard.compute_retention(statistics, self.regression.max_length)
        return np.where(mark_short_pairs(statistics), 0, retention)

    def _score_statistics(self, statistics: PairStatistics) -> tuple[Floats, Floats]:
        return self.regression.compute_log10_lr(statistics), self.compute_retention(statistics)

    def score_guarded_blocks(
        self, control: EmbeddedSamples, recovered: EmbeddedSamples
    ) -> tuple[Floats, Floats]:
        statistics = control.compare_pairs(control.rows[:, :, None], recovered.rows[:, None])
        shape = statistics.similarity.shape
        log10_lr, retention = np.empty(shape), np.empty((2, *shape))
        row_count = max(_CHUNK_PAIR_COUNT // max(shape[0] * shape[2], 1), 1)
        for start in range(0, shape[1], row_count):
            rows = slice(start, start + row_count)
            chunk = PairStatistics(*(array[:, rows] if array.shape[1] > 1 else array for array in statistics))
            log10_lr[:, rows], retention[:, :, rows] = self._score_statistics(chunk)
        return log10_lr, retention

    def score_blocks(self, control: EmbeddedSamples, recovered: EmbeddedSamples) -> Floats:
        statistics = control.compare_pairs(control.rows[:, :, None], recovered.rows[:, None])
        return self.regression.compute_log10_lr(statistics)

    def compare_guarded_samples(self, control: Samples, recovered: Samples) -> tuple[float, Floats]:
        samples = self.embed_counts(self.count_case(control, recovered))
        log10_lr, retention = self._score_statistics(samples.compare_pairs(np.array([0]), np.array([1])))
        return log10_lr.item(), retention[:, 0]

    def compare_samples(self, control: Samples, recovered: Samples) -> float:
        return self.compare_guarded_samples(control, recovered)[0]

    def rank_ngrams(self, count: int) -> Ints:
        """Return the indices of the `count` n-grams that are most stable across a speaker's sessions."""
        return np.argsort(-self.embedding.correlations, kind="stable")[:count]

    def get_parameters(self, features: Sequence[str]) -> list[Parameter]:
        embedding = self.embedding
        return [
            Parameter(embedding.ngrams[index], name, float(value))
            for index in self.rank_ngrams(_PARAMETER_NGRAM_COUNT)
            for name, value in (
                ("rate per 1,000 words", WORDS_PER_RATE * embedding.rates[index]),
                ("same-speaker correlation", embedding.correlations[index]),
            )
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "embedding": self.embedding.to_dict(),
            "conventions": self.conventions.to_dict(),
            "regression": dump_fields(self.regression, _REGRESSION_FIELDS),
            "guard": dump_fields(self.guard, _GUARD_FIELDS),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            Embedding.from_dict(stored["embedding"]),
            Conventions.from_dict(stored["conventions"]),
            ScoreRegression(**load_fields(stored["regression"], _REGRESSION_FIELDS)),
            Guard(**load_fields(stored["guard"], _GUARD_FIELDS)),
        )


def find_ngram_model(models: Sequence[Model]) -> NgramModel | None:
    """Return the `NgramModel` among `models`, the components of a calibrated model, if there is one."""
    return next((model for model in models if isinstance(model, NgramModel)), None)
