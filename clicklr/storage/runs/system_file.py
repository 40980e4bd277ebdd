"""Reading and writing of system.json, and the self-test that detects a change in its models' scores."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np

from clicklr.schemas.release import get_release_name
from clicklr.schemas.run_manifest import RunManifest
from clicklr.schemas.system_file import Scope, SelfTest, SerializedFits, SystemFile, format_fit_key
from clicklr.storage.files import write_json
from clicklr.storage.runs.run import PRIVATE_MODELS_FILE, SYSTEM_FILE, Run
from lr_core.arrays import Floats
from lr_core.models.ngram.model import find_ngram_model
from lr_core.samples import Samples
from lr_core.text.transcripts import Transcripts
from lr_core.validation.calibrated_model import CalibratedModel
from lr_core.validation.cross_validation import FoldModels
from lr_core.validation.pairing import FOLD_COUNT

_SELF_TEST_TOLERANCE = 1e-6
_SELF_TEST_NGRAM_COUNT = 400
_SELF_TEST_PAIRS = (
    ([[0.02, 0.0, 0.05, 0.03]], [[0.0, 0.04, 0.02, 0.02, 0.06]]),
    ([[0.3, 0.4, 0.35, 0.25]], [[0.0, 0.1, 0.0, 0.05]]),
    ([[0.45, 0.5, 0.55, 0.4, 0.5]], [[0.5, 0.4, 0.45, 0.6]]),
)
"""(control, recovered) samples. Each value is one minute, as a fraction of the range of `Scope.limits`."""


def _score_self_test(model: CalibratedModel, self_test: SelfTest, scope: Scope) -> Floats:
    features, sides = scope.features + scope.measurements, []
    for side_index, rows in enumerate((self_test.control, self_test.recovered)):
        samples = Samples.from_single_sample(np.reshape(rows, (len(rows), len(features))), features)
        if self_test.texts:
            transcripts = Transcripts.from_tokens([self_test.texts[side_index].split()])
            samples = replace(samples, transcripts=transcripts)
        sides.append(samples)
    return model.score_case(*sides)


def _create_self_test_minutes(fractions: list[list[float]], scope: Scope) -> list[list[float]]:
    """Scale the `fractions` of one sample of `_SELF_TEST_PAIRS` to the limits of `scope`."""
    if not (features := scope.features + scope.measurements):
        return []
    low, high = np.array([scope.limits[name] for name in features]).T
    values = low + np.transpose(fractions) * (high - low)
    values[:, : len(scope.features)] //= 1  # Counts must be integers.
    return values.tolist()


def _create_self_test_texts(model: CalibratedModel, seed: int) -> tuple[str, str] | None:
    """Draw two texts from the n-grams of `model`, none of which is specific to a speaker."""
    if (ngram_model := find_ngram_model(model.models)) is None:
        return None
    ngrams, rates = ngram_model.embedding.ngrams, ngram_model.embedding.rates
    if not len(ngrams):
        return "a b", "b c"
    indices = np.random.default_rng(seed).choice(
        len(ngrams), (2, _SELF_TEST_NGRAM_COUNT), p=rates / rates.sum()
    )
    control, recovered = (" ".join(ngrams[index] for index in side) for side in indices)
    return control, recovered


def _create_self_tests(fold_models: FoldModels, scope: Scope) -> list[SelfTest]:
    """Create synthetic pairs within `scope`, and score them with each of `fold_models`."""
    self_tests = []
    for seed, pair in enumerate(_SELF_TEST_PAIRS):
        control, recovered = (_create_self_test_minutes(fractions, scope) for fractions in pair)
        texts = _create_self_test_texts(fold_models[()], seed)
        unscored = SelfTest(control=control, recovered=recovered, texts=texts, log10_lr={})
        scores = {
            format_fit_key(excluded_folds): tuple(_score_self_test(model, unscored, scope).tolist())
            for excluded_folds, model in fold_models.items()
        }
        self_tests.append(unscored.model_copy(update={"log10_lr": scores}))
    return self_tests


def passes_self_test(
    system_file: SystemFile, excluded_folds: tuple[int, ...], model: CalibratedModel
) -> bool:
    """Return whether `model` reproduces the scores that `system_file` records for `excluded_folds`."""
    return bool(system_file.self_test) and all(
        np.allclose(
            _score_self_test(model, self_test, system_file.scope),
            self_test.log10_lr[format_fit_key(excluded_folds)],
            rtol=0,
            atol=_SELF_TEST_TOLERANCE,
        )
        for self_test in system_file.self_test
    )


def write_system_file(
    directory: Path, manifest: RunManifest, scope: Scope, models: Mapping[str, FoldModels]
) -> None:
    """Write `models` to system.json, or to private_models.json if they disclose speakers' values."""
    public_models: dict[str, SerializedFits] = {}
    private_models: dict[str, SerializedFits] = {}
    for name, fold_models in models.items():
        destination = private_models if fold_models[()].discloses_speakers else public_models
        destination[name] = {format_fit_key(folds): model.to_dict() for folds, model in fold_models.items()}
    system_file = SystemFile(
        format_version=manifest.format_version,
        method_version=manifest.method_version,
        written_by=get_release_name(),
        run=manifest.name,
        system=manifest.system,
        seed=manifest.seed,
        population=manifest.population,
        headline=manifest.headline,
        scope=scope,
        self_test=_create_self_tests(models[manifest.headline.model], scope),
        models=public_models,
    )
    write_json(directory / SYSTEM_FILE, system_file.model_dump(mode="json"))
    if private_models:
        document = {"format_version": manifest.format_version, "models": private_models}
        write_json(directory / PRIVATE_MODELS_FILE, document)


def read_system_file(run: Run) -> SystemFile:
    return SystemFile.model_validate(run.read_json(SYSTEM_FILE))


def read_serialized_fits(run: Run, system_file: SystemFile, model: str) -> SerializedFits:
    """Return the stored fits of `model`, or an empty dict if an erasure deleted the private models."""
    if model in system_file.models or not (run.directory / PRIVATE_MODELS_FILE).exists():
        return system_file.models.get(model, {})
    return run.read_json(PRIVATE_MODELS_FILE)["models"][model]


def load_fits(run: Run, model: str) -> FoldModels:
    """Deserialize the fits of `model` in `run`. The result is empty if an erasure deleted them."""
    serialized = read_serialized_fits(run, read_system_file(run), model)
    fold_exclusions: list[tuple[int, ...]] = [(), *combinations_with_replacement(range(FOLD_COUNT), 2)]
    return {
        folds: CalibratedModel.from_dict(serialized[format_fit_key(folds)])
        for folds in fold_exclusions
        if format_fit_key(folds) in serialized
    }
