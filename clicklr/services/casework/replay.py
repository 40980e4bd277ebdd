"""The `replay` use case."""

from pathlib import Path

import numpy as np

from clicklr.schemas.case import ROLES, CaseResult, RecordingResult, Role
from clicklr.schemas.errors import InputError, Problem, RefusalError
from clicklr.schemas.release import get_release_name
from clicklr.schemas.system_file import Scope
from clicklr.services.casework.admission import truncate_recovered
from clicklr.services.casework.comparisons import Comparisons, merge_sessions, score_comparisons
from clicklr.services.casework.recordings import CaseRecordings
from clicklr.services.casework.system import load_verified_model, load_verified_system
from clicklr.storage.cases import RESULT_FILE, load_case_manifest, read_stored_sample
from clicklr.storage.files import MANIFEST_FILE, check_files, parse_document, read_json
from clicklr.storage.lab import Lab
from clicklr.storage.runs.run import REPORT_FILE

_TOLERANCE = 1e-6
_STAGES = ("raw_log10_lr", "calibrated_log10_lr", "log10_lr")


def _prepare_method_1_case(recordings: dict[Role, CaseRecordings], scope: Scope) -> Comparisons:
    """Prepare `recordings` as method version 1 did: merge both sides' sessions, and drop short samples."""
    control, recovered = (merge_sessions(recordings[role]) for role in ROLES)
    control = control.take(np.flatnonzero(control.segment_counts >= scope.control_minutes[0]))
    recovered = recovered.take(np.flatnonzero(recovered.segment_counts >= scope.recovered_minutes[0]))
    no_recordings = recordings["recovered"].take(np.arange(0))
    return Comparisons(control, no_recordings, truncate_recovered(recovered, scope))


def _check_stages(
    computed: CaseResult | RecordingResult, recorded: CaseResult | RecordingResult, written_by: str
) -> None:
    for stage in _STAGES:
        actual, expected = getattr(computed, stage), getattr(recorded, stage)
        if actual != expected and (None in (actual, expected) or abs(actual - expected) > _TOLERANCE):
            raise RefusalError(
                f"{get_release_name()} computes a {stage} of {actual}, but {written_by} recorded {expected}. "
                "Replay the case with the release that recorded it.",
                code="replay_mismatch",
            )


def replay(case_folder: Path | str) -> CaseResult:
    """Recompute a recorded case without its lab, and verify that every LR is the recorded one.

    Admission is not repeated: the hashes show that these are the samples that were admitted.

    Parameters
    ----------
    case_folder : Path or str
        Case directory, or a copy of it.

    Returns
    -------
    CaseResult
        The recorded result.

    Raises
    ------
    InputError
        If `case_folder` is not a case directory.
    DamageError
        If a file is missing or does not match its hash.
    RefusalError
        If system.json fails its self-test or this release computes a different LR.
    """
    case_directory = Path(case_folder).absolute()
    if not all((case_directory / name).is_file() for name in (MANIFEST_FILE, RESULT_FILE)):
        message = f"is not a case directory: it must contain {MANIFEST_FILE} and {RESULT_FILE}"
        raise InputError([Problem(message, str(case_folder), code="not_a_case")])
    manifest = load_case_manifest(case_directory)
    system_file = load_verified_system(case_directory)
    check_files(case_directory, [RESULT_FILE])
    result_path, scope = case_directory / RESULT_FILE, system_file.scope
    recorded = parse_document(read_json(result_path), CaseResult, result_path)
    fits = system_file.models[system_file.headline.model]
    model = load_verified_model(system_file, fits, recorded.folds_left_out)
    recordings = {
        role: CaseRecordings.from_recording_set(read_stored_sample(case_directory, role, scope))
        for role in ROLES
    }
    if system_file.method_version == 1:
        comparisons = _prepare_method_1_case(recordings, scope)
    else:
        comparisons = Comparisons.from_recordings(recordings, scope, pool=recorded.pooled)
    computed = recorded.model_copy(update=score_comparisons(model, comparisons, recorded.verbal_scale))
    _check_stages(computed, recorded, recorded.written_by)
    for computed_recording, recorded_recording in zip(computed.recordings, recorded.recordings, strict=True):
        _check_stages(computed_recording, recorded_recording, recorded.written_by)

    run_directory = Lab(case_directory.parent.parent).runs_directory / manifest.run
    paths = {
        "run": str(run_directory) if run_directory.is_dir() else manifest.run,
        "report": str(case_directory / REPORT_FILE),
    }
    return recorded.model_copy(update=paths)
