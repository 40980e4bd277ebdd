"""What an `ngram` model learned, and what drove a case."""

from typing import NamedTuple

import numpy as np

from lr_core.models.ngram.model import WORDS_PER_RATE, NgramModel
from lr_core.models.ngram.model import find_ngram_model as find_ngram_model
from lr_core.samples import Samples


class NgramSummary(NamedTuple):
    """An n-gram's rate per 1,000 words, its correlation between a speaker's sessions, and its users."""

    ngram: str
    rate: float
    correlation: float
    speaker_count: int


class NgramContribution(NamedTuple):
    """An n-gram's rates per 1,000 words, and its additive term in the raw log10 LR of a case."""

    ngram: str
    control_rate: float
    recovered_rate: float
    population_rate: float
    log10_contribution: float


def list_informative_ngrams(model: NgramModel, count: int = 30) -> list[NgramSummary]:
    """List the n-grams to which a model gives the most weight.

    Parameters
    ----------
    model : NgramModel
        A fitted model.
    count : int, default 30
        Maximum length of the list.

    Returns
    -------
    list of NgramSummary
        In descending order of correlation.
    """
    embedding = model.embedding
    return [
        NgramSummary(
            embedding.ngrams[index],
            float(WORDS_PER_RATE * embedding.rates[index]),
            float(embedding.correlations[index]),
            int(embedding.speaker_counts[index]),
        )
        for index in model.rank_ngrams(count)
    ]


def explain_case(
    model: NgramModel, control: Samples, recovered: Samples, count: int = 15
) -> list[NgramContribution]:
    """List the n-grams that contribute most to the raw LR of a case.

    The raw log10 LR is the sum of the contributions of all n-grams and of a term that depends only on the
    two lengths.

    Parameters
    ----------
    model : NgramModel
        The model that scored the case.
    control, recovered : Samples
        The recordings of each side, which are pooled.
    count : int, default 15
        Maximum length of the list.

    Returns
    -------
    list of NgramContribution
        In descending order of the contribution's magnitude.
    """
    counts = model.count_case(control, recovered)
    samples = model.embed_counts(counts)
    vectors, projections = samples.vectors, samples.speaker_coordinates @ model.embedding.speaker_basis.T
    statistics = samples.compare_pairs(np.array([0]), np.array([1]))
    # The LR is linear in the three scores, and each score is a sum over n-grams.
    terms = statistics._replace(
        similarity=vectors[0] * vectors[1] / samples.null_sd,
        distance=(vectors[0] - vectors[1]) * (projections[0] - projections[1]) / samples.null_sd,
        magnitude=(vectors * projections).sum(axis=0) / samples.null_sd,
    )
    zero = np.zeros(1)
    length_term = model.regression.compute_log10_lr(
        terms._replace(similarity=zero, distance=zero, magnitude=zero)
    )
    contributions = model.regression.compute_log10_lr(terms) - length_term
    rates = WORDS_PER_RATE * np.vstack(
        [counts.matrix.toarray() / samples.lengths[:, None], model.embedding.rates]
    )
    return [
        NgramContribution(
            model.embedding.ngrams[index], *np.append(rates[:, index], contributions[index]).tolist()
        )
        for index in np.argsort(-np.abs(contributions), kind="stable")[:count]
    ]
