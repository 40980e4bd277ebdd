"""Which IDs and rows belong to the speakers of an erasure, in each version of the population."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.input_tables import quote_value
from clicklr.services.population.checks import DISTINCT_REMEDY, raise_problems
from clicklr.services.population.editing import PopulationEditor
from clicklr.storage.population.speakers import DistinctPairs, read_speakers_by_version
from clicklr.tables.id_redaction import IdRedactor, find_ordinary_words
from clicklr.tables.ids import IGNORED_ID_DIFFERENCES, normalize_id
from clicklr.tables.lineage import SpeakerLineage


@dataclass(frozen=True)
class ErasureScope:
    """The people to erase."""

    present_ids: Sequence[str]
    """Their IDs after all renames."""
    retired_ids: Sequence[str]
    """`present_ids` and the former IDs that nobody else has had. Later ingests skip these."""
    redactor: IdRedactor
    """Redacts the IDs that denote only these people."""
    lineage: SpeakerLineage
    warnings: Sequence[Problem]

    def create_redactor(self, version_number: int) -> IdRedactor:
        """Create the redactor for data that uses the IDs of version `version_number`."""
        return replace(self.redactor, items=self.lineage.list_old_items(self.present_ids, version_number))


def _check_no_other_spellings(
    editor: PopulationEditor, ids: Collection[str], other_ids: Collection[str]
) -> None:
    """Check that none of `other_ids` may be one of `ids`. Labs of release 0.1.0 can have such speakers."""
    pairs, id_by_key = (
        DistinctPairs.from_table(editor.stored.distinct),
        {normalize_id(name): name for name in ids},
    )
    problems = [
        Problem(f"{quote_value(other)} differs only by {IGNORED_ID_DIFFERENCES} from {quote_value(speaker)}")
        for other in sorted(other_ids)
        if (speaker := id_by_key.get(normalize_id(other))) and not editor.is_erased(speaker)
        if not pairs.has_speakers(speaker, other)
    ]
    raise_problems(
        problems, f"Nothing was erased. If they are one person, name both. {DISTINCT_REMEDY}", "similar_ids"
    )


def resolve_erasure_scope(editor: PopulationEditor, ids: Sequence[str]) -> ErasureScope:
    """Find the people called `ids`, who may be withdrawn, renamed, or only in earlier versions."""
    lineage = editor.lineage
    present_ids_by_id: dict[str, set[str]] = {}
    for number, speakers in read_speakers_by_version(editor.lab, editor.stored.versions).items():
        for speaker in speakers.tolist():
            present_ids_by_id.setdefault(speaker, set()).add(lineage.trace_speaker(speaker, number))
    for rename in lineage.renames:
        for speaker, number in ((rename.old, rename.version - 1), (rename.new, rename.version)):
            present_ids_by_id.setdefault(speaker, set()).add(lineage.trace_speaker(speaker, number))
    all_present_ids = set().union(*present_ids_by_id.values())
    former_ids = lineage.find_former_ids(all_present_ids)

    # The speakers of an interrupted erasure are found again by their hashes.
    present_ids, warnings = set(filter(editor.is_erased, all_present_ids)), []
    for speaker in ids:
        if speaker in all_present_ids or editor.is_erased(speaker):
            present_ids.add(speaker)
        elif speaker in former_ids:
            rename = former_ids[speaker]
            present_ids.add(lineage.trace_speaker(speaker, rename.version - 1))
            warnings.append(
                Problem(f"Version {rename.version} renamed a speaker, who is erased under both IDs.")
            )
        else:
            raise InputError([editor.describe_unknown_speaker(speaker)])
    _check_no_other_spellings(editor, present_ids, all_present_ids - present_ids)

    exclusive_ids = {speaker for speaker, people in present_ids_by_id.items() if people <= present_ids}
    exclusive_ids |= (present_ids | set(ids)) - present_ids_by_id.keys()
    redactor = IdRedactor(
        editor.stored.salt,
        ids=sorted(exclusive_ids),
        other_ids=present_ids_by_id.keys() - exclusive_ids,
        ordinary_words=find_ordinary_words(exclusive_ids, editor.stored.utterances),
    )
    retired_ids = present_ids | set(ids) | (exclusive_ids & former_ids.keys())
    return ErasureScope(sorted(present_ids), sorted(retired_ids), redactor, lineage, warnings)
