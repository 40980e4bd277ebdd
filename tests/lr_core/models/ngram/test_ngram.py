"""The `ngram` model in cross-validation and casework, on simulated transcripts."""

import json
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from lr_core.errors import DomainError
from lr_core.metrics.performance import compute_cllr
from lr_core.models.base import FitOptions
from lr_core.models.catalog import build_components
from lr_core.models.ngram.explanation import explain_case, list_informative_ngrams
from lr_core.models.ngram.model import NgramModel
from lr_core.samples import Samples
from lr_core.simulation import simulate_samples
from lr_core.text.simulation import simulate_transcripts
from lr_core.text.tokens import tokenize
from lr_core.text.transcripts import Transcripts
from lr_core.validation.calibrated_model import CALIBRATED, RAW, REPORTED, CalibratedModel
from lr_core.validation.casework import check_case, score_cases
from lr_core.validation.cross_validation import CrossValidatedModel
from lr_core.validation.ladder import fit_ladder
from lr_core.validation.nested import fit_transcript_models
from lr_core.validation.pairing import Pairing
from lr_core.validation.profiles import Profiles
from lr_core.validation.scoring import tally_pairs
from lr_core.validation.training import train_model

pytestmark = pytest.mark.slow

RECORDING_COUNT = 3
TEXTS = simulate_transcripts(speaker_count=40, recording_count=RECORDING_COUNT)
NEW_TEXTS = simulate_transcripts(speaker_count=30, recording_count=RECORDING_COUNT, seed=1)
NGRAM = build_components("ngram", (), ())


def make_samples(*texts):
    return Samples.from_transcripts(Transcripts.from_texts(texts), np.arange(len(texts)) // RECORDING_COUNT)


def make_pairing(texts):
    samples = make_samples(*texts)
    return Pairing.from_recordings(samples, samples.speaker % 5)


def truncate_text(text, word_count):
    return " ".join(text.split()[:word_count])


def remove_words(text, pattern="uh|um|yeah|you|know|I"):
    return re.sub(rf"\b({pattern})\b", "", text)


def reverse_words(text):
    return text[::-1]


def score_all_pairs(model, texts):
    """Return the reported log10 LRs, the refusal codes and the class of all pairs of `texts`."""
    samples, (i, j) = make_samples(*texts), np.triu_indices(len(texts), 1)
    stages, refusals = score_cases(model, samples, i, j)
    return stages[REPORTED], refusals, samples.speaker[i] == samples.speaker[j]


@pytest.fixture(scope="module")
def cross_validated():
    return CrossValidatedModel.fit(NGRAM, make_pairing(TEXTS), FitOptions())


@pytest.fixture(scope="module")
def model(cross_validated):
    return cross_validated.fold_models[()]


def test_held_out_lrs_are_informative(cross_validated):
    assert compute_cllr(tally_pairs(cross_validated).tallies[REPORTED]) < 0.5


def test_shuffled_speakers_give_uninformative_lrs():
    pairing = make_pairing(np.random.default_rng(0).permutation(TEXTS).tolist())
    tallies = tally_pairs(CrossValidatedModel.fit(NGRAM, pairing, FitOptions())).tallies
    assert 0.98 < compute_cllr(tallies[CALIBRATED]) < 1.03


def test_fit_does_not_depend_on_texts_of_excluded_fold():
    pairing = make_pairing(TEXTS)
    changed = [
        reverse_words(text) if fold == 2 else text for text, fold in zip(TEXTS, pairing.fold, strict=True)
    ]
    first, second = (
        fit_transcript_models(candidate, [(2,)], seed=0)[2,] for candidate in (pairing, make_pairing(changed))
    )
    assert first.model.embedding.to_dict() == second.model.embedding.to_dict()
    assert first.log10_lr == pytest.approx(second.log10_lr, abs=1e-4)


def test_length_alone_is_not_evidence():
    texts = simulate_transcripts(speaker_count=40, recording_count=3, word_range=(1600, 1600), speaker_sd=0)
    texts = [truncate_text(text, 400 * 2 ** (index // 3 % 3)) for index, text in enumerate(texts)]
    fit = fit_transcript_models(make_pairing(texts), [()], seed=0)[()]
    assert np.abs(fit.log10_lr).mean() < 0.1


def test_new_speakers_are_calibrated_and_rarely_refused(model):
    log10_lr, refusals, is_same = score_all_pairs(model, NEW_TEXTS)
    assert np.mean(10 ** log10_lr[~is_same]) < 1.2
    assert np.median(log10_lr[is_same]) > 0.5
    assert refusals.astype(bool).mean() < 0.03


@pytest.mark.parametrize(
    "transform",
    [
        remove_words,
        reverse_words,
        lambda text: remove_words(text, "uh|um"),
        lambda text: text.replace("uh", "er").replace("um", "erm"),
        lambda text: text.replace("'", " "),
        lambda text: text.replace("uh", "uh uh"),
        lambda text: text.replace("\n", " [inaudible] "),
        lambda text: " ".join(sorted(text.split())),
        lambda text: truncate_text(remove_words(text), 160),
    ],
)
def test_shared_mismatch_does_not_inflate_different_speaker_lrs(model, transform):
    log10_lr, _, is_same = score_all_pairs(model, list(map(transform, NEW_TEXTS)))
    assert np.mean(10 ** log10_lr[~is_same]) < 2


@pytest.mark.parametrize(
    ("control", "recovered", "code", "role"),
    [
        (remove_words(NEW_TEXTS[0]), remove_words(NEW_TEXTS[1]), "transcript_conventions", None),
        (NEW_TEXTS[0], remove_words(NEW_TEXTS[1]), "transcript_conventions", "recovered"),
        (reverse_words(NEW_TEXTS[0]), NEW_TEXTS[1], "unfamiliar_wording", "control"),
        (truncate_text(NEW_TEXTS[0], 149), NEW_TEXTS[1], "too_short", "control"),
        (NEW_TEXTS[0], "", "too_short", "recovered"),
    ],
    ids=["both", "recovered", "language", "short", "empty"],
)
def test_refusal_has_code_role_and_lr_of_one(model, control, recovered, code, role):
    refusal = check_case(model, make_samples(control), make_samples(recovered))
    assert (refusal.code, refusal.role) == (code, role)
    assert code != "transcript_conventions" or "you" in refusal.features
    log10_lr, refusals, _ = score_all_pairs(model, [control, recovered])
    assert (log10_lr.tolist(), refusals.tolist()) == ([0], [code])


def test_punctuation_case_and_segmentation_change_no_lr(model):
    edited = [
        text.replace("\n", " ").replace(" and ", ',\n"And" ').replace("'", "’").upper()
        for text in NEW_TEXTS[:6]
    ]
    assert np.array_equal(score_all_pairs(model, edited)[0], score_all_pairs(model, NEW_TEXTS[:6])[0])


def test_stored_model_scores_case_as_batch_does_in_either_order(model):
    stored = CalibratedModel.from_dict(json.loads(json.dumps(model.to_dict())))
    assert stored.to_dict() == model.to_dict()
    batch = score_cases(model, make_samples(*NEW_TEXTS), np.array([0, 5, 7]), np.array([1, 9, 60])).stages
    first, second = make_samples(NEW_TEXTS[5]), make_samples(NEW_TEXTS[9])
    assert stored.score_case(first, second) == pytest.approx(batch[:, 1], abs=1e-9)
    assert stored.score_case(second, first) == pytest.approx(batch[:, 1], abs=1e-9)


def test_pooled_control_is_independent_of_order(model):
    recovered = make_samples(NEW_TEXTS[2])
    forward, backward = make_samples(*NEW_TEXTS[:2]), make_samples(*NEW_TEXTS[1::-1])
    assert np.array_equal(model.score_case(forward, recovered), model.score_case(backward, recovered))


def test_samples_longer_than_calibrated_do_not_inflate_lrs(model):
    texts = simulate_transcripts(speaker_count=20, recording_count=3, word_range=(8000, 8000), seed=2)
    log10_lr, _, is_same = score_all_pairs(model, texts)
    assert np.mean(10 ** log10_lr[~is_same]) < 1.2


def test_model_holds_only_ngrams_of_five_speakers():
    texts = [
        f"{text} {'zebedee hatch ' * 30 * (index < 4 * RECORDING_COUNT)}" for index, text in enumerate(TEXTS)
    ]
    fitted = NgramModel.fit(make_samples(*texts), FitOptions())
    speakers_by_ngram = {}
    for index, tokens in enumerate(map(tokenize, texts)):
        for ngram in [*tokens, *map(" ".join, pairwise(tokens))]:
            speakers_by_ngram.setdefault(ngram, set()).add(index // RECORDING_COUNT)
    assert min(len(speakers_by_ngram[ngram]) for ngram in fitted.embedding.ngrams if ngram[0] != "<") == 5
    assert "zebedee" not in json.dumps(fitted.to_dict())
    assert fitted.embedding.speaker_basis.shape[1] <= 4


def test_contributions_sum_to_raw_lr_up_to_length_term(model):
    [fitted], control, remainders = model.models, make_samples(NEW_TEXTS[0]), []
    for text in NEW_TEXTS[1], NEW_TEXTS[50]:
        recovered = make_samples(truncate_text(text, 500))
        rows = explain_case(fitted, control, recovered, count=10_000)
        remainders.append(
            model.score_case(control, recovered)[RAW] - sum(row.log10_contribution for row in rows)
        )
    assert remainders[0] == pytest.approx(remainders[1], abs=1e-6)
    the = next(row for row in rows if row.ngram == "the")
    assert the.recovered_rate == pytest.approx(2 * text.split()[:500].count("the"))


def test_informative_ngrams_exclude_topic_words(model):
    """The simulation gives speaker effects only to English words, and topics are four-letter pseudo-words."""
    rows = list_informative_ngrams(model.models[0], 10)
    assert not [row for row in rows if re.fullmatch("[bdfgklmnprst][aeiou][lmnrv][aio]", row.ngram)]


def test_ladder_is_in_words(cross_validated):
    ladder = fit_ladder(cross_validated)
    assert [row.length for row in ladder.lengths] == [150, 250, 400]
    assert ladder.lengths[0].metrics.cllr > ladder.lengths[-1].metrics.cllr


def test_fusion_weights_both_components():
    counts = simulate_samples({"clicks": 3, "uh": 5}, speaker_count=40, recording_count=RECORDING_COUNT)
    texts = simulate_transcripts(speaker_count=40, recording_count=RECORDING_COUNT, speaker_sd=0.25)
    pairing = Pairing.from_recordings(
        replace(counts, transcripts=Transcripts.from_texts(texts)), counts.speaker % 5
    )
    components = build_components("three-level+ngram", counts.features, ())
    fused = train_model(components, pairing, Profiles.from_samples(pairing.samples, components), FitOptions())
    assert [component.name for component in fused.models] == ["three-level", "ngram"]
    assert min(fused.calibration.weights) > 0.3


@pytest.mark.parametrize(
    "texts",
    [TEXTS[:12], [f"word{index} " * 400 for index in range(60)], ["uh " * 400] * 60],
    ids=["four speakers", "no shared words", "one word"],
)
def test_population_without_usable_ngrams_gives_null_model(texts):
    assert not CrossValidatedModel.fit(NGRAM, make_pairing(texts), FitOptions()).fold_models[()].models


def test_samples_without_transcripts_are_an_error():
    with pytest.raises(DomainError, match="needs transcripts"):
        NgramModel.fit(replace(make_samples(*TEXTS[:6]), transcripts=None), FitOptions())
