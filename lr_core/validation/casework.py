"""The statistical refusals of a calibrated model, and scoring of many pairs as cases."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lr_core.arrays import Floats, Ints
from lr_core.models.ngram.model import find_ngram_model
from lr_core.models.ngram.refusals import MismatchCode, find_mismatch, find_mismatch_codes
from lr_core.models.ngram.training import MIN_WORD_COUNT
from lr_core.samples import Samples
from lr_core.validation.calibrated_model import REPORTED, STAGES, CalibratedModel, join_recordings
from lr_core.validation.correction import SampleTerms, mark_shared_rare_zeros
from lr_core.validation.profiles import Profiles

type RefusalCode = (
    Literal["too_short", "uninformative_length", "shared_zero_counts", "atypical_sample"] | MismatchCode
)


class Refusal(NamedTuple):
    """Why a model does not cover a case.

    Attributes
    ----------
    code : str
        "too_short": the sample of `role` is shorter than any validated length.
        "uninformative_length": validation did not show the model to be informative at that length.
        "shared_zero_counts": neither sample has an event of `features`, as the population almost always has.
        "atypical_sample": the sample of `role` is far outside the population, most of all in `features`.
        "transcript_conventions": the transcripts lack `features`, n-grams that are nearly universal.
        "unfamiliar_wording": their language, setting or spelling is not the population's, as in `features`.
    role : {"control", "recovered"} or None
        The sample at fault, or None for both.
    features : tuple of str
        The features at fault.
    min_length : float or None
        For the first two codes, the next greater length that the model covers.
    """

    code: RefusalCode
    role: Literal["control", "recovered"] | None
    features: tuple[str, ...] = ()
    min_length: float | None = None


class ScoredCases(NamedTuple):
    """The log10 LRs of shape (n_stages, n_pairs), and each pair's refusal code or None."""

    stages: Floats
    refusals: NDArray[np.object_]


def _find_refusal_codes(
    model: CalibratedModel, terms: SampleTerms | None, rungs: Ints, control: Ints, recovered: Ints
) -> NDArray[np.object_]:
    """Return the code of each pair of rows of `terms`, whose recovered sample is at one of `rungs`."""
    codes = np.full(len(control), None)
    if terms:
        codes[terms.is_atypical[control] | terms.is_atypical[recovered]] = "atypical_sample"
        codes[mark_shared_rare_zeros(terms, control, recovered).any(axis=1)] = "shared_zero_counts"
    is_informative = np.array([*(rung.is_informative for rung in model.ladder), True])
    codes[~is_informative[rungs]] = "uninformative_length"
    codes[rungs < 0] = "too_short"
    return codes


def check_case(model: CalibratedModel, control: Samples, recovered: Samples) -> Refusal | None:
    """Test whether `model` covers a case.

    Parameters
    ----------
    model : CalibratedModel
        The model that will score the case. One of method version 1 refuses nothing.
    control, recovered : Samples
        The recordings of each side, as for `CalibratedModel.score_case`.

    Returns
    -------
    Refusal or None
    """
    recovered, correction = join_recordings(recovered), model.correction
    terms = correction.describe_case(control, recovered) if correction else None
    rungs = model.find_rungs(model.measure_lengths(recovered))
    [code] = _find_refusal_codes(model, terms, rungs, np.array([0]), np.array([1]))
    if code in ("too_short", "uninformative_length"):
        lengths = (rung.min_length for rung in model.ladder[rungs.item() + 1 :] if rung.is_informative)
        return Refusal(code, "recovered", min_length=next(lengths, model.ladder[-1].max_length))
    if not (code and correction and terms):
        ngram_model = find_ngram_model(model.models)
        mismatch = find_mismatch(ngram_model, control, recovered) if ngram_model else None
        if mismatch is None:
            return None
        return Refusal(*mismatch, min_length=MIN_WORD_COUNT if mismatch.code == "too_short" else None)
    features = np.array(correction.features)
    if code == "shared_zero_counts":
        is_rare_zero = terms.has_rare_zero.all(axis=0)[:-1]
        is_named = is_rare_zero if is_rare_zero.any() else terms.coordinates.is_zero.all(axis=0)
        return Refusal(code, None, tuple(features[is_named].tolist()))
    index = int(terms.is_atypical.argmax())
    feature = features[correction.find_most_atypical_feature(terms, index)].item()
    return Refusal(code, "recovered" if index else "control", (feature,))


def score_cases(model: CalibratedModel, samples: Samples, control: Ints, recovered: Ints) -> ScoredCases:
    """Score and check pairs of single samples, as `score_case` and `check_case` would one by one.

    Parameters
    ----------
    model : CalibratedModel
        The model to score with.
    samples : Samples
        The samples of all pairs.
    control, recovered : ndarray of shape (n_pairs,)
        Indices in `samples`.

    Returns
    -------
    ScoredCases
        The LRs of a refused pair must not be reported.
    """
    stages = np.zeros((len(STAGES), len(control)))
    if not model.models or not len(control):
        return ScoredCases(stages, np.full(len(control), None))
    profiles, lengths = (
        Profiles.from_samples(samples, model.profile_components),
        model.measure_lengths(samples),
    )
    rungs = model.find_rungs(lengths)[recovered]
    for rung in np.unique(rungs):
        group = np.flatnonzero(rungs == rung)
        rung_model = model.select_length(lengths[recovered[group[0]]])
        stages[:, group] = rung_model.score_pairs(profiles, control[group], recovered[group])
    terms = model.correction.describe_samples(profiles, np.arange(len(samples))) if model.correction else None
    codes = _find_refusal_codes(model, terms, rungs, control, recovered)
    candidates = np.flatnonzero(
        (stages[REPORTED] == 0) & ~codes.astype(bool)
    )  # The guard's refusals have LR 1.
    if (ngram_model := find_ngram_model(model.models)) and len(candidates):
        codes[candidates] = find_mismatch_codes(
            ngram_model, samples, control[candidates], recovered[candidates]
        )
    return ScoredCases(stages, codes)
