"""The reasons for which the guard of an `ngram` model refuses a pair."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lr_core.arrays import Floats, Ints
from lr_core.models.ngram.guard import RULES
from lr_core.models.ngram.model import NgramModel, mark_short_pairs
from lr_core.samples import Samples
from lr_core.text.ngrams import NgramCounts, count_ngrams

type MismatchCode = Literal["too_short", "transcript_conventions", "unfamiliar_wording"]

_NAMED_NGRAM_COUNT = 5
_MIN_KNOWN_FRACTION = 0.5
"""A sample in which the model knows a smaller fraction of the tokens is in another language or script."""
_ONE_SIDED_RATIO = 3
"""A sample is named alone if it departs this many times as far as the other, and as far as is typical."""


class Mismatch(NamedTuple):
    """A refusal's code, the sample at fault or None for both, and the n-grams that it lacks or overuses."""

    code: MismatchCode
    role: Literal["control", "recovered"] | None
    ngrams: tuple[str, ...]


def _classify_refusals(
    model: NgramModel, counts: NgramCounts, control: Ints, recovered: Ints
) -> NDArray[np.object_]:
    statistics = model.embed_counts(counts).compare_pairs(control, recovered)
    all_reductions = model.guard.compute_reductions(statistics, model.regression.max_length)
    reductions = dict(zip(RULES, all_reductions, strict=True))
    absence = reductions["shared_absence"] + reductions["unequal_absence"]
    wording = reductions["shared_excess"] + reductions["novelty"]
    codes = np.full(len(absence), "transcript_conventions", dtype=object)
    is_foreign = counts.matrix @ ~model.embedding.is_bigram < _MIN_KNOWN_FRACTION * counts.lengths
    codes[(wording > absence) | is_foreign[control] | is_foreign[recovered]] = "unfamiliar_wording"
    codes[mark_short_pairs(statistics)] = "too_short"
    codes[model.compute_retention(statistics).any(axis=0)] = None
    return codes


def find_mismatch_codes(
    model: NgramModel, samples: Samples, control: Ints, recovered: Ints
) -> NDArray[np.object_]:
    """Return the `MismatchCode`, or None, of each pair of `samples` at `control` and `recovered`."""
    indices, inverse = np.unique(np.append(control, recovered), return_inverse=True)
    counts = count_ngrams(model.compute_profiles(samples).take(indices), model.embedding.ngrams)
    return _classify_refusals(model, counts, *np.split(inverse, 2))


def _select_largest(names: tuple[str, ...], values: Floats) -> tuple[str, ...]:
    order = np.argsort(-values, kind="stable")[:_NAMED_NGRAM_COUNT]
    return tuple(names[index] for index in order if values[index] > 0)


def find_mismatch(model: NgramModel, control: Samples, recovered: Samples) -> Mismatch | None:
    """Return why `model` refuses the pooled `control` and `recovered` recordings, or None."""
    counts = model.count_case(control, recovered)
    [code] = _classify_refusals(model, counts, np.array([0]), np.array([1]))
    if code is None:
        return None
    if code == "too_short":
        return Mismatch(code, "recovered" if counts.lengths.argmin() else "control", ())
    absence, excess, novelty = model.embed_counts(counts).departures
    if code == "transcript_conventions":
        names, values, severity = model.embedding.ngrams, absence, np.linalg.norm(absence, axis=1)
    else:
        names, values, severity = counts.vocabulary + counts.ngrams, excess.toarray(), novelty
    worst = int(severity.argmax())
    if severity[worst] > _ONE_SIDED_RATIO * max(severity[1 - worst], 1):
        return Mismatch(code, "recovered" if worst else "control", _select_largest(names, values[worst]))
    return Mismatch(code, None, _select_largest(names, values[0] * values[1]))
