"""Loading and verification of the system that scores a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from clicklr.readers.samples.sample_set import SampleSet, read_sample_set
from clicklr.readers.sources import TableInputs
from clicklr.schemas.errors import DamageError, RefusalError
from clicklr.schemas.release import get_release_name
from clicklr.schemas.settings import Settings
from clicklr.schemas.system_file import Scope, SerializedFits, SystemFile, format_fit_key
from clicklr.services.casework.recordings import select_model_inputs
from clicklr.services.run_checks import find_casework_run
from clicklr.storage.files import check_files, read_json
from clicklr.storage.lab import Lab
from clicklr.storage.population import list_speaker_ids
from clicklr.storage.runs.run import SYSTEM_FILE, Run
from clicklr.storage.runs.system_file import passes_self_test, read_serialized_fits
from clicklr.tables.named_samples import NamedSamples
from lr_core import METHOD_VERSION
from lr_core.validation.bounds import Bounds
from lr_core.validation.calibrated_model import CalibratedModel


def _create_self_test_refusal(written_by: object, reason: str) -> RefusalError:
    return RefusalError(
        f"{SYSTEM_FILE} fails its self-test: {reason}. It was written by {written_by}, and this is "
        f"{get_release_name()}. If it was modified, restore it from a backup. Otherwise use the release that "
        "wrote it, or recalibrate.",
        code="self_test_failed",
    )


def load_verified_system(directory: Path) -> SystemFile:
    """Load system.json from a run's or a case's `directory`; refuse it unless it matches its hash."""
    document = read_json(directory / SYSTEM_FILE)
    written_by = document.get("written_by") if isinstance(document, dict) else None
    try:
        check_files(directory, [SYSTEM_FILE])
        return SystemFile.model_validate(document)
    except DamageError:
        raise _create_self_test_refusal(written_by, "it does not match its recorded SHA-256") from None
    except ValueError:
        raise _create_self_test_refusal(written_by, "this release cannot parse it") from None


def load_verified_model(
    system_file: SystemFile, fits: SerializedFits, excluded_folds: tuple[int, ...]
) -> CalibratedModel:
    """Load the fit without `excluded_folds`, run its self-test, and limit it to `system_file`'s bounds."""
    fold_pair = (excluded_folds[0], excluded_folds[-1]) if excluded_folds else ()
    try:
        model = CalibratedModel.from_dict(fits[format_fit_key(fold_pair)])
        has_passed = passes_self_test(system_file, fold_pair, model)
    except KeyError, TypeError, ValueError, IndexError:
        reason = (
            f"its parameters cannot be loaded (its method version is {system_file.method_version}, "
            f"and this release's is {METHOD_VERSION})"
        )
        raise _create_self_test_refusal(system_file.written_by, reason) from None
    if not has_passed:
        raise _create_self_test_refusal(system_file.written_by, "its test pairs do not get the stored LRs")
    return replace(model, bounds=model.bounds.intersect(Bounds(*system_file.headline.bounds)))


@dataclass(frozen=True)
class CaseworkSystem:
    """A run that may be used for casework, with its lab's present settings."""

    lab: Lab
    settings: Settings
    run: Run
    system_file: SystemFile
    _models: dict[tuple[int, ...], CalibratedModel] = field(default_factory=dict, init=False)

    @classmethod
    def open(cls, lab: Lab, run_name: Path | str | None, system: str | None) -> Self:
        """Load the run `run_name`, or the current run of `system`, or raise RefusalError."""
        settings = lab.read_settings()
        run = find_casework_run(lab, run_name, system, settings)
        return cls(lab, settings, run, load_verified_system(run.directory))

    @property
    def scope(self) -> Scope:
        return self.system_file.scope

    @property
    def overrides(self) -> tuple[str, ...]:
        """Descriptions of the gate checks that the run failed before it was promoted by hand."""
        return tuple(f"{check.check}: {check.detail}" for check in self.run.manifest.failed_checks)

    @cached_property
    def reference_samples(self) -> NamedSamples:
        """The samples that the run was fitted on."""
        return self.run.read_named_samples()

    @cached_property
    def lab_speakers(self) -> list[str]:
        """Every speaker ID that the lab stores, whether or not the run used it."""
        return list_speaker_ids(self.lab)

    @cached_property
    def _fits(self) -> SerializedFits:
        return read_serialized_fits(self.run, self.system_file, self.system_file.headline.model)

    def load_model(self, excluded_folds: tuple[int, ...]) -> CalibratedModel:
        """Return the primary model's verified fit without `excluded_folds`."""
        if excluded_folds not in self._models:
            self._models[excluded_folds] = load_verified_model(self.system_file, self._fits, excluded_folds)
        return self._models[excluded_folds]

    def read_samples(
        self,
        files: TableInputs,
        attributes: Mapping[str, str],
        sheet: str | None,
        *,
        require_speakers: bool = False,
    ) -> SampleSet:
        """Read the primary model's inputs from `files`, by the run's coder preference and counting rules."""
        run_settings = self.run.manifest.settings
        sample_set = read_sample_set(
            files,
            self.scope.features,
            self.scope.measurements,
            column_mapping=self.settings.columns,
            coders=run_settings.coders,
            attributes=attributes,
            sheet=sheet,
            require_speakers=require_speakers,
            annotation_rules=run_settings.annotations,
        )
        return replace(sample_set, data=select_model_inputs(sample_set.data, self.scope))
