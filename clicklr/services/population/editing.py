"""The steps that all corrections and withdrawals share: lock, read, check, commit and report."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from clicklr.readers.tabular.sheets import normalize_text
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import quote_value
from clicklr.schemas.version_manifest import VersionAction
from clicklr.services.population.admission import create_redactor
from clicklr.services.population.checks import check_changes, check_new_ids
from clicklr.services.population.results import IngestResult
from clicklr.storage.lab import Lab
from clicklr.storage.population.commit import create_version_manifest, write_version
from clicklr.storage.population.snapshots import PopulationSnapshot, read_snapshot
from clicklr.storage.population.speakers import read_lineage
from clicklr.storage.population.versions import (
    check_erasures_finished,
    collect_erased_hashes,
    list_corrections_since,
    load_latest_version,
)
from clicklr.tables.change_set import ChangeSet
from clicklr.tables.ids import normalize_id, normalize_ids
from clicklr.tables.lineage import SpeakerLineage
from clicklr.tables.speaker_hashes import hash_speaker_id
lazy from clicklr.storage.runs.run import Run


def parse_speaker_ids(speakers: Sequence[str] | str) -> list[str]:
    """Normalize `speakers` like the cells of a file, and drop repetitions."""
    ids = normalize_text(pd.Series([speakers] if isinstance(speakers, str) else speakers, dtype="str"))
    if ids.empty or (ids == "").any():
        raise InputError("Name at least one speaker, and no blank ID.", code="invalid_argument")
    return ids.unique().tolist()


def validate_reason(reason: str) -> None:
    if not reason.strip():
        raise InputError(
            "`reason=` must not be blank: the version manifest records it.", code="invalid_argument"
        )


def warn_about_outdated_systems(lab: Lab) -> list[Problem]:
    return [
        Problem(
            f'The system "{system}" uses a run from before a correction or withdrawal, so casework '
            "refuses it. Run `clicklr recalibrate`."
        )
        for system, run_name in lab.read_current_runs().items()
        if (directory := lab.runs_directory / run_name).is_dir()
        and list_corrections_since(lab, Run(directory).manifest.population.version)
    ]


@dataclass(frozen=True)
class PopulationEditor:
    """The latest population of a locked lab, to which one change can be committed."""

    lab: Lab
    stored: PopulationSnapshot
    reason: str
    dry_run: bool

    @property
    def next_version_number(self) -> int:
        return len(self.stored.versions) + 1

    @cached_property
    def lineage(self) -> SpeakerLineage:
        return read_lineage(self.lab, self.stored.versions)

    def hash_speaker(self, speaker: str) -> str:
        return hash_speaker_id(self.stored.salt, speaker)

    def is_withdrawn(self, speaker: str) -> bool:
        return self.hash_speaker(speaker) in self.stored.withdrawn_hashes

    def is_erased(self, speaker: str) -> bool:
        return self.hash_speaker(speaker) in collect_erased_hashes(self.stored.versions)

    def describe_unknown_speaker(self, speaker: str) -> Problem:
        """Explain why the population has no `speaker`."""
        known_ids = self.stored.all_speakers
        similar_ids = known_ids[normalize_ids(known_ids) == normalize_id(speaker)]
        if self.is_erased(speaker):
            hint = " That speaker was erased, which cannot be undone."
        elif self.is_withdrawn(speaker):
            hint = " That speaker is withdrawn. `clicklr reinstate` undoes that."
        elif rename := self.lineage.find_former_ids(known_ids).get(speaker):
            present_id = self.lineage.trace_speaker(speaker, rename.version - 1)
            hint = f" Version {rename.version} renamed that speaker, who is now {quote_value(present_id)}."
        else:
            hint = f" Did you mean {quote_value(similar_ids.iloc[0])}?" if len(similar_ids) else ""
        return Problem(f"The population has no speaker {quote_value(speaker)}.{hint}", code="unknown_speaker")

    def require_speakers(self, speakers: Iterable[str]) -> None:
        """Raise InputError unless all `speakers` are in the population and not withdrawn."""
        if unknown_ids := sorted(set(speakers) - set(self.stored.speakers)):
            raise InputError([self.describe_unknown_speaker(speaker) for speaker in unknown_ids])

    def commit_changes[Result: IngestResult](
        self,
        changes: ChangeSet,
        action: VersionAction,
        result_class: type[Result],
        warnings: Sequence[Problem] = (),
        **manifest_fields: Any,
    ) -> Result:
        """Check `changes` and, unless they are empty or this is a dry run, commit them as a version."""
        version = self.stored.versions[-1]
        is_changed = not changes.is_empty or bool(manifest_fields.get("erased"))
        if is_changed:
            check_erasures_finished(self.lab, self.stored.versions)
            result = self.stored.apply_changes(changes)
            check_changes(self.stored, changes, result)
            check_new_ids(self.stored, result)
            reason = create_redactor(result, [self.reason]).redact_note(self.reason)
            version = create_version_manifest(
                self.stored, changes, result, action=action, reason=reason, **manifest_fields
            )
            if not self.dry_run:
                write_version(self.lab, version, changes)
        return result_class.from_version(
            version,
            [*warnings, *warn_about_outdated_systems(self.lab)],
            changed=is_changed,
            changes=dict(changes.counts),
            dry_run=self.dry_run,
        )


@contextmanager
def edit_population(lab: Path | str, reason: str, *, dry_run: bool) -> Iterator[PopulationEditor]:
    validate_reason(reason)
    opened_lab = Lab.open(lab)
    with opened_lab.lock():
        stored = read_snapshot(opened_lab, load_latest_version(opened_lab).number)
        yield PopulationEditor(opened_lab, stored, reason, dry_run)
