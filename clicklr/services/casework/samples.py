"""The input files of one side of a case, and their pseudonymization."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Self

from clicklr.readers.annotations.count_table import is_timed_file
from clicklr.readers.sources import TableInputs
from clicklr.schemas.case import CaseSample, Exhibit, Role
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.system_file import Scope
from clicklr.services.casework.comparisons import round_minutes
from clicklr.services.casework.conditions import list_required_attributes
from clicklr.services.casework.recordings import CaseRecordings, compute_pooled_means
from clicklr.services.casework.system import CaseworkSystem
from clicklr.tables.filters import find_attribute
from clicklr.tables.speaker_hashes import create_pseudonym
from lr_core.samples import Samples


@dataclass(frozen=True)
class InputSample:
    """The control or the recovered sample as it was read.

    Attributes
    ----------
    role : {"control", "recovered"}
    data : RecordingSet
    exhibits : tuple of Exhibit
        The input files.
    warnings : tuple of Problem
        The reader's warnings.
    pseudonyms : tuple of str
        Pseudonyms of the reference speakers whom the sample is, or may be, from.
    """

    role: Role
    data: RecordingSet
    exhibits: tuple[Exhibit, ...]
    warnings: tuple[Problem, ...]
    pseudonyms: tuple[str, ...] = ()

    @classmethod
    def from_files(
        cls,
        role: Role,
        files: TableInputs,
        system: CaseworkSystem,
        attributes: Mapping[str, str],
        sheet: str | None,
    ) -> Self:
        """Read `files`, which must hold one speaker, as `system`'s population was read."""
        sample_set = system.read_samples(files, attributes, sheet)
        exhibits = tuple(
            Exhibit(name=Path(source.name).name, sha256=hashlib.sha256(source.data).hexdigest())
            for source in sorted(sample_set.sources, key=attrgetter("name"))
        )
        sample = cls(role, sample_set.data, exhibits, sample_set.warnings)
        # The label of an annotation file is only its file name.
        is_labelled_by_file = len(sample.data.recordings) <= len(exhibits) and all(
            map(is_timed_file, sample_set.sources)
        )
        if len(labels := sample.labels) > 1 and not is_labelled_by_file:
            raise InputError(
                f"The {role} sample must have one speaker; got {len(labels)} speakers, including "
                f"{labels[0]} and {labels[1]}. Give only one speaker's rows.",
                code="multiple_speakers",
            )
        return sample

    @property
    def labels(self) -> list[str]:
        """The distinct speaker IDs in the input."""
        return self.data.recordings["speaker"].dropna().unique().tolist()

    def to_recordings(self) -> CaseRecordings:
        return CaseRecordings.from_recording_set(self.data, names_recordings=len(self.data.recordings) > 1)

    def pseudonymize_sample(self, speakers: Collection[str], salt: str, scope: Scope) -> Self:
        """Link the sample to the reference `speakers` by pseudonyms, and remove all that could name them.

        Only the attributes that define the conditions of `scope` are retained.
        """
        recordings = self.data.recordings
        pseudonyms = tuple(create_pseudonym(salt, speaker) for speaker in sorted(speakers))
        attributes = filter(None, (find_attribute(recordings, name) for name in _list_conditions(scope)))
        session_numbers = recordings["session"].rank(method="dense")
        numbered = recordings[list(dict.fromkeys(["time_base", "minutes", *attributes]))].assign(
            speaker=pseudonyms[0] if self.labels and len(pseudonyms) == 1 else None,
            recording=[f"{index + 1:04}" for index in recordings.index],
            session=session_numbers.map(f"{self.role} {{:04.0f}}".format, na_action="ignore"),
        )
        exhibits = tuple(
            Exhibit(name=f"{self.role} file {number}", sha256=exhibit.sha256)
            for number, exhibit in enumerate(self.exhibits, start=1)
        )
        warnings = tuple(
            Problem(f"The reader warned about the {self.role} sample ({warning.code or 'no code'}).")
            for warning in self.warnings
        )
        data = replace(self.data, recordings=numbered)
        return replace(self, data=data, exhibits=exhibits, warnings=warnings, pseudonyms=pseudonyms)

    def summarize_samples(self, scored: Samples, scope: Scope) -> CaseSample:
        """Summarize `scored`, the part of this input that was scored under `scope`."""
        recordings, labels = self.data.recordings, self.labels
        columns = {name: find_attribute(recordings, name) for name in _list_conditions(scope)}
        return CaseSample(
            source=", ".join(exhibit.name for exhibit in self.exhibits),
            label=labels[0] if len(labels) == 1 else None,
            minutes=tuple(map(round_minutes, scored.exposure.tolist())) if scored.features else (),
            means=compute_pooled_means(scored, scope),
            words=tuple(scored.word_counts.tolist()) if scope.control_words else (),
            attributes={
                name: tuple(recordings[column].dropna().unique())
                for name, column in columns.items()
                if column
            },
            exhibits=self.exhibits,
            pseudonyms=self.pseudonyms,
        )


def _list_conditions(scope: Scope) -> list[str]:
    return list(dict.fromkeys([*list_required_attributes(scope), *scope.match_on]))
