"""Case directories. Each is self-contained, so that it can be disclosed to another expert."""

import re
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path, PureWindowsPath

lazy import numpy as np
lazy import pandas as pd

from clicklr.schemas.case import CaseManifest, CaseResult
from clicklr.schemas.errors import InputError
from clicklr.schemas.system_file import Scope
from clicklr.storage.files import (
    FORMAT_VERSION,
    check_files,
    hash_directory_files,
    load_manifest,
    read_json,
    write_json,
    write_manifest,
)
from clicklr.storage.lab import Lab, list_committed_directories
lazy from clicklr.schemas.population import RecordingSet
lazy from clicklr.storage.outputs.safe_csv import format_csv
lazy from clicklr.storage.runs.run import REPORT_FILE, write_files

RESULT_FILE = "result.json"
_CASE_ID_PATTERN = re.compile(r"\w(?:[\w .+-]{0,78}\w)?")
_WINDOWS_DEVICE_PATTERN = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def load_case_manifest(case_directory: Path) -> CaseManifest:
    """Load the manifest in `case_directory` and verify its checksum."""
    return load_manifest(case_directory, CaseManifest)


def load_case_manifests(lab: Lab) -> list[CaseManifest]:
    """Load the manifest of every case in `lab`, oldest first."""
    manifests = map(load_case_manifest, list_committed_directories(lab.cases_directory))
    return sorted(manifests, key=attrgetter("when"))


def resolve_new_case_directory(lab: Lab, case_id: str) -> Path:
    """Return the directory for `case_id`, which must be unused and a valid name on every operating system."""
    if not _CASE_ID_PATTERN.fullmatch(case_id) or _WINDOWS_DEVICE_PATTERN.fullmatch(
        PureWindowsPath(case_id).stem
    ):
        raise InputError(
            "`case=` must be a valid directory name of up to 80 letters and digits, with spaces and any of "
            f'. _ + - between them, such as 2027-014; got "{case_id}".',
            code="invalid_case_id",
        )
    recorded_ids = {path.name.casefold() for path in list_committed_directories(lab.cases_directory)}
    if case_id.casefold() in recorded_ids:
        raise InputError(
            f'The case "{case_id}" is already recorded, and cases are never overwritten. Use a new ID.',
            code="case_exists",
        )
    return lab.cases_directory / case_id


def get_count_filename(role: str) -> str:
    return f"{role}.csv"


def get_text_filename(role: str) -> str:
    return f"{role}_text.csv"


def list_sample_files(case_directory: Path, role: str) -> list[Path]:
    """List the files in `case_directory` that hold the sample of `role`."""
    paths = (case_directory / get_count_filename(role), case_directory / get_text_filename(role))
    return [path for path in paths if path.exists()]


def _format_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _expand_recordings(recordings: pd.DataFrame, row_counts: pd.Series, position_column: str) -> pd.DataFrame:
    """Repeat each of `recordings` by `row_counts`, and number its rows from 1 in `position_column`."""
    rows = recordings.dropna(axis="columns", how="all").drop(columns="minutes").fillna("")
    rows = rows.take(np.repeat(recordings.index, row_counts))
    return rows.assign(**{position_column: rows.groupby(level=0).cumcount() + 1}).reset_index(drop=True)


def serialize_sample(role: str, sample: RecordingSet) -> dict[str, bytes]:
    """Return the files of `sample` by name: a long table of its counts, and an utterance table."""
    tables = {}
    if len(sample.minutes.columns):
        table = _expand_recordings(sample.recordings, sample.recordings["minutes"], "minute")
        if sample.seconds is not None:
            table["seconds"] = list(map(_format_number, sample.seconds.tolist()))
        tables[get_count_filename(role)] = table.join(sample.minutes.map(_format_number))
    if sample.transcripts is not None:
        utterances = sample.transcripts.str.split("\n")
        table = _expand_recordings(sample.recordings, utterances.map(len), "utterance")
        tables[get_text_filename(role)] = table.assign(text=utterances.explode().to_numpy())
    return {
        name: format_csv([table.columns, *table.itertuples(index=False)]).encode()
        for name, table in tables.items()
    }


def _read_sample_table(path: Path, position_column: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the verified table at `path` as text, and the index of each row's recording."""
    check_files(path.parent, [path.name])
    table = pd.read_csv(path, dtype="str", keep_default_na=False)
    return table, (table[position_column] == "1").cumsum() - 1


def read_stored_sample(case_directory: Path, role: str, scope: Scope) -> RecordingSet:
    """Invert `serialize_sample` for the inputs of `scope`. Of the attributes, only `session` is restored.

    The input readers are bypassed, so that a change in their rules cannot alter a recorded case.
    """
    features = [*scope.features, *scope.measurements]
    minutes, row_counts, seconds, transcripts = pd.DataFrame(), 0, None, None
    if scope.control_words:
        table, recording_index = _read_sample_table(case_directory / get_text_filename(role), "utterance")
        transcripts = table["text"].groupby(recording_index).agg("\n".join)
    if features:
        table, recording_index = _read_sample_table(case_directory / get_count_filename(role), "minute")
        minutes = table.iloc[:, -len(features) :].map(float).set_axis(features, axis="columns")
        row_counts = recording_index.groupby(recording_index).size()
        # Format 1 stored the features directly after `minute`, and `seconds` only as an attribute.
        if table.columns[-len(features) - 1] == "seconds":
            seconds = table["seconds"].map(float).to_numpy()
    recordings = table.groupby(recording_index).first().reindex(columns=["speaker", "recording", "session"])
    recordings = recordings.assign(session=recordings["session"].replace("", None), minutes=row_counts)
    return RecordingSet(recordings, minutes, seconds, transcripts)


def purge_case_sample(case_directory: Path, role: str, label: str) -> None:
    """Delete the sample of `role` and all that shows its values, keeping the LRs; `label` replaces its ID."""
    result = read_json(case_directory / RESULT_FILE)
    result[role] = {"source": label, "label": label, "minutes": [], "means": {}}
    result |= {"annex": None, "differences": [], "warnings": []}
    for number, recording in enumerate(result.get("recordings", ()), start=1):
        recording["annex"] = None
        if role == "recovered":
            recording |= {"recording": f"{number:04}", "minutes": None, "words": None}
    write_json(case_directory / RESULT_FILE, result)
    for path in (*list_sample_files(case_directory, role), case_directory / REPORT_FILE):
        path.unlink(missing_ok=True)


def record_case(lab: Lab, case_id: str, result: CaseResult, files: Mapping[str, bytes]) -> None:
    """Create the directory of `case_id` atomically, with `result`, `files` and a manifest."""
    with lab.lock("cases"), lab.commit_directory(resolve_new_case_directory(lab, case_id)) as case_directory:
        write_files(case_directory, files)
        write_json(case_directory / RESULT_FILE, result.model_dump(mode="json"))
        manifest = CaseManifest(
            format_version=FORMAT_VERSION,
            log10_lr=result.log10_lr,
            run=result.run,
            system=result.system,
            case=case_id,
            who=result.who,
            when=result.when,
            files=hash_directory_files(case_directory),
        )
        write_manifest(case_directory, manifest.model_dump(mode="json"))
