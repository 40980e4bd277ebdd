"""Erasure from a draft copy of a case, which `amend_directory` then applies. A case keeps its LR."""

from pathlib import Path
from typing import Any

from clicklr.readers.sources import read_source
from clicklr.readers.tabular.sheets import read_sheets
from clicklr.schemas.case import ROLES
from clicklr.schemas.errors import Problem
from clicklr.services.population.erasure.documents import redact_html_file, redact_json_file
from clicklr.services.population.erasure.redaction import has_speaker_column, redact_sheets
from clicklr.services.population.erasure.scope import ErasureScope
from clicklr.storage.cases import RESULT_FILE, list_sample_files, purge_case_sample
from clicklr.storage.files import read_json, read_manifest
from clicklr.storage.lab import Lab
from clicklr.storage.runs.run import REPORT_FILE
from clicklr.tables.id_redaction import IdRedactor
from lr_core.validation.pairing import assign_folds


def _is_erased_speaker_sample(sample: dict[str, Any], redactor: IdRedactor) -> bool:
    label = sample["label"] or ""
    pseudonyms = {label, *sample.get("pseudonyms", ())}
    return not redactor.pseudonyms.isdisjoint(pseudonyms) or (
        bool(label) and redactor.is_erased_speaker(label)
    )


def purge_case(directory: Path, scope: ErasureScope) -> None:
    """Delete each sample that is, or may be, from an erased speaker, and redact the IDs from other text."""
    result = read_json(directory / RESULT_FILE)
    redactor = scope.create_redactor(result["population"]["version"])
    for role in ROLES:
        paths = list_sample_files(directory, role)
        if paths and _is_erased_speaker_sample(result[role], redactor):
            purge_case_sample(directory, role, redactor.redact_note(result[role]["label"] or ""))
            continue
        for path in paths:
            source = read_source(path)
            sheets = read_sheets(source, {})
            if all(map(has_speaker_column, sheets)):
                if files := redact_sheets(source, sheets, redactor):
                    path.write_bytes(files[".csv"])
            elif redactor.has_id(text := source.data.decode()):
                path.write_bytes(redactor.redact_text(text).encode())
    for path in list(directory.glob("*.json")):
        redact_json_file(path, redactor)
    if (directory / REPORT_FILE).exists():
        redact_html_file(directory / REPORT_FILE, redactor)


def check_format_1_case(lab: Lab, directory: Path, scope: ErasureScope) -> list[Problem]:
    """Report a case that excluded an erased speaker's fold and has an unlabelled sample.

    Release 0.1.0 recorded only the fold of an excluded speaker, so the sample may or may not be theirs.
    """
    result = read_json(directory / RESULT_FILE)
    samples = [result[role] for role in ROLES if list_sample_files(directory, role)]
    labels = {result[role]["label"] for role in ROLES} - {None}
    has_unknown_sample = any("pseudonyms" not in sample and not sample["label"] for sample in samples)
    if not has_unknown_sample or len(result["folds_left_out"]) <= len(labels):
        return []
    run_directory = lab.runs_directory / Path(result["run"]).name
    if run_directory.is_dir():
        ids = sorted(scope.create_redactor(result["population"]["version"]).row_ids)
        if set(assign_folds(ids, read_manifest(run_directory)["seed"])).isdisjoint(result["folds_left_out"]):
            return []
    message = (
        "has an unlabelled sample of an excluded speaker, who may be an erased one. Move the case out of "
        "the lab, delete it if the sample is theirs, and run `clicklr acknowledge`"
    )
    return [Problem(message, str(directory), code="unattributed_case")]
