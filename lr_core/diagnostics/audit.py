"""Detection of wrong speaker labels from the held-out LRs of all pairs of recordings.

The evidence that a recording is by a speaker is its mean log LR against that speaker's other recordings,
recalibrated for their number. Bayes' rule with a fixed prior rate of errors then ranks the suspects.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from lr_core.arrays import LN_10, Bools, Floats, Ints, find_equal_pairs
from lr_core.validation.calibrated_model import CALIBRATED
from lr_core.validation.calibration import Calibration
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.pairing import sample_indices

ERROR_RATE = 0.01
"""Prior probability that a recording is mislabelled, and that the sides of a conversation are swapped."""
MIN_PROBABILITY = 0.25
"""Suspects are listed from this posterior probability, because checking one costs less than missing one."""
_REFERENCE_COUNT_EDGES = (1, 2, 3, 5)
MIN_CALIBRATION_COUNT = 20
MAX_CALIBRATION_COUNT = 20_000
_MAX_PASSES = 3
_ROWS_PER_BLOCK = 512


class MislabelledRecording(NamedTuple):
    """A recording with its log10 LRs for its labelled speaker, and for the speaker that it resembles most."""

    recording: int
    probability: float
    labelled_log10_lr: float
    best_speaker: int
    best_log10_lr: float
    swapped_with: int | None
    """The other side of its conversation, if exchanging their labels is the most probable explanation."""


def compute_lr_matrix(cross_validated: CrossValidatedModel) -> Floats:
    """Compute the symmetric matrix of the held-out calibrated log10 LRs of all samples, without bounds."""
    fold, size = cross_validated.pairing.fold, len(cross_validated.pairing)
    matrix = np.zeros((size, size))
    for folds in cross_validated.pairing.fold_pairs:
        model = cross_validated.fold_models[folds]
        fold_rows, columns = (np.flatnonzero(fold == index) for index in folds)
        for rows in np.array_split(fold_rows, -(-len(fold_rows) // _ROWS_PER_BLOCK)):
            log10_lr = model.score_block(cross_validated.profiles, rows, columns)[CALIBRATED]
            matrix[np.ix_(rows, columns)] = log10_lr
            matrix[np.ix_(columns, rows)] = log10_lr.T
    return matrix


def _recalibrate_means(means: Floats, reference_counts: Floats, is_labelled: Bools) -> Floats:
    """Convert `means` to log10 LRs, with one calibration for each range of `reference_counts`."""
    rng = np.random.default_rng(0)
    log10_lr = np.zeros_like(means)
    group_index = np.searchsorted(_REFERENCE_COUNT_EDGES, reference_counts, side="right")
    calibration = Calibration(0.0, (1.0,))
    for group in range(1, len(_REFERENCE_COUNT_EDGES) + 1):
        is_in_group = group_index == group
        same, different = means[is_in_group & is_labelled], means[is_in_group & ~is_labelled]
        different = different[sample_indices(rng, len(different), MAX_CALIBRATION_COUNT)]
        # A group that is too small keeps the calibration for fewer references, which is conservative.
        if min(len(same), len(different)) >= MIN_CALIBRATION_COUNT:
            calibration = Calibration.fit(same[None], different[None], np.ones(len(different)), len(same))
        log10_lr[is_in_group] = calibration.apply(means[is_in_group][None])
    return log10_lr


class LabelAudit:
    """Finds the recordings that are not by their labelled speaker.

    Parameters
    ----------
    log10_lr : ndarray of shape (n_recordings, n_recordings)
        Output of `compute_lr_matrix`.
    speaker : ndarray of shape (n_recordings,)
        Consecutive speaker indices.
    conversation : ndarray of shape (n_recordings,)
        Equal for the sides of one conversation. These are different people, whose labels can be swapped, and
        whose shared topic and channel make their LR no evidence of identity.
    """

    def __init__(self, log10_lr: Floats, speaker: Ints, conversation: Ints) -> None:
        self._speaker = speaker
        self._speaker_count = int(speaker.max()) + 1
        self._is_labelled = speaker[:, None] == np.arange(self._speaker_count)
        self._conversation_pairs = find_equal_pairs(conversation, conversation)
        self._log10_lr = log10_lr.copy()
        self._log10_lr[self._conversation_pairs] = 0

    def _compute_evidence(self, is_reference: Bools) -> tuple[Floats, Floats]:
        """Return the log10 LR of each recording for each speaker, and the number of references behind it."""
        references = np.flatnonzero(is_reference)
        membership = sparse.csr_array(
            (np.ones(len(references)), (references, self._speaker[references])), shape=self._is_labelled.shape
        )
        counts = np.tile(membership.sum(axis=0), (len(self._speaker), 1))
        rows, columns = self._conversation_pairs
        np.subtract.at(counts, (rows, self._speaker[columns]), is_reference[columns])
        means = self._log10_lr @ membership / counts.clip(min=1)
        return _recalibrate_means(means, counts, self._is_labelled), counts

    def _assess_recordings(self, is_reference: Bools) -> list[MislabelledRecording]:
        evidence, counts = self._compute_evidence(is_reference)
        labelled = evidence[self._is_labelled]
        others = np.where(self._is_labelled, -np.inf, evidence)
        # The true speaker of a mislabelled recording is in the population or, as often, outside it (LR 1).
        ln_mean_lr = logsumexp(LN_10 * others, axis=1) - np.log(self._speaker_count - 1)
        ln_odds = np.log(ERROR_RATE / 2) + np.logaddexp(ln_mean_lr, 0) - LN_10 * labelled
        # A speaker's only recording can match another speaker, but that is a duplicate id.
        ln_odds[counts[self._is_labelled] == 0] = -np.inf
        best_speakers = others.argmax(axis=1)

        i, j = self._conversation_pairs
        i, j = i[i != j], j[i != j]
        exchanged = evidence[i, self._speaker[j]] + evidence[j, self._speaker[i]]
        ln_swap_odds = np.log(ERROR_RATE / np.bincount(i)[i]) + LN_10 * (
            exchanged - labelled[i] - labelled[j]
        )
        partners: dict[int, int] = {}
        for index in np.flatnonzero(ln_swap_odds > ln_odds[i]):
            if ln_swap_odds[index] > ln_odds[i[index]]:
                ln_odds[i[index]], partners[i[index]] = ln_swap_odds[index], int(j[index])
                best_speakers[i[index]] = self._speaker[j[index]]
        return [
            MislabelledRecording(
                int(row),
                float(expit(ln_odds[row])),
                float(labelled[row]),
                int(best_speakers[row]),
                float(evidence[row, best_speakers[row]]),
                partners.get(row),
            )
            for row in np.argsort(-ln_odds, kind="stable")
            if expit(ln_odds[row]) >= MIN_PROBABILITY
        ]

    def find_mislabelled_recordings(self) -> list[MislabelledRecording]:
        """List the suspects, most probable first.

        A wrong recording also makes its speaker's correct ones look wrong. Each pass therefore removes every
        speaker's strongest suspect from the references, and assesses all recordings again.
        """
        is_reference = np.ones(len(self._speaker), dtype=bool)
        suspects = self._assess_recordings(is_reference)
        for _ in range(_MAX_PASSES - 1):
            strongest = {
                self._speaker[suspect.recording]: suspect.recording
                for suspect in reversed(suspects)
                if is_reference[suspect.recording]
            }
            if not strongest:
                break
            is_reference[list(strongest.values())] = False
            suspects = self._assess_recordings(is_reference)
        return suspects
