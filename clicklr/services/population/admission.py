"""Which rows of a batch may be stored, given the speakers that were withdrawn, erased or renamed."""

from collections.abc import Collection, Iterable

import pandas as pd

from clicklr.schemas.cells import decode_columns, is_in
from clicklr.schemas.errors import Problem
from clicklr.schemas.input_tables import quote_value
from clicklr.services.population.checks import DISTINCT_REMEDY, raise_problems
from clicklr.storage.population.snapshots import PopulationSnapshot
from clicklr.storage.population.speakers import DistinctPairs, match_erased_ids
from clicklr.storage.population.versions import collect_erased_hashes
from clicklr.tables import codings
from clicklr.tables.change_set import ATTRIBUTES, LONG_TABLES, PopulationTables, select_speakers
from clicklr.tables.codings import FILE, ROW
from clicklr.tables.id_patterns import MIN_FLEXIBLE_ID_LENGTH, iter_candidate_ids
from clicklr.tables.id_redaction import IdRedactor, find_ordinary_words
from clicklr.tables.ids import IGNORED_ID_DIFFERENCES, normalize_id
from clicklr.tables.lineage import Rename, SpeakerItem, SpeakerLineage
from clicklr.tables.merging import merge_codings, merge_files
from clicklr.tables.naming import DEFAULT_RECORDING_NAME
from clicklr.tables.recording_checks import describe_rows
from clicklr.tables.speaker_hashes import hash_speaker_id


def create_redactor(
    stored: PopulationSnapshot, texts: Iterable[str], new_ids: Iterable[str] = ()
) -> IdRedactor:
    """Create a redactor for the erased IDs that occur in `texts`. The lab knows only their hashes.

    `new_ids` are speakers who are being added. Like the stored ones, they are never redacted.
    """
    erasures = [version for version in stored.versions if version.erased]
    if not erasures:
        return IdRedactor()
    salt, erased_hashes = stored.salt, collect_erased_hashes(erasures)
    normalized_hashes = {key for version in erasures for key in version.resembling}
    # Format 1 did not split words from numbers, so its limit of 6 words is doubled.
    max_tokens = max(version.max_id_tokens or 12 for version in erasures)
    other_ids = {*stored.all_speakers.tolist(), *new_ids}

    def is_erased(candidate: str) -> bool:
        if hash_speaker_id(salt, candidate) in erased_hashes:
            return True
        normalized = normalize_id(candidate)
        is_meaningful = len(normalized) >= MIN_FLEXIBLE_ID_LENGTH and candidate not in other_ids
        return is_meaningful and hash_speaker_id(salt, normalized) in normalized_hashes

    candidates = {candidate for text in texts for candidate in iter_candidate_ids(text, max_tokens)}
    ids = sorted(filter(is_erased, candidates))
    return IdRedactor(salt, ids, other_ids, find_ordinary_words(ids, stored.utterances))


def list_first_rows(tables: PopulationTables) -> pd.DataFrame:
    """Return the `speaker`, FILE and ROW of each speaker's first row in each file of a batch's `tables`."""
    first_rows = [
        decode_columns(
            table[["speaker", FILE, ROW]][codings.mark_group_starts(table, ["speaker", FILE])], exclude=[FILE]
        )
        for table in tables.values()
        if len(table)
    ]
    if not first_rows:
        return pd.DataFrame(columns=["speaker", FILE, ROW], dtype="str").astype({ROW: "int64"})
    return pd.concat(first_rows, ignore_index=True).drop_duplicates(["speaker", FILE])


def _drop_speakers(tables: PopulationTables, speakers: pd.Series) -> dict[str, pd.DataFrame]:
    return {
        name: table[~is_in(table["speaker"], speakers)].reset_index(drop=True) if len(speakers) else table
        for name, table in tables.items()
    }


def _is_already_stored(
    tables: PopulationTables, rename: Rename, lineage: SpeakerLineage, stored: PopulationSnapshot
) -> bool:
    """Return True if `tables`, the batch's rows under the ID `rename.old`, are stored under the new ID."""
    speaker = lineage.trace_speaker(rename.old, rename.version - 1)
    attributes = tables[ATTRIBUTES][["attribute", "value"]].assign(speaker=speaker)
    if len(attributes.merge(stored.attributes)) < len(attributes):
        return False
    for name in LONG_TABLES:
        if tables[name].empty:
            continue
        recordings = tables[name]["recording"].fillna(DEFAULT_RECORDING_NAME)
        new_names = {
            recording: lineage.trace_item(SpeakerItem(rename.old, recording), rename.version - 1).recording
            for recording in recordings.unique()
        }
        rows = tables[name].assign(speaker=speaker, recording=recordings.map(new_names).astype("str"))
        outcome = merge_codings(stored.tables[name], codings.sort_table(merge_files(rows)))
        if len(outcome.rows):
            return False
    return True


def drop_renamed_speakers(
    tables: PopulationTables, stored: PopulationSnapshot, lineage: SpeakerLineage, distinct: pd.DataFrame
) -> tuple[PopulationTables, list[Problem]]:
    """Drop the rows under a speaker's former ID, which must add nothing. Return the rest, and warnings.

    An old file must not add its speaker a second time, and new data may or may not be the same person's.
    """
    if not lineage.renames:
        return tables, []
    former_ids = lineage.find_former_ids(stored.all_speakers)
    pairs, first_rows = DistinctPairs.from_table(distinct), list_first_rows(tables)
    warnings, problems, dropped_ids = [], [], []
    for row in first_rows[first_rows["speaker"].isin(former_ids)].drop_duplicates("speaker").itertuples():
        rename = former_ids[row.speaker]
        present_id = lineage.trace_speaker(row.speaker, rename.version - 1)
        is_withdrawn = hash_speaker_id(stored.salt, present_id) in stored.withdrawn_hashes
        if pairs.has_speakers(row.speaker, present_id) or not (stored.all_speakers == present_id).any():
            continue
        message = (
            f"{quote_value(row.speaker)} was renamed to {quote_value(present_id)} in version {rename.version}"
        )
        problem = Problem(message, row.FILE, int(row.ROW), "speaker", "renamed_speaker")
        if is_withdrawn:
            warnings.append(problem._replace(message=f"{message} and withdrawn, so their rows were skipped"))
        elif _is_already_stored(select_speakers(tables, [row.speaker]), rename, lineage, stored):
            warnings.append(problem._replace(message=f"{message}, and these rows are stored under that ID"))
        else:
            problems.append(problem)
        dropped_ids.append(row.speaker)
    raise_problems(
        problems, f"If this is the same person, use the new ID. {DISTINCT_REMEDY}", "renamed_speaker"
    )
    return _drop_speakers(tables, pd.Series(dropped_ids, dtype="str")), warnings


def drop_withdrawn_speakers(
    tables: PopulationTables, stored: PopulationSnapshot, redactor: IdRedactor, declared_ids: Collection[str]
) -> tuple[PopulationTables, list[Problem]]:
    """Drop withdrawn speakers' rows and redact erased IDs. The warnings hold no ID: receipts store them.

    A new ID that resembles an erased one is rejected, unless it is among the `declared_ids`.
    """
    if not stored.withdrawn_hashes:
        return tables, []
    first_rows = list_first_rows(tables)
    is_withdrawn = stored.match_speaker_hashes(first_rows["speaker"], stored.withdrawn_hashes)
    is_known = is_in(first_rows["speaker"], stored.all_speakers) | first_rows["speaker"].isin(declared_ids)
    new_speakers = first_rows[~is_withdrawn & ~is_known]
    similar = Problem(
        f"this ID differs only by {IGNORED_ID_DIFFERENCES} from that of a speaker who was erased"
    )
    raise_problems(
        describe_rows(
            new_speakers[match_erased_ids(stored.versions, new_speakers["speaker"])], lambda _: similar
        ),
        "If it is the same person, delete their rows. If not, use another ID, or name both in `distinct=`.",
        "similar_to_erased_speaker",
    )
    skipped = Problem("this speaker was withdrawn, so their rows were skipped", code="withdrawn_speaker")
    tables = _drop_speakers(tables, first_rows["speaker"][is_withdrawn])
    if redactor.ids:
        tables = {name: redactor.redact_columns(table) for name, table in tables.items()}
        # Redaction can change the order of recording names.
        tables |= {
            name: codings.sort_table(tables[name], [FILE, *codings.CODING_KEY]) for name in LONG_TABLES
        }
    return tables, describe_rows(first_rows[is_withdrawn], lambda _: skipped)
