"""Deduplicated profiles (sufficient statistics) of a set of samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lr_core.arrays import Floats, Ints, find_unique_rows
from lr_core.metrics.tally import make_chunk_slices
from lr_core.models.base import Model, Rows
from lr_core.models.catalog import ModelComponent
from lr_core.samples import Samples
from lr_core.text.transcripts import Transcripts

_CHUNK_SIZE = 8192
"""Blocks per scoring call. It limits memory, because a pair list copies two prepared rows per pair."""


def _deduplicate_profiles(profiles: Rows) -> tuple[Rows, Ints]:
    if isinstance(profiles, Transcripts):  # Equal transcripts are too rare to search for.
        return profiles, np.arange(len(profiles))
    return find_unique_rows(profiles)


@dataclass(frozen=True)
class Profiles:
    """The unique profiles of each model component, and the profile of each sample.

    Attributes
    ----------
    unique_rows : tuple of ndarray
        For each component, its unique profiles as rows.
    index : ndarray of shape (n_components, n_samples)
        Row of each sample in `unique_rows`.
    """

    unique_rows: tuple[Rows, ...]
    index: Ints

    @classmethod
    def from_samples(cls, samples: Samples, components: Sequence[ModelComponent]) -> Self:
        """Compute and deduplicate the profiles of `samples` for each of `components`."""
        results = [
            _deduplicate_profiles(model_class.compute_profiles(samples.select_features(features)))
            for model_class, features in components
        ]
        return cls(tuple(rows for rows, _ in results), np.array([inverse for _, inverse in results]))

    @property
    def sample_count(self) -> int:
        return self.index.shape[1]

    @cached_property
    def profile_group_index(self) -> Ints:
        """Group of each sample. A group has equal profiles in every component, and therefore equal scores."""
        return find_unique_rows(self.index.T.astype(float))[1]

    def take(self, sample_indices: Ints) -> Profiles:
        """Select the samples at `sample_indices`, and drop the profiles that they do not use."""
        unique_rows, inverses = [], []
        for rows, index in zip(self.unique_rows, self.index, strict=True):
            used_indices, inverse = np.unique(index[sample_indices], return_inverse=True)
            unique_rows.append(rows[used_indices])
            inverses.append(inverse)
        return Profiles(tuple(unique_rows), np.array(inverses))

    def compute_scores(self, models: Sequence[Model], control: Ints, recovered: Ints) -> Floats:
        """Score a stack of blocks with each component.

        Parameters
        ----------
        models : sequence of Model
            The fitted model of each component, or an empty sequence.
        control : ndarray of shape (n_blocks, n_control)
            Sample indices.
        recovered : ndarray of shape (n_blocks, n_recovered)
            Sample indices.

        Returns
        -------
        ndarray of shape (n_models, n_blocks, n_control, n_recovered)
            Uncalibrated log10 LRs.
        """
        return self.compute_guarded_scores(models, control, recovered)[0]

    def compute_guarded_scores(
        self, models: Sequence[Model], control: Ints, recovered: Ints
    ) -> tuple[Floats, Floats | None]:
        """Return `compute_scores`, and the fraction of each pair's log LR that a model's guard retains.

        The fractions have shape (2, n_blocks, n_control, n_recovered), or are None if no model has a guard.
        """
        subset = self.take(np.concatenate([control.ravel(), recovered.ravel()]))
        scores, retention = np.zeros((len(models), *control.shape, recovered.shape[1])), None
        for output, model, rows, index in zip(scores, models, subset.unique_rows, subset.index, strict=False):
            control_rows = index[: control.size].reshape(control.shape)
            recovered_rows = index[control.size :].reshape(recovered.shape)
            prepared = model.prepare_profiles(rows)
            if isinstance(rows, Transcripts):  # Indexing these prepared rows copies nothing.
                output[:], retention = model.score_guarded_blocks(
                    prepared[control_rows], prepared[recovered_rows]
                )
            elif len(rows) ** 2 < output.size:  # A lookup table of all unique pairs needs fewer scores.
                lookup_table = model.score_blocks(prepared[None], prepared[None])
                flat_index = len(rows) * control_rows[:, :, None] + recovered_rows[:, None]
                lookup_table.take(flat_index, out=output, mode="clip")
            else:
                for chunk in make_chunk_slices(len(output), _CHUNK_SIZE):
                    output[chunk] = model.score_blocks(
                        prepared[control_rows[chunk]], prepared[recovered_rows[chunk]]
                    )
        return scores, retention
